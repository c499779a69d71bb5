"""A program: phases of tasks of ops, packed into the records that the driver runs."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from clearprop.core.arrays import LINE, Array, aligned_zeros, padded, require_memory, round_up
from clearprop.core.dataset import MAX_ROWS, Inputs, SparseRows
from clearprop.cpu import native
from clearprop.cpu.records import WHOLE, Job, Op, Phase, Task
from clearprop.cpu.target import Target
from clearprop.cpu.team import allowed_cores, team, yield_core


def address(array: Array | None) -> int:
    return 0 if array is None else int(array.ctypes.data)


class Matrix(NamedTuple):
    """Numbers in memory, of `size` bytes each. Steps count numbers."""

    address: int
    size: int
    row_step: int = 0
    column_step: int = 1
    thread_step: int = 0
    """For scratch memory that each thread has a copy of: the bytes between the copies."""

    @classmethod
    def of(cls, array: Array) -> Matrix:
        return cls(address(array), array.itemsize)

    def at(self, row: int, column: int = 0) -> Matrix:
        """The part that starts there."""
        offset = self.size * (row * self.row_step + column * self.column_step)
        return Matrix(self.address + offset, *self[1:])

    def rows_of(self, length: int) -> Matrix:
        return Matrix(self.address, self.size, length, 1, self.thread_step)

    @property
    def T(self) -> Matrix:
        return Matrix(self.address, self.size, self.column_step, self.row_step, self.thread_step)


Call = tuple[Op, Op]
"""An op for the first thread, and what to add to it for each further thread."""


@dataclass
class Work:
    """Ops for one thread to run, on each block of rows [first, last) of a pass."""

    body: list[Call]
    cost: float = 1
    first: int = 0
    last: int = MAX_ROWS
    setup: list[Call] = field(default_factory=list)
    """Ops to run once, before the first block."""
    block: int = MAX_ROWS
    proportional: bool = False

    @classmethod
    def chain(cls, works: Iterable[Work]) -> Work:
        """Works on all rows, one after another."""
        whole = cls([])
        for work in works:
            whole.body += work.body
            whole.setup += work.setup
        return whole


Stage = list[Work]
"""Works that are independent of each other. Stages run in order."""


class Program:
    """Owns the scratch memory and records of one plan, so it serves one caller at a time."""

    def __init__(self, target: Target, threads: int | None, parallel: bool) -> None:
        self.target = target
        self.threads = (threads or allowed_cores()) if parallel else 1
        self.job = Job(bound=-np.inf, ceiling=np.inf, keep=1, mean_weight=1, epochs=1)
        self._held: list[Any] = []
        self._mailboxes = (ctypes.c_int64 * self.threads)()
        self._run = native.function("driver.run", target, 1)
        self._address = ctypes.addressof(self.job)

    def scratch(self, rows: int, columns: int, private: bool = False) -> Matrix:
        """Zeros, padded to whole vectors both ways. If `private`, each thread has its own."""
        dtype, copies = np.dtype(self.target.dtype), self.threads if private else 1
        stride = padded(columns, dtype)
        count = stride * (round_up(rows, 16) if rows > 1 else 1)
        require_memory(copies * count * dtype.itemsize, "Working on this network")
        memory = aligned_zeros(copies * count, dtype)
        self._held.append(memory)
        return Matrix(address(memory), dtype.itemsize, stride, 1, private * count * dtype.itemsize)

    def hold(self, array: Array) -> Matrix:
        self._held.append(array)
        return Matrix.of(array)

    def total(self, penalty: bool = False) -> int:
        """A new running sum on a cache line of its own, as an offset that `assemble` resolves."""
        self.job.total_count += 1
        return LINE * int(self.job.total_count) + 8 * penalty

    def op(self, kernel: tuple[Any, ...], **fields: Matrix | float) -> Call:
        """A call of the kernel that `native.kernel` finds by (name, *options)."""
        name, *options = kernel
        op, step = Op(kernel=native.kernel(name, self.target, *options)), Op()
        for key, value in fields.items():
            if not isinstance(value, Matrix):
                setattr(op, key, value)
                continue
            setattr(op, key, value.address)
            setattr(step, key, value.thread_step)
            if key not in ("d", "e"):
                setattr(op, f"{key}_row", value.row_step)
            if key == "a":
                op.a_step = value.column_step
        return op, step

    def assemble(self, each_pass: list[Stage], each_step: list[Stage], span: int) -> None:
        """Run `each_pass` on up to `span` rows of a batch at a time, and then `each_step`."""
        passes, closing = _merged(each_pass), _merged(each_step)
        calls: list[Call] = []
        tasks: list[Task] = []
        phases = []
        for stage in passes + closing:
            phases.append(Phase(len(tasks), len(tasks) + len(stage)))
            done, whole = 0.0, sum(work.cost for work in stage)
            for work in stage:
                setup, body = len(calls), len(calls) + len(work.setup)
                calls += work.setup + work.body
                position = int((done + work.cost / 2) / whole * WHOLE) if len(stage) > 1 else 0
                rows = work.first, work.last, work.block, work.proportional
                tasks.append(Task(setup, body, len(calls), *rows, position))
                done += work.cost
        self.threads = min(self.threads, max(map(len, passes + closing)))

        job = self.job
        job.totals = self.hold(aligned_zeros(8 * job.total_count, np.float64)).address
        for op, _ in calls:
            if op.total:
                op.total += job.totals - LINE
        ops, steps = (_packed(records) for records in zip(*calls, strict=True))
        job.ops = self.hold(ops + steps * np.arange(self.threads)[:, None]).address
        job.tasks, job.phases = (self.hold(_packed(each)).address for each in (tasks, phases))
        job.ops_size, job.pass_phases, job.all_phases = ops.nbytes, len(passes), len(phases)
        job.span, job.mailboxes = span, ctypes.addressof(self._mailboxes)
        job.yield_core = yield_core() if self.threads > 1 else 0
        self._losses = (ctypes.c_double * 2)()

    def point_at(self, inputs: Inputs) -> None:
        if isinstance(inputs, SparseRows):
            self.job.columns, self.job.starts = address(inputs.columns), address(inputs.starts)
            inputs = inputs.values
        self.job.x = address(inputs)

    def run(self, between: Callable[[int], None] | None = None) -> None:
        """Run the job from its start, in slices short enough for Ctrl-C to be heard."""
        job = self.job
        job.epoch = job.start = job.done = job.step = 0
        while not (self._run_together() if self.threads > 1 else self._run(self._address)):
            if between:
                between(job.epoch * job.rows + job.start + job.done)

    def run_once(self, rows: int) -> float:
        """Go over `rows` rows as one batch, and return the total of the ops' losses."""
        job = self.job
        job.epochs, job.rows, job.batch = 1, rows, rows
        job.losses = ctypes.addressof(self._losses)
        self.run()
        return float(self._losses[0])

    def _run_together(self) -> int:
        helpers = team.lease(self.threads, self.target)
        try:
            self.job.helpers = len(helpers)
            for index, helper in enumerate(helpers):
                self._mailboxes[index] = helper.address
            return int(self._run(self._address))
        finally:
            team.release(helpers)


def _merged(stages: list[Stage]) -> list[Stage]:
    """Runs of stages that one thread does alone need no meeting of threads between them."""
    merged: list[Stage] = []
    for alone, run in groupby(filter(None, stages), key=lambda stage: len(stage) == 1):
        group = list(run)
        merged += [[Work.chain(s[0] for s in group)]] if alone and len(group) > 1 else group
    return merged


def _packed(records: Iterable[ctypes.Structure]) -> Array:
    return np.frombuffer(b"".join(map(bytes, records)), np.int64).copy()
