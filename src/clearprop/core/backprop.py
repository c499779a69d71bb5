"""Backpropagation in plain NumPy: the specification that the tuned kernels are tested against.

Rows come first: `x` is (rows, inputs), a layer's z, a and delta are (rows, neurons), and its
weights are (neurons, inputs).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.arrays import Array
from clearprop.core.losses import loss_formulas
from clearprop.core.parameters import Parameters


@dataclass(frozen=True)
class LayerTrace:
    z: Array
    """The weighted input, w·x + b."""
    a: Array
    """The activation of z."""
    delta: Array
    """∂loss/∂z."""
    dw: Array
    """∂loss/∂weights, shaped like the weights."""
    db: Array
    """∂loss/∂biases."""


@dataclass(frozen=True)
class Pass:
    """Everything that one forward and one backward pass compute."""

    layers: tuple[LayerTrace, ...]
    loss: float
    dx: Array
    """∂loss/∂x."""


def log_softmax(z: Array) -> Array:
    """z, shifted so that e^z sums to 1 in each row."""
    z = z - z.max(axis=1, keepdims=True)
    return np.asarray(z - np.log(np.exp(z).sum(axis=1, keepdims=True)))


def forward(
    network: Parameters, x: Array, masks: Sequence[Array] = ()
) -> tuple[list[Array], list[Array]]:
    """Each layer's z and a. For dropout, hidden layer l passes on its a times `masks[l]`."""
    zs, activations = [], []
    for layer, name in enumerate(network.architecture.activations):
        z = x @ network.weights[layer].T + network.biases[layer]
        a = ACTIVATIONS[name].value(z=log_softmax(z) if name == "softmax" else z)
        zs.append(z)
        activations.append(a)
        x = a * masks[layer] if layer < len(masks) else a
    return zs, activations


def backpropagate(
    network: Parameters,
    x: Array,
    target: Array,
    row_weights: Array | float = 1.0,
    masks: Sequence[Array] = (),
) -> Pass:
    """The loss, summed over rows with `row_weights`, and all of its derivatives."""
    architecture = network.architecture
    zs, activations = forward(network, x, masks)

    # The output layer's delta comes from the loss.
    softmax = architecture.output == "softmax"
    z, a = log_softmax(zs[-1]) if softmax else zs[-1], activations[-1]
    formulas = loss_formulas(architecture.loss, architecture.output)
    values = {"z": z, "a": a, "t": target, "huber_delta": architecture.huber_delta}
    weight = np.reshape(row_weights, (-1, 1))
    loss = float((weight * formulas.value(**values)).sum())
    delta = weight * formulas.delta(**values)
    if softmax:  # Raising one z lowers every output of its row.
        delta = delta - a * delta.sum(axis=1, keepdims=True)

    # Every other delta is the next layer's, sent back through the weights, times the slope.
    layers: list[LayerTrace] = []
    for layer in reversed(range(architecture.depth)):
        below = layer - 1
        mask = masks[below] if masks and layer else 1.0
        inputs = activations[below] * mask if layer else x
        dw, db = delta.T @ inputs, delta.sum(axis=0)
        layers.insert(0, LayerTrace(zs[layer], activations[layer], delta, dw, db))
        delta = delta @ network.weights[layer]
        if layer:
            slope = ACTIVATIONS[architecture.activations[below]].slope
            delta = delta * mask * slope(z=zs[below], a=activations[below])
    return Pass(tuple(layers), loss, dx=delta)
