"""Teaches one network, the student, to answer as an ensemble does. See docs/recipe.md."""

import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clearprop.columns.fitting import Encoded
from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.lookup import LookupRows
from clearprop.core.parameters import Parameters
from clearprop.cpu.predictor import Predictor
from clearprop.model import Model
from clearprop.tabular import augmentation, blending
from clearprop.tabular.ensemble import OutOfFold
from clearprop.tabular.member import smooth_and_sharp
from clearprop.tabular.objective import Objective
from clearprop.tabular.options import FitOptions
from clearprop.tabular.styles import STUDENT, Style, compact_layers
from clearprop.training import loop
from clearprop.training.state import State

TOLERANCE = 0.02
"""How much greater than its teacher's a student's loss may be, as a share."""
_CLOSE, _HOPELESS = 0.002, 0.15
"""After a first, brief training: below one it is finished, and above the other too small."""
_ON_REAL_ROWS = 0.6
"""Made-up rows lie nearer to the borders between labels, where networks differ most."""
_TEMPERATURE = 2.0
"""Softer probabilities also teach the order of the unlikely labels."""
_EXAMPLES = {"low": 40_000, "medium": 90_000, "high": 250_000}
"""How many the first training has, for a table of 4,000 rows."""
_MOST_CELLS, _BLOCK_ROWS, _CHECKED_ROWS = 2**24, 20_000, 3000


@dataclass(frozen=True)
class Teacher:
    model: Model
    encoded: Encoded
    objective: Objective
    y: Array
    weights: Array | None
    """They have an entry for each row, like each of `encoded.signals`."""
    out_of_fold: OutOfFold
    examples: int
    """How many its networks saw in all."""
    teaches: bool
    """False if it has learnt of rare answers, of which the rows at hand have too few."""


class Student(NamedTuple):
    network: Parameters
    losses: list[float]
    """By epoch, against the teacher's answers."""
    excess: float
    """About how much greater its loss is than the teacher's, as a share."""


