"""What the candidates on one fold have in common, made once: its rows, and its preprocessing.

A transformer or a scorer may write to what it is given, so none is given what another run reads.
"""

import threading
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import count
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _num_samples

from clearprop.core.arrays import Array


class Shared:
    """Values that the first of several runs makes, and that are dropped after the last."""

    def __init__(self) -> None:
        self._runs = 0
        self._values: dict[object, Any] = {}
        self._lock = threading.RLock()

    def once(self, key: object, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._values:
                self._values[key] = make()
            return self._values[key]

    def join(self) -> Self:
        self._runs += 1
        return self

    def leave(self) -> None:
        with self._lock:
            self._runs -= 1
            if self._runs <= 0:
                self._values.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        """A run in another process has nobody to share with, and gets None."""
        return type(None), ()


class SharedRows:
    """Stands in for X, and gives each run the same copy of the `train` rows to read."""

    def __init__(self, X: Any, train: Any, shared: Shared) -> None:
        self._X, self._train, self._shared, self.shape = X, train, shared, (_num_samples(X),)

    def __getitem__(self, key: tuple[Any, Any]) -> Any:
        rows, _ = key
        take = partial(_safe_indexing, self._X, rows)
        return self._shared.once("rows", take) if rows is self._train else take()


class SharedSteps:
    """A `memory` for one fit of a Pipeline, which gets the transformers that another one fitted."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared

    def cache(self, fit_step: Callable[..., Any], **_: Any) -> Callable[..., Any]:
        steps = count()

        def fit_once(transformer: Any, X: Any, *rest: Any, **keywords: Any) -> tuple[Any, Any]:
            step = next(steps)
            # The first step's X is also what this run's training score is taken on.
            output, fitted = self._shared.once(
                step, lambda: fit_step(transformer, X if step else deepcopy(X), *rest, **keywords)
            )
            return output, deepcopy(fitted)  # Its `transform` may draw random numbers.

        return fit_once


class SharedInputs:
    """Gives the MLP that ends `estimator` the same array as those of the other runs."""

    def __init__(self, estimator: Any, shared: Shared) -> None:
        self._estimator, self._shared = estimator, shared

    def __call__(self, mlp: Any, X: Array) -> Array:
        estimator = self._estimator
        if mlp is not (estimator[-1] if isinstance(estimator, Pipeline) else estimator):
            return X  # An MLP inside a transformer or a scorer.
        self._estimator = None  # A later fit may be to other rows.
        inputs: Array = self._shared.once("inputs", partial(np.array, X, order="C"))
        return inputs
