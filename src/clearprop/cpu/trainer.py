"""Runs training steps, and measures losses, on rows that are already checked."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset, InputForm, form_of
from clearprop.core.device import Epochs
from clearprop.core.parameters import Parameters
from clearprop.core.step import Memory, Step
from clearprop.cpu import native, records
from clearprop.cpu.backward import Backward
from clearprop.cpu.forward import Forward
from clearprop.cpu.program import CpuProgram, address
from clearprop.cpu.target import current_target
from clearprop.cpu.work_split import UPDATE_COST, WorkSplit

_REDUCTIONS = {"sum": records.SUM, "mean": records.MEAN, "batch_mean": records.BATCH_MEAN}


def _program(
    parameters: Parameters, step: Step, split: WorkSplit, threads: int | None
) -> CpuProgram:
    architecture = parameters.architecture
    program = CpuProgram.for_network(architecture, split, threads)
    job = program.job
    job.keep, job.floor = architecture.smoothing(step.label_smoothing)
    job.huber_delta, job.ceiling = architecture.huber_delta, step.loss_ceiling
    return program


def _point_at(program: CpuProgram, data: Dataset, order: Array | None) -> None:
    job, labelled = program.job, data.targets.ndim == 1
    program.point_at(data.inputs)
    targets = address(data.targets)
    job.labels, job.targets = (targets, 0) if labelled else (0, targets)
    job.weights, job.order = address(data.weights), address(order)


class CpuTrainer:
    """The CPU's `core.device.Trainer`. It serves one caller at a time."""

    def __init__(
        self,
        parameters: Parameters,
        step: Step,
        memory: Memory | None,
        form: InputForm,
        threads: int | None,
    ) -> None:
        split = WorkSplit.of(parameters, step.batch_size, learning=True, form=form)
        if step.update is None or step.input_scale:  # The first layer's update cannot be fused.
            split = replace(split, online=False)
        self._program = program = _program(parameters, step, split, threads)
        self._parameters, self._step, self._threads = parameters, step, threads
        self._dropout = any(step.dropout)
        forward = Forward(program, parameters, split, step.dropout)
        backward = Backward(forward, step, memory)
        each_pass = split.arrange(lambda shard: [*forward.stages(), *backward.stages(shard)])
        step_cost = UPDATE_COST * len(parameters.buffer) // split.line + 200
        row_cost = split.row_cost + step_cost // step.batch_size
        program.assemble(each_pass, [backward.closing_stage()], split.span, row_cost)
        self.gradient = backward.gradient[: len(parameters.buffer)]
        """If the step has no update: the last batch's gradient, without the L2 penalty's."""

        job = program.job
        job.batch, job.reduction, job.l2 = step.batch_size, _REDUCTIONS[step.reduction], step.l2
        self.rows_per_slice: int = min(10 * job.budget, 2**15)
        """As many as take a hundredth of a second, while their orders stay in the cache."""
        if step.update and memory:
            job.clock = program.hold(memory.clock).address
            job.beta1, job.beta2 = step.update.beta1, step.update.beta2
            job.epsilon, job.weight_decay = step.update.epsilon, step.update.decay

    def run(
        self,
        data: Dataset,
        orders: Array | Epochs,
        rates: Array,
        seed: int = 1,
        bound: float = -np.inf,
        between: Callable[[int], None] | None = None,
    ) -> Array:
        if isinstance(orders, Epochs):
            orders = orders_for(data.rows, orders, self._parameters.architecture.dtype)
        program, job = self._program, self._program.job
        losses = np.empty((len(orders), 2))
        _point_at(program, data, orders)
        job.epochs, job.rows = orders.shape
        job.rates, job.rate_step, job.losses = address(rates), rates.size > 1, address(losses)
        job.mean_weight = data.total_weight / len(data)
        job.seed, job.bound = seed | 1 if self._dropout else 0, bound
        program.run(between)
        return losses[: job.epoch]

    def evaluator(self, data: Dataset) -> Callable[[], float]:
        split = WorkSplit.of(self._parameters, len(data), learning=False, form=form_of(data.inputs))
        program = _program(self._parameters, self._step, split, self._threads)
        forward = Forward(program, self._parameters, split)
        program.assemble(split.arrange(lambda _: forward.stages()), [], split.span, split.row_cost)
        _point_at(program, data, data.chosen)
        return lambda: program.run_once(len(data))  # It keeps `data` alive for the program.


def orders_for(rows: Array, epochs: Epochs, dtype: str) -> Array:
    """(epochs, rows): the int32 `rows` in each epoch's order."""
    numbers, seed = epochs
    if seed is None:
        return rows[None] if len(numbers) == 1 else np.tile(rows, (len(numbers), 1))
    orders = np.empty((len(numbers), len(rows)), np.int32)
    shuffle = native.function("random.shuffle", current_target(dtype), 6)
    shuffle(address(rows), len(rows), address(orders), len(numbers), seed, numbers.start)
    return orders
