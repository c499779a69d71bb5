"""Trains each style on several folds, side by side, and keeps its out-of-fold predictions."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.parameters import Parameters, lay_out
from clearprop.cpu.predictor import Predictor
from clearprop.cpu.team import allowed_cores
from clearprop.recipe import blend
from clearprop.recipe.options import MAX_WEIGHTS, FitOptions
from clearprop.recipe.problem import Problem
from clearprop.recipe.screening import most_relevant
from clearprop.recipe.styles import SHARP_EMPHASIS, Style
from clearprop.tables.signals import Encoded
from clearprop.training import loop
from clearprop.training.history import History
from clearprop.training.many import side_by_side
from clearprop.training.state import State

_JUDGED_CELLS, _JUDGED_ROWS = 10**7, 50_000
"""The most out-of-fold predictions that are kept of each style."""


@dataclass(frozen=True)
class Group:
    """One style's networks, calibrated, and taking all of the encoder's inputs."""

    style: Style
    networks: list[Parameters]
    histories: list[History]
    outputs: Array
    """(judged rows, outputs), each row predicted by the network that held it out."""

    @property
    def peak(self) -> float:
        """The share of their training after which the networks were at their best."""
        return float(np.mean([(run.best_epoch or 0) / run.epochs for run in self.histories]))


Blend = list[tuple[Group, float]]
"""Groups, each with its say in their average."""


class _View(NamedTuple):
    """What a network sees: the (rows, some inputs), which inputs those are, and their factors."""

    inputs: Array
    columns: Array
    factors: Array | float = 1.0


class Ensemble:
    """Network i of a style holds out the rows whose `folds` entry is i, for i below `members`."""

    def __init__(
        self, encoded: Encoded, problem: Problem, folds: Array, members: int, options: FitOptions
    ) -> None:
        """It takes over `encoded.inputs`, and changes them."""
        self.groups: list[Group] = []
        self._problem, self._folds, self._members, self._options = problem, folds, members, options
        self._seeds = np.random.default_rng(options.seed)
        inputs, formulas = encoded.inputs, np.array(encoded.encoder.formulas)
        emphasis = np.array([SHARP_EMPHASIS.get(name, 1) for name in formulas], np.float32)
        plain = np.flatnonzero(formulas != "ramps")
        smooth = inputs.take(plain, axis=1)
        inputs *= emphasis
        self._views = _View(smooth, plain), _View(inputs, np.arange(len(formulas)), emphasis)
        self._screened: dict[int, _View] = {}

        held_out = np.flatnonzero(folds < members)
        most = min(_JUDGED_ROWS, _JUDGED_CELLS // len(problem.mean_z))
        self._judged = np.sort(self._seeds.permutation(held_out)[:most])
        self._answers = problem.answers[self._judged]
        self._weights = (np.ones(len(folds)) if problem.weights is None else problem.weights)[
            self._judged
        ]

    def shares(self, groups: list[Group] | None = None) -> Array:
        """Each group's say in the best average of them. By default, of all."""
        outputs = [group.outputs for group in groups or self.groups]
        return blend.shares(outputs, self._answers, self._weights)

    def losses(self, outputs: Array) -> Array:
        """(judged rows,) losses of outputs like a group's, scaled so their mean is weighted."""
        return np.asarray(
            blend.losses(outputs, self._answers) * self._weights / self._weights.mean()
        )

    def seconds(self, styles: list[Style]) -> float:
        """About how long `add(styles)` would take, from a short trial of each."""
        rows, total = len(self._folds), 0.0
        for style in styles:
            _, run = self._member(style, 0, most_rows=1024, epochs=1)
            run(None)  # It may have to compile.
            epochs = self._options.epochs or style.epochs_on(rows)
            total += run(None).seconds / min(rows, 1024) * rows * epochs * self._members
        count, options = self._members * len(styles), self._options
        at_once = (options.threads or allowed_cores()) if options.device == "cpu" else self._members
        return total / min(at_once, count)

    def add(self, styles: list[Style], effort: float = 1.0, deadline: float | None = None) -> None:
        """Train the styles. With `effort` below 1, for fewer epochs or even on fewer rows."""
        options, rows, planned = self._options, len(self._folds), []
        for style in styles:
            passes = effort * (options.epochs or style.epochs_on(rows))
            epochs = max(int(passes), 2) if effort < 1 else int(passes)
            most_rows = max(int(rows * passes / epochs), 256)
            planned += [
                self._member(style, fold, most_rows, epochs, deadline)
                for fold in range(self._members)
            ]
        runs = [run for _, run in planned]
        histories = side_by_side(runs, options.threads, options.progress, options.device)
        for index, style in enumerate(styles):
            own = slice(index * self._members, (index + 1) * self._members)
            self.groups.append(self._judge(style, [net for net, _ in planned[own]], histories[own]))

    def _view(self, style: Style, fold: int) -> _View:
        view = self._views[style.sharp]
        if not style.screened:
            return view
        if fold not in self._screened:  # On its own rows, or the held-out ones would flatter it.
            own = self._folds != fold
            best = most_relevant(view.inputs[own], self._problem.answers[own])
            self._screened[fold] = _View(view.inputs.take(best, axis=1), view.columns[best])
        return self._screened[fold]

    def _member(
        self, style: Style, fold: int, most_rows: int, epochs: int, deadline: float | None = None
    ) -> tuple[Parameters, Callable[[loop.Report | None], History]]:
        problem, inputs = self._problem, self._view(style, fold).inputs
        architecture = problem.architecture(inputs.shape[1], style.layers, style.activation)
        if (size := lay_out(architecture)[-1].end * self._members * 2) > MAX_WEIGHTS:
            raise ValueError(f"the model would have {size:,} weights; the limit is {MAX_WEIGHTS:,}")
        seed = int(self._seeds.integers(2**62))
        network = style.start(architecture, problem.mean_z, seed)
        where = {name: getattr(self._options, name) for name in ("threads", "device", "precision")}
        settings = style.settings(architecture, problem)
        settings = replace(settings, epochs=epochs, progress=False, **where)

        def run(report: loop.Report | None) -> History:
            # The encoder's formulas are bounded and `Problem` made the rest, so nothing to check.
            table, held_out = Dataset(inputs, problem.answers, problem.weights), self._folds == fold
            rows, checked = np.flatnonzero(~held_out), np.flatnonzero(held_out)
            if most_rows < len(inputs):
                rng = np.random.default_rng(seed)
                rows, checked = rng.permutation(rows)[:most_rows], rng.permutation(checked)
                checked = checked[: most_rows // 4]
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            train = partial(loop.train, network, State(seed), table.subset(rows))
            return train(replace(settings, time_limit=left), table.subset(checked), report=report)

        return network, run

    def _judge(self, style: Style, networks: list[Parameters], histories: list[History]) -> Group:
        problem, views = self._problem, [self._view(style, fold) for fold in range(self._members)]
        z = np.empty((len(self._judged), len(problem.mean_z)), np.float32)
        for fold, network in enumerate(networks):
            if (own := self._folds[self._judged] == fold).any():
                predict = Predictor(network, "identity")
                z[own] = predict(views[fold].inputs[self._judged[own]], self._options.threads)
        factor = 1.0
        if not problem.is_regression:
            factor = blend.sharpening(z, self._answers, self._weights, problem.output)

        width = len(self._views[True].columns)
        architecture = problem.architecture(width, style.layers, style.activation)
        finished = []
        for network, (_, columns, factors) in zip(networks, views, strict=True):
            first = np.zeros((len(network.biases[0]), width), np.float32)
            first[:, columns] = network.weights[0] * factors
            whole = Parameters.of(architecture, [first, *network.weights[1:]], network.biases)
            whole.weights[-1] *= factor
            whole.biases[-1] *= factor
            finished.append(whole)
        return Group(style, finished, histories, blend.outputs_of(factor * z, problem.output))
