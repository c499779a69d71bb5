"""The table regressor: one or more numbers a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from clearprop.core.arrays import Array, as_numbers, require_finite
from clearprop.estimators.table.base import TableEstimator
from clearprop.model import Target


@dataclass(eq=False, repr=False, kw_only=True)
class TableRegressor(RegressorMixin, TableEstimator):  # type: ignore[misc]
    """Learns numbers from a raw table, with no tuning. y is (rows,) or (rows, targets).

    Its parameters are those of `TableClassifier`, without `class_weight`.
    """

    def predict(self, X: Any) -> Array:
        """(rows,) values, or (rows, targets) if y had columns."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._attributes.get("flat", outputs.shape[1] == 1) else outputs

    def _read_targets(
        self, y: Array, names: tuple[str, ...]
    ) -> tuple[Target, Array, dict[str, Any]]:
        answers = as_numbers(y, "y", np.float64)
        require_finite(answers, "y")
        return Target("regression", names), answers.reshape(len(y), -1), {"flat": y.ndim == 1}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
