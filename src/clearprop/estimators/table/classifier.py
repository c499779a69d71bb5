"""The table classifier: labels in, labels and probabilities out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from clearprop.core.arrays import Array
from clearprop.estimators.plain import plain_labels
from clearprop.estimators.table.arguments import as_columns
from clearprop.estimators.table.base import Attributes, TableEstimator
from clearprop.io.frames import missing_in
from clearprop.model import Model
from clearprop.tabular.options import TargetOptions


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
        compact: Train a smaller network, whose SQL is short and quick to plan.
        ensemble: Keep all the networks. By default they teach one, which is then the model.
        holdout: The share of the rows to score on, or "auto" for 0.2 up to 20,000 rows. By
            default none are held out, unless `fit` is given `time` or `report`.
        refit: Whether to fit again to all the rows after scoring. By default, where it pays.
        kinds: Columns, by name or position, to read as "number", "category", "boolean" or "date".
        day_first: What a date such as 01/02/2024 means, where its column does not show it.
        random_state: The same data and seed give the same model, unless `time_limit` cuts in.
        threads: The most threads to train on.
        device: Where to train: "cpu", or "cuda" for an NVIDIA GPU. Prediction is on the CPU.
        precision: Of float32 products on a GPU: "tf32" or "full".
        progress: Show a bar. By default only on long runs at a terminal.
        class_weight: "balanced", or a dict from labels to factors on their rows' weights.

    Attributes:
        scores_: The scores on the held-out rows, by name, or None if there were none.
        baseline_: The same scores, of a model that ignores every column.
    """

    class_weight: str | Mapping[Any, float] | None = None

    def predict(self, X: Any) -> Array:
        """(rows,) labels, or (rows, labels) zeros and ones."""
        outputs = self._outputs(X)
        chosen = self.model_.decide(outputs)
        return self.classes_[chosen] if chosen.ndim == 1 else chosen.astype(int)

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes) probabilities, in the order of `classes_`."""
        return self._outputs(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose labels are right."""
        if (given := as_columns("y", y)).dtype != object or given.ndim > 1:
            return float(super().score(X, y, sample_weight))
        # scikit-learn refuses labels such as intervals, which a saved model knows by their text.
        pairs = zip(plain_labels(self.predict(X)), plain_labels(given), strict=True)
        return float(np.average([found == right for found, right in pairs], weights=sample_weight))

    def _encode_y(self, y: Array) -> tuple[Array, Attributes]:
        known, numbers = ~missing_in(y), np.full(y.shape, np.nan)
        if y.ndim == 2 and y.shape[1] > 1:
            if not (((given := y[known]) == 0) | (given == 1)).all():
                raise ValueError("A y of several columns must be multilabel: zeros and ones.")
            numbers[known] = given
            return numbers, {}
        classes, numbers[known] = _classes(
            column_or_1d(y[known].reshape(-1, *y.shape[1:]), warn=True)
        )
        return numbers, {"classes_": classes}

    def _target(self, options: TargetOptions, attributes: Attributes) -> TargetOptions:
        if len(options.columns) > 1:
            return replace(options, task="multilabel")
        labels = plain_labels(attributes["classes_"]) if attributes else ()
        return replace(options, task="classification", labels=labels)

    def _describe_y(self, y: Any, classes: pl.Series | None) -> Attributes:
        return {} if classes is None else {"classes_": _classes(classes.to_numpy())[0]}

    def _hold(self, model: Model, attributes: Attributes) -> None:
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
        classes, indices = np.unique(y, return_inverse=True)
        return _discrete(classes), indices
    labels = sorted(set(y.tolist()), key=lambda label: (isinstance(label, str), label))
    numbers = {label: number for number, label in enumerate(labels)}
    numeric = all(isinstance(label, int | float | np.number | np.bool_) for label in labels)
    classes = np.array(labels) if numeric else np.fromiter(labels, object)
    return _discrete(classes), np.fromiter(map(numbers.__getitem__, y.tolist()), np.int64, len(y))


def _discrete(classes: Array) -> Array:
    if (
        classes.dtype.kind == "f"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise ValueError("Unknown label type: y is continuous. Use TableRegressor.")
    return classes
