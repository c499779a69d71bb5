"""A trial fits one candidate on one fold, and scores it."""

import time
import traceback
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sklearn import clone, config_context, get_config
from sklearn.callback import CallbackSupportMixin
from sklearn.pipeline import Pipeline

from clearprop import gpu
from clearprop.core.device import require_device
from clearprop.estimators.mlp.base import MLP
from clearprop.estimators.mlp.classifier import MLPClassifier
from clearprop.estimators.mlp.regressor import MLPRegressor
from clearprop.estimators.mlp.sampling import ShuffleCache
from clearprop.estimators.mlp.state import SEARCH, SearchContext
from clearprop.estimators.search.folds import Fold, Metadata, SharedFold
from clearprop.estimators.search.results import TrialResult
from clearprop.estimators.table.base import TableEstimator
from clearprop.training.loop import Report

_READ_ONLY = MLPClassifier, MLPRegressor
"""These never write to their inputs. A subclass might."""


class SearchCandidate:
    def __init__(self, estimator: Any, parameters: dict[str, Any]) -> None:
        self.estimator = clone(estimator).set_params(**clone(parameters, safe=False))
        self.label = ", ".join(f"{name}={parameters[name]}" for name in sorted(parameters))
        parts = [self.estimator, *self.estimator.get_params().values()]
        self.device = next((part.device for part in parts if isinstance(part, MLP)), "cpu")
        for part in parts:  # Left to the fits, the cause would be buried among their failures.
            if isinstance(part, MLP | TableEstimator) and part.device != "cpu":
                require_device(part.device, part.precision)
                gpu.require(part.device)

        last, earlier = self.estimator, {}
        if type(last) is Pipeline and last.memory is None and not has_callbacks(last):
            name, last = last.steps[-1]
            earlier = {
                at: id(parameters[at]) for at in parameters if not at.startswith(f"{name}__")
            }
        self.preprocessing: frozenset[tuple[str, int]] | None = None
        """Equal for candidates whose MLPs get the same inputs. None if nothing can be shared."""
        if type(last) in _READ_ONLY and not callable(last.scoring):
            self.preprocessing = frozenset(earlier.items())


def has_callbacks(estimator: Any) -> bool:
    """scikit-learn's, which an estimator makes public only through its metadata routing."""
    return any(dict(CallbackSupportMixin.get_metadata_routing(estimator))["callback"].router)


@dataclass(frozen=True)
class TrialOptions:
    """What all the trials of a search have in common."""

    scorer: Any
    standard_scorer: bool
    """Whether the scorer needs only the predictions, which a pipeline's last step can give."""
    parts: tuple[str, ...]
    """The rows to score on: "test", and perhaps "train"."""
    fit_metadata: Metadata
    score_metadata: Metadata
    error_score: Any
    verbose: int
    shuffles: ShuffleCache = field(default_factory=ShuffleCache)
    # Another thread or process would not know scikit-learn's settings or the warning filters.
    config: dict[str, Any] = field(default_factory=get_config)
    filters: list[Any] = field(default_factory=lambda: list(warnings.filters))


class FitTask(NamedTuple):
    """A fit, as scikit-learn's callbacks are told of it."""

    search: Any
    context: Any
    begin_metadata: Metadata
    end_metadata: Metadata

    def fit(self, estimator: Any, data: tuple[Any, ...], metadata: Metadata) -> None:
        told = {"estimator": self.search, **dict(zip("Xy", data, strict=False))}
        try:
            with self.context.propagate_callback_context(estimator):
                self.context.call_on_fit_task_begin(**told, metadata=self.begin_metadata)
                estimator.fit(*data, **metadata)
        finally:
            self.context.call_on_fit_task_end(**told, metadata=self.end_metadata)


@dataclass
class Trial:
    """It can be pickled, and run in another process."""

    options: TrialOptions
    candidate: SearchCandidate
    fold: Fold
    label: str
    shared: SharedFold | None
    task: FitTask | None

    def __call__(self, report: Report) -> TrialResult:
        options = self.options
        shared, self.shared = self.shared, None  # The fold's last trial frees its arrays.
        with (
            SEARCH.set(SearchContext(report, options.shuffles)),
            config_context(**options.config),
            warnings.catch_warnings(),
        ):
            warnings.filters = list(options.filters)
            result = self._run(clone(self.candidate.estimator), shared)
        if options.verbose > 1:
            scores = f"; {result.describe()}" if options.verbose > 2 else ""
            seconds = result.fit_time + result.score_time
            print(
                f"[CV {self.label}] END {self.candidate.label}{scores}; total time={seconds:.1f}s"
            )
        return result

    def _run(self, estimator: Any, shared: SharedFold | None) -> TrialResult:
        options, fold, started = self.options, self.fold, time.perf_counter()
        try:
            if shared:
                mlp = shared.fit(estimator, options.fit_metadata, not options.standard_scorer)
            else:
                self._fit(estimator)
        except Exception:
            if options.error_score == "raise":
                raise
            return TrialResult({}, time.perf_counter() - started, 0.0, traceback.format_exc())

        def score(part: str) -> Any:
            rows = getattr(fold, part)
            metadata = fold.select(rows, options.score_metadata)
            try:
                if shared and options.standard_scorer:
                    scores = options.scorer(mlp, *shared.transformed(part), **metadata)
                else:
                    scores = options.scorer(estimator, *fold.take(rows, estimator), **metadata)
            except Exception:
                if options.error_score == "raise":
                    raise
                scores = traceback.format_exc()
            return scores

        fitted = time.perf_counter()
        if shared and not options.standard_scorer:
            shared.complete(estimator)
        scores, scored = {"test": score("test")}, time.perf_counter()
        scores |= {part: score(part) for part in options.parts[1:]}
        return TrialResult(scores, fitted - started, scored - fitted)

    def _fit(self, estimator: Any) -> None:
        fold, task = self.fold, self.task
        data = fold.take(fold.train, estimator)
        metadata = fold.select(fold.train, self.options.fit_metadata)
        if task:
            begin, end = (fold.select(fold.train, each) for each in task[2:])
            FitTask(task.search, task.context, begin, end).fit(estimator, data, metadata)
        else:
            estimator.fit(*data, **metadata)
