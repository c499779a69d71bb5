"""A learnt scale per input, kept folded into the first layer.

The network's weights are scale[i] · raw[i, :]. Passes see only those, so the scale costs work
once a step, and none a row.
"""

from typing import Any

from clearprop.cpu.kernels.compiler import Kernel, op_kernel
from clearprop.cpu.kernels.vectors import vectors
from clearprop.cpu.target import CpuTarget


def scale_rows(target: CpuTarget) -> Kernel:
    """c[i, :] ← a[i] · b[i, :]."""
    v, lanes = vectors(target), target.lanes

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        b, c, n = op.b, op.c, op.n
        for row in range(op.m):
            scale, at = v.broadcast(op.a, row), row * op.c_row
            end = at + n
            while at < end:
                v.store(c, at, scale * v.load(b, at))
                at += lanes

    return op_kernel(kernel)


def unfold(target: CpuTarget) -> Kernel:
    """From the folded weights' gradient in c, the raw weights' (in c) and the scales' (in d).

    a holds the scales, and b the raw weights.
    """
    v, lanes = vectors(target), target.lanes

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        b, c, n = op.b, op.c, op.n
        for row in range(op.m):
            scale, total, at = v.broadcast(op.a, row), v.splat(0.0), row * op.c_row
            end = at + n
            while at < end:
                gradient = v.load(c, at)
                v.store(c, at, scale * gradient)
                total, at = total + gradient * v.load(b, at), at + lanes
            v.numbers(op.d)[row] = v.sum(total)

    return op_kernel(kernel)
