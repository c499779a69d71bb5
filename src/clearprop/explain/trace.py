"""A forward and a backward pass, with the methods that print, explain and check it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from clearprop.core.arrays import Array, require_memory
from clearprop.core.backprop import LayerTrace, backpropagate
from clearprop.core.checks import require_choice, require_number
from clearprop.core.parameters import Parameters
from clearprop.explain import arithmetic
from clearprop.explain.check import GradientCheck, check_gradients
from clearprop.explain.subject import Subject, require_index
from clearprop.explain.text import number, table
from clearprop.explain.values import TraceValues

if TYPE_CHECKING:
    import polars as pl

_PRINTED_ROWS, _PRINTED_NEURONS = 3, 20


class Trace(TraceValues):
    """Every number of a forward and a backward pass. Its arrays are read-only copies.

    `x`, `target`, `dx` and each layer's `z`, `a` and `delta` have a row for each row that was
    traced, or no such axis if one row was given as a vector.
    """

    @classmethod
    def of(cls, subject: Subject, reduction: str, rows: Array, as_vectors: bool = False) -> Trace:
        """The trace of some of the subject's rows. Every number comes from `core.backprop`."""
        require_choice("reduction", reduction, ("mean", "sum"))
        live = subject.network
        size = 4 * len(rows) * sum(live.architecture.sizes) * live.buffer.itemsize
        require_memory(size, f"A trace of {len(rows):,} rows at once")
        network = Parameters.of(live.architecture, live.weights, live.biases)
        x, target = subject.inputs(rows), subject.targets(rows)
        share = 1 / len(rows) if reduction == "mean" else 1
        found = backpropagate(network, x, target, np.array(share, network.buffer.dtype))
        for array in (network.buffer, *network.weights, *network.biases):
            _frozen(array)

        def by_row(array: Array) -> Array:
            return _frozen(_frozen(array)[0] if as_vectors else array)

        layers = tuple(
            LayerTrace(
                *map(by_row, (each.z, each.a, each.delta)), *map(_frozen, (each.dw, each.db))
            )
            for each in found.layers
        )
        names = subject.input_names, subject.output_names
        dx, x, target = map(by_row, (found.dx, x, target))
        return cls(layers, found.loss, dx, x, target, reduction, *names, network)

    def arithmetic(
        self, layer: int, neuron: int, input: int | str | None = None, row: int = 0
    ) -> str:
        """The sums behind a neuron's z, a and delta in one row, with the actual numbers.

        With `input`, a number or a name, the sum over rows behind that one weight's gradient.
        """
        require_index("layer", layer, len(self.layers))
        require_index("neuron", neuron, len(self.layers[layer].db))
        require_index("row", row, self.rows)
        if input is None:
            return arithmetic.of_neuron(self, layer, neuron, row)
        names = self.names(layer - 1)
        if isinstance(input, str):
            require_choice("input", input, names)
            input = names.index(input)
        require_index("input", input, len(names))
        return arithmetic.of_weight(self, layer, neuron, input)

    def check(
        self, dw: Sequence[ArrayLike], db: Sequence[ArrayLike] | None = None
    ) -> GradientCheck:
        """Compare gradients that you computed, `dw[l][neuron, input]` and `db[l][neuron]`."""
        return check_gradients(self, dw, db)

    def stepped(self, network: Parameters, rate: float) -> Parameters:
        """New parameters: each of `network`'s, less `rate` times its gradient."""
        require_number("rate", rate)
        if not same_weights(network, self.network):
            raise ValueError("This trace was made with other weights. Trace this network first.")
        weights = [w - rate * each.dw for w, each in zip(network.weights, self.layers, strict=True)]
        biases = [b - rate * each.db for b, each in zip(network.biases, self.layers, strict=True)]
        return Parameters.of(network.architecture, weights, biases)

    def to_frame(self) -> "pl.DataFrame":  # noqa: UP037 (so that inspect.signature works)
        """A line for each number: quantity, layer, row, neuron, input, name and value.

        The quantities are "x", "dx", "z", "a", "delta", "target", "dw" and "db". `name` is the
        input's where there is one, and otherwise the neuron's.
        """
        import polars as pl

        def block(
            quantity: str, layer: int | None, values: Array, axes: str, named: int
        ) -> pl.DataFrame:
            values = np.atleast_2d(values)
            places = np.indices(values.shape, np.int32).reshape(2, -1)
            at = dict(zip(axes.split(), map(pl.Series, places), strict=True))
            return pl.select(
                pl.lit(quantity).alias("quantity"),
                pl.lit(layer, pl.Int32).alias("layer"),
                *(
                    pl.lit(at.get(axis), pl.Int32).alias(axis)
                    for axis in ("row", "neuron", "input")
                ),
                pl.Series("name", self.names(named)).gather(places[1]),
                pl.Series("value", values.ravel(), pl.Float64),
            )

        last = len(self.layers) - 1
        blocks = [block(name, None, getattr(self, name), "row input", -1) for name in ("x", "dx")]
        for at, layer in enumerate(self.layers):
            blocks += [
                block(q, at, getattr(layer, q), "row neuron", at) for q in ("z", "a", "delta")
            ]
            blocks.append(block("dw", at, layer.dw, "neuron input", at - 1))
            blocks.append(block("db", at, layer.db, "none neuron", at))
        blocks.append(block("target", last, self.target, "row neuron", last))
        return pl.concat(blocks)

    def __repr__(self) -> str:
        architecture = self.network.architecture
        over = f", the {self.reduction} over {self.rows:,} rows" * (self.rows > 1)
        parts = [f"loss {number(self.loss)} ({architecture.loss}{over})"]
        for at, activation in enumerate(architecture.activations):
            parts += [f"layer {at}: {activation}\n{self._row_table(at)}"]
            parts += [self._gradient_table(at)]
        return "\n\n".join(parts)

    def _row_table(self, at: int) -> str:
        columns = {name: getattr(self.layers[at], name) for name in ("z", "a", "delta")}
        if at == len(self.layers) - 1:
            columns["target"] = self.target
        values = np.stack([np.atleast_2d(each) for each in columns.values()], axis=-1)
        names, batch = self.names(at), self.rows > 1
        lines = [
            [f"row {row}, " * batch + name, *map(number, values[row, neuron])]
            for row in range(min(self.rows, _PRINTED_ROWS))
            for neuron, name in enumerate(names[:_PRINTED_NEURONS])
        ]
        return table([["", *columns], *lines], left_out=self.rows * len(names) - len(lines))

    def _gradient_table(self, at: int, most_inputs: int = 6) -> str:
        layer, names, inputs = self.layers[at], self.names(at), self.names(at - 1)
        more = [f"… {len(inputs) - most_inputs:,} more"] * (len(inputs) > most_inputs)
        lines = [
            [name, *map(number, [layer.db[neuron], *layer.dw[neuron, :most_inputs]])]
            for neuron, name in enumerate(names[:_PRINTED_NEURONS])
        ]
        heads = ["", "db", *(f"dw {name}" for name in inputs[:most_inputs]), *more]
        return table([heads, *lines], left_out=len(names) - len(lines))


def same_weights(one: Parameters, other: Parameters) -> bool:
    return one.architecture == other.architecture and np.array_equal(one.buffer, other.buffer)


def _frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array
