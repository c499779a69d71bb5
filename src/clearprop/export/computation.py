"""A model's prediction, step by step, in the few operations that every export format has."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from clearprop.columns.encoder import Encoder, Signal, date_part
from clearprop.columns.schema import Column
from clearprop.core.activations import ACTIVATIONS
from clearprop.core.arrays import Array
from clearprop.core.expression import Expr, exp, maximum, minimum, variable, where
from clearprop.core.features import FARTHEST, FORMULAS
from clearprop.core.parameters import Parameters
from clearprop.io.spellings.words import BOOLEANS
from clearprop.model import Model

x, y, missing = map(variable, ["x", "y", "missing"])


class Backend[Block](Protocol):
    """An export format. A block is its (rows, width) numbers, and a width of 1 broadcasts."""

    def apply(self, formula: Expr, **values: Block | Sequence[float]) -> Block:
        """`formula` element by element. A sequence holds a constant for each of the width."""

    def total(self, block: Block) -> Block:
        """(rows, 1): each row's sum."""

    def largest(self, block: Block) -> Block:
        """(rows, 1): each row's maximum."""

    def matrix(self) -> Block:
        """The inputs of a model that has no encoder."""

    def read(self, column: Column) -> Block:
        """(rows, 1): a column's numbers, or its dates as seconds since 1970, maybe missing."""

    def look_up(self, column: Column, values: Mapping[str, float], otherwise: float) -> Block:
        """(rows, 1): the value of each cell's key, or else `otherwise`. NaN means missing."""

    def missing(self, numbers: Block) -> Block:
        """1 where a number is missing, and 0 elsewhere."""

    def join(self, blocks: Sequence[Block]) -> Block:
        """The blocks side by side."""

    def dense(self, inputs: Block, weights: Array, biases: Array) -> Block:
        """inputs · weightsᵀ + biases."""


def outputs[Block](model: Model, backend: Backend[Block]) -> Block:
    """What `Model.outputs` gives, from the raw columns."""
    encoder, target = model.encoder, model.target
    inputs = backend.join(list(_features(encoder, backend))) if encoder else backend.matrix()
    mean, *others = (_forward(network, inputs, backend) for network in model.networks)
    if others:
        mean = backend.apply(model.shares[0] * x, x=mean)
    for share, other in zip(model.shares[1:], others, strict=True):
        mean = backend.apply(x + share * y, x=mean, y=other)
    if target.task == "classification" and output_count(model) > _last_layer(model):
        return backend.join([backend.apply(1 - x, x=mean), mean])
    if target.scales:
        unscaled = x * variable("scale") + variable("centre")
        return backend.apply(unscaled, x=mean, scale=target.scales, centre=target.centres)
    return mean


def output_count(model: Model) -> int:
    classifies = model.target.task == "classification"
    return len(model.target.labels) if classifies else _last_layer(model)


def _last_layer(model: Model) -> int:
    return model.networks[0].architecture.sizes[-1]


def _forward[Block](network: Parameters, a: Block, backend: Backend[Block]) -> Block:
    layers = zip(network.weights, network.biases, network.architecture.activations, strict=True)
    for weights, biases, name in layers:
        z = backend.dense(a, weights, biases)
        if name == "softmax":
            powers = backend.apply(exp(x - y), x=z, y=backend.largest(z))
            a = backend.apply(x / y, x=powers, y=backend.total(powers))
        else:
            a = backend.apply(ACTIVATIONS[name].value, z=z)
    return a


def _features[Block](encoder: Encoder, backend: Backend[Block]) -> Iterator[Block]:
    for signal in encoder.signals:
        numbers = _numbers(signal, encoder.columns[signal.column], backend)
        absent = backend.missing(numbers)
        centred = backend.apply(_centred(signal), x=numbers, missing=absent)
        for group in signal.features:
            yield backend.apply(
                FORMULAS[group.formula],
                x=centred,
                missing=absent,
                start=group.starts,
                slope=group.slopes,
            )


def _centred(signal: Signal) -> Expr:
    centred = x - signal.centre if signal.centre else x
    centred = centred if signal.scale == 1 else centred / signal.scale
    return where(missing > 0, 0, minimum(maximum(centred, -FARTHEST), FARTHEST))


def _numbers[Block](signal: Signal, column: Column, backend: Backend[Block]) -> Block:
    if signal.part == "lookup":
        values = dict(zip(signal.keys, signal.values, strict=True))
        return backend.look_up(column, values, signal.otherwise)
    if column.kind == "boolean":
        return backend.look_up(column, BOOLEANS, np.nan)
    numbers = backend.read(column)
    if signal.part == "value":
        return numbers
    return backend.apply(date_part(signal.part, x, lambda x: Expr("floor", (x,))), x=numbers)
