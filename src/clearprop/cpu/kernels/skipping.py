"""A matrix product that skips the zeros of a. After ReLU they are half of it, and often more.

A tile is one row, so each nonzero costs a load for every multiply-add. Processors can sustain that
from their nearest cache, so b is taken in blocks that fit there. Sums are added in the same order
as in `product`, and give the same bits.
"""

import itertools
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from clearprop.core.arrays import LINE
from clearprop.cpu.kernels import system
from clearprop.cpu.kernels.compiler import Kernel, op_kernel
from clearprop.cpu.kernels.emitter import I64, Emitter, Value
from clearprop.cpu.kernels.epilogues import Epilogue, epilogue_named, starting_point
from clearprop.cpu.kernels.variants import Variant, first_that_fits
from clearprop.cpu.kernels.vectors import Record, emitted
from clearprop.cpu.records import BLOCK, SKIPPING_ROWS, SKIPPING_WIDTHS
from clearprop.cpu.target import Target

NEAREST = 32 * 1024
"""Bytes of b in a block."""


def _mark_rows(v: Emitter, op: Record, top: Value, height: Value, k: Value, depth: Value) -> None:
    """marks[i] ← a bit for each nonzero of row top + i, from k on. a's rows are contiguous."""
    a, down, marks = op.a, op.down, op.marks

    def row(i: Value) -> list[Value]:
        start = v.entry(down, top + i) + k

        def vector(j: Value, bits: Value) -> list[Value]:
            at = j * v.lanes
            found = v.nonzero(v.load_first(a, start + at, depth - at))
            return [bits + (found.to("bitcast", ir.IntType(v.lanes)).to("zext", I64) << at)]

        [bits] = v.loop((depth + (v.lanes - 1)) // v.lanes, vector, [v.value(0)])
        v.set_entry(marks, i, bits)
        return []

    v.loop(height, row)


def _mark_columns(
    v: Emitter, op: Record, top: Value, height: Value, k: Value, depth: Value
) -> None:
    """The same where a is transposed, for a vector of rows at a time."""
    a, along, marks, none = op.a, op.along, op.marks, v.repeat(v.value(0))

    def rows(group: Value) -> list[Value]:
        i = group * v.lanes

        def step(j: Value, bits: Value, bit: Value) -> list[Value]:
            found = v.nonzero(v.load_first(a, v.entry(along, k + j) + top + i, height - i))
            return [v.where(found, bits + bit, bits), bit + bit]

        v.set_entry(marks, i, v.loop(depth, step, [none, none + 1])[0])
        return []

    v.loop((height + (v.lanes - 1)) // v.lanes, rows)


def _block(
    width: int, epilogue: Epilogue, v: Emitter, op: Record, job: Record, *at: Value
) -> Value:
    """Add one block of the depth to the sums of `height` rows, and finish them after the last."""
    rows, fresh, top, height, k, depth, column = at
    whole_depth, start, start_row = starting_point(v, op, rows, fresh)
    a, down, along, b, b_row, c_row, n = op.a, op.down, op.along, op.b, op.b_row, op.c_row, op.n
    marks, sums, ending = op.marks, op.sums, epilogue(v, op, job)
    columns, panel = range(0, width * v.lanes, v.lanes), width * v.lanes
    line = LINE * 8 // v.bits
    lines, corner = range(0, panel, line), k * b_row + column
    source = v.where(k > 0, sums, start)
    source_at = v.where(k > 0, v.value(0), top * start_row + column)
    source_row = v.where(k > 0, v.value(panel), start_row)
    # Evenly spaced, as hidden layers are. Looking each up would take a load that b needs.
    a_step, distant = v.entry(along, v.value(1)), op.distant > 0

    def add_row(i: Value) -> list[Value]:
        offset = v.entry(down, top + i)

        def add(bit: Value, *totals: Value) -> list[Value]:
            single = v.broadcast(a, offset + (k + bit) * a_step)
            across = [v.load(b, corner + bit * b_row + j) for j in columns]
            return [v.fma(single, x, total) for x, total in zip(across, totals, strict=True)]

        with v.builder.if_then(v.where(distant, i < depth, 0).ir):
            for j in lines:  # A row of b's next block.
                v.prefetch(b, corner + (depth + i) * b_row + j, level=2)
        totals = [v.load(source, source_at + i * source_row + j) for j in columns]
        return v.each_bit(v.entry(marks, i), add, totals)

    def keep(i: Value) -> list[Value]:
        for j, total in zip(columns, add_row(i), strict=True):
            v.store(sums, i * panel + j, total)
        return []

    def finish(i: Value) -> list[Value]:
        at = (top + i) * c_row + column
        with v.builder.if_then(distant.ir):
            for matrix, j in itertools.product(ending.touched, lines):
                v.prefetch(matrix, at + 2 * c_row + j, write=matrix is ending.c)
        for j, total in zip(columns, add_row(i), strict=True):
            ending.finish(total, at + j, n - column - j if j == columns[-1] else None)
        return []

    last = k + depth >= whole_depth
    v.loop(v.where(last, v.value(0), height), keep)
    v.loop(v.where(last, height, 0), finish)
    ending.close()
    return k + depth


def product(target: Target, ending: str, *options: Any) -> Kernel:
    """`products.product`, for an op with scratch for `marks` and `sums`, and n not too small."""
    lanes, epilogue = target.lanes, epilogue_named(ending, options)
    widest, may_drop = SKIPPING_WIDTHS[-1], ending == "activate"
    nearest = NEAREST // target.size

    def choose(v: Emitter, op: Record, job: Record, vectors: Value, *at: Value) -> Value:
        variants = [
            Variant(f"block_{width}", vectors >= width, partial(_block, width, epilogue))
            for width in reversed(SKIPPING_WIDTHS)
        ]
        return first_that_fits(v, variants, op, job, *at)

    block = emitted(target, types.int64, choose)
    mark_rows, mark_columns = (emitted(target, types.void, f) for f in (_mark_rows, _mark_columns))

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        m, depth = rows if op.m == BLOCK else op.m, rows if op.k == BLOCK else op.k
        if may_drop:
            op.row = first - job.first
        done, count = 0, (op.n + lanes - 1) // lanes
        while done < count:
            width = system.even_share(count - done, widest)
            deepest, top = min(nearest // width, 64), 0
            while top < m:
                height, k = system.even_share(m - top, SKIPPING_ROWS), 0
                while True:
                    part = system.even_share(depth - k, deepest)
                    if op.transposed:
                        mark_columns(op, top, height, k, part)
                    else:
                        mark_rows(op, top, height, k, part)
                    k = block(op, job, width, rows, fresh, top, height, k, part, done * lanes)
                    if k == depth:
                        break
                top += height
            done += width

    return op_kernel(kernel)
