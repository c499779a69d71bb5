"""`core.backprop` for one row, as SQL terms: a column for each neuron's z, a and delta."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.architecture import Architecture
from clearprop.core.expression import exp, log, variable
from clearprop.core.losses import loss_formulas
from clearprop.export.sql.arithmetic import GuardedArithmetic, Terms
from clearprop.export.sql.bounds import Bounds
from clearprop.export.sql.terms import Term

STORED = Bounds(-1e30, 1e30, 1e-30)
"""Weights and cells are kept within these, so that most operations on them need no guard."""

arithmetic = GuardedArithmetic()
_z, _a, _delta, _largest, _total = map(variable, ["z", "a", "delta", "largest", "total"])


@dataclass
class LayerTerms:
    inputs: Terms
    z: Terms
    a: Terms
    delta: Terms


@dataclass(frozen=True)
class PassTerms:
    layers: list[LayerTerms]
    loss: Term

    def gradient(self) -> Iterator[Term]:
        """Each weight's gradient, in the order of the weights."""
        for layer in self.layers:
            for delta in layer.delta:
                yield from (arithmetic.operate("multiply", delta, x) for x in layer.inputs)
                yield delta


def weight_count(architecture: Architecture) -> int:
    return sum((inputs + 1) * neurons for inputs, neurons in pairwise(architecture.sizes))


def backpropagate(architecture: Architecture, weights: Terms, x: Terms, target: Terms) -> PassTerms:
    """`weights` runs layer by layer and neuron by neuron, each neuron's bias after its weights."""
    remaining, layers, matrices, x = iter(weights), [], [], _bounded(x)
    for neurons, name in zip(architecture.sizes[1:], architecture.activations, strict=True):
        matrices.append([list(islice(remaining, len(x) + 1)) for _ in range(neurons)])
        z = [_dot(row[:-1], x, row[-1]) for row in matrices[-1]]
        shifted = _log_softmax(z) if name == "softmax" else z
        a = _bounded(arithmetic.apply(ACTIVATIONS[name].value, z=shifted))
        layers.append(LayerTerms(x, z, a, []))
        x = a

    # The output layer's delta comes from the loss.
    formulas = loss_formulas(architecture.loss, architecture.output)
    values = {"z": shifted, "a": a, "t": target}
    loss, delta = (
        arithmetic.apply(formula, huber_delta=[architecture.huber_delta], **values)
        for formula in (formulas.value, formulas.delta)
    )
    if architecture.output == "softmax":  # Raising one z lowers every output.
        total = arithmetic.total(delta)
        delta = arithmetic.apply(_delta - _a * _total, delta=delta, a=a, total=total)
    layers[-1].delta = _bounded(delta)

    # Every other delta is the next layer's, sent back through the weights, times the slope.
    for at in reversed(range(architecture.depth - 1)):
        layer, columns = layers[at], list(zip(*matrices[at + 1], strict=True))[:-1]
        sent = [_dot(list(column), layers[at + 1].delta) for column in columns]
        formula = _delta * ACTIVATIONS[architecture.activations[at]].slope
        layer.delta = _bounded(arithmetic.apply(formula, delta=sent, z=layer.z, a=layer.a))
    return PassTerms(layers, *arithmetic.total(loss))


def _log_softmax(z: Terms) -> Terms:
    z = arithmetic.apply(_z - _largest, z=z, largest=arithmetic.largest(z))
    total = arithmetic.total(arithmetic.apply(exp(_z), z=z))
    return arithmetic.apply(_z - _total, z=z, total=arithmetic.apply(log(_total), total=total))


def _bounded(terms: Terms) -> Terms:
    """Guard each term once, and not in each of the products that use it."""
    return [arithmetic.bounded(term) for term in terms]


def _dot(weights: Terms, x: Terms, *bias: Term) -> Term:
    products = [arithmetic.operate("multiply", *pair) for pair in zip(weights, x, strict=True)]
    return arithmetic.total([*products, *bias])[0]
