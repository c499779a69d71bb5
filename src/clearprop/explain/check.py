"""Compares gradients written by hand with a trace's, and names the usual slips."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from clearprop.core.arrays import Array, as_numbers
from clearprop.core.backprop import Pass, backpropagate
from clearprop.core.parameters import Parameters
from clearprop.explain.text import number

if TYPE_CHECKING:
    from clearprop.explain.trace import Trace

Slip = Literal["sign", "transposed", "factor_of_2", "sum_for_mean", "mean_for_sum", "no_slope"]

_TOLERANCE = 1e-5
"""As a share of the size of the terms that a layer's gradients are summed from."""

_ADVICE: dict[Slip, str] = {
    "sign": "The sign is flipped. The error is a − t, and it is the update that subtracts.",
    "transposed": "The matrix is transposed. It should be indexed [neuron, input].",
    "factor_of_2": "It is off by a factor of 2. Mind that squared error here is ½ (a − t)².",
    "sum_for_mean": "It is a sum over the rows, where the trace takes the mean.",
    "mean_for_sum": "It is a mean over the rows, where the trace takes the sum.",
    "no_slope": "The deltas were not multiplied by the activation's slope.",
}


@dataclass(frozen=True)
class GradientCheck:
    """True if the gradients agree. Otherwise it says where they first differ."""

    message: str
    layer: int | None = None
    neuron: int | None = None
    slips: tuple[Slip, ...] = ()
    """What would explain the difference, if anything usual does."""

    def __bool__(self) -> bool:
        return self.layer is None

    def __repr__(self) -> str:
        return self.message


def check_gradients(
    trace: Trace, dw: Sequence[ArrayLike], db: Sequence[ArrayLike] | None
) -> GradientCheck:
    """Layers are compared from the last to the first, the order in which a slip spreads."""
    given = {"dw": dw} if db is None else {"dw": dw, "db": db}
    for name, arrays in given.items():
        if len(arrays) != len(trace.layers):
            raise ValueError(
                f"{name} needs an array for each of {len(trace.layers)} layers, not {len(arrays)}."
            )
    precise = _in_float64(trace)
    for layer in reversed(range(len(trace.layers))):
        for name, arrays in given.items():
            yours = as_numbers(arrays[layer], f"{name}[{layer}]", float)
            if (found := _compare(trace, precise, layer, name, yours)) is not None:
                return found
    return GradientCheck("The gradients agree in every layer.")


def _in_float64(trace: Trace) -> Pass:
    """In a trained float32 network a − t keeps few digits. This shows how few."""
    network = trace.network
    architecture = replace(network.architecture, dtype="float64")
    precise = Parameters.of(architecture, network.weights, network.biases)
    return backpropagate(precise, trace.inputs(0), np.atleast_2d(trace.target), 1 / trace.divisor)


def _compare(
    trace: Trace, precise: Pass, layer: int, name: str, yours: Array
) -> GradientCheck | None:
    """Biases are treated as the weights of one input that is always 1."""
    traced, exact = (getattr(each.layers[layer], name) for each in (trace, precise))
    shape, right = traced.shape, traced.reshape(len(traced), -1)
    inputs = trace.inputs(layer) if name == "dw" else np.ones((trace.rows, 1))
    if name == "db" and yours.size == len(right):
        yours = yours.reshape(-1, 1)  # Column and row vectors are as good as flat ones.
    size = (abs(np.atleast_2d(trace.layers[layer].delta)).T @ abs(inputs)).max()
    margin = _TOLERANCE * size + 8 * abs(traced - exact).max()

    def differs(values: Array, expected: Array) -> Array:
        return np.asarray(~(abs(values - expected) <= margin + 1e-4 * abs(expected)))

    if yours.shape not in (right.shape, right.T.shape):
        return GradientCheck(f"{name}[{layer}] has shape {yours.shape}, not {shape}.", layer)
    if yours.shape == right.shape and not differs(yours, right).any():
        return None
    explanations = (
        slips
        for slips, mistaken in _mistakes(trace, layer, right, inputs)
        if mistaken.shape == yours.shape and not differs(yours, mistaken).any()
    )
    slips = next(explanations, () if yours.shape == right.shape else ("transposed",))
    advice = [_ADVICE[slip] for slip in slips]
    if yours.shape != right.shape:
        first = f"{name}[{layer}] has shape {yours.shape}, not {shape}."
        return GradientCheck(" ".join([first, *advice]), layer, slips=slips)
    neuron, source = map(int, np.argwhere(differs(yours, right))[0])
    what = f"the weight from {trace.names(layer - 1)[source]}" if name == "dw" else "the bias"
    first = (
        f"Going backward, the first difference is in {trace.title(layer, neuron)}: for {what} "
        f"you have {number(yours[neuron, source])}, and it is {number(right[neuron, source])}."
    )
    advice = advice or [f"trace.arithmetic({layer}, {neuron}) writes out that neuron's sums."]
    return GradientCheck(" ".join([first, *advice]), layer, neuron, slips)


def _mistakes(
    trace: Trace, layer: int, right: Array, inputs: Array
) -> Iterator[tuple[tuple[Slip, ...], Array]]:
    """What the usual slips would give, alone and together, the simplest first."""
    scalings: list[tuple[tuple[Slip, ...], float]] = [((), 1)]
    if trace.rows > 1:
        mean = trace.reduction == "mean"
        scalings.append(
            (("sum_for_mean",), trace.rows) if mean else (("mean_for_sum",), 1 / trace.rows)
        )
    scalings += [((*s, "factor_of_2"), f * two) for s, f in scalings for two in (2, 0.5)]
    scalings += [((*slips, "sign"), -factor) for slips, factor in scalings]
    for slips, factor in sorted(scalings, key=lambda each: len(each[0])):
        yield slips, factor * right
        yield (*slips, "transposed"), factor * right.T
    if (unsloped := _without_slope(trace, layer)) is not None:
        yield ("no_slope",), unsloped.T @ inputs


def _without_slope(trace: Trace, layer: int) -> Array | None:
    """(rows, neurons): ∂loss/∂a, where it might be mistaken for the delta."""
    if layer < len(trace.layers) - 1:
        return np.asarray(
            np.atleast_2d(trace.layers[layer + 1].delta) @ trace.network.weights[layer + 1]
        )
    if trace.network.architecture.loss == "squared_error":
        return np.array((trace.layers[layer].a - trace.target) / trace.divisor, ndmin=2)
    return None
