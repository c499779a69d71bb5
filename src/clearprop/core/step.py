"""What one training step does, and what it remembers."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from clearprop.core.arrays import Array, aligned_zeros, require_memory, round_up
from clearprop.core.optimizers import RULES, Update
from clearprop.core.parameters import Layer, Parameters

Reduction = Literal["sum", "mean", "batch_mean"]
"""How a batch's weighted losses become its objective.

"sum" adds them. "mean" divides that by the batch's rows times the mean weight of all rows, so
that weights count even in batches of one. "batch_mean" is scikit-learn's way: both the losses and
the L2 penalty are divided by the batch's own weight, and a batch of no weight is skipped.
"""


@dataclass(frozen=True)
class Block:
    """Factors on the rate, and on L2 and decoupled decay, for one block of parameters."""

    rate: float = 1.0
    decay: float = 1.0


@dataclass(frozen=True)
class Step:
    batch_size: int
    update: Update | None
    """None computes the gradient and leaves the weights alone."""
    weights: tuple[Block, ...] = ()
    biases: tuple[Block, ...] = ()
    input_scale: Block | None = None
    """The block of a learnt scale per input, if there is one."""
    reduction: Reduction = "mean"
    l2: float = 0.0
    dropout: tuple[float, ...] = ()
    """The share of each hidden layer's activations to drop, or () for none."""
    label_smoothing: float = 0.0
    loss_ceiling: float = np.inf
    """The most that one output adds to the reported loss. The gradient ignores it."""


class Scaling:
    """A first layer whose inputs have learnt scales: its weights are `scales` times `raw`."""

    def __init__(self, layer: Layer, buffer: Array) -> None:
        self.raw = aligned_zeros(layer.biases, buffer.dtype)
        self.raw[:] = buffer[: layer.biases]
        length = round_up(layer.inputs, 16) + 16
        self.scales = aligned_zeros(3 * length, buffer.dtype).reshape(3, length)
        """The scales, which start at 1, and then the optimiser's moments for them."""
        self.scales[0, : layer.inputs] = 1

    def explains(self, parameters: Parameters) -> bool:
        """Whether the first layer is still as these left it."""
        layer = parameters.layers[0]
        raw = self.raw.reshape(-1, layer.stride)[: layer.inputs, : layer.neurons]
        return np.array_equal(raw.T * self.scales[0, : layer.inputs], parameters.weights[0])

    def __setstate__(self, state: dict[str, Array]) -> None:
        self.raw, self.scales = _aligned(state["raw"]), _aligned(state["scales"])


class Memory:
    """What an optimiser carries from step to step, and from one call of `train` to the next."""

    scaling: Scaling | None = None
    """Scales that began at 1 in every call would compound, and could wreck a network."""

    def __init__(self, parameters: Parameters, rule: str) -> None:
        self.rule = rule
        self.clock = np.array([0.0, 1.0, 1.0])
        """The steps taken, t, then β₁ᵗ and β₂ᵗ."""
        like = parameters.buffer
        names = [name for name in "mv" if name in RULES[rule]]
        require_memory(len(names) * like.nbytes, "The optimiser")
        self.moments: dict[str, Array] = {
            name: aligned_zeros(len(like), like.dtype) for name in names
        }
        """The rule's "m" and "v", where it has them, each laid out like the parameters."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.rule, self.clock = state["rule"], np.array(state["clock"])
        self.moments = {name: _aligned(values) for name, values in state["moments"].items()}
        self.scaling = state.get("scaling")


def _aligned(values: Array) -> Array:
    """Unpickled arrays may be unaligned or read-only, so they are copied."""
    copy = aligned_zeros(values.size, values.dtype).reshape(values.shape)
    copy[...] = values
    return copy
