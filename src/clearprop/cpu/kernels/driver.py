"""Runs a plan for many steps in one call, sharing each phase among the threads at hand.

The calling thread leads. It posts each helper's share to a mailbox, does its own, and takes back
any share that has not been picked up, so it never waits for a helper that is asleep or has lost
its core. Which thread runs a task makes no difference to the result.
"""

import math
from typing import Any

import numpy as np

from clearprop.cpu.kernels import system
from clearprop.cpu.kernels.compiler import Kernel, entry_kernel, inlined
from clearprop.cpu.kernels.random import draw
from clearprop.cpu.kernels.vectors import vectors
from clearprop.cpu.records import BATCH_MEAN, CLOSED, IDLE, POSTED, SUM, TAKEN, WHOLE
from clearprop.cpu.target import CpuTarget

SPINS = 300
"""Pauses, a few microseconds in all, before a waiting thread starts to offer its core to others."""
LINGER = 2000
"""Such offers, about a millisecond, before a helper that nobody holds goes back to sleep."""
LEASED = 1000 * LINGER
"""The same for one that is held, in case Ctrl-C came between its lease and its release."""


@inlined
def _run_task(job: Any, ops: int, task: Any, first: int, rows: int, fresh: int) -> None:
    for index in range(task.setup, task.body):
        op = system.op_at(ops, index)
        memo = system.int64s(op.memo)
        if memo[0] != job.stamp or memo[1] != op.token:
            memo[0], memo[1] = job.stamp, op.token
            system.call_op(op, job, first, rows, fresh)
    if task.proportional:
        low, high = rows * task.first // WHOLE, rows * task.last // WHOLE
    else:
        low, high = min(task.first, rows), min(task.last, rows)
    first, rows = first + low, high - low
    while True:  # At least once: a shard with no rows must still clear its gradient.
        block = min(rows, task.block)
        for index in range(task.body, task.end):
            system.call_op(system.op_at(ops, index), job, first, block, fresh)
        first, rows, fresh = first + block, rows - block, 0
        if rows == 0:
            return


@inlined
def _run_share(
    job: Any, thread: int, member: int, number: int, first: int, rows: int, fresh: int
) -> None:
    """On `thread`'s scratch memory, run the tasks of phase `number` that fall to `member`."""
    phase = system.phase_at(job.phases, number)
    for index in range(phase.first, phase.end):
        task = system.task_at(job.tasks, index)
        if task.position * (job.helpers + 1) // WHOLE == member:
            _run_task(job, job.ops + thread * job.ops_size, task, first, rows, fresh)


@inlined
def _wait(spins: int, yield_core: int) -> int:
    if spins < SPINS or not yield_core:
        system.pause()
    else:
        system.call(yield_core)
    return spins + 1


@inlined
def _claim(box: Any, state: int) -> bool:
    """Take what is posted, if anything. Looking first leaves the line in the other's cache."""
    return bool(system.read_state(box) == POSTED and system.change_state(box, POSTED, state))


@inlined
def _run_phase(job: Any, address: int, number: int, first: int, rows: int, fresh: int) -> None:
    phase = system.phase_at(job.phases, number)
    helpers = job.helpers if phase.end - phase.first > 1 else 0
    for helper in range(helpers):
        box = system.mailbox_at(system.int64s(job.mailboxes)[helper], 0)
        box.job, box.phase, box.member = address, number, helper + 1
        box.first, box.rows, box.fresh = first, rows, fresh
        system.write_state(box, POSTED)
    _run_share(job, 0, 0, number, first, rows, fresh)
    for helper in range(helpers):
        box, spins = system.mailbox_at(system.int64s(job.mailboxes)[helper], 0), 0
        while system.read_state(box) != IDLE:
            if _claim(box, IDLE):
                _run_share(job, 0, helper + 1, number, first, rows, fresh)
            else:
                spins = _wait(spins, job.yield_core)


