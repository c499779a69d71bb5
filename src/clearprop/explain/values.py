"""The numbers that a trace holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.backprop import LayerTrace
from clearprop.core.parameters import Parameters


@dataclass(frozen=True, eq=False, repr=False)
class TraceValues:
    layers: tuple[LayerTrace, ...]
    """One for each layer of weights."""
    loss: float
    dx: Array
    """∂loss/∂x."""
    x: Array
    target: Array
    reduction: str
    """Under "mean" the loss, and so every delta and gradient, is divided by the number of rows."""
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    network: Parameters
    """The weights and biases as they were when it was made."""

    @property
    def rows(self) -> int:
        return len(np.atleast_2d(self.x))

    @property
    def divisor(self) -> int:
        """What the sum of the rows' losses was divided by."""
        return self.rows if self.reduction == "mean" else 1

    def inputs(self, layer: int) -> Array:
        """(rows, inputs): what reaches a layer's weights."""
        return np.atleast_2d(self.layers[layer - 1].a if layer else self.x)

    def names(self, layer: int) -> Sequence[str]:
        """The names of a layer's neurons. The inputs count as layer −1."""
        if layer in (-1, len(self.layers) - 1):
            return self.input_names if layer < 0 else self.output_names
        return [f"neuron {at}" for at in range(len(self.layers[layer].db))]

    def title(self, layer: int, neuron: int) -> str:
        """Such as `layer 1, neuron 0 (yes)`."""
        name = self.names(layer)[neuron]
        named = name not in (f"y{neuron}", f"neuron {neuron}")
        return f"layer {layer}, neuron {neuron}" + f" ({name})" * named
