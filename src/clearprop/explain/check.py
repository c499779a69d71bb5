"""Compares gradients written by hand with a trace's, and names the usual slips."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from clearprop.core.arrays import Array, as_numbers
from clearprop.core.backprop import Pass, backpropagate
from clearprop.core.parameters import Parameters
from clearprop.explain.slips import ADVICE, Slips, mistakes
from clearprop.explain.values import TraceValues

_TOLERANCE = 1e-5
"""Relative to the size of the terms that are summed into a layer's gradients."""


@dataclass(frozen=True)
class GradientCheck:
    """True if the gradients agree. Otherwise it says where they first differ."""

    message: str
    layer: int | None = None
    neuron: int | None = None
    slips: Slips = ()
    """The common mistakes that would explain the difference, if any do."""

    def __bool__(self) -> bool:
        return self.layer is None

    def __repr__(self) -> str:
        return self.message


@np.errstate(all="ignore")
def check_gradients(
    trace: TraceValues, dw: Sequence[ArrayLike], db: Sequence[ArrayLike] | None
) -> GradientCheck:
    """Layers are compared from the last to the first, the order in which a slip spreads."""
    depth, given = len(trace.layers), {}
    for name, arrays in ({"dw": dw} if db is None else {"dw": dw, "db": db}).items():
        if len(arrays) != depth:
            raise ValueError(
                f"{name} needs an array for each of {depth} layers, not {len(arrays)}."
            )
        given[name] = [as_numbers(arrays[at], f"{name}[{at}]", float) for at in range(depth)]
    shapes, wanted = [each.shape for each in given["dw"]], [each.dw.shape for each in trace.layers]
    if shapes != wanted and shapes == [shape[::-1] for shape in wanted]:
        return _with_all_transposed(trace, given)
    if shapes != wanted and shapes == wanted[::-1]:
        raise ValueError("dw runs from the last layer to the first. Reverse it.")
    return _first_difference(trace, given)


def _with_all_transposed(trace: TraceValues, given: dict[str, list[Array]]) -> GradientCheck:
    """Code that computes x @ W has transposed matrices by design, so look for other slips."""
    found = _first_difference(trace, given | {"dw": [each.T for each in given["dw"]]})
    if not found:
        return replace(found, message=f"Your matrices were read as [input, neuron]. {found}")
    message = (
        "Every matrix is transposed, and otherwise the gradients agree. If your weights are "
        "indexed [input, neuron] too, they are right: pass each one's .T."
    )
    return GradientCheck(message, len(trace.layers) - 1, slips=("transposed",))


def _first_difference(trace: TraceValues, given: dict[str, list[Array]]) -> GradientCheck:
    precise = _in_float64(trace)
    for layer in reversed(range(len(trace.layers))):
        for name, arrays in given.items():
            if (found := _compare(trace, precise, layer, name, arrays[layer])) is not None:
                return found
    return GradientCheck("The gradients agree in every layer.")


def _in_float64(trace: TraceValues) -> Pass:
    """The same pass in float64, which measures the rounding error of a float32 trace."""
    network = trace.network
    architecture = replace(network.architecture, dtype="float64")
    precise = Parameters.of(architecture, network.weights, network.biases)
    return backpropagate(precise, trace.inputs(0), np.atleast_2d(trace.target), 1 / trace.divisor)


def _compare(
    trace: TraceValues, precise: Pass, layer: int, name: str, yours: Array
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
        for slips, mistaken in mistakes(trace, layer, yours, name == "db")
        if mistaken.shape == yours.shape and not differs(yours, mistaken).any()
    )
    slips = next(explanations, () if yours.shape == right.shape else ("transposed",))
    advice = [ADVICE[slip] for slip in slips]
    if yours.shape != right.shape:
        first = f"{name}[{layer}] has shape {yours.shape}, not {shape}."
        return GradientCheck(" ".join([first, *advice]), layer, slips=slips)
    neuron, source = map(int, np.argwhere(differs(yours, right))[0])
    what = f"the weight from {trace.names(layer - 1)[source]}" if name == "dw" else "the bias"
    given, wanted = _told_apart(yours[neuron, source], right[neuron, source])
    first = (
        f"Going backward, the first difference is in {trace.title(layer, neuron)}: for {what} "
        f"you have {given}, and it is {wanted}."
    )
    advice = advice or [f"trace.arithmetic({layer}, {neuron}) writes out that neuron's sums."]
    return GradientCheck(" ".join([first, *advice]), layer, neuron, slips)


def _told_apart(*values: float) -> list[str]:
    """The values as text, with enough digits to differ."""
    spellings = ([f"{value + 0.0:.{digits}g}" for value in values] for digits in range(4, 18))
    return next((each for each in spellings if len(set(each)) > 1), [*map(str, values)])
