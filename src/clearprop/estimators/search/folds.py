"""A fold's rows, and the preprocessing that candidates on the same fold share."""

import threading
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple, Self

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, get_tags

from clearprop.core.arrays import Array
from clearprop.estimators.mlp.inputs import X_CHECKS, take_rows

type Metadata = dict[str, Any]
"""Keywords for a method, such as `sample_weight`."""


def row_count(values: Any) -> int | None:
    if hasattr(values, "shape"):
        return values.shape[0] if values.shape else None
    return len(values) if isinstance(values, list | tuple) else None


class Fold(NamedTuple):
    X: Any
    y: Any
    train: Array
    test: Array

    def take(self, rows: Array, estimator: Any) -> tuple[Any, ...]:
        """A new copy of (X, y) for these rows, or of (X,) if there is no y."""
        X = take_rows(self.X, rows)
        if get_tags(estimator).input_tags.pairwise:  # A precomputed kernel has a column a row.
            X = take_rows(X.T, self.train).T
        return (X,) if self.y is None else (X, take_rows(self.y, rows))

    def select(self, rows: Array, metadata: Metadata) -> Metadata:
        """Values with an entry for each row of X are cut to these rows."""
        return {
            name: take_rows(value, rows) if row_count(value) == row_count(self.X) else value
            for name, value in metadata.items()
        }


class SharedFold:
    """A fold as the MLP of several candidates sees it: transformed and converted only once.

    A transformer or a user's scorer may write to its input, so only MLPs get the shared arrays.
    """

    def __init__(self, fold: Fold) -> None:
        self._fold, self._lock = fold, threading.RLock()
        self._cache: dict[str, Any] = {}

    def fit(self, estimator: Any, metadata: Metadata, keep_frames: bool) -> Any:
        """Fit the MLP that `estimator` is or ends in, and return that MLP."""
        fold, mlp = self._fold, estimator[-1] if isinstance(estimator, Pipeline) else estimator

        def prepare() -> tuple[Any, ...]:
            self._pipeline = recorder = _Recorder(mlp)
            if mlp is not estimator:
                self._pipeline = clone(estimator).set_params(**{estimator.steps[-1][0]: recorder})
            self._pipeline.fit(
                *fold.take(fold.train, estimator), **fold.select(fold.train, metadata)
            )
            X, y, keywords = recorder.received_
            self._keep_frames = keep_frames or "X_val" in keywords  # Its names are held to X's.
            return self._convert(X), y, keywords

        X, y, keywords = self._once("fit", prepare)
        return mlp.fit(X, y, **keywords)

    def transformed(self, part: str) -> tuple[Any, Any]:
        """The MLP's X and y for scoring on the "train" or the "test" rows."""
        fold, rows = self._fold, getattr(self._fold, part)
        X = self._once(part, lambda: self._convert(self._pipeline.predict(take_rows(fold.X, rows))))
        return X, take_rows(fold.y, rows)

    def complete(self, estimator: Any) -> None:
        """Give a pipeline its own copy of the fitted transformers, which may keep state."""
        if isinstance(estimator, Pipeline):
            estimator.steps[:-1] = deepcopy(self._pipeline.steps[:-1])

    def _convert(self, X: Any) -> Any:
        return X if self._keep_frames else check_array(X, order="C", **X_CHECKS)

    def _once(self, key: str, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._cache:
                self._cache[key] = make()
            return self._cache[key]

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process, a fit prepares the fold for itself."""
        return SharedFold, (self._fold,)


class _Recorder(BaseEstimator):  # type: ignore[misc]
    """Takes an MLP's place in a pipeline, to see what the pipeline would pass to it."""

    def __init__(self, mlp: Any) -> None:
        self.mlp = mlp

    def fit(self, X: Any, y: Any = None, **keywords: Any) -> Self:
        self.received_ = X, y, keywords
        return self

    def predict(self, X: Any) -> Any:
        return X

    def get_metadata_routing(self) -> Any:
        return self.mlp.get_metadata_routing()
