"""The recipe's ensemble, judged on a sample but trained on shards of the whole table."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, partial

import numpy as np

from clearprop.columns.fitting import Encoded
from clearprop.core.arrays import Array
from clearprop.core.parameters import Parameters
from clearprop.core.step import Memory
from clearprop.recipe.ensemble import Ensemble, Member, Trained, history_of
from clearprop.recipe.options import FitOptions
from clearprop.recipe.problem import Problem
from clearprop.recipe.styles import Style
from clearprop.streaming.crews import Crew, Handle
from clearprop.streaming.rounds import Course, Pupil, Snapshot, run_round
from clearprop.streaming.shards import Layout
from clearprop.training.devices import trainer_for
from clearprop.training.progress import ProgressBar
from clearprop.training.state import State

_FEWEST_TELLING = 200
"""Judged rows with other than the usual answer. Among fewer, a better loss is mostly luck."""


@dataclass
class _Progress:
    """All that a round changes, and so all that a checkpoint needs."""

    snapshots: list[Snapshot]
    best: list[Array]
    """Each network's buffer after its best epoch."""
    curves: Array
    """(networks, 2, epochs): the losses in training and in validation."""
    rounds: int = 0
    done: float = 0.0
    """The share of the schedule."""

    def arrays(self) -> dict[str, Array]:
        arrays = {"curves": self.curves, "place": np.array([self.rounds, self.done])}
        for at, (snapshot, best) in enumerate(zip(self.snapshots, self.best, strict=True)):
            arrays |= {f"{name} {at}": part for name, part in vars(snapshot).items()}
            arrays[f"best {at}"] = best
        return arrays

    @classmethod
    def of(cls, arrays: dict[str, Array]) -> _Progress:
        networks, (rounds, done) = range(len(arrays["curves"])), arrays["place"].tolist()
        names = [field.name for field in fields(Snapshot)]
        snapshots = [Snapshot(*(arrays[f"{name} {at}"] for name in names)) for at in networks]
        best = [arrays[f"best {at}"] for at in networks]
        return cls(snapshots, best, arrays["curves"], int(rounds), done)


class StreamedEnsemble(Ensemble):
    def __init__(
        self,
        encoded: Encoded,
        problem: Problem,
        folds: Array,
        members: int,
        options: FitOptions,
        crew: Crew,
        lanes: int,
        deal: Callable[[], Sequence[Handle]],
    ) -> None:
        """`deal` gives the same number of shards for each of the `lanes`."""
        super().__init__(encoded, problem, folds, members, options)
        self._layout, self._crew, self._lanes = Layout.of(encoded.encoder, problem), crew, lanes
        self._shards = cache(deal)
        usual = np.quantile(self._answers, 0.5, axis=0, method="lower")
        telling = (self._answers != usual).reshape(len(self._answers), -1).any(axis=1).sum()
        # The networks have then met far more of the rare answers than their judges have.
        self._blind = telling < _FEWEST_TELLING and problem.rows > 2 * len(folds)
        if self._blind:  # No sharpening will undo it.
            self._problem = replace(problem, smoothing=0.0)

    def _sharpening(self, z: Array) -> float:
        return 1.0 if self._blind else super()._sharpening(z)

    def _at_once(self, count: int) -> int:
        return self._lanes if self._lanes > 1 else super()._at_once(count)

    def _train(self, styles: list[Style], effort: float, deadline: float | None) -> list[Trained]:
        epochs, journal = max(map(self._epochs, styles)), self._options.journal
        folds = range(self._members)
        members = [self._member(style, fold, epochs) for style in styles for fold in folds]
        name = f"{self._problem.rows}/{members[0].name}, of {len(members)}"
        if journal and (noted := journal.get(name)):
            progress = _Progress.of(noted)
        else:
            networks = [member.network for member in members]
            snapshots = [Snapshot.of(each, Memory(each, "adam"), np.zeros(2)) for each in networks]
            best = [each.buffer for each in networks]
            progress = _Progress(snapshots, best, np.empty((len(members), 2, 0)))
        if progress.done < 1:
            note = partial(journal.put, name) if journal else None
            self._go_on(members, progress, epochs * effort, deadline, note)
        for member, buffer in zip(members, progress.best, strict=True):
            member.network.buffer[:] = buffer
        histories = list(map(history_of, progress.curves))
        if self._blind:
            histories = [replace(run, best_epoch=run.epochs - 1) for run in histories]
        return [(member.network, run) for member, run in zip(members, histories, strict=True)]

    def _go_on(
        self,
        members: list[Member],
        progress: _Progress,
        epochs: float,
        deadline: float | None,
        note: Callable[[dict[str, Array]], None] | None,
    ) -> None:
        """Run the rounds that are left, or as many as there is time for, to the schedule's end."""
        crew, lanes, shards = self._crew, self._lanes, self._shards()
        copies, per_epoch = lanes / len(members), len(shards) // lanes
        pupils = [Pupil.of(each, self._view(each.style, each.fold), copies) for each in members]
        course, bar = crew.share(Course(self._layout, pupils)), ProgressBar(self._options.progress)
        most, left = (members[0].settings.epochs or 0) * per_epoch, math.ceil(epochs * per_epoch)
        left, pace = max(left - progress.rounds, 1), math.inf
        try:
            while progress.done < 1:
                epoch, step = divmod(progress.rounds, per_epoch)
                order = np.random.default_rng([members[0].seed, epoch]).permutation(per_epoch)
                numbers = range(order[step] * lanes, (order[step] + 1) * lanes)
                span = progress.done, 1 - (1 - progress.done) * (left - 1) / left
                started = time.monotonic()
                progress.snapshots = run_round(
                    crew, course, progress.snapshots, shards, numbers, span, progress.rounds
                )
                progress.rounds, progress.done = progress.rounds + 1, span[1]
                if step == per_epoch - 1 or progress.done == 1:
                    self._end_epoch(members, progress)
                if note:
                    note(progress.arrays())
                bar.update(progress.done)
                left = most - progress.rounds
                if deadline is not None:  # The first round may have waited for the shuffle.
                    pace = min(1.1 * pace, (now := time.monotonic()) - started + 1e-6)
                    left = max(min(left, int((deadline - now) / pace)), 1)
        finally:
            bar.close()

    def _end_epoch(self, members: list[Member], progress: _Progress) -> None:
        losses = []
        for at, (member, snapshot) in enumerate(zip(members, progress.snapshots, strict=True)):
            network, _ = snapshot.restore(member.network.architecture)
            loss = self._validation_loss(member, network)
            if self._blind or loss < progress.curves[at, 1].min(initial=math.inf):
                progress.best[at] = network.buffer
            losses.append((snapshot.loss[0] / (snapshot.loss[1] or 1), loss))
            progress.snapshots[at] = replace(snapshot, loss=np.zeros(2))
        progress.curves = np.dstack([progress.curves, losses])

    def _validation_loss(self, member: Member, network: Parameters) -> float:
        settings = member.settings
        data = self._table(member).subset(self._folds == member.fold)
        step = settings.step_for(network.architecture, len(data))
        with trainer_for(network, State(0), data, settings, step, watched=False) as trainer:
            return trainer.evaluator(data)() / data.total_weight
