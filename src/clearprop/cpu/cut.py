"""How a batch's work is divided.

The division depends on shapes alone, never on the number of threads. So every sum is added in the
same order, and the same seed gives the same bits on any number of cores.

Costs count multiply-adds of one cache line, about half a cycle each on a current core.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

from clearprop.core.arrays import LINE
from clearprop.core.parameters import Parameters

WORTH_A_THREAD = 8_000
"""The least cost, about a microsecond, that pays for handing work to another core."""
MOST_PIECES = 32
SLICE = 10**8
"""The cost of one compiled call, which Ctrl-C must wait for."""


@dataclass(frozen=True)
class Cut:
    """A batch is taken in passes of `span` rows, and a pass is divided in one of two ways.

    With several `shards`, each takes a share of the rows through the whole network, `block` rows
    at a time, into a gradient of its own. Only weights and gradients cross between cores, which
    suits small networks. If `tiled`, each layer's product is cut into tiles instead. Weights then
    stay in one core's cache and activations cross, which suits large networks and small batches.
    """

    span: int
    block: int
    line: int
    """Numbers in a cache line."""
    row_cost: int
    shards: int = 1
    tiled: bool = False

    @classmethod
    def of(cls, parameters: Parameters, rows: int, learning: bool, sparse: bool) -> Cut:
        line = LINE // parameters.buffer.itemsize
        sizes, weights = parameters.architecture.sizes, len(parameters.buffer) // line
        # Each line of weights is used once a product, and loaded or updated once a batch.
        row_cost = (3 if learning else 1) * weights + 20 * len(sizes)
        batch_cost = rows * row_cost + (16 if learning else 4) * weights
        longest = max(SLICE * 10 // row_cost, 16)

        hidden = sum(-(-size // line) for size in sizes[1:])
        if learning:
            by_rows = weights <= SHARD_RATIO * rows * hidden and not (sparse and weights > 20_000)
        else:
            by_rows = rows >= (32 if weights < 4000 else 512) or sparse
        if not by_rows or rows < 16:
            span = min(rows, 512, longest)
            return cls(span, span, line, row_cost, tiled=batch_cost >= 6 * WORTH_A_THREAD)

        block = BLOCK_ROWS if weights < 1000 else 96 if weights < 8000 else 240
        shards = 1
        if batch_cost >= 2 * WORTH_A_THREAD:
            most = min(rows // (2 * block), batch_cost // (10 * WORTH_A_THREAD), MOST_PIECES)
            shards = power_of_two(max(2, min(most, 2**20 // weights if learning else most)))
        span = min(rows, longest)
        share = -(-span // shards)
        block = share if share <= block * 3 // 2 else block
        return cls(span, block, line, row_cost, shards)

    @property
    def parallel(self) -> bool:
        return self.tiled or self.shards > 1

    def _pieces(self, cost: float) -> int:
        return power_of_two(min(cost // WORTH_A_THREAD, MOST_PIECES)) if self.tiled else 1

    def rows(self, row_cost: float) -> Iterator[range]:
        """A block's rows, in pieces that start on a vector of any width."""
        return ranges(self.block, min(self._pieces(self.block * row_cost), 8), 16)

    def tiles(self, m: int, n: int, depth: int, panel: int) -> Iterator[tuple[range, range]]:
        """The (rows, columns) of an m × n product, in pieces. Neighbours share their columns."""
        lines = -(-n // self.line)
        pieces = self._pieces(max(m, 4) * lines * max(depth, 16))
        panels = list(ranges(n, pieces, panel))
        # Rows are divided too where the panels are few, so that threads get even shares.
        even = len(panels) % 2 == 0 and len(panels[0]) == len(panels[-1])
        parts = min(max(min(pieces, 8) // len(panels), 1), max(m // 96, 1))
        if pieces > 1 and not even and len(panels) < 16:
            parts = max(parts, 2)
        return ((rows, columns) for columns, rows in product(panels, ranges(m, parts, 6)))


SHARD_RATIO = 1
BLOCK_ROWS = 48


def power_of_two(most: float) -> int:
    """The largest that does not exceed `most`, and at least 1."""
    return 1 << (max(int(most), 1).bit_length() - 1)


def ranges(count: int, pieces: int, multiple: int) -> Iterator[range]:
    """range(count) in up to `pieces` similar parts, each starting on a `multiple`."""
    units = -(-count // multiple)
    pieces = min(pieces, units)
    edges = [
        min((units * piece + pieces // 2) // pieces * multiple, count)
        for piece in range(pieces + 1)
    ]
    return (range(start, stop) for start, stop in pairwise(edges))