def distil(teacher: Teacher, options: FitOptions, deadline: float | None) -> Student:
    """Train a small student. While it falls short, train it for longer, and then widen it."""
    work = _Distillation(teacher, options)
    layers = STUDENT.layers if options.layers is None else options.layers
    if options.max_weights:
        ends = work.encoder.width, len(teacher.objective.mean_z)
        layers = compact_layers(ends, options.max_weights, options.layers)
    style, started = replace(STUDENT, layers=layers), time.monotonic()
    student = work.train(work.start(style), style, 1)
    seconds = time.monotonic() - started

    def affordable(length: float, cost: float = 1) -> float:
        left = np.inf if deadline is None else deadline - time.monotonic()
        return min(length, left / (cost * seconds + 1e-9))

    may_widen = not options.max_weights
    length: float = 0 if student.excess < _CLOSE else 2 if student.excess < 0.005 else 4
    # After a long-trained teacher, even a slight gain is worth a twentieth as many examples.
    length = affordable(max(length, min(teacher.examples // (20 * work.examples), 4)))
    if length >= 1 and not (may_widen and student.excess > _HOPELESS):
        student = work.train(student, style, length)
    if student.excess > TOLERANCE and may_widen:
        # One of the teacher's own networks is wide enough, and has little left to learn.
        member = work.start_from(teacher.model.networks[0])
        style = replace(style, layers=member.network.architecture.sizes[1:-1], rate=0.02)
        wide = work.train(member, style, max(affordable(2.5, cost=3), 0.2))
        student = min(student, wide, key=lambda each: each.excess)
    return student._replace(network=work.view.for_encoder(student.network, work.encoder, work.heat))


class _Distillation:
    """Until they are finished, students take `view`'s inputs and have z divided by `heat`."""

    def __init__(self, teacher: Teacher, options: FitOptions) -> None:
        self._teacher, self._threads, self.encoder = (
            teacher,
            options.threads,
            teacher.encoded.encoder,
        )
        self._objective = replace(teacher.objective, smoothing=0.0)
        self._rng = np.random.default_rng([options.seed, 2])
        _, self.view = smooth_and_sharp(self.encoder, looked_up=True)
        self.heat = _TEMPERATURE if self._objective.output == "softmax" else 1.0

        count = len(teacher.encoded.signals[0])
        wanted = _EXAMPLES[options.effort] * np.clip((count / 4000) ** 0.35, 0.6, 8)
        self.examples = max(int(min(wanted, teacher.examples / 8)), 1000)
        width = self.encoder.encoding.layout.numbers + len(self._objective.mean_z)
        most = max(_MOST_CELLS // width, 2000)
        rare = blending.unusual(teacher.y)  # If they are few, they get up to half of the places.
        draws = self._rng.random(count) * np.where(rare, min(2 * rare.mean(), 1), 1)
        rows = self._rng.permutation(draws.argsort()[: min(most, self.examples)])
        made = min(max(self.examples // 3, 8 * min(count, 1000)), self.examples, most // 2)
        checked = min(_CHECKED_ROWS, made // 2)
        data, made_up = self._labelled(rows, made + checked)
        unseen = np.sort(self._rng.choice(made_up, checked, replace=False))
        self._data = replace(data, chosen=np.delete(data.rows, unseen))
        self._checked = data.inputs[unseen], data.targets[unseen].astype(float)  # type: ignore[index]
        self._weights = None if data.weights is None else data.weights[unseen]
        if self.heat != 1:
            np.power(data.targets, 1 / self.heat, out=data.targets)
            np.divide(data.targets, data.targets.sum(axis=1, keepdims=True), out=data.targets)

    def start(self, style: Style) -> Student:
        objective, seed = self._objective, int(self._rng.integers(2**62))
        architecture = objective.architecture(self.encoder.width, style.layers, style.activation)
        return Student(style.start(architecture, objective.mean_z / self.heat, seed), [], np.inf)

    def start_from(self, member: Parameters) -> Student:
        first = member.weights[0][:, self.encoder.encoding.order] / self.view.factors
        network = Parameters.of(member.architecture, [first, *member.weights[1:]], member.biases)
        network.weights[-1] /= self.heat
        network.biases[-1] /= self.heat
        return Student(network, [], np.inf)

    def train(self, student: Student, style: Style, length: float) -> Student:
        """For `length` times the examples of a first training. Its network changes in place."""
        network, data, examples = student.network, self._data, length * self.examples
        settings = replace(
            style.settings(network.architecture, self._objective, len(data)),
            epochs=max(round(examples / len(data)), 1),
            batch_size=32 if examples < 30_000 else 128 if examples < 150_000 else 256,
            patience=None,
            threads=self._threads,
            progress=False,
        )
        history = loop.train(network, State(int(self._rng.integers(2**62))), data, settings)
        return Student(network, student.losses + history.loss, self._excess(network))

    def _labelled(self, rows: Array, made: int) -> tuple[Dataset, Array]:
        """Real `rows` and made-up ones, with the teacher's answers, and the latter's places."""
        teacher, encoding, rng = self._teacher, self.encoder.encoding, self._rng
        numbers = np.empty((len(rows) + made, encoding.layout.numbers), np.float32)
        answers = np.empty((len(numbers), len(self._objective.mean_z)), np.float32)
        origins, is_made_up = np.empty(len(numbers), np.intp), np.ones(len(numbers), bool)
        blocks, done = np.array_split(rows, -(-len(rows) // _BLOCK_ROWS)), 0
        for block, new in zip(blocks, np.array_split(np.arange(made), len(blocks)), strict=True):
            real = np.array([each[block] for each in teacher.encoded.signals])
            points = encoding.rows(real).numbers[:, : encoding.layout.plain or None]
            near, sources = augmentation.neighbours(points, rng), new % len(block)
            signals = np.hstack(
                [real, augmentation.made_up(self.encoder, real, near, sources, rng)]
            )
            is_made_up[done : done + len(block)] = False
            own = slice(done, done := done + signals.shape[1])
            origins[own], numbers[own] = (
                np.r_[block, block[sources]],
                encoding.rows(signals).numbers,
            )
            answers[own] = teacher.model.table_predictor(signals, self._threads)
        inputs = self.view.of(LookupRows(numbers, encoding.layout), overwrite=True)
        weights = None if teacher.weights is None else teacher.weights[origins] + np.float32(1e-12)
        return Dataset(inputs, answers, weights), np.flatnonzero(is_made_up)

    def _excess(self, network: Parameters) -> float:
        """From made-up rows that it has not seen. The teacher has learnt the real ones by heart.

        Where the teacher is right, a student's loss exceeds its own by their divergence.
        """
        (inputs, right), known = self._checked, self._teacher.out_of_fold
        z = Predictor(network, "identity").many_rows(inputs, 1)
        found = blending.outputs_of(self.heat * z.astype(float), self._objective.output)
        loss = np.average(blending.losses(known.outputs, known.y), weights=known.weights + 1e-30)
        losses: Any
        if known.y.ndim == 1:
            own, other = (-(right * np.log(each + 1e-9)).sum(axis=1) for each in (right, found))
            entropy, crossed = np.average([own, other], 1, self._weights)
            losses = max(loss, entropy) + np.array([0, _ON_REAL_ROWS * (crossed - entropy)])
        else:  # As root mean squares, in units of the targets' spread.
            gap = np.average(blending.losses(found, right), weights=self._weights)
            losses = np.sqrt((loss + np.array([0, gap])) / (known.y.var(axis=0).mean() or 1))
        return float((losses[1] - losses[0]) / (losses[0] + 0.01))  # Near 0, a share means little.
