"""The usual slips in a backpropagation written by hand, and the gradients that each would give."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.arrays import Array
from clearprop.explain.values import TraceValues

Slip = Literal[
    "sign",
    "transposed",
    "factor_of_2",
    "sum_for_mean",
    "mean_for_sum",
    "no_slope",
    "a_for_z",
    "z_for_a",
    "transposed_weights",
    "updated_weights",
]
Slips = tuple[Slip, ...]

ADVICE: dict[Slip, str] = {
    "sign": "The sign is flipped. The error is a − t, and it is the update that subtracts.",
    "transposed": "The matrix is transposed. It should be indexed [neuron, input].",
    "factor_of_2": "It is off by a factor of 2. Mind that squared error here is ½ (a − t)².",
    "sum_for_mean": "It is a sum over the rows, where the trace takes the mean.",
    "mean_for_sum": "It is a mean over the rows, where the trace takes the sum.",
    "no_slope": "The deltas were not multiplied by the activation's slope.",
    "a_for_z": "The slope was taken at a, not at z, so the activation was applied twice.",
    "z_for_a": "z was used where a belongs, in the slope's formula or as the weights' input.",
    "transposed_weights": (
        "The next layer's deltas were sent back through its weights the wrong way round. A neuron "
        "gets Σ weights[j, neuron] × δ[j]."
    ),
    "updated_weights": (
        "The next layer's weights were updated before its deltas were sent back through them. "
        "Compute every gradient first, and then update."
    ),
}


def mistakes(
    trace: TraceValues, layer: int, yours: Array, biases: bool
) -> Iterator[tuple[Slips, Array]]:
    """(neurons, inputs) gradients that slips would give, alone and together, the simplest first.

    Biases count as the weights of one input that is always 1.
    """
    for slips, gradient in _faulty_passes(trace, layer, yours, biases):
        for more, factor in _scalings(trace):
            yield (*slips, *more), factor * gradient
            yield (*slips, *more, "transposed"), factor * gradient.T


def _scalings(trace: TraceValues) -> list[tuple[Slips, float]]:
    scalings: list[tuple[Slips, float]] = [((), 1)]
    if trace.rows > 1:
        mean = trace.reduction == "mean"
        scalings.append(
            (("sum_for_mean",), trace.rows) if mean else (("mean_for_sum",), 1 / trace.rows)
        )
    scalings += [((*s, "factor_of_2"), f * two) for s, f in scalings for two in (2, 0.5)]
    scalings += [((*slips, "sign"), -factor) for slips, factor in scalings]
    return sorted(scalings, key=lambda each: len(each[0]))


def _faulty_passes(
    trace: TraceValues, layer: int, yours: Array, biases: bool
) -> Iterator[tuple[Slips, Array]]:
    """The right gradient, then those of passes in which only this layer went wrong."""
    architecture, own = trace.network.architecture, trace.layers[layer]
    z, a, delta = map(np.atleast_2d, (own.z, own.a, own.delta))
    inputs = np.ones((trace.rows, 1)) if biases else trace.inputs(layer)
    yield (), (right := delta.T @ inputs)
    if layer and not biases:
        yield ("z_for_a",), delta.T @ np.atleast_2d(trace.layers[layer - 1].z)

    if hidden := layer < architecture.depth - 1:
        after, weights = trace.layers[layer + 1], trace.network.weights[layer + 1]
        sent = np.atleast_2d(after.delta) @ weights
    elif architecture.loss == "squared_error":
        sent = (a - trace.target) / trace.divisor
    else:
        return
    activation = ACTIVATIONS[architecture.activations[layer]]
    yield ("no_slope",), sent.T @ inputs
    yield ("a_for_z",), (sent * activation.slope(z=a, a=activation.value(z=a))).T @ inputs
    yield ("z_for_a",), (sent * activation.slope(z=z, a=z)).T @ inputs
    if not hidden:
        return

    def through(matrix: Array) -> Array:
        deltas = (np.atleast_2d(after.delta) @ matrix) * activation.slope(z=z, a=a)
        return np.asarray(deltas.T @ inputs)

    if len(weights) == len(weights.T):
        yield ("transposed_weights",), through(weights.T)
    # The gradient is linear in the rate of the early update, so the rate that fits best is tried.
    # With one neuron, some rate would explain any wrong factor.
    if len(right) > 1 and yours.shape == right.shape:
        change = through(after.dw.astype(float))
        if (rate := np.vdot(right - yours, change) / np.vdot(change, change)) > 0:
            yield ("updated_weights",), right - rate * change
