"""The first layer when learning one row at a time, where reading the weights is the whole cost.

The next row is already known, so the pass that updates the weights also forms that row's sums.
The memo says which entry of the order they are for. In both kernels c holds the m × n weights.
"""

from functools import partial
from typing import Any

import numpy as np
from numba import types

from clearprop.cpu.kernels import system
from clearprop.cpu.kernels.compiler import Kernel, inlined, op_kernel
from clearprop.cpu.kernels.emitter import Emitter, Value
from clearprop.cpu.kernels.epilogues import Epilogue, epilogue_named
from clearprop.cpu.kernels.inputs import row_ahead
from clearprop.cpu.kernels.variants import Variant, first_that_fits
from clearprop.cpu.kernels.vectors import Record, emitted
from clearprop.cpu.target import CpuTarget


def _panel(
    width: int, update: Epilogue | None, v: Emitter, op: Record, job: Record, *at: Value
) -> Value:
    """Learn from the row at address `last`, if updating, and sum over the row at `coming`."""
    column, last, coming, later = at
    c, c_row, columns = op.c, op.c_row, range(0, width * v.lanes, v.lanes)
    ending = update(v, op, job) if update else None
    deltas = [v.load(op.b, column + j) for j in columns] if ending else []

    def step(k: Value, *sums: Value) -> list[Value]:
        places = [k * c_row + column + j for j in columns]
        old, new, results = v.broadcast(last, k), v.broadcast(coming, k), []
        v.prefetch(later, k, level=2)
        for j, place in enumerate(places):
            if ending:
                ending.finish(old * deltas[j], place, None)
            results.append(v.fma(new, v.load(c, place), sums[j]))
        return results

    for j, total in zip(columns, v.loop(op.m, step, [v.splat(0)] * width), strict=True):
        v.store(op.sums, column + j, total)
    if ending:
        ending.close()
    return column + width * v.lanes


def _sweep(target: CpuTarget, update: Epilogue | None) -> Any:
    """A function that covers the layer in even panels, and leaves the sums for entry `coming`."""
    lanes, widest, size = target.lanes, 2 * target.tile_width, np.dtype(target.dtype).itemsize

    def choose(v: Emitter, op: Record, job: Record, vectors: Value, *at: Value) -> Value:
        variants = [
            Variant(f"panel_{width}", vectors >= width, partial(_panel, width, update))
            for width in range(widest, 0, -1)
        ]
        return first_that_fits(v, variants, op, job, *at)

    panel = emitted(target, types.int64, choose)

    def sweep(op: Any, job: Any, last: int, coming: int) -> None:
        step, column = op.m * size, 0
        old, new = job.x + row_ahead(job, last) * step, job.x + row_ahead(job, coming) * step
        later = job.x + row_ahead(job, coming + 1) * step
        while column < op.n:
            width = system.even_share(system.divide_up(op.n - column, lanes), widest)
            column = panel(op, job, width, column, old, new, later)
        system.int64s(op.memo)[0] = coming if coming < job.epochs * job.rows else 0

    return inlined(sweep)


def forward(target: CpuTarget) -> Kernel:
    """sums ← the row's weighted sums, unless the last step left them. A run's first never has."""
    sweep = _sweep(target, None)

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        if first == 0 or system.int64s(op.memo)[0] != first:
            sweep(op, job, first, first)

    return op_kernel(kernel)


def learn(target: CpuTarget, ending: str, *options: Any) -> Kernel:
    """Update c from the row and its deltas in b, and sums ← the next row's weighted sums."""
    sweep = _sweep(target, epilogue_named(ending, options))

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        sweep(op, job, first, first + 1)

    return op_kernel(kernel)
