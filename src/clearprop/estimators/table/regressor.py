"""The table regressor: one or more numbers a row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import RegressorMixin

from clearprop.core.arrays import Array, as_numbers, require_finite
from clearprop.estimators.table.base import Attributes, TableEstimator
from clearprop.io.frames import missing_in
from clearprop.tabular.options import TargetOptions


@dataclass(eq=False, repr=False, kw_only=True)
class TableRegressor(RegressorMixin, TableEstimator):  # type: ignore[misc]
    """Learns numbers from a raw table, with no tuning. y is (rows,) or (rows, targets).

    Its parameters are those of `TableClassifier`, without `class_weight`.
    """

    def predict(self, X: Any) -> Array:
        """(rows,) values, or (rows, targets) if y had columns."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._attributes.get("flat", outputs.shape[1] == 1) else outputs

    def _encode_y(self, y: Array) -> tuple[Array, Attributes]:
        known, numbers = ~missing_in(y), np.full(y.shape, np.nan)
        numbers[known] = as_numbers(y[known], "y", np.float64)
        require_finite(np.where(known, numbers, 0), "y")
        return numbers, {"flat": y.ndim == 1}

    def _target(self, options: TargetOptions, attributes: Attributes) -> TargetOptions:
        return replace(options, task="regression")

    def _describe_y(self, y: Any, classes: pl.Series | None) -> Attributes:
        return {"flat": y.ndim == 1} if hasattr(y, "dask") else {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
