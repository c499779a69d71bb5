"""A search's fits as runs for `side_by_side`."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self

from sklearn import clone, config_context, get_config
from sklearn.model_selection._validation import _fit_and_score
from sklearn.pipeline import Pipeline

from clearprop import gpu
from clearprop.core.device import require_device
from clearprop.estimators.mlp.base import MLP
from clearprop.estimators.mlp.classifier import MLPClassifier
from clearprop.estimators.mlp.company import COMPANY, Company
from clearprop.estimators.mlp.draws import Shuffles
from clearprop.estimators.mlp.regressor import MLPRegressor
from clearprop.estimators.search.gathering import Call
from clearprop.estimators.search.sharing import Shared, SharedInputs, SharedRows, SharedSteps
from clearprop.estimators.table.base import TableEstimator
from clearprop.training.loop import Report
from clearprop.training.many import side_by_side

_READ_ONLY = MLPClassifier, MLPRegressor
"""These leave their inputs as they are. A subclass may not."""


@dataclass(frozen=True)
class Candidate:
    """How a candidate's fits can be run together with others."""

    device: str
    preparation: tuple[object, ...] | None
    """Equal for candidates whose MLPs get the same inputs. None if nothing can be shared."""

    @classmethod
    def of(cls, estimator: Any, parameters: dict[str, Any]) -> Self:
        candidate = clone(estimator).set_params(**clone(parameters, safe=False))
        parts = [candidate, *candidate.get_params().values()]
        _require_gpus(parts)
        device = next((part.device for part in parts if isinstance(part, MLP)), "cpu")
        if type(candidate) in _READ_ONLY:
            return cls(device, ())
        if type(candidate) is Pipeline and candidate.memory is None:
            last, step = candidate.steps[-1]
            if type(step) in _READ_ONLY:
                earlier = [name for name in sorted(parameters) if name.partition("__")[0] != last]
                return cls(device, tuple((at, id(parameters[at])) for at in earlier))
        return cls(device, None)


@dataclass(frozen=True)
class Trial:
    """Fits and scores one candidate on one fold. It pickles, and leaves only its result."""

    estimator: Any
    X: Any
    y: Any
    keywords: dict[str, Any]
    """For scikit-learn's `_fit_and_score`."""
    config: dict[str, Any]
    """scikit-learn's, of which each thread has its own."""
    filters: list[Any]
    """The caller's filters on warnings, which a worker would not know."""
    shuffles: Shuffles
    shared: Shared | None

    def __call__(self, report: Report) -> Any:
        estimator, X = clone(self.estimator), self.X
        if self.shared and isinstance(estimator, Pipeline):
            estimator.memory = SharedSteps(self.shared)
        elif self.shared and not self.keywords["return_train_score"]:
            X = SharedRows(X, self.keywords["train"], self.shared)
        inputs = SharedInputs(estimator, self.shared) if self.shared else None
        token = COMPANY.set(Company(report, self.shuffles, inputs))
        try:
            with config_context(**self.config), warnings.catch_warnings():
                warnings.filters = list(self.filters)
                return _fit_and_score(estimator, X, self.y, **self.keywords)
        finally:
            COMPANY.reset(token)
            if self.shared:
                self.shared.leave()


def _require_gpus(parts: list[Any]) -> None:
    """Left to the fits, the cause would be buried in a report of how each one failed."""
    for part in parts:
        if isinstance(part, MLP | TableEstimator) and part.device != "cpu":
            require_device(part.device, part.precision)
            gpu.require(part.device)


def run_trials(calls: list[Call], threads: int | None, progress: bool | None) -> list[Any]:
    """The results of these calls of `_fit_and_score`."""
    candidates: dict[int, Candidate] = {}
    folds: dict[object, Shared] = defaultdict(Shared)
    trials: dict[str, dict[int, Trial]] = defaultdict(dict)
    common = get_config(), list(warnings.filters), Shuffles()
    # Fold by fold, so that what a fold's trials share is not held for long.
    for at in sorted(range(len(calls)), key=lambda at: calls[at][1]["split_progress"]):
        (estimator, X, y), keywords = calls[at]
        number, _ = keywords["candidate_progress"]
        if number not in candidates:
            candidates[number] = Candidate.of(estimator, keywords["parameters"])
        candidate, shared = candidates[number], None
        if not hasattr(keywords["caller"], "_skl_callbacks"):
            # Each would be pickled with every trial, and a context holds all the others.
            keywords = keywords | {"caller": None, "callback_ctx": None}
            if candidate.preparation is not None:
                shared = folds[keywords["split_progress"], candidate.preparation].join()
        trials[candidate.device][at] = Trial(estimator, X, y, keywords, *common, shared)

    results: dict[int, Any] = {}
    # Runs that overlap put scikit-learn's settings and warning filters back in any order.
    with config_context(), warnings.catch_warnings():
        for device, runs in trials.items():
            done = side_by_side(list(runs.values()), threads, progress, device)
            results.update(zip(runs, done, strict=True))
    return [results[at] for at in range(len(calls))]
