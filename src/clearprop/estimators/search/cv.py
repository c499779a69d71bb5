"""`SearchCV`. It has its own `fit`, and inherits prediction and scoring from `GridSearchCV`."""

import time
import warnings
from inspect import signature
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import clone, config_context, get_config
from sklearn.base import is_classifier
from sklearn.callback import with_callbacks
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler, check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted

from clearprop.core.checks import require_count
from clearprop.cpu.threads import allowed_cores
from clearprop.estimators.search.folds import Fold, Metadata, SharedFold, row_count
from clearprop.estimators.search.results import (
    TrialResult,
    cv_results,
    metric_names,
    report_failures,
)
from clearprop.estimators.search.trials import (
    FitTask,
    SearchCandidate,
    Trial,
    TrialOptions,
    has_callbacks,
)
from clearprop.model import Model, as_model
from clearprop.storage.file import Saved
from clearprop.training.many import side_by_side

_SEVERAL = list, tuple, set, dict
"""The types of a `scoring` that names several metrics."""
_STANDARD_SCORER = type(get_scorer("r2"))
"""The class of what `make_scorer` returns."""


class SearchCV(GridSearchCV):  # type: ignore[misc]
    """A replacement for `GridSearchCV` that runs all its fits side by side, in one process.

    It has the same parameters, attributes and results. They differ only in these:

    Args:
        n_iter: Try this many random candidates, as `RandomizedSearchCV` does, and not the whole
            grid. `param_grid` may then hold distributions.
        random_state: Fixes those candidates.
        n_jobs: The most fits to run at once on the CPU. By default, one for each core.
        pre_dispatch: Has no effect, as nothing is sent ahead to workers.
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: dict[str, Any] | list[dict[str, Any]],
        *,
        n_iter: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.n_iter, self.random_state = n_iter, random_state

    @with_callbacks  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Cross-validate every candidate. `params` may hold `groups` and `sample_weight`."""
        self._check_parameters()
        parameters, (X, y) = list(self._candidates()), indexable(X, y)
        scorer = check_scoring(self.estimator, self.scoring, raise_exc=self.error_score == "raise")
        scorers = self._scorers()
        split, fit, score, begin, end = self._route(params, scorers)
        context = self._init_callback_context(max_subtasks=1 + (self.refit is not False))
        context.call_on_fit_task_begin(estimator=self, X=X, y=y, metadata=begin)

        splits = check_cv(self.cv, y, classifier=is_classifier(self.estimator)).split(X, y, **split)
        rows = np.arange(row_count(X) or len(X))  # A split may also come as two masks.
        folds = [Fold(X, y, rows[train], rows[test]) for train, test in splits]
        if not (parameters and folds):
            raise ValueError(f"There are {len(parameters)} candidates and {len(folds)} folds.")
        self.n_splits_ = len(folds)

        standard = self.scoring is None or all(
            type(s) is _STANDARD_SCORER for s in scorers.values()
        )
        standard &= not (score and get_config()["enable_metadata_routing"])
        parts = ("test", "train") if self.return_train_score else ("test",)
        options = TrialOptions(scorer, standard, parts, fit, score, self.error_score, self.verbose)
        trials = self._cross_validate(
            parameters, folds, options, FitTask(self, context, begin, end)
        )

        every_trial = [trial for row in trials for trial in row]
        report_failures(every_trial, self.error_score)
        metrics = metric_names(every_trial)
        results = cv_results(parameters, trials, parts, metrics or ["score"], self.error_score)
        self.cv_results_, self.multimetric_ = results, metrics is not None
        self.scorer_ = scorers if isinstance(self.scoring, _SEVERAL) else scorer
        if self.refit or not self.multimetric_:
            self._choose_best(self._refit_metric(metrics))
        if self.refit:
            best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
            task = FitTask(self, context.subcontext("refit-with-best-params"), begin, end)
            started = time.perf_counter()
            task.fit(best, (X,) if y is None else (X, y), fit)
            self.best_estimator_, self.refit_time_ = best, time.perf_counter() - started
            self.__dict__.pop("feature_names_in_", None)
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_
        context.call_on_fit_task_end(estimator=self, X=X, y=y, metadata=end)
        return self

    def _cross_validate(
        self,
        parameters: list[dict[str, Any]],
        folds: list[Fold],
        options: TrialOptions,
        task: FitTask,
    ) -> list[list[TrialResult]]:
        """For each candidate, its result on each fold."""
        candidates = [SearchCandidate(self.estimator, each) for each in parameters]
        total = len(candidates) * len(folds)
        if self.verbose:
            counts = f"{len(folds)} folds for each of {len(candidates)} candidates"
            print(f"Fitting {counts}, totalling {total} fits")
        context = task.context.subcontext("search", max_subtasks=total, sequential_subtasks=False)
        context.call_on_fit_task_begin(estimator=self)
        # Sharing would hide a pipeline's steps from callbacks, and a task pickles the whole search.
        watched = has_callbacks(self)

        trials: dict[str, dict[tuple[int, int], Trial]] = {}
        for at, fold in enumerate(folds):  # Fold by fold, so that few folds are held at once.
            shared = {each.preprocessing: SharedFold(fold) for each in candidates}
            for number, candidate in enumerate(candidates):
                label = f"{at + 1}/{len(folds)}"
                trial = Trial(options, candidate, fold, label, None, None)
                if watched:
                    name, task_id = "candidate-split-evaluation", number * len(folds) + at
                    trial.task = task._replace(context=context.subcontext(name, task_id))
                elif candidate.preprocessing is not None:
                    trial.shared = shared[candidate.preprocessing]
                trials.setdefault(candidate.device, {})[number, at] = trial

        jobs, results = self.n_jobs, dict[tuple[int, int], TrialResult]()
        threads = max(allowed_cores() + 1 + jobs, 1) if jobs and jobs < 0 else jobs
        # Trials that overlap restore scikit-learn's settings and the warning filters in any order.
        with config_context(), warnings.catch_warnings():
            for device, runs in trials.items():
                done = side_by_side(
                    [*runs.values()], threads, False if self.verbose else None, device
                )
                results.update(zip(runs, done, strict=True))
        context.call_on_fit_task_end(estimator=self)
        return [
            [results[number, at] for at in range(len(folds))] for number in range(len(candidates))
        ]

    def _check_parameters(self) -> None:
        if self.n_iter is not None:
            require_count("n_iter", self.n_iter)
        if not (self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs)):
            raise ValueError(f"The 'n_jobs' parameter must be a nonzero int, not {self.n_jobs!r}.")
        if not (self.error_score == "raise" or isinstance(self.error_score, Real)):
            raise ValueError(f"error_score must be 'raise' or a number, not {self.error_score!r}.")
        if isinstance(self.scoring, _SEVERAL):
            self._refit_metric(list(self.scoring))

    def _scorers(self) -> dict[str, Any]:
        given = self.scoring
        if not isinstance(given, dict):
            given = (
                {name: name for name in given} if isinstance(given, _SEVERAL) else {"score": given}
            )
        return {name: check_scoring(self.estimator, each) for name, each in given.items()}

    def _route(self, params: Metadata, scorers: dict[str, Any]) -> tuple[Metadata, ...]:
        """The keywords for the splitter, the estimator, the scorer and the callbacks' two hooks."""
        if get_config()["enable_metadata_routing"]:
            to = process_routing(self, "fit", **params)
            hooks = to.callback.on_fit_task_begin, to.callback.on_fit_task_end
            return to.splitter.split, to.estimator.fit, to.scorer.score, *hooks
        groups, weights = params.pop("groups", None), params.get("sample_weight")
        weighted = {} if weights is None else {"sample_weight": weights}
        unweighted = [
            name for name in scorers if weighted and not self._takes_weights(scorers[name])
        ]
        for name in unweighted:
            message = (
                f"The scoring {scorers[name]} does not support sample_weight, so it ignores them."
            )
            warnings.warn(message, stacklevel=4)
        score = weighted if len(unweighted) < len(scorers) else {}
        return {"groups": groups}, params, score, weighted, weighted

    def _takes_weights(self, scorer: Any) -> bool:
        if isinstance(scorer, _STANDARD_SCORER):
            return "sample_weight" in scorer.get_metadata_routing().score.requests
        function = self.estimator.score if self.scoring is None else scorer
        return "sample_weight" in signature(function).parameters

    def _refit_metric(self, metrics: list[str] | None) -> str:
        if metrics and self.refit and not callable(self.refit) and self.refit not in metrics:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be one of "
                f"{metrics}, a function or False, not {self.refit!r}."
            )
        return str(self.refit) if metrics else "score"

    def _choose_best(self, metric: str) -> None:
        results = self.cv_results_
        if callable(self.refit):
            self.best_index_ = self.refit(results)
            if not isinstance(self.best_index_, Integral):
                raise TypeError(f"refit must return an index, not {self.best_index_!r}.")
            if not 0 <= int(self.best_index_) < len(results["params"]):
                raise IndexError(f"refit returned {self.best_index_}, which is out of range.")
        else:
            self.best_index_ = results[f"rank_test_{metric}"].argmin()
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        self.best_params_ = results["params"][self.best_index_]

    def _candidates(self) -> Any:
        if self.n_iter is not None:
            return ParameterSampler(self.param_grid, self.n_iter, random_state=self.random_state)
        for grid in self.param_grid if isinstance(self.param_grid, list) else [self.param_grid]:
            for name in grid if isinstance(grid, dict) else ():
                if hasattr(grid[name], "rvs"):
                    raise ValueError(f"{name} is a distribution: set n_iter, the number to draw.")
        return ParameterGrid(self.param_grid)

    def to_model(self) -> Model:
        """The best estimator as plain data."""
        return as_model(self._best())

    def _to_saved(self) -> Saved:
        saved: Saved = self._best()._to_saved()
        return saved

    def _best(self) -> Any:
        check_is_fitted(self)
        if not self.refit:
            raise ValueError("This search has no model, as refit=False. Fit one with best_params_.")
        if not hasattr(self.best_estimator_, "_to_saved"):
            raise ValueError(
                f"The best estimator is a {type(self.best_estimator_).__name__}, and only "
                "clearprop's own can be saved or exported. Pickle it, or pass a Pipeline's last "
                "step, best_estimator_[-1], which takes the output of the steps before it."
            )
        return self.best_estimator_
