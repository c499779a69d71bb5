"""The training loop. Every way of training a network comes through `train`."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.device import Epochs, Trainer
from clearprop.core.optimizers import LBFGS
from clearprop.core.parameters import Parameters
from clearprop.core.step import Step
from clearprop.training import schedules
from clearprop.training.devices import trainer_for
from clearprop.training.history import DivergenceError, History, Stop
from clearprop.training.monitor import Monitor
from clearprop.training.progress import ProgressBar
from clearprop.training.settings import Settings
from clearprop.training.state import State

Report = Callable[[float, float | None], None]
"""Told the share of the work that is done and the latest loss, many times a second. May raise."""

_Plan = Callable[[int], tuple[Array | Epochs, Array]]


class Controller(Protocol):
    """A caller's own row orders, rates and stopping rule, in place of the settings'."""

    def next_epochs(self, most: int) -> tuple[Array, Array]:
        """For 1 to `most` epochs: their row numbers, and their rates. Both are trusted.

        The row numbers are contiguous int32 (epochs, rows). The rates are float64, one for all
        steps or one for each. Under L-BFGS it is not called.
        """

    def review(self, history: History) -> bool:
        """Called after those epochs, or each L-BFGS iteration. True stops training."""


def train(
    parameters: Parameters,
    state: State,
    data: Dataset,
    settings: Settings,
    validation: Dataset | None = None,
    controller: Controller | None = None,
    report: Report | None = None,
) -> History:
    """Train `parameters` in place. However it ends, their values are finite."""
    architecture = parameters.architecture
    step = settings.step_for(architecture, len(data))
    if settings.patience is not None and validation is None:
        raise ValueError("patience needs validation rows, such as validation=0.1.")
    callback = controller.review if controller else settings.callback
    monitor = Monitor(parameters, data, validation, settings, step, callback)
    bar = ProgressBar(settings.progress)
    report = report or bar.update
    try:
        with trainer_for(parameters, state, data, settings, step, bool(callback)) as trainer:
            monitor.measure_with(trainer)
            if isinstance(settings.optimizer, LBFGS):
                from clearprop.training.lbfgs import minimize

                stop = minimize(parameters, trainer, data, settings, step, monitor, report)
            else:
                plan = (
                    controller.next_epochs
                    if controller
                    else _scheduled(architecture, state, len(data), settings, step, monitor.history)
                )
                stop = _descend(trainer, state, data, settings, plan, monitor, report)
            return monitor.finish(stop)
    except BaseException as error:
        if monitor.rescue() or isinstance(error, DivergenceError):
            state.forget()
        raise
    finally:
        bar.close()


def _scheduled(
    architecture: Architecture,
    state: State,
    rows: int,
    settings: Settings,
    step: Step,
    history: History,
) -> _Plan:
    """The row orders and the rates that the settings ask for."""
    optimizer, schedule = settings.optimizer_for(architecture), settings.schedule
    assert not isinstance(optimizer, LBFGS)
    curve = schedule if callable(schedule) else schedules.SCHEDULES[schedule]
    planned, steps = settings.epochs_for(rows), -(-rows // step.batch_size)

    def next_epochs(count: int) -> tuple[Epochs, Array]:
        seed = state.seed if settings.shuffle and steps > 1 else None
        epochs = Epochs(range(state.epochs, state.epochs + count), seed)
        span = range(history.epochs * steps, (history.epochs + count) * steps)
        return epochs, schedules.rates(optimizer.rate, curve, span, planned * steps)

    return next_epochs


def _descend(
    trainer: Trainer,
    state: State,
    data: Dataset,
    settings: Settings,
    next_epochs: _Plan,
    monitor: Monitor,
    report: Report,
) -> Stop:
    """Run epochs, as many to a compiled call as nobody needs to look between."""
    rows, history = len(data), monitor.history
    planned = settings.epochs_for(rows)
    divisor = rows if settings.reduction == "batch_mean" else monitor.divisor(data)
    bound = -np.inf if settings.until is None else settings.until * divisor
    per_slice = max(trainer.rows_per_slice // rows, 1)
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
        elif done and monitor.watches_every_epoch:
            monitor.checkpoint()
        count = min(together, planned - done, per_slice - done % per_slice)
        if history.replay:
            count = min(count, history.replay.due - done)
        sums = trainer.run(data, *next_epochs(count), state.seed, bound, tell)
        state.epochs += len(sums)
        if stop := monitor.record(*(sums.T / divisor).tolist()):
            return stop
    return "epochs"
