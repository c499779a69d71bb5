"""Going back through a layer of one or two neurons, as in regression and binary classification.

Its products have almost no arithmetic, so what counts is passing over the activations only once.
"""

from functools import partial
from typing import Any

from numba import types

from clearprop.core.activations import ACTIVATIONS
from clearprop.cpu.kernels import system
from clearprop.cpu.kernels.compiler import Kernel, op_kernel
from clearprop.cpu.kernels.emitter import Emitter, Value
from clearprop.cpu.kernels.functions import compute
from clearprop.cpu.kernels.variants import Variant, first_that_fits
from clearprop.cpu.kernels.vectors import Record, emitted
from clearprop.cpu.target import CpuTarget


def _panel(
    width: int, neurons: int, name: str | None, v: Emitter, op: Record, job: Record, *at: Value
) -> Value:
    rows, fresh, left = at
    a, a_row, c, c_row, d = op.a, op.a_row, op.c, op.c_row, op.d
    columns = [left + j * v.lanes for j in range(width)]
    weights = [[v.load(op.b, i * op.b_row + j) for i in range(neurons)] for j in columns]
    # For each column, where its bias's gradient lies, and then its weights'.
    places = [
        place
        for j in columns
        for place in ((op.sums, j), *((op.e, i * op.b_row + j) for i in range(neurons)))
    ]

    def add_row(row: Value, *totals: Value) -> list[Value]:
        deltas = [v.broadcast(a, i * a_row + row) for i in range(neurons)]
        so_far, results = iter(totals), []
        for j, (first, *others) in zip(columns, weights, strict=True):
            activation, sent = v.load(d, row * c_row + j), deltas[0] * first
            for delta, weight in zip(deltas[1:], others, strict=True):
                sent = v.fma(delta, weight, sent)
            if name:
                sent *= compute(v, [ACTIVATIONS[name].slope], {"a": activation})[0]
            else:
                sent *= v.load(c, row * c_row + j)
            v.store(c, row * c_row + j, sent)
            results.append(next(so_far) + sent)
            results += [v.fma(delta, activation, next(so_far)) for delta in deltas]
        return results

    starts = [v.where(fresh < 1, v.load(*place), 0) for place in places]
    for place, total in zip(places, v.loop(rows, add_row, starts), strict=True):
        v.store(*place, total)
    return left + width * v.lanes


def send_back(target: CpuTarget, neurons: int, name: str | None) -> Kernel:
    """From the (neurons, rows) deltas in a and the weights in b, fill in the layer below's.

    c ← its deltas, given its n activations a row in d, and sums ← its biases' gradient. e ← the
    gradient of b. `name` is its activation, or None if c already holds its slopes.
    """
    lanes, widest = target.lanes, target.tile_width

    def choose(v: Emitter, op: Record, job: Record, vectors: Value, *at: Value) -> Value:
        variants = [
            Variant(f"panel_{width}", vectors >= width, partial(_panel, width, neurons, name))
            for width in range(widest, 0, -1)
        ]
        return first_that_fits(v, variants, op, job, *at)

    panel = emitted(target, types.int64, choose)

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        column = 0
        while column < op.n:
            width = system.even_share(system.divide_up(op.n - column, lanes), widest)
            column = panel(op, job, width, rows, fresh, column)

    return op_kernel(kernel)
