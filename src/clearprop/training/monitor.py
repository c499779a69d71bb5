"""Watches a run: keeps its history, decides when it stops, and guards its weights."""

import math
import time
from collections.abc import Callable
from functools import cached_property

import numpy as np

from clearprop.core.dataset import Dataset
from clearprop.core.device import Trainer
from clearprop.core.parameters import Parameters
from clearprop.core.step import Step
from clearprop.training.history import DivergenceError, History, Stop
from clearprop.training.replay import Replay
from clearprop.training.settings import Settings

_BLOWN_UP = 1e6
"""A run that ends at this many times its first loss has diverged, though it has not overflowed."""


class Monitor:
    def __init__(
        self,
        parameters: Parameters,
        data: Dataset,
        validation: Dataset | None,
        settings: Settings,
        step: Step,
        callback: Callable[[History], object] | None,
    ) -> None:
        self.history, self._started, self._callback = History(), time.monotonic(), callback
        self._buffer = parameters.buffer
        self._data, self._validation, self._settings, self._step = data, validation, settings, step
        self._safe, self._safe_loss = self._buffer.copy(), math.inf
        self._best = self._safe
        if settings.record:
            self.history.replay = Replay(parameters)

    def measure_with(self, trainer: Trainer) -> None:
        """Losses are measured on the device that trains."""
        self._trainer = trainer
        if self._validation is not None:
            self._validate = trainer.evaluator(self._validation)

    @property
    def watches_every_epoch(self) -> bool:
        settings = self._settings
        # Under dropout the loss met in training says little about the loss without it.
        blind = settings.until is not None and any(self._step.dropout)
        return blind or settings.callback is not None or self._validation is not None

    def divisor(self, data: Dataset) -> float:
        """What turns a sum of losses over `data` into the loss that is reported."""
        return 1.0 if self._step.reduction == "sum" else data.total_weight

    def record(self, losses: list[float], penalties: list[float]) -> Stop | None:
        """Take in the epochs just run, and say whether to stop."""
        history, settings = self.history, self._settings
        if not math.isfinite(losses[-1]):
            raise self._diverged(history.epochs + len(losses))
        history.loss += losses
        history.penalty += penalties
        if history.replay and history.epochs >= history.replay.due:
            history.replay.take(history.epochs, self._buffer)
        history.seconds = time.monotonic() - self._started
        impatient = self._validation is not None and self._out_of_patience(self._validation)
        asked = self._callback is not None and self._callback(history)
        near = settings.until is not None and (
            losses[-1] <= settings.until or any(self._step.dropout)
        )
        if near and self._meets_bound():
            return "until"
        if settings.time_limit is not None and history.seconds >= settings.time_limit:
            return "time_limit"
        return "callback" if asked else "patience" if impatient else None

    def _out_of_patience(self, validation: Dataset) -> bool:
        history, patience = self.history, self._settings.patience
        losses = history.validation_loss
        losses.append(self._validate() / self.divisor(validation))
        if not math.isfinite(losses[-1]):
            # Either training has blown up, or a validation row overflows a sound network.
            if not math.isfinite(self._evaluate()):
                raise self._diverged(history.epochs)
            if patience is not None and history.best_epoch is None:
                raise ValueError("The validation loss overflows: look for extreme validation rows.")
            losses[-1] = math.inf
        if history.best_epoch is None or losses[-1] < losses[history.best_epoch]:
            history.best_epoch = len(losses) - 1
            if patience is not None:
                self._best = self._buffer.copy()
        return patience is not None and len(losses) - 1 - history.best_epoch >= patience

    @cached_property
    def _evaluate(self) -> Callable[[], float]:
        return self._trainer.evaluator(self._data)

    def _meets_bound(self) -> bool:
        until = self._settings.until
        return until is not None and self._evaluate() / self.divisor(self._data) <= until

    def checkpoint(self) -> None:
        """Keep these weights to fall back on, if they are an improvement."""
        losses = self.history.loss
        if losses[-1] < min(self._safe_loss, losses[0]) and self._weights_are_finite():
            self._safe, self._safe_loss = self._buffer.copy(), losses[-1]

    def finish(self, stop: Stop) -> History:
        history = self.history
        if not self._weights_are_finite():
            raise self._diverged(history.epochs)
        # scikit-learn returns whatever finite weights it ends with, so the MLP estimators do too.
        guarded = self._settings.patience is None and self._step.reduction != "batch_mean"
        if guarded and history.loss[-1] > _BLOWN_UP * max(history.loss[0], 1):
            raise self._diverged(history.epochs)
        history.kept_epochs = history.epochs
        if stop != "until":
            if self._settings.patience is not None and history.best_epoch is not None:
                self._buffer[:], history.kept_epochs = self._best, history.best_epoch + 1
            if self._meets_bound():
                stop = "until"
        if history.replay:
            history.replay.end(history.kept_epochs, self._buffer)
        history.stopped, history.seconds = stop, time.monotonic() - self._started
        return history

    def rescue(self) -> bool:
        """After an interruption, fall back if the weights are not finite. Says whether it did."""
        if lost := not self._weights_are_finite():
            self._buffer[:] = self._safe
        return lost

    def _weights_are_finite(self) -> bool:
        return bool(np.isfinite(self._buffer).all())

    def _diverged(self, epoch: int) -> ValueError:
        went_back = self._settings.patience is not None and self.history.best_epoch is not None
        self._buffer[:] = self._best if went_back else self._safe
        if not self._weights_are_finite():
            return ValueError("The network's weights held NaN or infinity before training began.")
        return DivergenceError(
            f"Training diverged by epoch {epoch}: the loss or the weights grew without bound. "
            "Lower the optimiser's rate, or scale the inputs and targets to about unit size. The "
            "network keeps earlier, finite weights."
        )
