"""Predictions on the tuned path. Threads may share a predictor."""

from typing import Any

import numpy as np

from clearprop.core.arrays import Array, as_numbers, require_finite
from clearprop.core.dataset import Inputs, SparseRows, as_inputs
from clearprop.core.parameters import Parameters
from clearprop.cpu.cut import SLICE, Cut
from clearprop.cpu.forward import Forward, share_rows
from clearprop.cpu.program import Program, address
from clearprop.cpu.target import current_target

_MANY_ROWS = 2**16
"""Batches of this many rows or more share one plan."""


class Predictor:
    """Computes the outputs of `parameters` as they are at each call.

    `output` names another activation for the last layer: "identity" gives its z.
    """

    def __init__(self, parameters: Parameters, output: str | None = None) -> None:
        self._parameters, self._output = parameters, output or parameters.architecture.output
        width = parameters.architecture.sizes[0]
        self._row_shapes, self._dtype = ((width,), (1, width)), parameters.buffer.dtype
        # A call takes a program out while it runs, so concurrent calls never share scratch memory.
        self._programs: dict[tuple[int, bool, int | None], list[Program]] = {}
        self._single: list[tuple[Program, Array, Array]] = []

    def __call__(self, x: Any, threads: int | None = None) -> Array:
        """(rows, outputs) for (rows, inputs), or (outputs,) for one row (inputs,)."""
        if type(x) is np.ndarray and x.shape in self._row_shapes and x.dtype is self._dtype:
            return self._one_row(x, threads)
        architecture = self._parameters.architecture
        if not hasattr(x, "tocsr"):
            x = as_numbers(x, "X", architecture.dtype)
            if x.shape in self._row_shapes:
                return self._one_row(x, threads)
        return self.many_rows(as_inputs(x, architecture), threads)

    def many_rows(self, inputs: Inputs, threads: int | None) -> Array:
        rows, sparse = inputs.shape[0], isinstance(inputs, SparseRows)
        key = min(1 << (rows - 1).bit_length(), _MANY_ROWS), sparse, threads
        pool = self._programs.setdefault(key, [])
        try:
            program = pool.pop()
        except IndexError:
            program = self._plan(*key)
        out = np.empty((rows, self._parameters.architecture.sizes[-1]), self._dtype)
        program.point_at(inputs)
        program.job.out = address(out)
        if program.run_once(rows) != 0 and isinstance(inputs, np.ndarray):
            require_finite(inputs, "X")
        pool.append(program)
        return out

    def _one_row(self, x: Array, threads: int | None) -> Array:
        """Copying a row in and out costs less than looking up two addresses."""
        if threads is not None:
            return self.many_rows(x.reshape(1, -1), threads).reshape(*x.shape[:-1], -1)
        try:
            program, row, out = ready = self._single.pop()
        except IndexError:
            sizes, program = self._parameters.architecture.sizes, self._plan(1, False, None)
            row, out = np.empty(sizes[0], self._dtype), np.empty((1, sizes[-1]), self._dtype)
            program.point_at(row)
            program.job.out, ready = address(out), (program, row, out)
        row[...] = x
        if program.run_once(1) != 0:
            require_finite(x, "X")
        result: Array = out.copy() if x.ndim == 2 else out[0].copy()
        self._single.append(ready)
        return result

    def _plan(self, rows: int, sparse: bool, threads: int | None) -> Program:
        parameters = self._parameters
        cut = Cut.of(parameters, rows, learning=False, sparse=sparse)
        program = Program(current_target(parameters.architecture.dtype), threads, cut.parallel)
        forward = Forward(program, parameters, cut, sparse)
        program.assemble(share_rows(cut, lambda _: forward.stages(self._output)), [], cut.span)
        program.job.budget = max(SLICE // cut.row_cost, 1)
        return program

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self._parameters, self._output)
