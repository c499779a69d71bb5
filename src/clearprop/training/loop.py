"""The training loop. Every way of training a network comes through `train`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset, SparseRows
from clearprop.core.optimizers import LBFGS
from clearprop.core.parameters import Parameters
from clearprop.cpu.team import team
from clearprop.cpu.trainer import Trainer, shuffled
from clearprop.training import schedules
from clearprop.training.history import DivergenceError, History, Stop
from clearprop.training.monitor import Monitor
from clearprop.training.progress import ProgressBar
from clearprop.training.settings import Settings
from clearprop.training.state import State

Orders = Callable[[range], Array]
"""Given the numbers of some epochs, their (epochs, rows) int32 row numbers. They are trusted."""

Report = Callable[[float, float | None], None]
"""Told the share of the work that is done and the latest loss, many times a second. May raise."""

_MOST_ORDER_ENTRIES = 2**15
"""The orders of short epochs are made together, but only as many as stay in the cache."""


def train(
    parameters: Parameters,
    state: State,
    data: Dataset,
    settings: Settings,
    validation: Dataset | None = None,
    orders: Orders | None = None,
    report: Report | None = None,
) -> History:
    """Train `parameters` in place. However it ends, their values are finite."""
    architecture = parameters.architecture
    optimizer = settings.optimizer_for(architecture)
    step = settings.step_for(architecture, len(data))
    if settings.patience is not None and validation is None:
        raise ValueError("patience needs validation rows, such as validation=0.1.")
    sparse = isinstance(data.inputs, SparseRows)
    key, trainer = state.take_trainer(parameters, step, sparse, settings.threads)
    monitor = Monitor(parameters, data, validation, settings, step)
    bar = ProgressBar(settings.progress)
    report = report or bar.update
    try:
        with team.training():
            if isinstance(optimizer, LBFGS):
                from clearprop.training.lbfgs import minimize

                stop = minimize(parameters, trainer, data, settings, step, monitor, report)
            else:
                if orders is None:
                    shuffle = settings.shuffle and step.batch_size < len(data)
                    seed = state.seed if shuffle else None
                    orders = partial(_orders, data.rows, seed, architecture.dtype)
                stop = _descend(
                    trainer, state, data, settings, optimizer.rate, orders, monitor, report
                )
        history = monitor.finish(stop)
    except BaseException as error:
        if monitor.rescue() or isinstance(error, DivergenceError):
            state.forget()
        raise
    finally:
        bar.close()
    if not settings.input_scale:  # A trainer with a scale holds its own copy of the first layer.
        state.keep(key, trainer)
    return history


def _orders(rows: Array, seed: int | None, dtype: str, epochs: range) -> Array:
    if seed is not None:
        return shuffled(rows, seed, epochs, dtype)
    return rows[None] if len(epochs) == 1 else np.tile(rows, (len(epochs), 1))


def _descend(
    trainer: Trainer,
    state: State,
    data: Dataset,
    settings: Settings,
    rate: float,
    orders: Orders,
    monitor: Monitor,
    report: Report,
) -> Stop:
    """Run epochs, as many to a compiled call as nobody needs to look between."""
    rows, history, schedule = len(data), monitor.history, settings.schedule
    planned, steps = settings.epochs_for(rows), -(-rows // trainer.batch_size)
    curve = schedule if callable(schedule) else schedules.SCHEDULES[schedule]
    divisor = rows if settings.reduction == "batch_mean" else monitor.divisor(data)
    bound = -np.inf if settings.until is None else settings.until * divisor
    per_slice = max(min(trainer.rows_per_slice, _MOST_ORDER_ENTRIES) // rows, 1)
    together = 1 if monitor.watches_every_epoch else per_slice

    def tell(rows_done: int = 0) -> None:
        report(
            (history.epochs + rows_done / rows) / planned,
            history.loss[-1] if history.loss else None,
        )

    while (done := history.epochs) < planned:
        if done and done % per_slice == 0:
            monitor.checkpoint()
            tell()
        count = min(together, planned - done, per_slice - done % per_slice)
        order = orders(range(state.epochs, state.epochs + count))
        span = range(done * steps, (done + count) * steps)
        rates = schedules.rates(rate, curve, span, planned * steps)
        sums = trainer.run(data, order, rates, state.seed, bound, tell)
        state.epochs += len(sums)
        if stop := monitor.record(*(sums.T / divisor).tolist()):
            return stop
    return "epochs"
