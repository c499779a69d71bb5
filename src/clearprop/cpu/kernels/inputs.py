"""Kernels that read the caller's rows, in the job's order."""

from typing import Any

import numpy as np

from clearprop.core.arrays import LINE
from clearprop.cpu.kernels import system
from clearprop.cpu.kernels.compiler import Kernel, inlined, op_kernel
from clearprop.cpu.kernels.vectors import vectors
from clearprop.cpu.target import CpuTarget


@inlined
def row_at(job: Any, entry: int) -> int:
    return int(system.int32s(job.order)[entry]) if job.order else entry


@inlined
def row_ahead(job: Any, entry: int) -> int:
    return row_at(job, min(entry, job.epochs * job.rows - 1))


def locate(target: CpuTarget) -> Kernel:
    """c ← where each row of the block, and the m after, starts: its address, counted in numbers.

    Products read the rows in place, through this table. Shuffled rows are beyond the processor's
    own guessing, so short ones are prefetched here, k entries early. Products prefetch long ones.
    """
    v, size = vectors(target), np.dtype(target.dtype).itemsize
    line = LINE // size

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        x, n, table = job.x, op.n, system.int64s(op.c)
        for row in range(rows + op.m):
            table[row] = x // size + row_ahead(job, first + row) * n
        if job.order and n <= 4 * line:
            for row in range(rows):
                start, at = row_ahead(job, first + row + op.k) * n, 0
                while at < n:
                    v.prefetch_far(x, start + at)
                    at += line
                v.prefetch_far(x, start + n - 1)

    return op_kernel(kernel)


def scan(target: CpuTarget) -> Kernel:
    """Make the total NaN if the block, taken as rows of n numbers, has one that is not finite."""
    v, lanes = vectors(target), target.lanes

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        x, at, end = job.x, first * op.n, (first + rows) * op.n
        zero = poison = v.splat(0.0)
        while at + 2 * lanes <= end:
            v.prefetch(x, at + 64 * lanes)
            poison += v.load(x, at) * zero + v.load(x, at + lanes) * zero
            at += 2 * lanes
        while at < end:
            poison += v.load_first(x, at, end - at) * zero
            at += lanes
        v.add_total(op.total, poison, 1.0)

    return op_kernel(kernel)


def targets(target: CpuTarget) -> Kernel:
    """c[row·c_row + output·b_row] ← the block's n smoothed targets, and d[row] ← its weight."""
    v, lanes = vectors(target), target.lanes

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        out, n, row_step, output_step = v.numbers(op.c), op.n, op.c_row, op.b_row
        keep, floor = job.keep, job.floor
        if job.labels:
            lines, length, stride = (n, rows, output_step) if row_step == 1 else (rows, n, row_step)
            for index in range(lines):
                at = 0
                while at < length:
                    v.store(op.c, index * stride + at, v.splat(floor))
                    at += lanes
            labels = system.int64s(job.labels)
            for row in range(rows):
                v.prefetch_far(job.labels + 8 * row_ahead(job, first + row + op.k), 0)
                out[row * row_step + labels[row_at(job, first + row)] * output_step] = keep + floor
        else:
            given = v.numbers(job.targets)
            for row in range(rows):
                v.prefetch_far(job.targets, row_ahead(job, first + row + op.k) * n)
                source = row_at(job, first + row) * n
                for output in range(n):
                    out[row * row_step + output * output_step] = (
                        keep * given[source + output] + floor
                    )
        if job.weights:
            for row in range(rows):
                v.numbers(op.d)[row] = v.numbers(job.weights)[row_at(job, first + row)]

    return op_kernel(kernel)


def sparse(target: CpuTarget, transposed: bool) -> Kernel:
    """c += X b for the block's sparse rows X, or if `transposed`, c += Xᵀ b. Both are n wide.

    Of Xᵀ, only the m rows from `row` on are taken.
    """
    v, lanes = vectors(target), target.lanes

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        b, c, m, n, top = op.b, op.c, op.m, op.n, op.row
        starts, columns = system.int64s(job.starts), system.int32s(job.columns)
        for row in range(rows):
            source = row_at(job, first + row)
            for entry in range(starts[source], starts[source + 1]):
                value, column = v.broadcast(job.x, entry), columns[entry] - top
                if transposed and not 0 <= column < m:
                    continue
                read = (row if transposed else column) * op.b_row
                written = (column if transposed else row) * op.c_row
                at = 0
                while at < n:
                    v.store(c, written + at, v.load(c, written + at) + value * v.load(b, read + at))
                    at += lanes

    return op_kernel(kernel)


def clear(target: CpuTarget) -> Kernel:
    """c ← an m × n matrix of zeros, unless the block adds to what earlier ones left there."""
    v, lanes = vectors(target), target.lanes

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        for row in range(op.m if fresh else 0):
            for at in range(0, op.n, lanes):
                v.store(op.c, row * op.c_row + at, v.splat(0.0))

    return op_kernel(kernel)
