"""How a batch's work is divided.

The division depends on shapes alone, never on the number of threads. So every sum is added in the
same order, and the same seed gives the same bits on any number of cores.

Costs count multiply-adds of one cache line, about half a cycle each on a current core.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise, product

from clearprop.core.arrays import LINE
from clearprop.core.dataset import InputForm
from clearprop.core.lookup import LookupLayout
from clearprop.core.parameters import Layer, Parameters
from clearprop.cpu.stages import Stage, chain

WORTH_A_THREAD = 8_000
"""The least cost, about a microsecond, that pays for handing work to another core."""
UPDATE_COST = 16
"""The cost of updating one line of parameters."""
MOST_PIECES = 32
SLICE = 10**7
"""The cost of one compiled call, a millisecond or two, after which Python has its say."""

Tile = tuple[range, range]


@dataclass(frozen=True)
class WorkSplit:
    """A batch is taken in passes of `span` rows, and a pass is divided in one of two ways.

    With several `shards`, each takes a share of the rows through the whole network, `block` rows
    at a time, into a gradient of its own. Only weights and gradients cross between cores, which
    suits small networks. If `tiled`, each layer's products are divided instead. Weights then stay
    in one core's cache and activations cross, which suits large networks and small batches.
    """

    span: int
    block: int
    line: int
    """Numbers in a cache line."""
    row_cost: int
    learning: bool
    form: InputForm
    distant: bool
    """Whether the weights, with their moments, overflow a core's own caches."""
    shards: int = 1
    tiled: bool = False
    online: bool = False
    """Whether the first layer's update also goes forward for the next row. See `kernels.online`."""

    @classmethod
    def of(cls, parameters: Parameters, rows: int, learning: bool, form: InputForm) -> WorkSplit:
        line = LINE // parameters.buffer.itemsize
        sizes, weights = parameters.architecture.sizes, len(parameters.buffer) // line
        activations = sum(-(-size // line) for size in sizes[1:])
        # A row meets each weight once a product; of a sparse first layer, a guessed hundred rows.
        unmet = max(sizes[0] - 100, 0) * (form == "sparse")
        if isinstance(form, LookupLayout):  # A row of weights that is looked up costs about two.
            unmet = max(sum(form.groups) - 2 * len(form.categories) - 4 * len(form.ramps), 0)
        unmet = unmet * parameters.layers[0].stride // line
        row_cost = (3 if learning else 1) * (weights - unmet) + 20 * len(sizes)
        batch_cost = rows * row_cost + (UPDATE_COST if learning else 4) * weights
        longest = max(100 * SLICE // row_cost, 16)
        common = line, row_cost, learning, form, weights > 12_000

        first = parameters.layers[0].biases // line
        if learning and rows == 1 and form == "dense" and max(weights / 3, 60) < first < 100_000:
            return cls(1, 1, *common, online=True)  # Beyond that, many cores' caches do better.
        if learning:
            by_rows = weights <= min(rows, 4096) * activations
        else:
            by_rows = rows >= (32 if weights - unmet < 4000 else 512)
        if not by_rows or rows < 16:
            span = min(rows, 512, longest)
            # A prediction pays for waking the helpers each time, where training pays once.
            tiled = batch_cost >= (3 if learning else 8) * WORTH_A_THREAD
            return cls(span, span, *common, tiled=tiled)

        block = 96 if weights < 8000 else 240
        shards = 1
        if batch_cost >= (2 if learning else 8) * WORTH_A_THREAD:
            most = min(rows // (2 * block), batch_cost // (10 * WORTH_A_THREAD), MOST_PIECES)
            shards = power_of_two(max(2, min(most, 2**20 // weights if learning else most)))
        span = min(rows, longest)
        share = -(-span // shards)
        return cls(span, share if share <= block * 3 // 2 else block, *common, shards)

    @property
    def sparse(self) -> bool:
        return self.form == "sparse"

    @property
    def parallel(self) -> bool:
        return self.tiled or self.shards > 1

    @property
    def lookahead(self) -> int:
        """How many rows on a thread will next read: its place in the next pass, or next block."""
        return max(self.span, 16) if self.span <= 512 else self.block

    def arrange(self, stages_of_shard: Callable[[int], Iterable[Stage]]) -> list[Stage]:
        """A pass's stages: as they are if tiled, or else chained into one work for each shard."""
        if self.tiled:
            return list(stages_of_shard(0))
        chains = [
            chain(work for stage in stages_of_shard(shard) for work in stage)
            for shard in range(self.shards)
        ]
        return [[work.on_share(at, self.shards, self.block) for at, work in enumerate(chains)]]

    def rows(self) -> list[range]:
        """A block's rows, for work that threads divide by row. Each starts on a vector."""
        pieces = max(power_of_two(self.block // 96), 2) if self.tiled and self.block >= 24 else 1
        return ranges(self.block, pieces, 16)

    def _pieces(self, layer: Layer) -> int:
        """How many pieces one of the layer's products is worth."""
        cost = (self.block + 8) * (layer.biases - layer.weights) // self.line
        return power_of_two(min(cost // WORTH_A_THREAD, MOST_PIECES)) if self.tiled else 1

    def _reads_sparse_rows(self, layer: Layer) -> bool:
        return self.sparse and layer.weights == 0

    def _by_rows(self, layer: Layer) -> bool:
        """Whether the layer's weights are cheaper to send between cores than its activations."""
        small = layer.inputs * layer.neurons <= 0.3 * self.block * (layer.inputs + layer.neurons)
        return self._pieces(layer) == 1 or ((layer.by_neuron or small) and len(self.rows()) > 1)

    def depth_parts(self, layer: Layer) -> list[range]:
        """The layer's inputs, in parts whose weights each stay with one thread.

        Threads that write parts of the same stored row steal lines from each other, through their
        prefetchers. So where weights outweigh the partial sums, they own whole rows instead.
        """
        special = layer.by_neuron or (self.form != "dense" and layer.weights == 0)
        if special or not self.learning or self._by_rows(layer):
            return [range(layer.inputs)]
        ratio = layer.inputs / self.block
        parts = min(max(power_of_two(ratio / 8), 2), self._pieces(layer), 8) if ratio >= 4 else 1
        return ranges(layer.inputs, parts, 2)

    def panels(self, layer: Layer, parts: int = 1, width: int | None = None) -> list[range]:
        """The columns of a product that is already divided into `parts`."""
        width = width or layer.neurons
        lines = -(-width // self.line)
        # An even number, of about eight lines each: the width at which zeros are best skipped.
        count = 2 * max(round(lines / 16), 1) if lines >= 8 else 1
        return ranges(width, min(max(self._pieces(layer) // parts, 1), count), self.line)

    def tiles(self, layer: Layer, width: int) -> list[Tile]:
        """The (rows, columns) of a block's product with the layer. Neighbours share columns."""
        if self._by_rows(layer):
            return [(rows, range(width)) for rows in self.rows()]
        return self._grid(layer, self.block, width)

    def gradient_tiles(self, layer: Layer) -> list[Tile]:
        """The (rows, columns) of the layer's stored weights. Dense ones keep their owner."""
        height, width = layer.shape
        if self._reads_sparse_rows(layer):
            # Each part looks through all the values for its own, so there are few.
            return [(rows, range(width)) for rows in ranges(height, min(self._pieces(layer), 4), 1)]
        if len(parts := self.depth_parts(layer)) > 1:
            pieces = max(self._pieces(layer) // len(parts), 1)
            return [
                (range(part.start + rows.start, part.start + rows.stop), range(width))
                for part in parts
                for rows in ranges(len(part), min(pieces, len(part) // 48 + 1), 6)
            ]
        return self._grid(layer, height, width)

    def _grid(self, layer: Layer, height: int, width: int) -> list[Tile]:
        pieces, panels = self._pieces(layer), self.panels(layer, width=width)
        # Rows are divided too where the panels are few, so that threads get even shares.
        parts = min(max(min(pieces, 16) // len(panels), 1), power_of_two(height / 128))
        if pieces > 1 and len(panels) == 1 and height >= 12:
            parts = max(parts, 2)
        return [(rows, columns) for columns, rows in product(panels, ranges(height, parts, 6))]


def power_of_two(most: float) -> int:
    """The largest that does not exceed `most`, and at least 1."""
    return 1 << (max(int(most), 1).bit_length() - 1)


def ranges(count: int, pieces: int, multiple: int) -> list[range]:
    """range(count) in up to `pieces` similar parts, each starting on a `multiple`."""
    units = -(-count // multiple)
    pieces = min(pieces, units)
    edges = [(units * piece + pieces // 2) // pieces * multiple for piece in range(pieces)]
    return [range(start, stop) for start, stop in pairwise([*edges, count])]