@inlined
def _end_epoch(job: Any) -> None:
    """Move the totals into the epoch's loss and penalty, adding in an order fixed by the plan."""
    totals, loss, penalty = system.float64s(job.totals), 0.0, 0.0
    for at in range(0, 8 * job.total_count, 8):
        loss, penalty = loss + totals[at], penalty + totals[at + 1]
        totals[at] = totals[at + 1] = 0.0
    losses = system.float64s(job.losses)
    losses[2 * job.epoch], losses[2 * job.epoch + 1] = loss, penalty
    job.epoch, job.start = job.epoch + 1, 0
    if loss <= job.bound or not math.isfinite(loss):
        job.epochs = job.epoch


def run(target: CpuTarget) -> Kernel:
    """Carry a job on for about `job.budget` rows. Returns whether it is finished."""
    v = vectors(target)

    @inlined
    def begin_step(job: Any, first: int, batch: int) -> bool:
        """Set the step's factors, and say whether there is anything to learn from."""
        weight = 1.0 if job.reduction == SUM else batch * job.mean_weight
        job.penalty, job.loss_share = job.l2, 1.0
        if job.reduction == BATCH_MEAN:
            if job.weights:
                weight = 0.0
                for at in range(first, first + batch):
                    weight += v.numbers(job.weights)[system.int32s(job.order)[at]]
                if weight == 0:
                    return False
            job.penalty, job.loss_share = job.l2 / weight, batch / weight
        job.scale = 1 / weight
        job.penalty_share = 0.5 * job.penalty * weight * job.loss_share
        if job.clock:
            clock = system.float64s(job.clock)
            clock[0], clock[1], clock[2] = clock[0] + 1, clock[1] * job.beta1, clock[2] * job.beta2
            job.correction = system.sqrt(1 - clock[2]) / (1 - clock[1])
            job.rate = system.float64s(job.rates)[job.step * job.rate_step]
        return True

    def kernel(address: int) -> int:
        job, mode = system.job_at(address, 0), system.float_mode()
        system.set_float_mode(mode | system.FLUSH_DENORMALS)
        budget = job.budget
        while job.epoch < job.epochs and budget > 0:
            batch = min(job.batch, job.rows - job.start)
            first, rows = job.epoch * job.rows + job.start + job.done, batch
            if job.done or begin_step(job, first, batch):
                rows = min(job.span, batch - job.done)
                job.first, job.stamp = first, job.stamp + 1
                if job.seed:
                    job.key = np.int64(
                        draw(job.seed + job.done, int(system.float64s(job.clock)[0]))
                    )
                last = job.done + rows == batch
                for phase in range(job.all_phases if last else job.pass_phases):
                    _run_phase(job, address, phase, first, rows, 1 if job.done == 0 else 0)
            budget -= rows
            job.done += rows
            if job.done == batch:
                job.start, job.done, job.step = job.start + batch, 0, job.step + 1
                if job.start == job.rows:
                    _end_epoch(job)
        system.set_float_mode(mode)
        return int(job.epoch == job.epochs)

    return entry_kernel(kernel)


def serve(target: CpuTarget) -> Kernel:
    """A helper's life while awake: run what is posted. Returns whether the mailbox is open."""

    def kernel(address: int, yield_core: int) -> int:
        box, mode, spins = system.mailbox_at(address, 0), system.float_mode(), 0
        system.set_float_mode(mode | system.FLUSH_DENORMALS)
        while system.read_state(box) != CLOSED and spins < (LEASED if box.leased else LINGER):
            if _claim(box, TAKEN):
                job = system.job_at(box.job, 0)
                _run_share(job, box.member, box.member, box.phase, box.first, box.rows, box.fresh)
                system.write_state(box, IDLE)
                spins = 0
            else:
                spins = _wait(spins, yield_core)
        system.set_float_mode(mode)
        return int(system.read_state(box) != CLOSED)

    return entry_kernel(kernel)
