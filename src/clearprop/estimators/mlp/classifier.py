"""The classifier: labels in, labels and probabilities out."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
import scipy.special
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import is_multilabel, unique_labels

from clearprop.core.arrays import Array
from clearprop.core.backprop import log_softmax
from clearprop.core.dataset import Dataset
from clearprop.estimators.mlp.base import MLP
from clearprop.estimators.mlp.inputs import Samples, check_inputs
from clearprop.estimators.plain import plain_labels
from clearprop.model import Target


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, MLP):  # type: ignore[misc]
    """A replacement for `sklearn.neural_network.MLPClassifier`, with all of its parameters.

    It takes binary, multiclass and multilabel targets. These parameters go beyond scikit-learn's:

    Args:
        activation: Also "leaky_relu", "selu", "silu" or "mish", or a list with a name for each
            hidden layer.
        loss: "log_loss", or the "squared_error" or "absolute_error" of the probabilities.
        class_weight: "balanced", or a dict from labels to factors on their rows' weights.
        dropout: The share of activations to drop in training, in all hidden layers or in each.
        scoring: What early stopping watches: None for accuracy, "loss", or a scikit-learn scorer
            or its name.
        callback: Called with the estimator after each epoch. A true result stops training.
        threads: The most threads to use. The result does not depend on it.
        device: Where to train: "cpu", or "cuda" for an NVIDIA GPU. Prediction is on the CPU.
        precision: Of float32 products on a GPU: "tf32" or "full".
    """

    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str | Sequence[str] = "relu"
    _: KW_ONLY
    loss: str = "log_loss"
    class_weight: str | Mapping[Any, float] | None = None

    _losses = "log_loss", "squared_error", "absolute_error"

    @available_if(lambda model: model.solver != "lbfgs")  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs all the `classes`."""
        classes = getattr(self, "classes_", None) if classes is None else classes
        return self._fit(Samples(X, y, sample_weight), None, incremental=True, classes=classes)

    def predict(self, X: Any) -> Any:
        """(rows,) labels, or (rows, classes) zeros and ones for multilabel targets."""
        chosen = self._choose(self._synced_weights().outputs(check_inputs(self, X), self.threads))
        if chosen.ndim == 1:
            return self.classes_.take(chosen, mode="clip")  # A lone class is always the answer.
        chosen = chosen.astype(int)
        return scipy.sparse.csr_matrix(chosen) if getattr(self, "sparse_output_", False) else chosen

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes) probabilities, in the order of `classes_`."""
        weights, X = self._synced_weights(), check_inputs(self, X)
        if self.n_outputs_ > 1:
            return weights.outputs(X, self.threads)
        return np.asarray(scipy.special.expit(self._log_odds(weights.sums(X, self.threads))))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`, finite even where it rounds to zero."""
        probabilities = self.predict_proba(X)
        lost = probabilities < np.finfo(probabilities.dtype).tiny ** 0.5
        logs = np.log(probabilities, out=probabilities, where=~lost)
        if lost.any():
            sums = self._synced_weights().sums(X, self.threads)
            if self.out_activation_ == "softmax":
                exact = log_softmax(sums)
            else:
                exact = scipy.special.log_expit(sums if self._multilabel else self._log_odds(sums))
            logs[lost] = exact[lost]
        return np.asarray(logs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        predicted = self.predict(X)
        if sample_weight is None and np.ndim(predicted) == 1 and np.shape(y) == predicted.shape:
            labels = np.asarray(y, object if type(y) is list else None)
            # Known labels need none of scikit-learn's checks, which take ten times as long.
            if set(labels.tolist()) <= set(self.classes_.tolist()):
                return float(np.mean(predicted == labels))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def _log_odds(self, sums: Array) -> Array:
        """(rows, classes), from the z of a single output."""
        if len(self.classes_) == 1:
            return np.full_like(sums, np.inf)
        return np.concatenate([-sums, sums], axis=1)

    def _choose(self, outputs: Array) -> Array:
        """(rows,) class numbers, or a (rows, classes) mask."""
        if self.out_activation_ == "softmax":
            return np.asarray(outputs.argmax(axis=1))
        return outputs > 0.5 if self.n_outputs_ > 1 else outputs[:, 0] > 0.5

    @property
    def _multilabel(self) -> bool:
        return self.n_outputs_ > 1 and self.out_activation_ != "softmax"

    def _learn_targets(self, y: Any, classes: Any, incremental: bool) -> int:
        if incremental and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        multilabel = y.ndim == 2
        if multilabel and not is_multilabel(y):
            raise ValueError("Multioutput target data must be multilabel: zeros and ones.")
        self.classes_ = _labels_in(y) if classes is None else unique_labels(classes)
        if multilabel and len(self.classes_) != y.shape[1]:
            raise ValueError(f"y has {y.shape[1]} columns for {len(self.classes_)} classes.")
        self.sparse_output_ = scipy.sparse.issparse(y)
        several = len(self.classes_) > 2
        self.out_activation_ = "softmax" if several and not multilabel else "logistic"
        return len(self.classes_) if several or multilabel else 1

    def _knows_targets(self) -> bool:
        return hasattr(self, "classes_") and hasattr(self, "out_activation_")

    def _target(self) -> Target:
        if self._multilabel:
            return Target("multilabel")
        return Target("classification", labels=plain_labels(self.classes_))

    def _output(self) -> str:
        return self.out_activation_

    def _check_classes(self, y: Any, classes: Any, incremental: bool) -> None:
        if incremental:
            known = self.classes_
            if classes is not known and set(np.asarray(classes).tolist()) != set(known.tolist()):
                raise ValueError(
                    f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                    f"was: {known!r}"
                )
        elif y.ndim == 1 and set(found := unique_labels(y)) != set(self.classes_):
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {found}"
            )

    def _encode(self, y: Any) -> Array:
        if self._multilabel:
            if y.shape[1:] != (self.n_outputs_,) or not is_multilabel(y):
                raise ValueError(f"y must be multilabel: {self.n_outputs_} columns of 0 and 1.")
            return np.asarray((y.toarray() if scipy.sparse.issparse(y) else y) != 0)
        if y.ndim > 1:
            raise ValueError("y has several columns, but the model was not fitted as multilabel.")
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        try:
            return np.fromiter(map(numbers.__getitem__, y.tolist()), np.int64, len(y))
        except KeyError as error:
            raise ValueError(
                f"`y` has classes not in `self.classes_`, such as {error}. "
                f"`self.classes_` has {self.classes_}."
            ) from None

    def _class_factors(self, rows: Samples, incremental: bool) -> Array | None:
        if self.class_weight is None:
            return None
        if self._multilabel:
            raise ValueError("class_weight needs one label a row. Use sample_weight instead.")
        if self.class_weight != "balanced":  # scikit-learn refuses all but a dict.
            return np.asarray(
                compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
            )
        if incremental:
            raise ValueError(
                "class_weight='balanced' cannot be judged from one batch of partial_fit. Pass a "
                "dict, such as compute_class_weight gives for all the rows."
            )
        totals = np.bincount(self._encode(rows.y), rows.sample_weight, len(self.classes_))
        return np.asarray(totals.mean() / np.where(totals > 0, totals, np.inf))

    def _strata(self, data: Dataset) -> Array | None:
        """scikit-learn stratifies only binary targets, and labels them so for the split."""
        return np.where(data.targets[:, 0], "True", "False") if self.n_outputs_ == 1 else None

    def _quick_score(self, outputs: Array, data: Dataset) -> float:
        chosen = self._choose(outputs)
        right = chosen == data.targets.reshape(chosen.shape)
        right = right.all(axis=1) if self._multilabel else right | (len(self.classes_) == 1)
        return float(np.average(right, weights=data.weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _labels_in(y: Any) -> Array:
    """As `unique_labels`, which sorts y several times, but quicker for integers and text."""
    if y.ndim == 1 and y.dtype.kind in "iuUO":
        labels, whole = set(y.tolist()), y.dtype.kind in "iu"
        if 2 * len(labels) <= len(y) and (whole or all(type(each) is str for each in labels)):
            return np.array(sorted(labels), y.dtype if whole else str)
    return np.asarray(unique_labels(y))
