"""The search itself. Everything but the running of its fits is scikit-learn's."""

from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from clearprop.cpu.threads import allowed_cores
from clearprop.estimators.search.gathering import gathered
from clearprop.estimators.search.trials import run_trials
from clearprop.model import Model, as_model
from clearprop.storage.file import Saved


class SearchCV(BaseSearchCV):  # type: ignore[misc]
    """A replacement for `GridSearchCV` that runs all its fits side by side, in one process.

    It has the same parameters, attributes and results. They differ only in these:

    Args:
        n_iter: Try this many random candidates, as `RandomizedSearchCV` does, and not the whole
            grid. `param_grid` may then hold distributions.
        random_state: Fixes those candidates.
        n_jobs: The most fits to run at once on the CPU. By default, one for each core.
        pre_dispatch: Has no effect, as nothing is sent ahead to workers.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **GridSearchCV._parameter_constraints,
        "n_iter": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
    }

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
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.param_grid, self.n_iter, self.random_state = param_grid, n_iter, random_state

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Cross-validate every candidate. `params` may hold `groups` and `sample_weight`."""
        self._validate_params()
        jobs = self.n_jobs
        threads = max(allowed_cores() + 1 + jobs, 1) if jobs and jobs < 0 else jobs
        with gathered(
            partial(run_trials, threads=threads, progress=False if self.verbose else None)
        ):
            super().fit(X, y, **params)
        return self

    def _run_search(self, evaluate_candidates: Any, *, callback_ctx: Any) -> None:
        candidates = self._candidates()
        context = callback_ctx.subcontext(
            task_name="search",
            max_subtasks=len(candidates) * self.n_splits_,
            sequential_subtasks=False,
        ).call_on_fit_task_begin(estimator=self)
        evaluate_candidates(candidates, callback_ctx=context)
        context.call_on_fit_task_end(estimator=self)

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
