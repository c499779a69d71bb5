"""`cv_results_`, laid out as `GridSearchCV` lays it out."""

import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from clearprop.core.arrays import Array


class TrialResult(NamedTuple):
    scores: dict[str, Any]
    """For "test" and "train": a score, or a dict of them. A failed scorer leaves its traceback."""
    fit_time: float
    score_time: float
    error: str | None = None
    """The traceback of a fit that failed."""

    def describe(self) -> str:
        return ", ".join(f"{part} score={score}" for part, score in self.scores.items()) or "failed"

    def score(self, part: str, metric: str, error_score: Any) -> float:
        score = self.scores.get(part, error_score)
        score = score[metric] if isinstance(score, dict) else score
        if isinstance(score, str):
            warnings.warn(f"Scoring failed, so the score is {error_score}:\n{score}", stacklevel=2)
            return float(error_score)
        return float(np.asarray(score).item())


def metric_names(trials: list[TrialResult]) -> list[str] | None:
    """The names of the scorer's metrics, or None if it gives a single number."""
    scores = (trial.scores.get("test") for trial in trials)
    return next((list(each) for each in scores if isinstance(each, dict)), None)


def report_failures(trials: list[TrialResult], error_score: Any) -> None:
    errors = Counter(trial.error for trial in trials if trial.error)
    details = "".join(f"\n{count} fits failed with:\n{error}" for error, count in errors.items())
    details = f"Set error_score='raise' to debug them.\n{details}"
    if errors.total() == len(trials):
        raise ValueError(f"All the {len(trials)} fits failed. {details}")
    if errors:
        count = f"{errors.total()} fits failed out of a total of {len(trials)}"
        warnings.warn(f"{count}, and score {error_score}. {details}", FitFailedWarning, 2)


def cv_results(
    parameters: list[dict[str, Any]],
    trials: list[list[TrialResult]],
    parts: tuple[str, ...],
    metrics: list[str],
    error_score: Any,
) -> dict[str, Any]:
    """`trials` has a list for each candidate, with a result for each fold."""
    results: dict[str, Any] = {}

    def summarize(name: str, values: Array) -> None:
        results[f"mean_{name}"], results[f"std_{name}"] = values.mean(axis=1), values.std(axis=1)

    for name in "fit_time", "score_time":
        summarize(name, np.array([[getattr(trial, name) for trial in row] for row in trials]))
    for name in dict.fromkeys(name for each in parameters for name in each):
        results[f"param_{name}"] = _column(name, parameters)
    results["params"] = parameters
    for metric in metrics:
        for part in parts:
            name = f"{part}_{metric}"
            scores = np.array([[t.score(part, metric, error_score) for t in row] for row in trials])
            results |= {f"split{at}_{name}": column for at, column in enumerate(scores.T)}
            summarize(name, scores)
            if not np.isfinite(means := results[f"mean_{name}"]).all():
                message = f"One or more of the {part} scores are non-finite: {means}"
                warnings.warn(message, stacklevel=2)
            if part == "test":
                losses = np.where(np.isnan(means), np.inf, -means)
                results[f"rank_{name}"] = rankdata(losses, "min").astype(np.int32)
    return results


def _column(name: str, parameters: list[dict[str, Any]]) -> Array:
    """A parameter's value in each candidate, masked where the candidate does not set it."""
    values = {at: each[name] for at, each in enumerate(parameters) if name in each}
    numeric = all(
        isinstance(value, int | float | np.number | np.bool_) for value in values.values()
    )
    column = np.ma.masked_all(
        len(parameters), np.array([*values.values()]).dtype if numeric else object
    )
    for at, value in values.items():
        column[at] = value
    return column
