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
from clearprop.core.lookup import LookupRows
from clearprop.core.parameters import Parameters, lay_out
from clearprop.cpu.predictor import Predictor
from clearprop.cpu.threads import allowed_cores
from clearprop.parallel.cluster import current_client
from clearprop.tabular import blending
from clearprop.tabular.member import Member, Trained, View, smooth_and_sharp
from clearprop.tabular.objective import Objective
from clearprop.tabular.options import MAX_WEIGHTS, FitOptions
from clearprop.tabular.screening import most_relevant
from clearprop.tabular.split import TrainingSet
from clearprop.tabular.streaming.trainer import ShardTrainer
from clearprop.tabular.styles import Style
from clearprop.training.history import History
from clearprop.training.loop import Report
from clearprop.training.many import side_by_side

_MOST_CELLS, _MOST_ROWS = 10**7, 50_000
"""The most out-of-fold predictions that are kept of each style."""
_FEWEST_UNUSUAL = 200
"""Out-of-fold rows with other than the usual y. Among fewer, a better loss is mostly luck."""
_LEAST_SHARE = 0.04
"""A style with a smaller share of the blend is not worth its size."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One style's networks. They are calibrated, and take all of the encoder's inputs."""

    style: Style
    networks: list[Parameters]
    histories: list[History]
    outputs: Array
    """(out-of-fold rows, outputs), each row predicted by the network that held it out."""

    @property
    def peak(self) -> float:
        """The share of their training after which the networks were at their best."""
        return float(np.mean([(run.best_epoch or 0) / run.epochs for run in self.histories]))


type Blend = dict[Candidate, float]
"""Each candidate's share of an average, from the largest."""


class OutOfFold(NamedTuple):
    """Some training rows, each predicted by networks that did not learn from it."""

    rows: Array
    outputs: Array
    y: Array
    """Both are in the networks' units, as `Objective.targets` gives them."""
    weights: Array


