"""Predictions on the tuned path. Threads may share a predictor."""

from collections import defaultdict
from typing import Any

import numpy as np

from clearprop.core.arrays import Array, as_numbers, require_finite
from clearprop.core.checks import require_count
from clearprop.core.dataset import Inputs, SparseRows, as_inputs
from clearprop.core.parameters import Parameters
from clearprop.cpu.forward import Forward
from clearprop.cpu.program import CpuProgram, address
from clearprop.cpu.work_split import WorkSplit

_MANY_ROWS = 2**16
"""Batches of this many rows or more share one plan."""


class Predictor:
    """Computes the outputs of `parameters` as they are at each call.

    `output` names another activation for the last layer: "identity" gives its z.
    """

    def __init__(self, parameters: Parameters, output: str | None = None) -> None:
        self._parameters, self._output = parameters, output or parameters.architecture.output
        width, *_, self._outputs = parameters.architecture.sizes
        self._row_shapes, self._dtype = ((width,), (1, width)), parameters.buffer.dtype
        # A call takes a program out while it runs, so concurrent calls never share scratch memory.
        self._programs: dict[tuple[int, bool, int | None], list[CpuProgram]] = defaultdict(list)
        self._single: list[tuple[CpuProgram, Array, Array]] = []

    def __call__(self, x: Any, threads: int | None = None) -> Array:
        """(rows, outputs) for (rows, inputs), or (outputs,) for one row (inputs,)."""
        if type(x) is np.ndarray and x.dtype is self._dtype:
            if (shape := x.shape) in self._row_shapes:
                return self._one_row(x, threads)
            if shape[1:] == self._row_shapes[0] and shape[0] and x.flags.carray:
                return self.many_rows(x, threads)
        architecture = self._parameters.architecture
        if not hasattr(x, "tocsr"):
            x = np.atleast_1d(as_numbers(x, "X", architecture.dtype))
            if x.shape in self._row_shapes:
                return self._one_row(x, threads)
        return self.many_rows(as_inputs(x, architecture), threads)

    def many_rows(self, inputs: Inputs, threads: int | None) -> Array:
        """The outputs for rows whose shape and dtype are already checked."""
        rows, sparse = inputs.shape[0], type(inputs) is SparseRows
        key = 1 << (rows - 1).bit_length() if rows < _MANY_ROWS else _MANY_ROWS, sparse, threads
        try:
            program = self._programs[key].pop()
        except IndexError:
            program = self._plan(*key)
        out = np.empty((rows, self._outputs), self._dtype)
        program.point_at(inputs)
        program.job.out = address(out)
        if program.run_once(rows) != 0 and isinstance(inputs, np.ndarray):
            require_finite(inputs, "X")
        self._programs[key].append(program)
        return out

    def _one_row(self, x: Array, threads: int | None) -> Array:
        """Copying a row in and out costs less than looking up two addresses."""
        if threads is not None:
            outputs = self.many_rows(as_numbers(x, "X").reshape(1, -1), threads)
            return outputs.reshape(*x.shape[:-1], -1)
        try:
            program, row, out = ready = self._single.pop()
        except IndexError:
            sizes, program = self._parameters.architecture.sizes, self._plan(1, False, None)
            row, out = np.empty(sizes[0], self._dtype), np.empty((1, sizes[-1]), self._dtype)
            program.point_at(row)
            program.job.out, ready = address(out), (program, row, out)
            program.run_once(1)
        row[...] = x
        if program.run_again() != 0:
            require_finite(x, "X")
        result: Array = out.copy() if x.ndim == 2 else out[0].copy()
        self._single.append(ready)
        return result

    def _plan(self, rows: int, sparse: bool, threads: int | None) -> CpuProgram:
        if threads is not None:
            require_count("threads", threads)
        parameters = self._parameters
        split = WorkSplit.of(parameters, rows, learning=False, sparse=sparse)
        program = CpuProgram.for_network(parameters.architecture, split, threads)
        forward = Forward(program, parameters, split)
        program.assemble(
            split.arrange(lambda _: forward.stages(self._output)), [], split.span, split.row_cost
        )
        return program

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self._parameters, self._output)
