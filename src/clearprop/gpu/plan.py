"""What the kernels are compiled for: everything that the networks of one launch have in common."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.architecture import Architecture
from clearprop.core.arrays import round_up
from clearprop.core.parameters import ROW_GROUP, lay_out

LEAST_TILE = 16
"""Tensor cores multiply nothing smaller."""
MAX_OUTPUTS = 2**14
"""A row's outputs lie in one tile, for the sake of softmax."""
MAX_NUMBERS = 2**30
"""Offsets within a network are 32-bit."""


def tile(count: int) -> int:
    """The side of the smallest tile that holds `count`."""
    return max(1 << (count - 1).bit_length(), LEAST_TILE)


class LayerSpec(NamedTuple):
    """One layer, in the CPU's layout. Its padding stays zero, so loads may run over it."""

    number: int
    activation: str
    neurons: int
    input_bound: int
    neuron_bound: int
    """The inputs and the neurons, rounded up to whole 16-byte loads."""
    input_tile: int
    neuron_tile: int
    """The sides of a tile that holds the whole layer."""
    weights: int
    biases: int
    input_stride: int
    neuron_stride: int
    needs_z: bool
    """Whether its slope cannot be had from its activation."""


@lru_cache(maxsize=256)
def layers_of(architecture: Architecture) -> tuple[LayerSpec, ...]:
    return tuple(
        LayerSpec(
            index,
            activation,
            stored.neurons,
            round_up(stored.inputs, ROW_GROUP),
            round_up(stored.neurons, ROW_GROUP),
            tile(stored.inputs),
            tile(stored.neurons),
            stored.weights,
            stored.biases,
            input_stride=1 if stored.by_neuron else stored.stride,
            neuron_stride=stored.stride if stored.by_neuron else 1,
            needs_z="z" in ACTIVATIONS[activation].slope.variables,
        )
        for index, (stored, activation) in enumerate(
            zip(lay_out(architecture), architecture.activations, strict=True)
        )
    )


class Plan(NamedTuple):
    depth: int
    scale: int
    """Where the inputs' scales lie among a network's numbers, or 0 if it has none."""
    size: int
    """The count of a network's numbers."""
    loss: str
    """The loss and the output's activation, as in "cross_entropy/softmax"."""
    precision: str
    """Of the products, as Triton names it."""
    batch: int
    rule: str
    """A key of `RULES`, or "" to measure the loss and learn nothing."""
    moments: int
    reduction: str
    l2: bool
    dropout: bool
    labelled: bool = False
    weighted: bool = False


def steps_in(seconds: float, layers: Sequence[LayerSpec], batch: int, networks: int) -> int:
    """A rough guess, which only sizes the slices of work: 20 TFLOP/s, and 5 µs a layer."""
    weights = sum(layer.input_bound * layer.neuron_bound for layer in layers)
    flops = 6 * weights * max(batch, LEAST_TILE) * networks
    return max(int(seconds / (flops / 20e12 + 5e-6 * len(layers))), 1)
