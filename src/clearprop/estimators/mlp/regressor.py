"""The regressor: one or more numbers a row."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.estimators.mlp.base import MLP
from clearprop.estimators.mlp.inputs import Samples, check_inputs
from clearprop.model import Target


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, MLP):  # type: ignore[misc]
    """A replacement for `sklearn.neural_network.MLPRegressor`, with all of its parameters.

    It takes one target a row or several. These parameters go beyond scikit-learn's:

    Args:
        loss: Also "absolute_error" or "huber".
        activation: Also "leaky_relu", "selu", "silu" or "mish", or a list with a name for each
            hidden layer.
        huber_delta: The error at which Huber's loss turns from squared to linear.
        dropout: The share of activations to drop in training, in all hidden layers or in each.
        scoring: What early stopping watches: None for R², "loss", or a scikit-learn scorer or
            its name.
        callback: Called with the estimator after each epoch. A true result stops training.
        threads: The most threads to use. The result does not depend on it.
        device: Where to train: "cpu", or "cuda" for an NVIDIA GPU. Prediction is on the CPU.
        precision: Of float32 products on a GPU: "tf32" or "full".
    """

    loss: str = "squared_error"
    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str | Sequence[str] = "relu"
    _: KW_ONLY
    huber_delta: float = 1.0

    _losses = "squared_error", "poisson", "absolute_error", "huber"

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows. L-BFGS has no epochs, and runs as under `fit`."""
        return self._fit(Samples(X, y, sample_weight), None, incremental=True)

    def predict(self, X: Any) -> Array:
        """(rows,) values, or (rows, outputs) for several targets."""
        outputs = self._synced_weights().outputs(check_inputs(self, X), self.threads)
        return outputs.ravel() if self.n_outputs_ == 1 else outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        predicted, plain = self.predict(X), type(y) is np.ndarray and y.dtype.kind == "f"
        # Varied, finite targets need none of scikit-learn's checks, which take ten times as long.
        if plain and sample_weight is None and y.shape == predicted.shape == (len(y),):
            error, spread = np.square(y - predicted).sum(), np.square(y - y.mean()).sum()
            if y.dtype == predicted.dtype and error < np.inf and 0 < spread < np.inf:
                return float(1 - error / spread)
        return float(r2_score(y, predicted, sample_weight=sample_weight))

    def _learn_targets(self, y: Any, classes: Any, incremental: bool) -> int:
        return 1 if y.ndim == 1 else int(y.shape[1])

    def _target(self) -> Target:
        return Target("regression")

    def _output(self) -> str:
        return "exp" if self.loss == "poisson" else "identity"

    def _encode(self, y: Any) -> Array:
        y = y.toarray() if hasattr(y, "toarray") else y
        return np.asarray(y[:, None] if y.ndim == 1 else y)  # Or it would pass for class labels.

    def _quick_score(self, outputs: Array, data: Dataset) -> float:
        """R², averaged over outputs. A constant target scores 1 if it is met, or else 0."""
        targets = data.targets.astype(float)
        weights = np.ones(len(targets)) if data.weights is None else data.weights
        mean = np.einsum("r,ro->o", weights, targets) / data.total_weight
        error, spread = (
            np.einsum("r,ro,ro->o", weights, gap, gap)
            for gap in (targets - outputs, targets - mean)
        )
        unexplained = np.divide(error, spread, out=np.sign(error), where=spread > 0)
        return float(1 - unexplained.mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
