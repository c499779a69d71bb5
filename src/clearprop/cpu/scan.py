"""Checks that a large array is finite as fast as memory can be read."""

from clearprop.core.arrays import Array, require_finite
from clearprop.cpu.program import CpuProgram
from clearprop.cpu.stages import Work
from clearprop.cpu.target import current_target

_LARGE = 2**19
"""From this many numbers, one compiled pass beats NumPy's two."""


def scan_finite(matrix: Array, name: str, threads: int | None = None) -> None:
    """`require_finite` for a contiguous matrix of floats."""
    if matrix.size >= _LARGE:
        program = CpuProgram(current_target(matrix.dtype.name), threads, parallel=True)
        (rows, width), pieces, works = matrix.shape, program.threads, []
        for piece in range(pieces):
            op = program.op(("inputs.scan",), n=width, total=program.total())
            works.append(Work([op]).on_share(piece, pieces))
        program.assemble([works], [], span=max(2**27 // width, 1), row_cost=width)
        program.point_at(matrix)
        if program.run_once(rows) == 0:
            return
    require_finite(matrix, name)
