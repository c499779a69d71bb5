"""The table classifier: labels in, labels and probabilities out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.class_weight import compute_class_weight

from clearprop.core.arrays import Array
from clearprop.estimators.plain import plain_labels
from clearprop.estimators.table.base import TableEstimator
from clearprop.model import Model, Target
from clearprop.problem.table import check_classes


@dataclass(eq=False, repr=False, kw_only=True)
class TableClassifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """Learns labels from a raw table, with no tuning.

    y is (rows,) labels, which are kept exactly, or (rows, labels) zeros and ones.

    Args:
        effort: "low", "medium" or "high". More takes longer and is more accurate.
        tune: Also try other settings, and keep those that do better on held-out rows.
        time_limit: Seconds. Training is shortened to fit.
        layers: The hidden layers' sizes, in place of the recipe's.
        epochs: Passes over the rows, in place of the recipe's.
        compact: Train a model that is small enough for `to_sql` in every dialect.
        kinds: Columns, by name or position, to read as "number", "category", "boolean" or "date".
        day_first: What a date such as 01/02/2024 means, where its column does not show it.
        random_state: The same data and seed give the same model, unless `time_limit` cuts in.
        threads: The most threads to train on.
        device: Where to train: "cpu", or "cuda" for an NVIDIA GPU. Prediction is on the CPU.
        precision: Of float32 products on a GPU: "tf32" or "full".
        progress: Show a bar. By default only on long runs at a terminal.
        class_weight: "balanced", or a dict from labels to factors on their rows' weights.
    """

    class_weight: str | Mapping[Any, float] | None = None

    def predict(self, X: Any) -> Array:
        """(rows,) labels, or (rows, labels) zeros and ones."""
        chosen = self.to_model().decide(self._outputs(X))
        return self.classes_[chosen] if chosen.ndim == 1 else chosen.astype(int)

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes) probabilities, in the order of `classes_`."""
        return self._outputs(X)

    def _read_targets(
        self, y: Array, names: tuple[str, ...]
    ) -> tuple[Target, Array, dict[str, Any]]:
        if y.ndim == 2 and y.shape[1] > 1:
            if not ((y == 0) | (y == 1)).all():
                raise ValueError("A y of several columns must be multilabel: zeros and ones.")
            return Target("multilabel", names), np.asarray(y == 1, float), {}
        classes, answers = _classes(column_or_1d(y, warn=True))
        if (
            classes.dtype.kind == "f"
            and not (np.isfinite(classes) & (classes == classes.round())).all()
        ):
            raise ValueError("Unknown label type: y is continuous. Use TableRegressor.")
        check_classes(len(classes))
        target = Target("classification", names, plain_labels(classes))
        return target, answers, {"classes_": classes}

    def _weigh(
        self, answers: Array, weights: Array | None, attributes: dict[str, Any]
    ) -> Array | None:
        if self.class_weight is None:
            return weights
        if answers.ndim > 1:
            raise ValueError("class_weight needs one label a row. Use sample_weight instead.")
        classes = attributes["classes_"]
        with np.errstate(divide="ignore"):  # A class of no weight has no rows to weigh.
            factors = compute_class_weight(
                self.class_weight, classes=classes, y=classes[answers], sample_weight=weights
            )
        if not (factors >= 0).all():
            raise ValueError(f"class_weight must not be negative: {self.class_weight}.")
        return np.asarray(np.nan_to_num(factors)[answers] * (1 if weights is None else weights))

    def _hold(self, model: Model, attributes: dict[str, Any]) -> None:
        super()._hold(model, attributes)
        labels = model.target.labels or range(model.networks[0].architecture.sizes[-1])
        self.classes_: Array = attributes.get("classes_", np.array(labels))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _classes(y: Array) -> tuple[Array, Array]:
    """The sorted labels, and each row's index among them. Text sorts after numbers."""
    if y.dtype.kind != "O":
        classes, answers = np.unique(y, return_inverse=True)
        return classes, answers
    labels = sorted(set(y.tolist()), key=lambda label: (isinstance(label, str), label))
    numbers = {label: number for number, label in enumerate(labels)}
    numeric = all(isinstance(label, int | float | np.number | np.bool_) for label in labels)
    classes = np.array(labels) if numeric else np.fromiter(labels, object)
    return classes, np.fromiter(map(numbers.__getitem__, y.tolist()), np.int64, len(y))
