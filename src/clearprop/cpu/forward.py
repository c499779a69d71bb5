"""The ops of a forward pass: rows in, predictions or a loss out."""

from typing import Any

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.parameters import Layer, Parameters
from clearprop.cpu.cut import Cut
from clearprop.cpu.program import Call, Matrix, Program, Stage, Work
from clearprop.cpu.records import BLOCK, WHOLE

STORE = ("products.product", "store")
DOT = ("products.dot", "store")


def weights_in(buffer: Matrix, layer: Layer) -> Matrix:
    """The layer's stored rows, in any buffer that is laid out like the parameters."""
    return buffer.at(0, layer.weights).rows_of(layer.stride)


class Forward:
    """Lays out a block's activations, and lists the stages that fill them.

    `a[l]` is layer l's input, (rows, inputs). `z` is the output layer's weighted sum,
    (rows, outputs), which the loss turns into its delta.
    """

    def __init__(
        self,
        program: Program,
        parameters: Parameters,
        cut: Cut,
        sparse: bool,
        dropout: tuple[float, ...] | None = None,
    ) -> None:
        """`dropout` has each hidden layer's rate if a backward pass follows, and is else None."""
        self.program, self.cut, self.sparse, self.dropout = program, cut, sparse, dropout
        self.architecture, self.layers = parameters.architecture, parameters.layers
        self.buffer, self.weights = parameters.buffer, program.hold(parameters.buffer)
        self.panel = max(program.target.tile_width * program.target.lanes, cut.line)
        sizes = self.architecture.sizes
        self.zeros = program.scratch(1, max(*sizes, cut.block)).rows_of(0)
        self.a = [self.zeros if sparse else self.scratch(cut.block, sizes[0])]
        self.a += [self.scratch(cut.block, size) for size in sizes[1:-1]]
        self.by_neuron = self.layers[-1].by_neuron and cut.block > 1
        """Whether the output's vectors run along the rows."""
        self.z, self.output, self.targets = (
            self.scratch(sizes[-1], cut.block).T
            if self.by_neuron
            else self.scratch(cut.block, sizes[-1])
            for _ in range(3)
        )
        self.row_weights = self.scratch(1, cut.block)
        hidden = () if dropout is None else sizes[1:-1]
        self.deltas = [*(self.scratch(cut.block, size) for size in hidden), self.z]

    def scratch(self, rows: int, columns: int) -> Matrix:
        return self.program.scratch(rows, columns, private=not self.cut.tiled)

    def keeps_slope(self, index: int) -> bool:
        """Whether hidden layer `index` leaves its slopes in its deltas, for want of z later."""
        needs_z = "z" in ACTIVATIONS[self.architecture.activations[index]].slope.variables
        return self.dropout is not None and (needs_z or self.dropout[index] > 0)

    def stages(self, output: str | None = None) -> list[Stage]:
        """The stages that end in the loss, or in predictions if an `output` activation is named."""
        products = range(len(self.layers) - self.layers[-1].by_neuron)
        last, outputs = self.layers[-1], self.architecture.sizes[-1]
        head_cost = 12 * outputs + last.by_neuron * outputs * last.stride / self.cut.line
        return [
            [self._gather(rows, output is None) for rows in self.cut.rows(self.a[0].row_step)],
            *([self._affine(index, *tile) for tile in self._tiles(index)] for index in products),
            [self._head(rows, output) for rows in self.cut.rows(2 * head_cost)],
        ]

    def _tiles(self, index: int) -> Any:
        layer = self.layers[index]
        return self.cut.tiles(self.cut.block, layer.neurons, layer.inputs, self.panel)

    def _gather(self, rows: range, targets: bool) -> Work:
        op, sizes, ops = self.program.op, self.architecture.sizes, []
        if not self.sparse:
            # Predictions check their rows as they read them. Rows with targets are checked already.
            total = 0 if targets else self.program.total()
            into = self.a[0].at(rows.start)
            ops.append(op(("inputs.gather", not targets), n=sizes[0], c=into, total=total))
        if targets:
            into, weights = self.targets.at(rows.start), self.row_weights.at(0, rows.start)
            step = into.column_step
            ops.append(op(("inputs.targets",), n=sizes[-1], c=into, b_row=step, d=weights))
        return Work(ops, len(rows), rows.start, rows.stop)

    def _affine(self, index: int, rows: range, columns: range) -> Work:
        op, layer, corner = self.program.op, self.layers[index], (rows.start, columns.start)
        weights = weights_in(self.weights, layer).at(0, columns.start)
        kernel: tuple[Any, ...] = STORE
        fields: dict[str, Any] = {"c": self.z.at(*corner), "start": self.zeros}
        if index < len(self.layers) - 1:
            dropout = self.dropout[index] if self.dropout else 0.0
            options = self.architecture.activations[index], self.keeps_slope(index), dropout > 0
            kernel = ("products.product", "activate", *options)
            fields["c"] = self.a[index + 1].at(*corner)
            fields["start"] = self.weights.at(0, layer.biases + columns.start)
            if self.keeps_slope(index):
                cell = (index << 26) + columns.start
                fields |= {"d": self.deltas[index].at(*corner), "cell": cell, "dropout": dropout}
        shape = {"m": BLOCK, "n": len(columns)}
        if index == 0 and self.sparse:
            ops = [
                op(STORE, **shape, c=fields["c"], start=fields["start"]),
                op(("inputs.sparse", False), **shape, b=weights, c=fields["c"]),
                op(kernel, **shape, **fields | {"start": fields["c"]}),
            ]
        else:
            inputs = self.a[index].at(rows.start)
            ops = [op(kernel, **shape, k=layer.inputs, a=inputs, b=weights, **fields)]
        return Work(ops, len(rows) * len(columns), rows.start, rows.stop)

    def _head(self, rows: range, output: str | None) -> Work:
        op, layer, architecture = self.program.op, self.layers[-1], self.architecture
        z, inputs = self.z.at(rows.start), self.a[-1].at(rows.start)
        stored = z.T if self.by_neuron else z
        ops: list[Call] = []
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
            fields |= {"a": self.row_weights.at(0, rows.start), "d": self.targets.at(rows.start)}
            ops.append(op(kernel, **fields, total=self.program.total()))
        return Work(ops, len(rows), rows.start, rows.stop)


def share_rows(cut: Cut, stages_of_shard: Any) -> list[Stage]:
    """A pass's stages: as they are if tiled, or else chained into one work for each shard."""
    if cut.tiled:
        return list(stages_of_shard(0))
    works = []
    for shard in range(cut.shards):
        work = Work.chain(work for stage in stages_of_shard(shard) for work in stage)
        work.first, work.last = WHOLE * shard // cut.shards, WHOLE * (shard + 1) // cut.shards
        work.block, work.proportional = cut.block, True
        works.append(work)
    return [works]
