"""Predictions on the tuned path. Threads may share a predictor."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from clearprop.core.arrays import Array, as_numbers, require_finite
from clearprop.core.checks import require_count
from clearprop.core.dataset import InputForm, Inputs, as_inputs, form_of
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
        self._programs: dict[tuple[int, InputForm, int | None], list[CpuProgram]] = defaultdict(
            list
        )
        self._single: list[tuple[Array, Callable[[], float], Array]] = []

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
        rows, form = inputs.shape[0], "dense" if type(inputs) is np.ndarray else form_of(inputs)
        key = 1 << (rows - 1).bit_length() if rows < _MANY_ROWS else _MANY_ROWS, form, threads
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

    def bound_to(self, row: Inputs) -> tuple[Callable[[], float], Array]:
        """A call that predicts whatever this one row then holds, and its (1, outputs) result."""
        program, out = self._plan(1, form_of(row), None), np.empty((1, self._outputs), self._dtype)
        program.point_at(row)
        program.job.out = address(out)
        program.run_once(1)
        return program.run_again, out

    def _one_row(self, x: Array, threads: int | None) -> Array:
        """Copying a row in and out costs less than looking up two addresses."""
        if threads is not None:
            outputs = self.many_rows(as_numbers(x, "X").reshape(1, -1), threads)
            return outputs.reshape(*x.shape[:-1], -1)
        try:
            row, run, out = ready = self._single.pop()
        except IndexError:
            row = np.zeros(self._row_shapes[0], self._dtype)
            _, run, out = ready = row, *self.bound_to(row)
        row[...] = x
        if run() != 0:
            require_finite(x, "X")
        result: Array = out.copy() if x.ndim == 2 else out[0].copy()
        self._single.append(ready)
        return result

    def _plan(self, rows: int, form: InputForm, threads: int | None) -> CpuProgram:
        if threads is not None:
            require_count("threads", threads)
        parameters = self._parameters
        split = WorkSplit.of(parameters, rows, learning=False, form=form)
        program = CpuProgram.for_network(parameters.architecture, split, threads)
        forward = Forward(program, parameters, split)
        program.assemble(
            split.arrange(lambda _: forward.stages(self._output)), [], split.span, split.row_cost
        )
        return program

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self._parameters, self._output)
