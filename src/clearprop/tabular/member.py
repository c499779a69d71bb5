"""One network of an ensemble: the inputs that it sees, and how it is trained."""

import time
from dataclasses import dataclass, replace

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.parameters import Parameters
from clearprop.tabular.styles import Style
from clearprop.training import loop
from clearprop.training.history import History
from clearprop.training.settings import Settings
from clearprop.training.state import State

type Trained = tuple[Parameters, History]


@dataclass(frozen=True, eq=False)
class View:
    """Some of the encoder's inputs, each times a factor."""

    columns: Array
    factors: Array | None = None

    def of(self, inputs: Array) -> Array:
        """(rows, columns), from all the (rows, inputs)."""
        seen = inputs if len(self.columns) == inputs.shape[1] else inputs.take(self.columns, 1)
        return seen if self.factors is None else seen * self.factors


@dataclass(frozen=True)
class Member:
    style: Style
    fold: int
    """It is validated on this fold, and learns from the others."""
    seed: int
    view: View
    network: Parameters
    settings: Settings

    @property
    def name(self) -> str:
        """Tells it from the other members in a checkpoint."""
        return f"{self.seed} {self.settings.epochs} {self.style}"

    def train(
        self,
        data: Dataset,
        folds: Array,
        most_rows: int,
        ends: float | None,
        report: loop.Report | None,
    ) -> Trained:
        """`ends` is a time of day, as no other clock means the same on another machine."""
        rows, checked = np.flatnonzero(folds != self.fold), np.flatnonzero(folds == self.fold)
        if most_rows < len(data):
            rng = np.random.default_rng(self.seed)
            rows, checked = rng.permutation(rows)[:most_rows], rng.permutation(checked)
            checked = checked[: most_rows // 4]
        left = None if ends is None else max(ends - time.time(), 0)
        run = data.subset(rows), replace(self.settings, time_limit=left), data.subset(checked)
        return self.network, loop.train(self.network, State(self.seed), *run, report=report)

    def restored(self, weights: Array, curves: Array) -> Trained:
        """From its buffer, and its (2, epochs) losses in training and in validation."""
        self.network.buffer[:], (loss, checked) = weights, curves.tolist()
        best = int(curves[1].argmin())
        return self.network, History(loss, validation_loss=checked, best_epoch=best)
