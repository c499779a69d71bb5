"""The arithmetic of one neuron or one weight, written out with the actual numbers."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from clearprop.explain.equations import equations
from clearprop.explain.text import number, operand, table
from clearprop.explain.values import TraceValues
from clearprop.explain.working import Numbers, terms, working


def of_neuron(trace: TraceValues, layer: int, neuron: int, row: int) -> str:
    architecture = trace.network.architecture
    passed = [
        [np.atleast_2d(v)[row] for v in (each.z, each.a, each.delta)] for each in trace.layers
    ]
    target = np.atleast_2d(trace.target)[row]
    found = working(trace.network, layer, trace.inputs(layer)[row], passed, target)
    values = {name: float(each[neuron]) for name, each in found["values"].items()}
    lines = {
        part: [_equation(name, side, values) for name, side in each.items()]
        for part, each in equations(architecture, layer, trace.divisor).items()
    }
    title = f"{trace.title(layer, neuron)}: {architecture.activations[layer]}"
    forward = _sum(found["in"], neuron, trace.names(layer - 1), ["from", "weight", "input"], "sum")
    backward = lines["backward"]
    if "back" in found:
        heads = ["back from", "weight", "its δ"]
        backward.insert(0, _sum(found["back"], neuron, trace.names(layer + 1), heads, "∂L/∂a"))
    return "\n".join(
        [
            title + f", row {row}" * (trace.rows > 1),
            *("", "Forward", forward, *lines["forward"], *lines["loss"]),
            *("", "Backward", *backward),
        ]
    )


def of_weight(trace: TraceValues, layer: int, neuron: int, input: int) -> str:
    deltas = np.atleast_2d(trace.layers[layer].delta)[:, neuron]
    found = terms(deltas[None], trace.inputs(layer)[:, input])
    weight = number(trace.network.weights[layer][neuron, input])
    source = trace.names(layer - 1)[input]
    rows = [f"row {row}" for row in range(trace.rows)]
    return f"{trace.title(layer, neuron)}: the weight from {source} is {weight}\n\n" + _sum(
        found, 0, rows, ["", "δ", "input"], "∂L/∂w"
    )


def _sum(found: Numbers, at: int, names: Sequence[str], heads: list[str], total: str) -> str:
    lines = [[heads[0], heads[1], "", heads[2], "", ""]]
    for index, *numbers in zip(
        *(found[key][at] for key in ("index", "weight", "value", "product")), strict=True
    ):
        weight, value, product = map(number, numbers)
        lines.append([names[index], weight, "×", value, "=", product])
    if others := len(names) - len(found["index"][at]):
        lines.append([f"{others:,} smaller terms", *[""] * 4, number(found["rest"][at])])
    return table([*lines, [total, *[""] * 4, number(found["total"][at])]])


def _equation(name: str, side: str, values: Mapping[str, float]) -> str:
    """Such as "a = max(z, 0) = max((-2), 0) = 0", without the steps that repeat themselves."""
    symbols = side.format_map({key: key for key in values})
    filled = side.format_map(
        {
            key: f"({operand(value)})" if value < 0 else operand(value)
            for key, value in values.items()
        }
    )
    filled = re.sub(r"\((\([^()]*\))\)", r"\1", filled)  # One pair of brackets is enough.
    steps = dict.fromkeys([name, symbols, filled, operand(values[name])])
    return "  " + " = ".join(steps)
