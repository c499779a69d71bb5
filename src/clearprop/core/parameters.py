"""One buffer that owns a network's weights and biases, and the views through which it is seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.architecture import Architecture
from clearprop.core.arrays import (
    Array,
    aligned_zeros,
    as_numbers,
    padded,
    require_finite,
    require_memory,
    round_up,
)
from clearprop.core.checks import require_choice

NARROW = 40
"""An output layer of up to this many neurons is stored one neuron a row."""
ROW_GROUP = 4
"""Stored rows are padded to a multiple of this many, so that kernels can read them in groups."""


@dataclass(frozen=True)
class Layer:
    """Where one layer lies in the buffer, counted in numbers. All padding stays zero.

    Vectors run along the stored rows. Most layers keep one row an input, so vectors run along
    the neurons. A narrow output layer would leave most lanes empty, so it keeps one row a neuron.
    """

    inputs: int
    neurons: int
    by_neuron: bool
    stride: int
    weights: int
    biases: int
    end: int

    @property
    def shape(self) -> tuple[int, int]:
        """Stored rows, and the numbers in each."""
        return (self.neurons, self.inputs) if self.by_neuron else (self.inputs, self.neurons)


@lru_cache(maxsize=256)
def lay_out(architecture: Architecture) -> tuple[Layer, ...]:
    layers: list[Layer] = []
    start = 0
    for index, (inputs, neurons) in enumerate(pairwise(architecture.sizes)):
        by_neuron = 0 < index == architecture.depth - 1 and neurons <= NARROW
        stride = padded(inputs if by_neuron else neurons, architecture.dtype)
        biases = start + stride * round_up(neurons if by_neuron else inputs, ROW_GROUP)
        end = biases + padded(neurons, architecture.dtype)
        layers.append(Layer(inputs, neurons, by_neuron, stride, start, biases, end))
        start = end
    return tuple(layers)


class Views(list[Array]):
    """A list of views of the buffer. Assigning to an item copies into the buffer."""

    def __init__(self, name: str, views: Iterable[Array]) -> None:
        super().__init__(views)
        self.name = name

    def __setitem__(self, index: Any, values: Any) -> None:
        chosen = range(len(self))[index]
        indices, values = ([chosen], [values]) if isinstance(chosen, int) else (chosen, values)
        if len(values) != len(indices):
            raise ValueError(f"{self.name} needs {len(indices)} arrays, not {len(values)}.")
        checked = [self._checked(at, value) for at, value in zip(indices, values, strict=True)]
        for at, value in zip(indices, checked, strict=True):
            self[at][...] = value

    def _checked(self, index: int, value: ArrayLike) -> Array:
        view, name = self[index], f"{self.name}[{index}]"
        array = as_numbers(value, name, view.dtype)
        if array.shape != view.shape:
            raise ValueError(f"{name} must have shape {view.shape}, not {array.shape}.")
        require_finite(array, name)
        return array.copy() if array.base is not None else array  # It may view this buffer.

    def copy(self) -> list[Array]:
        """A snapshot. A plain list's copy would still change as the network trains."""
        return [view.copy() for view in self]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # A copy is no longer a view.


class Parameters:
    """An architecture's weights and biases, at first all zero.

    `weights[l]` has shape (neurons, inputs) and `biases[l]` has shape (neurons,).
    """

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.layers = lay_out(architecture)
        size, dtype = self.layers[-1].end, np.dtype(architecture.dtype)
        require_memory(size * dtype.itemsize, f"A network of sizes {architecture.sizes}")
        self.buffer = aligned_zeros(size, dtype)
        self.weights, self.biases = self.views(self.buffer)

    def views(self, buffer: Array) -> tuple[Views, Views]:
        """The weights and biases in any buffer laid out like this one, such as a gradient."""
        weights, biases = [], []
        for layer in self.layers:
            rows, columns = layer.shape
            stored = buffer[layer.weights : layer.biases].reshape(-1, layer.stride)[:rows, :columns]
            weights.append(stored if layer.by_neuron else stored.T)
            biases.append(buffer[layer.biases : layer.biases + layer.neurons])
        return Views("weights", weights), Views("biases", biases)

    @classmethod
    def of(
        cls, architecture: Architecture, weights: Sequence[ArrayLike], biases: Sequence[ArrayLike]
    ) -> Parameters:
        parameters = cls(architecture)
        parameters.weights[:], parameters.biases[:] = weights, biases
        return parameters

    @classmethod
    def random(cls, architecture: Architecture, init: str, rng: np.random.Generator) -> Parameters:
        """Draw from N(0, 1) if `init` is "normal", or scaled to keep every z near unit size."""
        require_choice("init", init, ("scaled", "normal"))
        parameters = cls(architecture)
        for weights, biases, activation in zip(
            parameters.weights, parameters.biases, architecture.activations, strict=True
        ):
            weights[...] = rng.standard_normal(weights.shape, np.float32)
            if init == "normal":
                biases[...] = rng.standard_normal(biases.shape, np.float32)
            else:
                weights *= (ACTIVATIONS[activation].gain / weights.shape[1]) ** 0.5
        return parameters

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameters.of, (self.architecture, self.weights, self.biases)
