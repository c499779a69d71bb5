"""The ops of a forward pass: rows in, predictions or a loss out."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.arrays import round_up
from clearprop.core.lookup import LookupLayout
from clearprop.core.parameters import Layer, Parameters
from clearprop.cpu.lookup import LookupLayer
from clearprop.cpu.program import CpuProgram, Matrix
from clearprop.cpu.records import BLOCK, SKIPPING_DEPTH, SKIPPING_ROWS, SKIPPING_WIDTHS
from clearprop.cpu.stages import Call, Stage, Work
from clearprop.cpu.work_split import MOST_PIECES, WorkSplit

STORE = ("products.product", "store")
DOT = ("transposed.dot", "store")


def weights_in(buffer: Matrix, layer: Layer) -> Matrix:
    """The layer's stored rows, in any buffer that is laid out like the parameters."""
    return buffer.at(0, layer.weights).rows_of(layer.stride)


class Forward:
    """Lays out a block's activations, and lists the stages that fill them.

    `a[l]` is layer l's input, (rows, inputs); the first layer's is the caller's own array, read
    in place through the table `rows`. `z` is the output layer's weighted sum, (rows, outputs),
    which the loss turns into its delta.
    """

    def __init__(
        self,
        program: CpuProgram,
        parameters: Parameters,
        split: WorkSplit,
        dropout: tuple[float, ...] | None = None,
    ) -> None:
        """`dropout` has each hidden layer's rate if a backward pass follows, and is else None."""
        self.program, self.split, self.dropout = program, split, dropout
        self.architecture, self.layers = parameters.architecture, parameters.layers
        self.buffer, self.weights = parameters.buffer, program.hold(parameters.buffer)
        sizes, block = self.architecture.sizes, split.block
        self.zeros = program.scratch(1, max(*sizes, block)).rows_of(0)
        self.ones = program.ones(max(block, MOST_PIECES))
        self.rows, self._located = program.integers(block + 16), program.integers(2)
        self.a = [Matrix(0, self.weights.size, 1), *(self.scratch(block, n) for n in sizes[1:-1])]
        self.by_neuron = self.layers[-1].by_neuron and block > 1
        """Whether the output's vectors run along the rows."""
        self.z, self.output, self.targets = (
            self.scratch(sizes[-1], block).T if self.by_neuron else self.scratch(block, sizes[-1])
            for _ in range(3)
        )
        self.row_weights = self.scratch(1, block)
        hidden = () if dropout is None else sizes[1:-1]
        self.deltas = [*(self.scratch(block, size) for size in hidden), self.z]
        self.lookup, self.row_length, self.plain = None, sizes[0], sizes[0]
        """The numbers in one of the caller's rows, and how many are inputs as they are."""
        if isinstance(layout := split.form, LookupLayout):
            self.row_length, self.plain = layout.numbers, layout.plain
            self.lookup = (
                LookupLayer(program, layout, sizes[1], self.rows) if layout.groups else None
            )

    def scratch(self, rows: int, columns: int) -> Matrix:
        return self.program.scratch(rows, columns, private=not self.split.tiled)

    def keeps_slope(self, index: int) -> bool:
        """Whether hidden layer `index` leaves its slopes in its deltas, for want of z later."""
        needs_z = "z" in ACTIVATIONS[self.architecture.activations[index]].slope.variables
        return self.dropout is not None and (needs_z or self.dropout[index] > 0)

    def gives_zeros(self, index: int) -> bool:
        """Whether about half or more of layer `index`'s activations and deltas are zero."""
        hidden = 0 <= index < len(self.layers) - 1
        return hidden and ACTIVATIONS[self.architecture.activations[index]].value(z=-1.0) == 0

    def product(self, ending: tuple[Any, ...], zeros: bool, **fields: Any) -> Call:
        """A product, which skips the zeros of a if it has many and the shape repays the search."""
        target = self.program.target
        m, k = (self.split.block if fields[key] == BLOCK else fields[key] for key in "mk")
        fields["distant"] = self.split.distant and m > 1
        fields["transposed"] = "along" in fields or fields["a"].column_step != 1
        if not zeros or fields["n"] <= 5 * target.lanes or k < 12:
            if target.narrow and fields["transposed"]:
                fields["copy"] = self._strip
            return self.program.op(("products.product", *ending), **fields)
        return self.program.op(("skipping.product", *ending), **fields, **self._skipping_scratch)

    @cached_property
    def _strip(self) -> Matrix:
        """Room for a tile's rows of a transposed a: its depth is a block, or the outputs."""
        depth = max(self.split.block, self.layers[-1].neurons)
        return self.program.scratch(1, 8 * depth, private=True)

    @cached_property
    def _skipping_scratch(self) -> dict[str, Matrix]:
        panel = SKIPPING_WIDTHS[-1] * self.program.target.lanes
        sums = self.program.scratch(1, SKIPPING_ROWS * panel, private=True)
        copy = self.program.scratch(1, SKIPPING_DEPTH * panel, private=True)
        return {"sums": sums, "copy": copy, "marks": self.program.integers(SKIPPING_ROWS)}

    @cached_property
    def foresight(self) -> dict[str, Matrix]:
        """Where the first layer's online update leaves the next row's sums."""
        return {"sums": self.scratch(1, self.layers[0].neurons), "memo": self.program.integers(1)}

    def stages(self, output: str | None = None) -> Iterator[Stage]:
        """The stages that end in the loss, or in predictions if an `output` activation is named."""
        split = self.split
        for index, layer in enumerate(self.layers):
            if layer.by_neuron:
                continue
            if index == 0 and self.lookup:
                yield [self._looked_up(self.lookup, panel) for panel in self.lookup.panels]
            elif len(parts := split.depth_parts(layer)) > 1:
                yield from self._in_parts(index, parts)
            else:
                yield [self._whole(index, *tile) for tile in split.tiles(layer, layer.neurons)]
        yield [self._head(rows, output) for rows in split.rows()]

    def with_rows(self, work: Work) -> Work:
        """`work`, preceded by the filling of `rows`."""
        split = self.split
        shape = {"n": self.row_length, "k": split.lookahead, "m": 16 * (split.block > 1)}
        op = self.program.op(("inputs.locate",), **shape, c=self.rows, memo=self._located)
        (work.setup if split.tiled else work.body).insert(0, op)
        return work

    def _ending(self, index: int, rows: range, columns: range) -> tuple[Any, dict[str, Any]]:
        """The kernel and fields that start from the layer's biases and end in its activations."""
        corner = rows.start, columns.start
        fields: dict[str, Any] = {"m": BLOCK, "n": len(columns)}
        if index == len(self.layers) - 1:  # The loss adds these biases.
            return STORE, fields | {"c": self.z.at(*corner), "start": self.zeros}
        fields["c"] = self.a[index + 1].at(*corner)
        fields["start"] = self.weights.at(0, self.layers[index].biases + columns.start)
        dropout, kept = self.dropout[index] if self.dropout else 0.0, self.keeps_slope(index)
        if kept:
            cell = (index << 26) + columns.start
            fields |= {"d": self.deltas[index].at(*corner), "cell": cell, "dropout": dropout}
        activation = self.architecture.activations[index]
        return ("products.product", "activate", activation, kept, dropout > 0), fields

    def _product(
        self, kernel: Any, index: int, rows: range, inputs: range, column: int, **fields: Any
    ) -> Work:
        layer = self.layers[index]
        if index:
            fields["a"] = self.a[index].at(rows.start, inputs.start)
        else:
            fields |= {"a": self.a[0].at(0, inputs.start), "down": self.rows.at(rows.start)}
        weights = weights_in(self.weights, layer).at(inputs.start, column)
        op = self.product(
            kernel[1:], self.gives_zeros(index - 1), k=len(inputs), b=weights, **fields
        )
        work = Work.on(rows, [op], len(inputs) * fields["n"], local=fields["n"] == layer.neurons)
        return work if index else self.with_rows(work)

    def _whole(self, index: int, rows: range, columns: range) -> Work:
        op, layer = self.program.op, self.layers[index]
        kernel, fields = self._ending(index, rows, columns)
        if index == 0 and self.split.online:
            weights = weights_in(self.weights, layer)
            sums = op(
                ("online.forward",), m=layer.inputs, n=layer.neurons, c=weights, **self.foresight
            )
            return Work.on(
                rows, [sums, op(kernel, k=1, a=self.ones, b=self.foresight["sums"], **fields)]
            )
        if index or not self.split.sparse:
            inputs = range(layer.inputs)
            return self._product(kernel, index, rows, inputs, columns.start, **fields)
        shape = {"m": BLOCK, "n": len(columns), "c": fields["c"]}
        weights = weights_in(self.weights, layer).at(0, columns.start)
        ops = [
            op(STORE, **shape, start=fields["start"]),
            op(("inputs.sparse", False), **shape, b=weights),
            op(kernel, **fields | {"start": fields["c"]}),
        ]
        return Work.on(rows, ops, len(columns), local=len(columns) == layer.neurons)

    def _looked_up(self, lookup: LookupLayer, panel: range) -> Work:
        """The first layer. The product over the plain numbers carries on from the groups' sums."""
        rows, weights = range(self.split.block), weights_in(self.weights, self.layers[0])
        kernel, fields = self._ending(0, rows, panel)
        tabulate, add = lookup.forward(panel, weights, fields["start"], fields["c"])
        fields["start"] = fields["c"]
        work = self._product(kernel, 0, rows, range(self.plain), panel.start, **fields)
        work.setup.append(tabulate)
        work.body.insert(-1, add)
        work.cost = len(panel)
        return work

    def _in_parts(self, index: int, parts: list[range]) -> Iterator[Stage]:
        """Sum over each part of the inputs apart, then add the parts up and activate."""
        split, op, layer = self.split, self.program.op, self.layers[index]
        rows, height = range(split.block), round_up(split.block, 16) if split.block > 1 else 1
        partial = self.scratch(height * len(parts), layer.neurons)
        works = []
        for part, inputs in enumerate(parts):
            for columns in split.panels(layer, len(parts)):
                fields = self._ending(index, rows, columns)[1]
                start = self.zeros if part else fields["start"]
                into = {"c": partial.at(part * height, columns.start), "start": start}
                shape = {"m": BLOCK, "n": len(columns)}
                work = self._product(STORE, index, rows, inputs, columns.start, **shape, **into)
                work.local = False
                works.append(work)
        yield works

        works = []
        for rows in split.rows():
            kernel, fields = self._ending(index, rows, range(layer.neurons))
            first, into = partial.at(rows.start), fields["c"]
            others = first.at(height).rows_of(height * partial.row_step)
            shape = {"m": 1, "n": len(rows) * partial.row_step, "k": len(parts) - 1}
            add = op(STORE, **shape, a=self.ones, b=others, c=into, start=first)
            works.append(Work.on(rows, [add, op(kernel, **fields | {"start": into})], local=True))
        yield works

    def _head(self, rows: range, output: str | None) -> Work:
        op, layer, architecture = self.program.op, self.layers[-1], self.architecture
        z, inputs = self.z.at(rows.start), self.a[-1].at(rows.start)
        stored = z.T if self.by_neuron else z
        targets, row_weights = self.targets.at(rows.start), self.row_weights.at(0, rows.start)
        ops: list[Call] = []
        if not output:
            shape = {"n": layer.neurons, "k": self.split.lookahead, "b_row": targets.column_step}
            ops.append(op(("inputs.targets",), **shape, c=targets, d=row_weights))
        elif self.split.form == "dense":  # Rows that come with targets are checked beforehand.
            ops.append(op(("inputs.scan",), n=self.layers[0].inputs, total=self.program.total()))
        if layer.by_neuron:
            weights = weights_in(self.weights, layer)
            sides: dict[str, Any] = {"m": 1, "a": inputs, "n": layer.neurons, "b": weights}
            if self.by_neuron:
                sides = {"m": layer.neurons, "a": weights, "n": BLOCK, "b": inputs}
            ops.append(op(DOT, **sides, k=layer.inputs, c=stored, start=self.zeros))
        fields: dict[str, Any] = {"n": layer.neurons, "b": self.weights.at(0, layer.biases)}
        fields |= {"c": stored, "e": self.output.at(rows.start)}
        if output:
            ops.append(op(("outputs.predict", output, self.by_neuron), **fields))
        else:
            kernel = "outputs.loss", architecture.output, architecture.loss, self.by_neuron
            ops.append(op(kernel, **fields, a=row_weights, d=targets, total=self.program.total()))
        return Work.on(rows, ops, local=True)
