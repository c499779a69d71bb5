"""A matrix product that skips the zeros of a. After ReLU they are half of it, and often more.

A tile is one row, so each nonzero costs a load for every multiply-add. Processors can sustain that
from their nearest cache, so b is taken in blocks that fit there. Sums are added in the same order
as in `product`, and give the same bits.
"""

import itertools
import operator
from functools import partial, reduce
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
from clearprop.cpu.records import BLOCK, SKIPPING_DEPTH, SKIPPING_ROWS, SKIPPING_WIDTHS
from clearprop.cpu.target import CpuTarget

NEAREST = 32 * 1024
"""Bytes of b in a block."""
PAGE = 4096
"""Bytes. A core keeps the addresses of only about 64 pages at hand."""


def _nonzeros(v: Emitter, address: Value, index: Value, count: int) -> Value:
    """Which of `count` numbers are not zero. They may run on into the scratch memory's slack."""
    kind = ir.VectorType(v.scalar, count)
    numbers = v.builder.load(v.pointer(address, index, kind), align=v.bits // 8)
    return v.value(v.builder.fcmp_unordered("!=", numbers, kind(None)))


def _mark_rows(v: Emitter, op: Record, top: Value, height: Value, k: Value, depth: Value) -> None:
    """marks[i] ← a bit for each nonzero of row top + i, from k on. a's rows are contiguous."""
    a, down, marks = op.a, op.down, op.marks
    wanted = v.where(depth > 0, v.value(-1) >> (SKIPPING_DEPTH - depth), 0)

    def row(i: Value) -> list[Value]:
        found = _nonzeros(v, a, v.entry(down, top + i) + k, SKIPPING_DEPTH)
        v.set_entry(marks, i, found.to("bitcast", I64) & wanted)
        return []

    v.loop(height, row)


def _mark_columns(
    v: Emitter, op: Record, top: Value, height: Value, k: Value, depth: Value
) -> None:
    """The same where a is transposed, for four vectors of rows at a time."""
    a, along, marks, count = op.a, op.along, op.marks, 4 * v.lanes
    word, mark = ir.VectorType(ir.IntType(v.bits), count), ir.VectorType(I64, count)

    def word_from(low: int, row: Value) -> Value:
        """The marks from bit `low` on, in integers as wide as the numbers, to share their lanes."""
        high = v.maximum(v.minimum(depth, low + v.bits), low)

        def step(j: Value, bits: Value) -> list[Value]:
            found = _nonzeros(v, a, v.entry(along, k + high - 1 - j) + row, count)
            return [bits + bits - found.to("sext", word)]

        return v.loop(high - low, step, [v.value(word(None))])[0].to("zext", mark) << low

    def rows(group: Value) -> list[Value]:
        words = [word_from(low, top + group * count) for low in range(0, SKIPPING_DEPTH, v.bits)]
        v.set_entry(marks, group * count, reduce(operator.add, words))
        return []

    v.loop((height + (count - 1)) // count, rows)


def _near_block(
    v: Emitter, op: Record, corner: Value, columns: range, depth: Value, height: Value
) -> tuple[Value, Value]:
    """The address and stride of b's block: a copy, if it spans many pages and is much used."""
    b, b_row, copy, panel, size = op.b, op.b_row, op.copy, columns.stop, v.bits // 8
    copied = v.where(height >= SKIPPING_ROWS // 2, b_row * size >= PAGE // 2, 0)

    def copy_row(k: Value) -> list[Value]:
        for j in columns:
            v.store(copy, k * panel + j, v.load(b, corner + k * b_row + j))
        return []

    v.loop(v.where(copied, depth, 0), copy_row)
    return v.where(copied, copy, b + corner * size), v.where(copied, v.value(panel), b_row)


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

    near, near_row = _near_block(v, op, corner, columns, depth, height)

    def add_row(i: Value) -> list[Value]:
        offset = v.entry(down, top + i)

        def add(bit: Value, *totals: Value) -> list[Value]:
            single = v.broadcast(a, offset + (k + bit) * a_step)
            across = [v.load(near, bit * near_row + j) for j in columns]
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


def product(target: CpuTarget, ending: str, *options: Any) -> Kernel:
    """`products.product`, for n not too small, and an a that is scratch memory, with its slack.

    The op needs scratch for `marks`, `sums` and `copy`.
    """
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
            deepest, top = min(nearest // width, SKIPPING_DEPTH), 0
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
