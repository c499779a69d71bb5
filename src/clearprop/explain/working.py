"""A neuron's intermediate numbers: the terms of its sums, and the values in its equations."""

from collections.abc import Sequence

import numpy as np

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.arrays import Array
from clearprop.core.backprop import log_softmax
from clearprop.core.losses import loss_formulas
from clearprop.core.parameters import Parameters

TERMS = 12
"""A longer sum shows this many of its largest terms, and the total of the rest."""

Numbers = dict[str, Array]


def terms(weights: Array, values: Array) -> Numbers:
    """Each sum of `weights`, (sums, n), times `values`, (n,), term by term.

    "index", "weight", "value" and "product" are (sums, terms). "rest" and "total" are (sums,).
    """
    products = np.multiply(weights, values, order="C")
    shown = min(TERMS, len(values))
    index = np.sort(np.argpartition(-abs(products), shown - 1)[:, :shown])
    weight, product = (np.take_along_axis(each, index, 1) for each in (weights, products))
    total = products.sum(axis=1)
    return {
        "index": index.astype(np.int32),
        "weight": weight,
        "value": values[index],
        "product": product,
        "rest": total - product.sum(axis=1),
        "total": total,
    }


def working(
    network: Parameters, layer: int, x: Array, passed: Sequence[Sequence[Array]], target: Array
) -> dict[str, Numbers]:
    """One row's "in" and "back" `terms`, and its (neurons,) "values" by their `equations` names.

    `x` is what reaches the layer, and `passed[l]` is layer l's z, a and delta in that row.
    """
    architecture, (z, a, delta) = network.architecture, passed[layer]
    name, incoming = architecture.activations[layer], terms(network.weights[layer], x)
    incoming["gradient"] = delta[:, None] * incoming["value"]
    values = {"sum": incoming["total"], "bias": network.biases[layer], "z": z, "a": a, "δ": delta}
    found = {"in": incoming, "values": values}
    if layer < architecture.depth - 1:
        found["back"] = back = terms(network.weights[layer + 1].T, passed[layer + 1][2])
        values |= {"∂L/∂a": back["total"], "slope": ACTIVATIONS[name].slope(z=z, a=a)}
    else:
        formulas = loss_formulas(architecture.loss, name)
        shifted = log_softmax(z[None])[0] if name == "softmax" else z
        given = {"z": shifted, "a": a, "t": target, "huber_delta": architecture.huber_delta}
        values |= {"t": target, "loss": formulas.value(**given)}
        if name == "softmax":
            g = formulas.delta(**given)
            values |= {"log Σ exp(z)": z - shifted, "Σt": target.sum(), "g": g, "Σg": g.sum()}
    found["values"] = {key: np.broadcast_to(each, z.shape) for key, each in values.items()}
    return found
