"""One network of an ensemble: the inputs that it sees, and how it is trained."""

import time
from dataclasses import dataclass, replace

import numpy as np

from clearprop.columns.encoder import Encoder
from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.lookup import LookupLayout, LookupRows
from clearprop.core.parameters import Parameters
from clearprop.tabular.styles import SHARP_EMPHASIS, Style
from clearprop.training import loop
from clearprop.training.history import History
from clearprop.training.settings import Settings
from clearprop.training.state import State

type Trained = tuple[Parameters, History]


@dataclass(frozen=True, eq=False)
class View:
    """Some of the inputs of `LookupRows`, each times a factor."""

    columns: Array
    factors: Array
    layout: LookupLayout | None
    """What they are looked up by. Without one, they are a matrix."""

    def of(self, rows: LookupRows, overwrite: bool = False) -> Array | LookupRows:
        if self.layout is None:
            return np.asarray(rows.dense(self.columns) * self.factors)
        numbers = rows.numbers[:, : self.layout.numbers]
        if not (overwrite and numbers.flags.c_contiguous):
            numbers = numbers.copy()
        numbers[:, : self.layout.plain] *= self.factors[: self.layout.plain]
        return LookupRows(numbers, self.layout)

    def for_encoder(self, network: Parameters, encoder: Encoder, sharpening: float) -> Parameters:
        """A network of this view as one of all the encoder's inputs, with its last z multiplied."""
        first = np.zeros((len(network.biases[0]), encoder.width), np.float32)
        first[:, encoder.encoding.order[self.columns]] = network.weights[0] * self.factors
        sizes = encoder.width, *network.architecture.sizes[1:]
        architecture = replace(network.architecture, sizes=sizes)
        whole = Parameters.of(architecture, [first, *network.weights[1:]], network.biases)
        whole.weights[-1] *= sharpening
        whole.biases[-1] *= sharpening
        return whole


def smooth_and_sharp(encoder: Encoder, looked_up: bool) -> tuple[View, View]:
    """The views without the ramps, and with them."""
    sharp = encoder.encoding.layout
    sharp = replace(sharp, height=sharp.height * SHARP_EMPHASIS["ramps"])
    smooth, formulas = replace(sharp, ramps=()), np.take(encoder.formulas, encoder.encoding.order)
    emphasis = np.array([SHARP_EMPHASIS.get(name, 1) for name in formulas], np.float32)
    return (
        View(np.arange(smooth.inputs), np.ones(smooth.inputs, "f"), smooth if looked_up else None),
        View(np.arange(sharp.inputs), emphasis, sharp if looked_up else None),
    )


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
