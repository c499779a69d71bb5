"""The matrix product that does most of the work: a tile of sums in registers, and an epilogue."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from numba import types

from clearprop.core.arrays import LINE, round_up
from clearprop.cpu.kernels.compiler import Kernel, op_kernel
from clearprop.cpu.kernels.emitter import I1, I64, Emitter, Value
from clearprop.cpu.kernels.epilogues import Activate, Epilogue, epilogue_named, starting_point
from clearprop.cpu.kernels.variants import Variant, first_that_fits
from clearprop.cpu.kernels.vectors import Record, emitted
from clearprop.cpu.records import BLOCK
from clearprop.cpu.target import CpuTarget

ROW_WIDTH = 8
"""Vectors across a tile of one row: enough independent sums to hide the latency of each."""
STRIP_HEIGHT = 4
"""The fewest rows that are taken as a strip."""
BAND_BITS = 12
"""A strip is taken across about 2¹² lines of b, which then stay in the second-level cache."""


class _Tiles:
    """Emits the code for tiles of `height` rows by `width` vectors."""

    def __init__(
        self,
        height: int,
        width: int,
        epilogue: Epilogue,
        v: Emitter,
        op: Record,
        job: Record,
        rows: Value,
        fresh: Value,
    ) -> None:
        self.v, self.op, self.height, self.width = v, op, height, width
        self.depth, self.start, self.start_row = starting_point(v, op, rows, fresh)
        self.a, self.down, self.along, self.b, self.b_row = op.a, op.down, op.along, op.b, op.b_row
        self.c_row, self.n, self.distant = op.c_row, op.n, op.distant
        self.ending = epilogue(v, op, job)
        self.panel = width * v.lanes
        self.columns = range(0, self.panel, v.lanes)
        self.cells = list(itertools.product(range(height), self.columns))

    def cover(self, top: Value, bottom: Value, left: Value, right: Value) -> Value:
        """Cover columns [left, right) from `top` down with whole tiles. Returns the next row."""
        count = (bottom - top) // self.height
        self._walk(top, count, left, (right - left) // self.panel)
        self.ending.close()
        return top + count * self.height

    def _walk(self, top: Value, count: Value, left: Value, panels: Value) -> None:
        """Go down each panel in turn, so that its part of b stays near."""
        v = self.v

        def tile(row: Value, column: Value) -> list[Value]:
            sums = v.loop(self.depth, self._step(row, column), self._begin(row, column))
            return self._finish(row, column, sums)

        def panel(index: Value) -> list[Value]:
            return v.loop(count, lambda i: tile(top + i * self.height, left + index * self.panel))

        v.loop(panels, panel)

    def _finish(self, row: Value, column: Value, sums: list[Value]) -> list[Value]:
        for (i, j), total in zip(self.cells, sums, strict=True):
            valid = self.n - column - j if j == self.columns[-1] else None
            self.ending.finish(total, (row + i) * self.c_row + column + j, valid)
        return []

    def _begin(self, row: Value, column: Value) -> list[Value]:
        v, line = self.v, LINE * 8 // self.v.bits
        with v.builder.if_then((self.distant > 0).ir):
            for i, j in (cell for cell in self.cells if cell[1] % line == 0):
                if self.height > 4:
                    for matrix in self.ending.touched:
                        at = (row + i) * self.c_row + column + j
                        v.prefetch(matrix, at, write=matrix is self.ending.c)
                elif self.width == ROW_WIDTH:  # One long row, too brief to wait for its own lines.
                    v.prefetch(self.b, column + j + 64 * line)
                    v.prefetch(self.ending.c, column + j + 64 * line, write=True)
        return [v.load(self.start, (row + i) * self.start_row + column + j) for i, j in self.cells]

    def _step(self, row: Value, column: Value) -> Callable[..., list[Value]]:
        """The micro-kernel: one rank-one update of the tile's sums."""
        v = self.v
        offsets = [v.entry(self.down, row + i) for i in range(self.height)]

        def step(k: Value, *sums: Value) -> list[Value]:
            at = v.entry(self.along, k)
            if self.height >= 4:  # Each k fetches from one of the rows of a that come next.
                v.prefetch(self.a, v.entry(self.down, row + 8 + (k & 7)) + at)
            across = {j: v.load(self.b, k * self.b_row + column + j) for j in self.columns}
            down = [v.broadcast(self.a, offset + at) for offset in offsets]
            return [
                v.fma(down[i], across[j], s) for (i, j), s in zip(self.cells, sums, strict=True)
            ]

        return step