class Ensemble:
    """Network i of a style holds out the rows whose `folds` entry is i, for i below `members`."""

    def __init__(
        self,
        data: TrainingSet,
        encoded: Encoded,
        objective: Objective,
        folds: Array,
        members: int,
        options: FitOptions,
    ) -> None:
        self.candidates: list[Candidate] = []
        self._folds, self._members, self._options = folds, members, options
        self._rows, self._seeds = data.statistics.rows, np.random.default_rng(options.seed)

        self._encoder = encoded.encoder
        self._smooth, self._sharp = smooth_and_sharp(encoded.encoder, options.device == "cpu")
        self._screened: dict[int, View] = {}
        inputs = self._encoder.encoding.rows(encoded.signals)
        self._inputs = {self._smooth: self._smooth.of(inputs)}
        self._inputs[self._sharp] = self._sharp.of(inputs, overwrite=True)
        self._data = Dataset(inputs, objective.targets(data.rows.y), objective.weights(data.rows))

        most = min(_MOST_ROWS, _MOST_CELLS // len(objective.mean_z))
        self._checked = np.sort(self._seeds.permutation(np.flatnonzero(folds < members))[:most])
        self._y, weights = self._data.targets[self._checked], self._data.weights
        self._weights = np.ones(len(self._y)) if weights is None else weights[self._checked]

        # Networks that stream have seen far more rows of a rare y than the sample can show, so
        # the sample then neither stops nor calibrates them, and could not undo their smoothing.
        rare = blending.unusual(self._y).sum() < _FEWEST_UNUSUAL
        self.validated = not (rare and self._rows > 2 * len(folds))
        self._objective = objective if self.validated else replace(objective, smoothing=0.0)
        self._shards = data.stream and ShardTrainer(
            data, encoded, objective, folds, members, options
        )

    def add(self, styles: list[Style], effort: float = 1.0, deadline: float | None = None) -> None:
        """Train the styles. With `effort` below 1, for fewer epochs or even on fewer rows."""
        folds, passes = range(self._members), [effort * self._epochs(style) for style in styles]
        if self._shards:  # All the networks go through the shards together.
            epochs = max(map(self._epochs, styles))
            members = [self._member(style, fold, epochs) for style in styles for fold in folds]
            checks = [self._dataset(m).subset(self._folds == m.fold) for m in members]
            trained = self._shards.train(members, checks, self.validated, max(passes), deadline)
        else:
            plan = []
            for style, own in zip(styles, passes, strict=True):
                epochs = max(int(own), 2) if effort < 1 else int(own)
                rows = max(int(self._rows * own / epochs), 256)
                plan += [(self._member(style, fold, epochs), rows) for fold in folds]
            members, trained = [member for member, _ in plan], self._train(plan, deadline)
        for first in range(0, len(members), self._members):
            own_ = slice(first, first + self._members)
            self.candidates.append(self._calibrated(members[own_], trained[own_]))

    def blend(self, most: int | None = None) -> Blend:
        """The average of at most so many candidates that is best on the out-of-fold rows."""
        chosen = self.candidates
        while True:
            shares = blending.shares([each.outputs for each in chosen], self._y, self._weights)
            ranked = sorted(zip(chosen, shares, strict=True), key=lambda pair: -pair[1])
            if len(chosen) <= (most or len(chosen)):
                break
            chosen = [each for each, _ in ranked[: max(most or 0, len(chosen) // 2)]]
        kept = dict(ranked[:1] + [pair for pair in ranked[1:] if pair[1] >= _LEAST_SHARE])
        return {each: share / sum(kept.values()) for each, share in kept.items()}

    def out_of_fold(self, blend: Blend) -> OutOfFold:
        outputs = np.average([each.outputs for each in blend], 0, list(blend.values()))
        return OutOfFold(self._checked, outputs, self._y, self._weights)

    def losses(self, blend: Blend) -> Array:
        """(out-of-fold rows,) losses of a blend, scaled so that their mean is weighted."""
        _, outputs, y, weights = self.out_of_fold(blend)
        return np.asarray(blending.losses(outputs, y) * weights / weights.mean())

    def explained(self) -> float:
        """The share of a constant answer's out-of-fold loss that the best blend removes."""
        _, outputs, y, weights = self.out_of_fold(self.blend())
        constant = np.broadcast_to(outputs.mean(axis=0), outputs.shape)
        own, plain = (blending.losses(each, y) @ weights for each in (outputs, constant))
        return float(1 - own / (plain or 1))

    def seconds(self, styles: list[Style]) -> float:
        """About how long `add(styles)` would take, from a short trial of each."""
        tried, total = min(len(self._folds), 1024), 0.0
        for style in styles:
            member = self._member(style, 0, epochs=1)
            run = partial(member.train, self._dataset(member), self._folds, 1024, None, None)
            run()  # It may have to compile.
            total += run()[1].seconds / tried * self._rows * self._epochs(style)
        return total * self._members / self._at_once(self._members * len(styles))

    def _epochs(self, style: Style) -> int:
        return self._options.epochs or style.epochs_on(self._rows)

    def _at_once(self, count: int) -> int:
        """How many of so many networks train at the same time."""
        if self._shards and self._shards.lanes > 1:
            return self._shards.lanes
        if self._options.device != "cpu":
            return self._members
        client = current_client()
        cores = sum(client.nthreads().values()) if client else self._options.threads
        return min(cores or allowed_cores(), count)

    def _member(self, style: Style, fold: int, epochs: int) -> Member:
        objective, view = self._objective, self._view(style, fold)
        architecture = objective.architecture(len(view.columns), style.layers, style.activation)
        if (size := lay_out(architecture)[-1].end * self._members * 2) > MAX_WEIGHTS:
            raise ValueError(f"the model would have {size:,} weights; the limit is {MAX_WEIGHTS:,}")
        seed = int(self._seeds.integers(2**62))
        where = {name: getattr(self._options, name) for name in ("threads", "device", "precision")}
        settings = style.settings(architecture, objective, self._rows)
        settings = replace(settings, epochs=epochs, progress=False, **where)
        network = style.start(architecture, objective.mean_z, seed)
        return Member(style, fold, seed, view, network, settings)

    def _view(self, style: Style, fold: int) -> View:
        if not style.screened:
            return self._sharp if style.sharp else self._smooth
        if fold not in self._screened:  # On its own rows, or the held-out ones would flatter it.
            own, smooth = self._folds != fold, self._inputs[self._smooth]
            smooth = smooth.dense() if isinstance(smooth, LookupRows) else smooth
            best = most_relevant(smooth[own], self._data.targets[own])
            self._screened[fold] = View(best, self._smooth.factors[best], None)
            self._inputs[self._screened[fold]] = smooth.take(best, axis=1)
        return self._screened[fold]

    def _dataset(self, member: Member) -> Dataset:
        # The encoder's formulas are bounded and the objective made the rest, so all are valid.
        return replace(self._data, inputs=self._inputs[member.view])

    def _train(self, plan: list[tuple[Member, int]], deadline: float | None) -> list[Trained]:
        """Train each member in memory, on at most so many rows, unless the checkpoint has it."""
        options, checkpoint = self._options, self._options.checkpoint
        names = [f"{self._rows}/{member.name}" for member, _ in plan]
        ends = None if deadline is None else time.time() + deadline - time.monotonic()
        runs: list[Callable[[Report], Trained]] = []
        for name, (member, rows) in zip(names, plan, strict=True):
            if checkpoint and (saved := checkpoint.get(name)):
                runs.append(partial(_finished, member.restored(**saved)))
            else:
                runs.append(partial(member.train, self._dataset(member), self._folds, rows, ends))

        def save(index: int, trained: Trained) -> None:
            if checkpoint:
                curves = np.array([trained[1].loss, trained[1].validation_loss])
                checkpoint.put(names[index], {"weights": trained[0].buffer, "curves": curves})

        return side_by_side(runs, options.threads, options.progress, options.device, save)

    def _calibrated(self, members: list[Member], trained: list[Trained]) -> Candidate:
        objective, style, factor = self._objective, members[0].style, 1.0
        z = np.empty((len(self._checked), len(objective.mean_z)), np.float32)
        for member, (network, _) in zip(members, trained, strict=True):
            if (own := self._folds[self._checked] == member.fold).any():
                inputs = self._inputs[member.view][self._checked[own]]
                z[own] = Predictor(network, "identity").many_rows(inputs, self._options.threads)
        if self.validated and not objective.is_regression:
            factor = blending.sharpening(z, self._y, self._weights, objective.output)

        networks = [
            member.view.for_encoder(network, self._encoder, factor)
            for member, (network, _) in zip(members, trained, strict=True)
        ]
        outputs = blending.outputs_of(factor * z, objective.output)
        return Candidate(style, networks, [history for _, history in trained], outputs)


def _finished(trained: Trained, report: Report) -> Trained:
    return trained
