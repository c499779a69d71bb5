"""A program: phases of tasks of ops, packed into the records that the driver runs."""

import ctypes
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, cast

import numpy as np

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import LINE, Array, aligned_zeros, padded, require_memory, round_up
from clearprop.core.dataset import Inputs, SparseRows
from clearprop.core.lookup import LookupRows
from clearprop.core.parameters import ROW_GROUP
from clearprop.cpu import native
from clearprop.cpu.autotuner import Autotuner
from clearprop.cpu.records import SKIPPING_DEPTH, Job, Op, Phase, Task
from clearprop.cpu.stages import Call, Stage, merged, spread
from clearprop.cpu.target import CpuTarget, current_target
from clearprop.cpu.threads import allowed_cores, helper_pool, yield_core
from clearprop.cpu.work_split import MOST_PIECES, SLICE, WORTH_A_THREAD, WorkSplit


def address(array: Array | None) -> int:
    """Where a contiguous array starts, or 0 for None."""
    if array is None:
        return 0
    try:  # A third of the time that `array.ctypes` takes, but only for writable arrays.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except TypeError, ValueError:
        assert array.flags.c_contiguous, "kernels would read outside this array"
        return int(array.ctypes.data)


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


class CpuProgram:
    """Owns the scratch memory and records of one plan, so it serves one caller at a time."""

    def __init__(
        self, target: CpuTarget, threads: int | None, parallel: bool, longest: int = 0
    ) -> None:
        """`longest` is the most rows, or the greatest depth, of any product."""
        self.target = target
        self.threads = min(threads or allowed_cores(), MOST_PIECES) if parallel else 1
        self.job = Job(bound=-np.inf, ceiling=np.inf, keep=1, mean_weight=1, epochs=1)
        self._held: list[Any] = []
        # Tables run on past the end, for the rows that are prefetched and for sums over shards.
        self._counting = np.arange(longest + MOST_PIECES, dtype=np.int64)
        self._multiples: dict[int, int] = {}
        self._mailboxes = (ctypes.c_int64 * self.threads)()
        self._run = native.function("driver.run", target, 1)
        self._address = ctypes.addressof(self.job)

    @classmethod
    def for_network(
        cls, architecture: Architecture, split: WorkSplit, threads: int | None
    ) -> CpuProgram:
        longest = max(split.block, *architecture.sizes)
        return cls(current_target(architecture.dtype), threads, split.parallel, longest)

    def scratch(self, rows: int, columns: int, private: bool = False) -> Matrix:
        """Zeros, padded to whole vectors both ways, and with slack. If `private`, one a thread."""
        dtype, copies = np.dtype(self.target.dtype), self.threads if private else 1
        stride = padded(columns, dtype)
        count = stride * round_up(rows, 16 if rows > 1 else ROW_GROUP) + SKIPPING_DEPTH
        require_memory(copies * count * dtype.itemsize, "Working on this network")
        memory = aligned_zeros(copies * count, dtype)
        self._held.append(memory)
        return Matrix(address(memory), dtype.itemsize, stride, 1, private * count * dtype.itemsize)

    def integers(self, count: int) -> Matrix:
        """Each thread's own column of 64-bit integers."""
        table = aligned_zeros(self.threads * round_up(count, 8), np.int64)
        return Matrix(self.hold(table).address, 8, 1, 0, table.nbytes // self.threads)

    def ones(self, count: int) -> Matrix:
        """A row of ones, to add things up with."""
        ones = aligned_zeros(round_up(count, 16), self.target.dtype)
        ones += 1
        return self.hold(ones)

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
        if "a" in fields and name.endswith(".product"):
            a = cast(Matrix, fields["a"])
            op.down, op.along = self._table(a.row_step), self._table(a.column_step)
        else:
            op.down = self._table(0)
        for key, value in fields.items():
            if not isinstance(value, Matrix):
                setattr(op, key, value)
                continue
            setattr(op, key, value.address)
            setattr(step, key, value.thread_step)
            if key in ("a", "b", "c", "start"):
                setattr(op, f"{key}_row", value.row_step)
        return op, step

    def _table(self, step: int) -> int:
        if step not in self._multiples:
            self._multiples[step] = self.hold(self._counting * step).address
        return self._multiples[step]

    def assemble(
        self, each_pass: list[Stage], each_step: list[Stage], span: int, row_cost: int
    ) -> None:
        """Run `each_pass` on up to `span` rows of a batch at a time, and then `each_step`."""
        passes, closing = list(merged(each_pass)), list(merged(each_step))
        calls: list[Call] = []
        tasks: list[Task] = []
        phases = []
        for stage in passes + closing:
            phases.append(Phase(len(tasks), len(tasks) + len(stage)))
            for work in spread(stage):
                setup, body = len(calls), len(calls) + len(work.setup)
                calls += work.setup + work.body
                rows = work.first, work.last, work.block, work.proportional
                tasks.append(Task(setup, body, len(calls), *rows, work.position))
        self.threads = min(self.threads, max(map(len, passes + closing)))

        job = self.job
        job.totals = self.hold(aligned_zeros(8 * job.total_count, np.float64)).address
        for op, _ in calls:
            if op.total:
                op.total += job.totals - LINE
        ops, steps = (packed(records) for records in zip(*calls, strict=True))
        job.ops = self.hold(ops + steps * np.arange(self.threads)[:, None]).address
        job.tasks, job.phases = (self.hold(packed(each)).address for each in (tasks, phases))
        job.ops_size, job.pass_phases, job.all_phases = ops.nbytes, len(passes), len(phases)
        job.span, job.mailboxes = span, ctypes.addressof(self._mailboxes)
        job.yield_core = yield_core() if self.threads > 1 else 0
        self._losses = (ctypes.c_double * 2)()
        job.losses, job.budget = ctypes.addressof(self._losses), max(SLICE // row_cost, 1)
        # The longer the phases, the less likely it is that meeting after each outweighs the gain.
        self._autotuner = Autotuner(
            min(span * row_cost // len(phases) // (4 * WORTH_A_THREAD), 200)
        )

    def point_at(self, inputs: Inputs) -> None:
        if isinstance(inputs, SparseRows):
            self.job.columns, self.job.starts = address(inputs.columns), address(inputs.starts)
            inputs = inputs.values
        elif isinstance(inputs, LookupRows):
            inputs = inputs.numbers
        self.job.x = address(inputs)

    def run(self, between: Callable[[int], None] | None = None) -> None:
        """Run the job from its start, in slices short enough for Ctrl-C to be heard."""
        job = self.job
        job.epoch = job.start = job.done = job.step = 0
        while not (self._run_threaded() if self.threads > 1 else self._run(self._address)):
            if between:
                between(self._rows_done())

    def run_once(self, rows: int) -> float:
        """Go over `rows` rows as one batch, and return the total of the ops' losses."""
        job = self.job
        job.epochs, job.rows, job.batch = 1, rows, rows
        self.run()
        return self._losses[0]

    def run_again(self) -> float:
        """Repeat a `run_once` of a single pass that finished, with the least Python."""
        self.job.epoch = 0
        self._run_threaded() if self.threads > 1 else self._run(self._address)
        return self._losses[0]

    def _rows_done(self) -> int:
        job = self.job
        return int(job.epoch * job.rows + job.start + job.done)

    def _run_threaded(self) -> int:
        before, started = self._rows_done(), time.perf_counter()
        helpers = (
            helper_pool.lease(self.threads, self.target) if self._autotuner.use_helpers else []
        )
        try:
            self.job.helpers = len(helpers)
            for index, helper in enumerate(helpers):
                self._mailboxes[index] = helper.address
            finished = int(self._run(self._address))
        finally:
            helper_pool.release(helpers)
        rows = self._rows_done() - before
        self._autotuner.record(rows, time.perf_counter() - started)
        return finished


def packed(records: Iterable[ctypes.Structure]) -> Array:
    return np.frombuffer(b"".join(map(bytes, records)), np.int64).copy()
