"""For when vectors must run the other way: dot products, and transposition."""

from functools import partial
from typing import Any

from numba import types

from clearprop.core.parameters import ROW_GROUP
from clearprop.cpu.kernels.compiler import Kernel, op_kernel
from clearprop.cpu.kernels.emitter import Emitter, Value
from clearprop.cpu.kernels.epilogues import Epilogue, epilogue_named, starting_point
from clearprop.cpu.kernels.variants import Variant, first_that_fits
from clearprop.cpu.kernels.vectors import Record, emitted
from clearprop.cpu.records import BLOCK
from clearprop.cpu.target import CpuTarget


def _merge(v: Emitter, parts: list[list[Value]], size: int) -> list[Value]:
    """Fold neighbouring parts together, until lane j holds the whole sum of part j."""
    if len(parts) == 1:
        return parts[0]
    pairs = [zip(x, y, strict=True) for x, y in zip(parts[::2], parts[1::2], strict=True)]
    halves = [[v.interleave(x, y, size) for x, y in pair] for pair in pairs]
    return _merge(v, [[low + high for low, high in half] for half in halves], 2 * size)


def _dots(
    height: int, epilogue: Epilogue, v: Emitter, op: Record, job: Record, *bounds: Value
) -> Value:
    """Compute rows of c from `top` down, `height` at a time. Returns the next row."""
    rows, fresh, top, n = bounds
    depth, start, start_row = starting_point(v, op, rows, fresh)
    steps = (depth + (v.lanes - 1)) // v.lanes
    a, a_row, b, b_row, c_row = op.a, op.a_row, op.b, op.b_row, op.c_row
    ending = epilogue(v, op, job)
    group = min(ROW_GROUP, v.lanes)
    tiles = (op.m - top) // height

    def group_sums(row: Value, column: Value) -> list[Value]:
        def step(k: Value, *sums: Value) -> list[Value]:
            mine = [v.load(a, (row + i) * a_row + k * v.lanes) for i in range(height)]
            theirs = [v.load(b, (column + j) * b_row + k * v.lanes) for j in range(group)]
            return [v.fma(mine[i % height], theirs[i // height], s) for i, s in enumerate(sums)]

        sums = v.loop(v.where(column < n, steps, 0), step, [v.splat(0)] * (group * height))
        return _merge(v, [sums[j * height : (j + 1) * height] for j in range(group)], 1)

    def tile(row: Value, column: Value) -> list[Value]:
        groups = [group_sums(row, column + j) for j in range(0, v.lanes, group)]
        for i, total in enumerate(_merge(v, groups, group)):
            total = v.keep_first(total, n - column) + v.load(start, (row + i) * start_row + column)
            ending.finish(total, (row + i) * c_row + column, None)
        return []

    def panel(index: Value) -> list[Value]:
        return v.loop(tiles, lambda i: tile(top + i * height, index * v.lanes))

    v.loop((n + (v.lanes - 1)) // v.lanes, panel)
    return top + tiles * height


def dot(target: CpuTarget, ending: str, *options: Any) -> Kernel:
    """c[i, j] = ending(start[i, j] + a[i, :] · b[j, :]), with vectors along the depth.

    It serves where `product` would leave lanes empty or need b transposed: narrow output layers,
    and going backward with one row. One of a and b must be padded with zeros.
    """
    epilogue = epilogue_named(ending, options)

    def choose(v: Emitter, op: Record, job: Record, *bounds: Value) -> Value:
        variants = [
            Variant(f"dots_{height}", op.m - bounds[2] >= height, partial(_dots, height, epilogue))
            for height in range(target.tile_width, 0, -1)
        ]
        return first_that_fits(v, variants, op, job, *bounds)

    tiles = emitted(target, types.int64, choose)

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        row = 0
        while row < op.m:
            row = tiles(op, job, rows, fresh, row, rows if op.n == BLOCK else op.n)

    return op_kernel(kernel)


def dot_and_learn(target: CpuTarget, ending: str, *options: Any) -> Kernel:
    """For a batch of one row: sums[i] ← c[i, :] · b, and update c[i, :] along a[i] · b.

    c has m × n weights, a their inputs and b their deltas. Each weight is read once, not twice.
    """
    lanes, group = target.lanes, min(ROW_GROUP, target.lanes)

    def emit(v: Emitter, op: Record, job: Record) -> None:
        update = epilogue_named(ending, options)(v, op, job)
        a, b, c, c_row, m, steps = op.a, op.b, op.c, op.c_row, op.m, (op.n + (lanes - 1)) // lanes

        def group_sums(top: Value) -> list[Value]:
            inputs = [v.broadcast(a, top + i) for i in range(group)]

            def step(k: Value, *sums: Value) -> list[Value]:
                deltas, results = v.load(b, k * lanes), []
                for i, total in enumerate(sums):
                    at = (top + i) * c_row + k * lanes
                    results.append(v.fma(deltas, v.load(c, at), total))
                    update.finish(inputs[i] * deltas, at, None)
                return results

            sums = v.loop(v.where(top < m, steps, 0), step, [v.splat(0)] * group)
            return _merge(v, [[total] for total in sums], 1)

        def tile(index: Value) -> list[Value]:
            groups = [group_sums(index * lanes + i) for i in range(0, lanes, group)]
            v.store(op.sums, index * lanes, _merge(v, groups, group)[0])
            return []

        v.loop((m + (lanes - 1)) // lanes, tile)
        update.close()

    sweep = emitted(target, types.void, emit)

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        sweep(op, job)

    return op_kernel(kernel)


def transpose(target: CpuTarget) -> Kernel:
    """c[j, i] = a[i, j] for an m × n matrix a. c's rows are padded with zeros."""
    lanes = target.lanes

    def emit(v: Emitter, op: Record, row: Value, column: Value) -> None:
        a, a_row, c, c_row, m = op.a, op.a_row, op.c, op.c_row, op.m
        sources = [(row + i < m, (row + i) * a_row + column) for i in range(lanes)]
        square = [v.where(real, v.load(a, v.where(real, at, 0)), 0) for real, at in sources]
        for bit in range(lanes.bit_length() - 1):
            size = 1 << bit
            for i in (i for i in range(lanes) if not i & size):
                square[i], square[i + size] = v.interleave(square[i], square[i + size], size)
        for j, vector in enumerate(square):
            v.store(c, (column + j) * c_row + row, vector)

    square = emitted(target, types.void, emit)

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        for row in range(0, op.m, lanes):
            for column in range(0, op.n, lanes):
                square(op, row, column)

    return op_kernel(kernel)
