"""Runs training steps, and measures losses, on rows that are already checked."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset, SparseRows
from clearprop.core.parameters import Parameters
from clearprop.core.step import Memory, Step
from clearprop.cpu import native, records
from clearprop.cpu.backward import Backward
from clearprop.cpu.cut import UPDATE_COST, Cut
from clearprop.cpu.forward import Forward
from clearprop.cpu.program import Program, address
from clearprop.cpu.target import current_target

_REDUCTIONS = {"sum": records.SUM, "mean": records.MEAN, "batch_mean": records.BATCH_MEAN}


def _program(parameters: Parameters, step: Step, cut: Cut, threads: int | None) -> Program:
    architecture = parameters.architecture
    program = Program.for_network(architecture, cut, threads)
    job = program.job
    job.keep, job.floor = architecture.smoothing(step.label_smoothing)
    job.huber_delta, job.ceiling = architecture.huber_delta, step.loss_ceiling
    return program


def _point_at(program: Program, data: Dataset, order: Array | None) -> None:
    job, labelled = program.job, data.targets.ndim == 1
    program.point_at(data.inputs)
    targets = address(data.targets)
    job.labels, job.targets = (targets, 0) if labelled else (0, targets)
    job.weights, job.order = address(data.weights), address(order)


class Trainer:
    """Takes one kind of `Step` on `parameters`, in place. It serves one caller at a time."""

    def __init__(
        self,
        parameters: Parameters,
        step: Step,
        memory: Memory | None,
        sparse: bool,
        threads: int | None,
    ) -> None:
        cut = Cut.of(parameters, step.batch_size, learning=True, sparse=sparse)
        if step.update is None or step.input_scale:  # The first layer's update cannot be fused.
            cut = replace(cut, online=False)
        self._program = program = _program(parameters, step, cut, threads)
        self.batch_size, self._dropout = step.batch_size, any(step.dropout)
        forward = Forward(program, parameters, cut, step.dropout)
        backward = Backward(forward, step, memory)
        each_pass = cut.arrange(lambda shard: [*forward.stages(), *backward.stages(shard)])
        step_cost = UPDATE_COST * len(parameters.buffer) // cut.line + 200
        row_cost = cut.row_cost + step_cost // step.batch_size
        program.assemble(each_pass, [backward.closing_stage()], cut.span, row_cost)
        self.gradient = backward.gradient[: len(parameters.buffer)]
        """If the step has no update: the last batch's gradient, without the L2 penalty's."""

        job = program.job
        job.batch, job.reduction, job.l2 = step.batch_size, _REDUCTIONS[step.reduction], step.l2
        self.rows_per_slice: int = 10 * job.budget
        """About as many rows as take a hundredth of a second."""
        if step.update and memory:
            job.clock = program.hold(memory.clock).address
            job.beta1, job.beta2 = step.update.beta1, step.update.beta2
            job.epsilon, job.weight_decay = step.update.epsilon, step.update.decay

    def run(
        self,
        data: Dataset,
        orders: Array,
        rates: Array,
        seed: int = 1,
        bound: float = -np.inf,
        between: Callable[[int], None] | None = None,
    ) -> Array:
        """Run an epoch for each row of `orders`, (epochs, rows) int32 row numbers.

        `rates` is float64, with one rate or one for each step. `seed` is for dropout. `between`
        gets the rows done every millisecond or so, and may raise.
        Returns (epochs run, 2): each
        epoch's sums of losses and of penalties. It stops early after an epoch whose sum of losses
        is at most `bound`, or is not finite.
        """
        program, job = self._program, self._program.job
        losses = np.empty((len(orders), 2))
        _point_at(program, data, orders)
        job.epochs, job.rows = orders.shape
        job.rates, job.rate_step, job.losses = address(rates), rates.size > 1, address(losses)
        job.mean_weight = data.total_weight / len(data)
        job.seed, job.bound = seed | 1 if self._dropout else 0, bound
        program.run(between)
        return losses[: job.epoch]


class Evaluator:
    """Measures the summed, weighted loss on `data`, without dropout."""

    def __init__(
        self, parameters: Parameters, step: Step, data: Dataset, threads: int | None
    ) -> None:
        sparse = isinstance(data.inputs, SparseRows)
        cut = Cut.of(parameters, len(data), learning=False, sparse=sparse)
        self._program, self._data = _program(parameters, step, cut, threads), data
        forward = Forward(self._program, parameters, cut)
        self._program.assemble(cut.arrange(lambda _: forward.stages()), [], cut.span, cut.row_cost)
        _point_at(self._program, data, data.chosen)

    def __call__(self) -> float:
        return self._program.run_once(len(self._data))


def shuffled(rows: Array, seed: int, epochs: range, dtype: str) -> Array:
    """(epochs, rows): the int32 `rows` in a new order for each epoch, fixed by seed and epoch."""
    orders = np.empty((len(epochs), len(rows)), np.int32)
    shuffle = native.function("random.shuffle", current_target(dtype), 6)
    shuffle(address(rows), len(rows), address(orders), len(epochs), seed, epochs.start)
    return orders
