"""Trains each style on several folds, side by side, and keeps its out-of-fold predictions."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clearprop.columns.fitting import Encoded
from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.parameters import Parameters, lay_out
from clearprop.cpu.predictor import Predictor
from clearprop.cpu.threads import allowed_cores
from clearprop.recipe import blend
from clearprop.recipe.options import MAX_WEIGHTS, FitOptions
from clearprop.recipe.problem import Problem
from clearprop.recipe.screening import most_relevant
from clearprop.recipe.styles import SHARP_EMPHASIS, Style
from clearprop.training import loop
from clearprop.training.cluster import current_client
from clearprop.training.history import History
from clearprop.training.many import side_by_side
from clearprop.training.settings import Settings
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


class View(NamedTuple):
    """What a network sees: the (rows, some inputs), which inputs those are, and their factors."""

    inputs: Array
    columns: Array
    factors: Array | float = 1.0


@dataclass(frozen=True)
class Member:
    """A network that is yet to be trained."""

    style: Style
    fold: int
    seed: int
    network: Parameters
    settings: Settings

    @property
    def name(self) -> str:
        """Tells it from the other members in a journal."""
        return f"{self.seed} {self.settings.epochs} {self.style}"


Trained = tuple[Parameters, History]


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
        self._views = View(smooth, plain), View(inputs, np.arange(len(formulas)), emphasis)
        self._screened: dict[int, View] = {}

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
        tried, total = min(len(self._folds), 1024), 0.0
        for style in styles:
            run = self._run(self._member(style, 0, epochs=1), most_rows=1024)
            run(None)  # It may have to compile.
            total += run(None)[1].seconds / tried * self._problem.rows * self._epochs(style)
        return total * self._members / self._at_once(self._members * len(styles))

    def add(self, styles: list[Style], effort: float = 1.0, deadline: float | None = None) -> None:
        """Train the styles. With `effort` below 1, for fewer epochs or even on fewer rows."""
        trained = self._train(styles, effort, deadline)
        for index, style in enumerate(styles):
            own = trained[index * self._members : (index + 1) * self._members]
            self.groups.append(self._judge(style, *map(list, zip(*own, strict=True))))

    def _epochs(self, style: Style) -> int:
        return self._options.epochs or style.epochs_on(self._problem.rows)

    def _at_once(self, count: int) -> int:
        """How many of so many networks train at the same time."""
        if self._options.device != "cpu":
            return self._members
        client = current_client()
        cores = sum(client.nthreads().values()) if client else self._options.threads
        return min(cores or allowed_cores(), count)

    def _train(self, styles: list[Style], effort: float, deadline: float | None) -> list[Trained]:
        """Each style's members in turn. Those that the journal has are not trained again."""
        options, rows, journal = self._options, self._problem.rows, self._options.journal
        runs: list[Callable[[loop.Report], Trained]] = []
        names = []
        for style in styles:
            passes = effort * self._epochs(style)
            epochs = max(int(passes), 2) if effort < 1 else int(passes)
            for fold in range(self._members):
                member = self._member(style, fold, epochs)
                names.append(f"{rows}/{member.name}")
                if journal and (noted := journal.get(names[-1])):
                    runs.append(partial(_recall, member.network, noted))
                else:
                    runs.append(self._run(member, max(int(rows * passes / epochs), 256), deadline))

        def note(index: int, trained: Trained) -> None:
            if journal:
                network, history = trained
                curves = np.array([history.loss, history.validation_loss])
                journal.put(names[index], {"weights": network.buffer, "curves": curves})

        return side_by_side(runs, options.threads, options.progress, options.device, note)

    def _view(self, style: Style, fold: int) -> View:
        view = self._views[style.sharp]
        if not style.screened:
            return view
        if fold not in self._screened:  # On its own rows, or the held-out ones would flatter it.
            own = self._folds != fold
            best = most_relevant(view.inputs[own], self._problem.answers[own])
            self._screened[fold] = View(view.inputs.take(best, axis=1), view.columns[best])
        return self._screened[fold]

    def _member(self, style: Style, fold: int, epochs: int) -> Member:
        problem, width = self._problem, len(self._view(style, fold).columns)
        architecture = problem.architecture(width, style.layers, style.activation)
        if (size := lay_out(architecture)[-1].end * self._members * 2) > MAX_WEIGHTS:
            raise ValueError(f"the model would have {size:,} weights; the limit is {MAX_WEIGHTS:,}")
        seed = int(self._seeds.integers(2**62))
        where = {name: getattr(self._options, name) for name in ("threads", "device", "precision")}
        settings = style.settings(architecture, problem)
        settings = replace(settings, epochs=epochs, progress=False, **where)
        return Member(style, fold, seed, style.start(architecture, problem.mean_z, seed), settings)

    def _table(self, member: Member) -> Dataset:
        # The encoder's formulas are bounded and `Problem` made the rest, so nothing to check.
        inputs = self._view(member.style, member.fold).inputs
        return Dataset(inputs, self._problem.answers, self._problem.weights)

    def _run(
        self, member: Member, most_rows: int, deadline: float | None = None
    ) -> Callable[[loop.Report | None], Trained]:
        # Of the clocks, only the time of day means the same on another machine.
        ends = None if deadline is None else time.time() + deadline - time.monotonic()
        return partial(_learn, member, self._table(member), self._folds, most_rows, ends)

    def _judge(self, style: Style, networks: list[Parameters], histories: list[History]) -> Group:
        problem, views = self._problem, [self._view(style, fold) for fold in range(self._members)]
        z = np.empty((len(self._judged), len(problem.mean_z)), np.float32)
        for fold, network in enumerate(networks):
            if (own := self._folds[self._judged] == fold).any():
                predict = Predictor(network, "identity")
                z[own] = predict(views[fold].inputs[self._judged[own]], self._options.threads)
        factor = self._sharpening(z)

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

    def _sharpening(self, z: Array) -> float:
        if self._problem.is_regression:
            return 1.0
        return blend.sharpening(z, self._answers, self._weights, self._problem.output)


def history_of(curves: Array) -> History:
    """From the (2, epochs) losses in training and in validation."""
    loss, validation_loss = curves.tolist()
    return History(loss, validation_loss=validation_loss, best_epoch=int(curves[1].argmin()))


def _learn(
    member: Member,
    table: Dataset,
    folds: Array,
    most_rows: int,
    ends: float | None,
    report: loop.Report | None,
) -> Trained:
    rows, checked = np.flatnonzero(folds != member.fold), np.flatnonzero(folds == member.fold)
    if most_rows < len(table):
        rng = np.random.default_rng(member.seed)
        rows, checked = rng.permutation(rows)[:most_rows], rng.permutation(checked)
        checked = checked[: most_rows // 4]
    left = None if ends is None else max(ends - time.time(), 0)
    train = partial(loop.train, member.network, State(member.seed), table.subset(rows))
    settings = replace(member.settings, time_limit=left)
    return member.network, train(settings, table.subset(checked), report=report)


def _recall(network: Parameters, noted: dict[str, Array], report: loop.Report | None) -> Trained:
    network.buffer[:] = noted["weights"]
    return network, history_of(noted["curves"])