class _Strips(_Tiles):
    """The same tiles, for processors on which they are narrow.

    A narrow tile has too few multiply-adds to hide looking a up in tables. So a *strip*, the rows
    of a that one tile meets, is found once, copied if it is transposed, and taken across a band of
    several panels.
    """

    def _walk(self, top: Value, count: Value, left: Value, panels: Value) -> None:
        v = self.v
        # A band has a power of two of panels: dividing would show in the step of a tiny network.
        depth_bits = 64 - v.call("llvm.ctlz.i64", I64, v.maximum(self.depth, 1) - 1, I1(0))
        shift = v.maximum(BAND_BITS - depth_bits, 1)
        most = v.value(1) << shift

        def band(index: Value) -> list[Value]:
            column, span = left + index * most * self.panel, v.minimum(panels - index * most, most)
            return v.loop(count, lambda i: self._across(top + i * self.height, column, span))

        v.loop((panels + most - 1) >> shift, band)

    def _across(self, row: Value, left: Value, panels: Value) -> list[Value]:
        v, size, copy = self.v, self.v.bits // 8, self.op.copy
        copied, copy_step = self.op.transposed > 0, round_up(self.height, v.lanes)
        # Each panel fetches rows of the next strip: more going forward, when they are far away.
        fetches = 2 if isinstance(self.ending, Activate) else 1

        def copy_one(k: Value) -> list[Value]:
            at = v.entry(self.along, k) + v.entry(self.down, row)
            v.prefetch(self.a, at + LINE // size, level=2)
            for i in range(0, self.height, v.lanes):
                numbers = v.load_first(self.a, at + i, v.value(self.height - i))
                v.store(copy, k * copy_step + i, numbers)
            return []

        def start_of(i: Value | int) -> Value:
            return v.where(copied, copy + i * size, self.a + v.entry(self.down, row + i) * size)

        def tile(index: Value) -> list[Value]:
            following = [(fetches * index + i) & 7 for i in range(fetches)]
            ahead = [start_of(self.height + i) for i in following]

            # Carrying the two addresses keeps LLVM from hoisting loads, and then spilling sums.
            def step(_: Value, k: Value, b: Value, *sums: Value) -> list[Value]:
                across, before = [v.load(b, j) for j in self.columns], iter(sums)
                down = (v.broadcast(start, k) for start in starts)
                after = [v.fma(x, y, next(before)) for x in down for y in across]
                for start in ahead:
                    v.prefetch(start, k, level=2)
                return [k + a_step, b + self.b_row * size, *after]

            column = left + index * self.panel
            carried = [v.value(0), self.b + column * size, *self._begin(row, column)]
            return self._finish(row, column, v.loop(self.depth, step, carried)[2:])

        v.loop(v.where(copied, self.depth, 0), copy_one)
        starts = [start_of(i) for i in range(self.height)]
        a_step = v.where(copied, v.value(copy_step), 1)
        return v.loop(panels, tile)


def product(target: CpuTarget, ending: str, *options: Any) -> Kernel:
    """c[i, :] = ending(start[i, :] + Σₖ a[down[i] + along[k]] · b[k, :]).

    a is broadcast through two tables, so it may be transposed, or shuffled rows read in place. That
    lets one kernel go forward, go backward, take gradients, and add up several partial sums. Unless
    `along` counts in ones, `down` must, and the op needs `transposed` and scratch for `copy`.
    """
    lanes, widest, epilogue = target.lanes, target.tile_width, epilogue_named(ending, options)
    shapes = [(1, ROW_WIDTH)] + [
        (height, width)
        for width in range(widest, 0, -1)
        for height in (6 if width == widest else 8, 4, 2, 1)
    ]

    def cover(shape: tuple[int, int], v: Emitter, op: Record, job: Record, *bounds: Value) -> Value:
        tiles = _Strips if target.narrow and shape[0] >= STRIP_HEIGHT else _Tiles
        return tiles(*shape, epilogue, v, op, job, *bounds[:2]).cover(*bounds[2:])

    def choose(v: Emitter, op: Record, job: Record, vectors: Value, *bounds: Value) -> Value:
        """The tallest tiles of that many vectors that fit."""
        rows_left = bounds[3] - bounds[2]
        if target.narrow:  # At a depth of one, a strip does not repay finding it.
            shallow = starting_point(v, op, *bounds[:2])[0] < 2
            rows_left = v.where(shallow, v.minimum(rows_left, STRIP_HEIGHT - 1), rows_left)
        variants = [
            Variant(
                f"tiles_{height}x{width}",
                v.where(vectors >= width, rows_left >= height, 0),
                partial(cover, (height, width)),
            )
            for height, width in shapes
        ]
        return first_that_fits(v, variants, op, job, *bounds)

    tiles, may_drop = emitted(target, types.int64, choose), ending == "activate"

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        m = rows if op.m == BLOCK else op.m
        if may_drop:
            op.row = first - job.first
        done, count = 0, (op.n + lanes - 1) // lanes
        while done < count:
            left = count - done
            if m == 1 and left >= ROW_WIDTH:
                width, stop = ROW_WIDTH, count - left % ROW_WIDTH
            elif left == widest + 1 > 3:  # 3 + 2 keeps more sums in flight than 4 + 1.
                width, stop = widest - 1, done + widest - 1
            elif left >= widest:
                spare = left % widest
                width, stop = widest, count - spare - (widest if spare == 1 < widest - 1 else 0)
            else:
                width, stop = left, count
            row = 0
            while row < m:
                row = tiles(op, job, width, rows, fresh, row, m, done * lanes, stop * lanes)
            done = stop

    return op_kernel(kernel)
