"""The output layer: its activation, the loss, and the first delta.

Each kernel takes the weighted sums in c, without biases, and the n biases in b. With `by_neuron`,
c is (outputs, rows) and a vector holds one output of several rows. Otherwise c is (rows, outputs)
and a vector holds several outputs of one row. A "group" is the rows that share vectors.
"""

from typing import Any

import numpy as np

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.losses import loss_formulas
from clearprop.cpu.kernels.compiler import Kernel, inlined, op_kernel
from clearprop.cpu.kernels.vectors import formula, vectors
from clearprop.cpu.target import CpuTarget


def _activate(target: CpuTarget, output: str, by_neuron: bool) -> Any:
    """A function that turns a group's sums in c into z, and writes their activations to e.

    It returns (shift, factor), which for softmax make log-probabilities of c and probabilities
    of e.
    """
    v, lanes, softmax = vectors(target), target.lanes, output == "softmax"
    value = formula(target, ACTIVATIONS[output].value, "z")
    lowest, outputs = float(np.finfo(target.dtype).min), 1 if by_neuron else lanes

    def activate(op: Any, base: int) -> tuple[Any, Any]:
        b, c, e, n = op.b, op.c, op.e, op.n
        step = op.c_row if by_neuron else 1
        peak, neuron = v.splat(lowest), 0
        while neuron < n:
            at = base + neuron * step
            z = v.load(c, at) + (v.broadcast(b, neuron) if by_neuron else v.load(b, neuron))
            v.store(c, at, z)
            if softmax:
                peak = v.maximum(peak, z if by_neuron else v.keep_first(z, n - neuron, peak))
            else:
                v.store(e, at, value(z))
            neuron += outputs
        if not softmax:
            return v.splat(0.0), v.splat(1.0)
        peak, total, neuron = peak if by_neuron else v.largest(peak), v.splat(0.0), 0
        while neuron < n:
            at = base + neuron * step
            a = value(v.load(c, at) - peak)
            v.store(c, at, v.load(c, at) - peak)
            v.store(e, at, a)
            total += a if by_neuron else v.keep_first(a, n - neuron)
            neuron += outputs
        total = total if by_neuron else v.across(total)
        return v.log(total), v.splat(1.0) / total

    return inlined(activate)


def predict(target: CpuTarget, output: str, by_neuron: bool) -> Kernel:
    """The block's rows of the job's `out` ← the activations."""
    v, lanes, activate = vectors(target), target.lanes, _activate(target, output, by_neuron)
    group, outputs = (lanes, 1) if by_neuron else (1, lanes)

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        e, n, out = op.e, op.n, v.numbers(job.out)
        row_step, step = (1, op.c_row) if by_neuron else (op.c_row, 1)
        for row in range(0, rows, group):
            _, factor = activate(op, row * row_step)
            for neuron in range(0, n, outputs):
                at = row * row_step + neuron * step
                v.store(e, at, v.load(e, at) * factor)
        for row in range(rows):
            for neuron in range(n):
                out[(first + row) * n + neuron] = v.numbers(e)[row * row_step + neuron * step]

    return op_kernel(kernel)


def loss(target: CpuTarget, output: str, name: str, by_neuron: bool) -> Kernel:
    """c ← the deltas for the targets in d and the row weights in a. The loss joins the total."""
    v, lanes, activate = vectors(target), target.lanes, _activate(target, output, by_neuron)
    formulas, softmax = loss_formulas(name, output), output == "softmax"
    value = formula(target, formulas.value, "z", "a", "t", "huber_delta")
    derivative = formula(target, formulas.delta, "z", "a", "t", "huber_delta")
    group, outputs = (lanes, 1) if by_neuron else (1, lanes)

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        c, d, e, n = op.c, op.d, op.e, op.n
        row_step, step = (1, op.c_row) if by_neuron else (op.c_row, 1)
        huber_delta, ceiling = v.splat(job.huber_delta), v.splat(job.ceiling)
        total, scale = v.splat(0.0), v.splat(job.scale)
        for row in range(0, rows, group):
            base, weight = row * row_step, v.splat(1.0)
            if job.weights:
                weight = v.load(op.a, row) if by_neuron else v.broadcast(op.a, row)
            shift, factor = activate(op, base)
            deltas, neuron = v.splat(0.0), 0
            while neuron < n:
                at, valid = base + neuron * step, rows - row if by_neuron else n - neuron
                z, a, t = v.load(c, at) - shift, v.load(e, at) * factor, v.load(d, at)
                losses = v.minimum(value(z, a, t, huber_delta), ceiling)
                total += v.keep_first(weight * losses, valid)
                delta = v.keep_first(weight * scale * derivative(z, a, t, huber_delta), valid)
                v.store(c, at, delta)
                deltas, neuron = deltas + delta, neuron + outputs
            if softmax:
                pull, neuron = (deltas if by_neuron else v.across(deltas)) * factor, 0
                while neuron < n:
                    at, valid = base + neuron * step, rows - row if by_neuron else n - neuron
                    v.store(c, at, v.keep_first(v.load(c, at) - v.load(e, at) * pull, valid))
                    neuron += outputs
        v.add_total(op.total, total, job.loss_share)

    return op_kernel(kernel)
