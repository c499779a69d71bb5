"""The ops that follow a forward pass: deltas, gradients, and the optimiser's update."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from clearprop.core.arrays import aligned_zeros, require_memory
from clearprop.core.step import Block, Memory, Step
from clearprop.cpu.forward import DOT, STORE, Forward, weights_in
from clearprop.cpu.program import Matrix
from clearprop.cpu.records import BLOCK
from clearprop.cpu.stages import Call, Stage, Work, chain, spread
from clearprop.cpu.work_split import (
    MOST_PIECES,
    UPDATE_COST,
    WORTH_A_THREAD,
    Tile,
    power_of_two,
    ranges,
)

Kernel = Callable[..., Call]
"""Makes a product's op from its epilogue and its fields."""

FEW_ROWS = 8
"""Up to this many rows, dot products with the weights are cheaper than transposing them."""


class Backward:
    """Lists the stages that turn the output's delta into new weights."""

    def __init__(self, forward: Forward, step: Step, memory: Memory | None) -> None:
        self.forward, self.step = forward, step
        self.program, self.split, self.layers = forward.program, forward.split, forward.layers
        program, split, dtype = self.program, self.split, self.program.target.dtype
        self.ones = forward.ones
        moments = [program.hold(array) for array in memory.moments.values()] if memory else []
        self.state = [forward.weights, *moments]
        """The parameters and their moments."""
        self._scaling = memory.scaling if memory else None

        size = self.layers[-1].end
        require_memory(split.shards * size * forward.weights.size, "The gradient")
        self.gradient = aligned_zeros(split.shards * size, dtype)
        """One gradient a shard, laid out like the parameters. Fused layers never touch theirs."""
        self.gradients = program.hold(self.gradient).rows_of(size)
        self.fusing = (
            step.update is not None and split.shards == 1 and step.batch_size <= split.block
        )
        """Whether a tile holds the batch's whole gradient, so the update can be its epilogue."""
        self._narrow = forward.by_neuron and self.layers[-1].neurons <= 2
        self._narrow &= not (split.tiled or self.fusing)
        """Whether going back through the last layer also takes gradients. See `kernels.narrow`."""
        self._transposed: dict[int, tuple[Matrix, Matrix]] = {}

    def stages(self, shard: int) -> Iterator[Stage]:
        """The deltas by layer, and then, as they may update the weights, all gradients."""
        split, layers = self.split, list(enumerate(self.layers))
        for index, layer in reversed(layers[1:]):
            if self._narrow and layer.by_neuron:
                yield [self._through_narrow(shard)]
                continue
            tiles = split.tiles(layer, layer.inputs)
            widest = max(len(columns) for _, columns in tiles)
            yield [self._send_back(index, *tile, widest) for tile in tiles]
        gradients = [
            spread([self._take_gradient(index, shard, *tile) for tile in self._tiles(index)])
            for index, _ in reversed(layers)
        ]
        yield [work for stage in gradients for work in stage]

    def _tiles(self, index: int) -> list[Tile]:
        if index == 0 and (lookup := self.forward.lookup):
            return [(range(self.forward.plain), panel) for panel in lookup.panels]
        return self.split.gradient_tiles(self.layers[index])

    def _slope_from(self, index: int) -> str | None:
        """The activation whose slope a kernel must work out, or None if the slopes were kept."""
        forward = self.forward
        return None if forward.keeps_slope(index) else forward.architecture.activations[index]

    def _learns_on_the_way(self, index: int) -> bool:
        """Whether the layer's weights are updated by the pass that sends its deltas back."""
        alone = self.fusing and self.split.block == 1
        return alone and index > 0 and not self.layers[index].by_neuron

    def _through_narrow(self, shard: int) -> Work:
        forward, (*_, below, layer), gradient = self.forward, self.layers, self.gradients.at(shard)
        fields = {"a": forward.z.T, "b": weights_in(forward.weights, layer)}
        fields |= {"c": forward.deltas[-2], "d": forward.a[-1]}
        fields |= {"e": weights_in(gradient, layer), "sums": gradient.at(0, below.biases)}
        kernel = "narrow.send_back", layer.neurons, self._slope_from(len(self.layers) - 2)
        return Work([self.program.op(kernel, n=layer.inputs, **fields)])

    def _send_back(self, index: int, rows: range, columns: range, widest: int) -> Work:
        """The deltas of the layer below `index`."""
        forward, op, layer, below = self.forward, self.program.op, self.layers[index], index - 1
        corner, ending = (rows.start, columns.start), ("backpropagate", self._slope_from(below))
        into = forward.deltas[below].at(*corner)
        fields: dict[str, Any] = {"n": len(columns), "k": layer.neurons, "start": forward.zeros}
        fields |= {"a": forward.deltas[index].at(rows.start), "c": into}
        fields["d"] = forward.a[index].at(*corner) if ending[1] else into
        weights = weights_in(forward.weights, layer)
        work = Work.on(rows, [], len(columns), local=len(columns) == layer.inputs)
        if layer.by_neuron:
            weights = weights.at(0, columns.start)
        elif self._learns_on_the_way(index):
            state = [weights_in(each, layer).at(columns.start) for each in self.state]
            sides: dict[str, Any] = {"m": len(columns), "a": forward.a[index].at(*corner)}
            sides |= {"n": layer.neurons, "b": forward.deltas[index]}
            sides["sums"] = weights = forward.scratch(1, len(columns))
            kernel, block = self._named("transposed.dot_and_learn"), self.step.weights[index]
            work.body = [self._update(state, block, kernel, **sides)]
            fields |= {"a": self.ones, "k": 1}  # What is left is to multiply by the slopes.
        elif self.split.block <= FEW_ROWS:
            weights = weights.at(columns.start)
            work.body = [op(("transposed.dot", *ending), m=len(rows), b=weights, **fields)]
            return work
        else:
            if index not in self._transposed:
                scratch = self.program.scratch(layer.neurons + 1, widest, private=True)
                self._transposed[index] = scratch, self.program.integers(2)
            source, (weights, memo) = weights.at(columns.start), self._transposed[index]
            shape = {"m": len(columns), "n": layer.neurons, "token": columns.start}
            work.setup = [op(("transposed.transpose",), **shape, a=source, c=weights, memo=memo)]
        work.body += [
            forward.product(ending, forward.gives_zeros(index), m=BLOCK, b=weights, **fields)
        ]
        return work

    def _fuses_weights(self, index: int) -> bool:
        special = self.split.form != "dense" or self.step.input_scale is not None
        return self.fusing and not (index == 0 and special)

    def _take_gradient(self, index: int, shard: int, rows: range, columns: range) -> Work:
        """A tile of the stored weights' gradient, with the biases' if it is at the top."""
        forward, op, layer = self.forward, self.program.op, self.layers[index]
        inputs, deltas, gradient = forward.a[index], forward.deltas[index], self.gradients.at(shard)

        def product(at: int, block: Block, fuse: bool, kernel: Kernel, **fields: Any) -> Call:
            fields |= {"k": BLOCK, "start": forward.zeros}
            if fuse:
                state = [matrix.at(0, at).rows_of(layer.stride) for matrix in self.state]
                return self._update(state, block, kernel, **fields)
            return kernel(("store",), c=gradient.at(0, at).rows_of(layer.stride), **fields)

        at = layer.weights + rows.start * layer.stride + columns.start
        shape = {"m": len(rows), "n": len(columns)}
        ops: list[Call]
        if self._learns_on_the_way(index) or (self._narrow and layer.by_neuron):
            ops = []
        elif index == 0 and self.split.sparse:
            into = gradient.at(0, at).rows_of(layer.stride)
            ops = [
                op(("inputs.clear",), **shape, c=into),
                op(("inputs.sparse", True), **shape, b=deltas, c=into, row=rows.start),
            ]
        else:
            down, across = (deltas, inputs) if layer.by_neuron else (inputs, deltas)
            sides: dict[str, Any] = {"a": down.T.at(rows.start), "b": across.at(0, columns.start)}
            if index == 0:
                sides["along"] = forward.rows
            zeros = not layer.by_neuron and forward.gives_zeros(index - 1)
            kernel: Kernel = partial(forward.product, zeros=zeros)
            if index == 0 and self.split.online:
                kernel, sides = self._named("online.learn"), {"b": deltas, **forward.foresight}
            fuse = self._fuses_weights(index)
            ops = [product(at, self.step.weights[index], fuse, kernel, **shape, **sides)]
            if index == 0 and forward.lookup:
                into = weights_in(gradient, layer)
                ops += forward.lookup.backward(columns, deltas, forward.zeros, into)

        taken = self._narrow and index == len(self.layers) - 2
        if rows.start == 0 and not (taken or (layer.by_neuron and columns.start)):
            neurons = range(layer.neurons) if layer.by_neuron else columns
            at = layer.biases + neurons.start
            fields: dict[str, Any] = {"m": 1, "n": len(neurons), "a": self.ones}
            if layer.by_neuron and forward.by_neuron:
                into = gradient.at(0, at)
                ops.append(op(DOT, **fields, k=BLOCK, b=deltas.T, c=into, start=forward.zeros))
                if self.fusing:
                    state = [matrix.at(0, at) for matrix in self.state]
                    ops.append(self._update(state, self.step.biases[index], **fields, start=into))
            else:
                fields["b"], plain = deltas.at(0, neurons.start), self._named("products.product")
                ops.append(product(at, self.step.biases[index], self.fusing, plain, **fields))
        work = Work(ops, max(len(rows), 1) * len(columns))
        # A thread may get a tile of this gradient without having had one of the forward pass.
        regather = index == 0 and self.split.tiled and not self.split.sparse
        return forward.with_rows(work) if regather else work

    def _named(self, name: str) -> Kernel:
        return lambda ending, **fields: self.program.op((name, *ending), **fields)

    def _update(
        self, state: list[Matrix], block: Block, kernel: Kernel | None = None, **fields: Any
    ) -> Call:
        """A product whose sums are gradients of the parameters in `state[0]`."""
        assert self.step.update is not None
        l2 = self.step.l2 > 0
        fields |= dict(zip("cde", state, strict=False))
        fields |= {"rate": block.rate, "decay": block.decay}
        if l2 and block.decay:
            fields["total"] = self.program.total(penalty=True)
        kernel = kernel or self._named("products.product")
        return kernel(("update", self.step.update.rule, l2), **fields)

    def _summed(self, at: int, count: int) -> dict[str, Any]:
        """A product that adds up the shards' gradients of `count` parameters."""
        first, others = self.gradients.at(0, at), self.gradients.at(1, at)
        shards = self.split.shards
        shape = {"m": 1, "n": count, "k": shards - 1, "distant": shards > 1}
        return shape | {"a": self.ones, "b": others, "start": first}

    def closing_stage(self) -> Stage:
        """Once a step: add up the shards' gradients, and make the updates that were not fused."""
        spans: list[tuple[range, Block]] = []
        works: list[Work] = []
        for index, layer in enumerate(self.layers):
            if index == 0 and self.step.input_scale:
                works += self._update_scaled(self.step.input_scale)
            elif not self._fuses_weights(index):
                stop = layer.weights + layer.shape[0] * layer.stride
                spans.append((range(layer.weights, stop), self.step.weights[index]))
            if not self.fusing:
                stop = layer.biases + layer.neurons
                spans.append((range(layer.biases, stop), self.step.biases[index]))
        for span, block in spans:
            for part in ranges(len(span), self._pieces(len(span)), 8 * self.split.line):
                at = span.start + part.start
                fields = self._summed(at, len(part))
                if self.step.update:
                    call = self._update([each.at(0, at) for each in self.state], block, **fields)
                else:
                    call = self.program.op(STORE, **fields, c=fields["start"])
                works.append(Work([call], len(part) + 4 * self.split.line))
        cost = sum(work.cost for work in works) / self.split.line * UPDATE_COST
        if self.split.parallel and cost >= WORTH_A_THREAD / 2:
            return works
        return [chain(works)] if works else []

    def _pieces(self, count: int) -> int:
        cost = count / self.split.line * UPDATE_COST
        wanted = min(8 * cost / WORTH_A_THREAD, MOST_PIECES) if self.split.parallel else 1
        return power_of_two(wanted)

    def _update_scaled(self, block: Block) -> Iterator[Work]:
        """Update the first layer as raw weights times a scale per input."""
        program, layer, op = self.program, self.layers[0], self.program.op
        folded = weights_in(self.forward.weights, layer)
        scaling = self._scaling
        assert scaling is not None
        raw_state = [program.hold(scaling.raw), *self.state[1:]]
        scale_state = [program.hold(each) for each in scaling.scales[: len(self.state)]]
        scale_gradient = program.scratch(1, layer.inputs)
        # Pieces of 16 inputs go through all four ops while they are in the nearest cache.
        pieces = max(self._pieces(layer.biases), min(layer.biases // 2048, 256))
        for inputs in ranges(layer.inputs, pieces, 16):
            at, count = inputs.start * layer.stride, len(inputs) * layer.stride
            summed, gradient = self._summed(at, count), self.gradients.at(0, at)
            ready: dict[str, Any] = summed | {"k": 0}
            scale_part = scale_gradient.at(0, inputs.start)
            rows: dict[str, Any] = {"m": len(inputs), "n": layer.neurons}
            rows |= {"a": scale_state[0].at(0, inputs.start), "b": raw_state[0].at(0, at)}
            ops = [op(STORE, **summed, c=gradient)] if self.split.shards > 1 else []
            ops += [
                op(("scaling.unfold",), **rows, c=gradient.rows_of(layer.stride), d=scale_part),
                self._update([each.at(0, at) for each in raw_state], self.step.weights[0], **ready),
                self._update(
                    [each.at(0, inputs.start) for each in scale_state],
                    block,
                    m=1,
                    n=len(inputs),
                    start=scale_part,
                ),
                op(("scaling.scale_rows",), **rows, c=folded.at(inputs.start)),
            ]
            yield Work(ops, 2 * count)
