"""Plans a streamed table's shards, and takes an ensemble's members through them, epoch by epoch."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from clearprop.columns.fitting import Encoded
from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.cpu.encoding import Encoding
from clearprop.parallel.executors import Handle
from clearprop.tabular.member import Member, Trained
from clearprop.tabular.objective import Objective
from clearprop.tabular.options import FitOptions
from clearprop.tabular.split import TrainingSet
from clearprop.tabular.streaming.rounds import Snapshot, for_one_shard, run_round
from clearprop.tabular.streaming.shards import GroupFolds, ShardReader, ShardWriter
from clearprop.training.devices import trainer_for
from clearprop.training.progress import ProgressBar
from clearprop.training.state import State

SHARD_ROWS, _SHARD_CELLS = 2**18, 2**23
_MOST_SHARDS = 4096
"""Every partition gives every shard a piece, so past this many it is the shards that grow."""
ROWS_PER_COPY = 250_000
"""Copies of a network divide its steps. With fewer rows than this each, it ends up worse."""
_AVERAGES = 16
"""The fewest times in an epoch that copies are averaged."""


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

    def end_epoch(self, members: list[Member], checks: list[Dataset], keep_best: bool) -> None:
        losses = []
        for at, (member, data) in enumerate(zip(members, checks, strict=True)):
            snapshot, settings = self.snapshots[at], member.settings
            network, _ = snapshot.restore(member.network.architecture)
            step = settings.step_for(network.architecture, len(data))
            with trainer_for(network, State(0), data, settings, step, watched=False) as trainer:
                loss = trainer.evaluator(data)() / data.total_weight
            if not keep_best or loss < self.curves[at, 1].min(initial=math.inf):
                self.best[at] = network.buffer
            losses.append((snapshot.loss[0] / (snapshot.loss[1] or 1), loss))
            self.snapshots[at] = replace(snapshot, loss=np.zeros(2))
        self.curves = np.dstack([self.curves, losses])


class ShardTrainer:
    """Each of its `lanes` is a thread of the executor, with an equal number of the shards."""

    def __init__(
        self,
        data: TrainingSet,
        encoded: Encoded,
        objective: Objective,
        folds: Array,
        members: int,
        options: FitOptions,
    ) -> None:
        assert data.stream
        self._table, holdout, counts = data.stream
        self._sample, self._options = (data.rows, folds, encoded.signals), options
        self._rows, encoder, networks = data.statistics.rows, encoded.encoder, 2 * members
        lanes = min(self._table.executor.slots(), networks * max(self._rows // ROWS_PER_COPY, 1))
        if checkpoint := options.checkpoint:  # The weights depend on the lanes, so they are kept.
            saved = checkpoint.get(f"{self._rows}") or {"lanes": np.array([lanes])}
            checkpoint.put(f"{self._rows}", saved)
            lanes = int(saved["lanes"][0])
        self.lanes, averaged = lanes, lanes > networks

        # Copies must not drift far apart, and a time limit is only checked between rounds.
        most_rows = SHARD_ROWS / (4 if averaged or options.time_limit else 1)
        width = encoder.encoding.layout.numbers if options.device == "cpu" else encoder.width
        shards = min(self._rows / min(most_rows, _SHARD_CELLS / width), _MOST_SHARDS)
        shards = lanes * math.ceil(max(shards, averaged * _AVERAGES * lanes / networks) / lanes)
        group_folds, parser = GroupFolds.of(data.rows, folds, members), self._table.parser
        self._writer = ShardWriter(
            parser, encoder, objective, group_folds, holdout, self._table.rate, counts, shards
        )
        labelled, weighted = data.rows.y.ndim == 1, objective.weights(data.rows) is not None
        encoding = Encoding((0.0, 1.0, signal.features) for signal in encoder.signals)
        self._reader = ShardReader(len(encoder.signals), encoding, labelled, weighted)

    def train(
        self,
        members: list[Member],
        checks: list[Dataset],
        keep_best: bool,
        epochs: float,
        deadline: float | None,
    ) -> list[Trained]:
        """Train for the members' own epochs if the deadline allows, though planning on `epochs`.

        `checks` has each member's validation rows. Unless `keep_best`, the last epoch is kept.
        """
        executor, lanes, checkpoint = self._table.executor, self.lanes, self._options.checkpoint
        name = f"{self._rows}/{members[0].name}, of {len(members)}"
        if checkpoint and (saved := checkpoint.get(name)):
            progress = _Progress.of(saved)
        else:
            snapshots = [Snapshot.of(member.network) for member in members]
            best = [member.network.buffer for member in members]
            progress = _Progress(snapshots, best, np.empty((len(members), 2, 0)))

        per_epoch, copies = self._writer.shards // lanes, lanes / len(members)
        job = executor.share((self._reader, [for_one_shard(each, copies) for each in members]))
        most, pace = (members[0].settings.epochs or 0) * per_epoch, math.inf
        left = max(math.ceil(epochs * per_epoch) - progress.rounds, 1)
        with closing(ProgressBar(self._options.progress)) as bar:
            while progress.done < 1:
                epoch, step = divmod(progress.rounds, per_epoch)
                order = np.random.default_rng([members[0].seed, epoch]).permutation(per_epoch)
                span = progress.done, 1 - (1 - progress.done) * (left - 1) / left
                shards, started = self._shards, time.monotonic()
                own = [shards[lanes * order[step] + lane] for lane in range(lanes)]
                progress.snapshots = run_round(
                    executor, job, progress.snapshots, own, span, progress.rounds
                )
                del own
                progress.rounds, progress.done = progress.rounds + 1, span[1]
                if step == per_epoch - 1 or progress.done == 1:
                    progress.end_epoch(members, checks, keep_best)
                if checkpoint:
                    checkpoint.put(name, progress.arrays())
                bar.update(progress.done)
                left = most - progress.rounds
                if deadline is not None:  # The first round may have waited for the shuffle.
                    pace = min(1.1 * pace, (now := time.monotonic()) - started + 1e-6)
                    left = max(min(left, int((deadline - now) / pace)), 1)

        trained = list(map(Member.restored, members, progress.best, progress.curves, strict=True))
        for _, history in () if keep_best else trained:
            history.best_epoch = history.epochs - 1
        return trained

    @cached_property
    def _shards(self) -> Sequence[Handle]:
        """The third pass over the table, which a fit that has nothing left to train skips."""
        table, writer = self._table.table, self._writer
        depths = [writer.depth(writer.counts.get(at, 0)) for at in range(len(table))]
        last = writer.block(*self._sample, len(table), len(self._sample[0]))
        return self._table.executor.shuffle(writer, table, depths, last, self.lanes)
