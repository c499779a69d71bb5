"""A network's weights, with scikit-learn's initialisation and layout."""

from collections.abc import Sequence
from operator import is_
from typing import Any

import numpy as np

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array
from clearprop.core.parameters import Parameters
from clearprop.cpu.predictor import Predictor
from clearprop.network import Network
from clearprop.training.state import State


class Weights:
    """A network, with views of its weights as (inputs, neurons) `coefs` and its `intercepts`."""

    def __init__(self, parameters: Parameters, state: State) -> None:
        self.parameters, self.state = parameters, state
        self.architecture = parameters.architecture
        self.network = Network.around(parameters, state)
        self.outputs, self.sums = Predictor(parameters), Predictor(parameters, "identity")
        self.coefs = tuple(matrix.T for matrix in parameters.weights)
        self.intercepts = tuple(parameters.biases)
        self.lists = {"coefs_": list(self.coefs), "intercepts_": list(self.intercepts)}
        """The views as an estimator shows them. Users may put other arrays in these lists."""
        self._views = self.coefs + self.intercepts

    @classmethod
    def random(
        cls, architecture: Architecture, activation: Any, rng: np.random.RandomState
    ) -> Weights:
        """Glorot's uniform initialisation: each layer's weights, then its biases, in order.

        Its range depends on `activation`, which is one name or one for each hidden layer.
        """
        weights = cls(Parameters(architecture), State(0))
        names = [activation] if isinstance(activation, str) else list(activation) or ["identity"]
        for layer, intercepts in enumerate(weights.intercepts):
            coefs, name = weights.coefs[layer], names[min(layer, len(names) - 1)]
            bound = np.sqrt((2 if name in ("logistic", "sigmoid") else 6) / sum(coefs.shape))
            coefs[...] = rng.uniform(-bound, bound, coefs.shape)
            intercepts[...] = rng.uniform(-bound, bound, intercepts.shape)
        return weights

    def has_views(self, coefs: Sequence[Array], intercepts: Sequence[Array]) -> bool:
        """Whether these are still its own views, and not arrays assigned in their place."""
        arrays = (*coefs, *intercepts)
        return len(arrays) == len(self._views) and all(map(is_, arrays, self._views, strict=True))

    def copy_in(self, coefs: Sequence[Array], intercepts: Sequence[Array]) -> None:
        try:
            self.parameters.weights[:] = [np.transpose(matrix) for matrix in coefs]
            self.parameters.biases[:] = intercepts
        except ValueError as error:
            raise ValueError(
                f"coefs_ and intercepts_ do not make a network of sizes {self.architecture.sizes} "
                f"(its weights are coefs_, transposed): {error}"
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Weights, (self.parameters, self.state)


def sizes_of(coefs: Sequence[Array]) -> tuple[int, ...]:
    shapes = [np.shape(matrix) for matrix in coefs]
    if {len(shape) for shape in shapes} != {2}:
        raise ValueError("coefs_ must be a list with an (inputs, neurons) matrix for each layer.")
    return shapes[0][0], *(neurons for _, neurons in shapes)
