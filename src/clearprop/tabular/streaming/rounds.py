"""A round of training: each lane has a shard, and the networks go from lane to lane.

While there are no more lanes than networks, each network is in one lane at a time, and learns just
as it would in one process. With more lanes, its copies learn side by side and are then averaged.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.parameters import Parameters
from clearprop.core.step import Memory, Scaling
from clearprop.parallel.executors import Executor, Handle
from clearprop.tabular.member import Member
from clearprop.tabular.streaming.shards import NO_ROW, ShardReader
from clearprop.training import loop
from clearprop.training.many import side_by_side
from clearprop.training.schedules import Schedule
from clearprop.training.state import State

_MOMENTUM = 0.5
"""Of the steps from one average to the next. It makes up for the steps that copies take at once."""


@dataclass(frozen=True)
class Snapshot:
    """A network between shards. It is all that travels."""

    values: Array
    """(3, numbers): the buffer before its inputs' scales, then those; and Adam's two moments."""
    clock: Array
    loss: Array
    """(2,): this epoch's sums of the losses and of the rows' weights."""
    drift: Array
    """The momentum of its averages. Empty while it has none."""

    @classmethod
    def of(
        cls, network: Parameters, memory: Memory | None = None, loss: Array | int = 0
    ) -> Snapshot:
        memory = memory or Memory(network, "adam")
        scaling = memory.scaling or Scaling(network.layers[0], network.buffer)
        values = np.hstack([[network.buffer, *memory.moments.values()], scaling.scales])
        values[0, : len(scaling.raw)] = scaling.raw
        return cls(values, memory.clock, np.zeros(2) + loss, np.zeros(0, np.float32))

    def restore(self, architecture: Architecture) -> tuple[Parameters, Memory]:
        network = Parameters(architecture)
        memory, size = Memory(network, "adam"), len(network.buffer)
        network.buffer[:], memory.moments["m"][:], memory.moments["v"][:] = self.values[:, :size]
        memory.clock[:], memory.scaling = self.clock, Scaling(network.layers[0], network.buffer)
        memory.scaling.scales[:] = self.values[:, size:]
        network.weights[0][...] *= memory.scaling.scales[0, : architecture.sizes[0]]
        return network, memory


@dataclass(frozen=True)
class _LoadedShard:
    """A shard as each member sees it. Those with the same view share its arrays."""

    members: Sequence[Member]
    data: list[Dataset]

    def __sizeof__(self) -> int:
        """For Dask, which then keeps it where it is."""
        return sum({id(each.inputs): sys.getsizeof(each.inputs) for each in self.data}.values())


def for_one_shard(member: Member, copies: float) -> Member:
    """The member as it trains on one shard, if so many `copies` of it train at once."""
    settings = replace(member.settings, epochs=1, patience=None)
    if copies > 2:  # The average is less noisy than one copy, so each can take larger steps.
        assert callable(settings.schedule)
        assert settings.batch_size
        schedule = partial(_times, min((copies / 2) ** 0.5, 2), settings.schedule)
        settings = replace(settings, schedule=schedule, batch_size=settings.batch_size // 2)
    return replace(member, settings=settings)


def run_round(
    executor: Executor,
    job: Handle,
    snapshots: list[Snapshot],
    shards: Sequence[Handle],
    span: tuple[float, float],
    number: int,
) -> list[Snapshot]:
    """Have every network learn from the shard of each lane.

    `job` is a `ShardReader` with the members, and `span` is this round's part of the schedule.
    """
    lanes, count, submit = len(shards), len(snapshots), executor.submit
    # A style's members are neighbours, so each batch gets its share of the slower style.
    batches = [range(first, count, min(lanes, count)) for first in range(min(lanes, count))]
    states = [executor.share([snapshots[at] for at in batch]) for batch in batches]
    loaded = [submit(lane, _load, job, shard) for lane, shard in enumerate(shards)]
    marks = np.linspace(*span, len(batches) + 1).tolist()
    for turn in range(len(batches)):
        for at, batch in enumerate(batches):
            own = range((at - turn) % len(batches), lanes, len(batches))
            train = partial(_train_batch, batch, marks[turn], marks[turn + 1], number)
            copies = [submit(lane, train, lane, loaded[lane], states[at]) for lane in own]
            states[at] = submit(own[0], _merge, states[at], copies) if lanes > count else copies[0]
    results = executor.gather(states)
    return [results[at % len(batches)][at // len(batches)] for at in range(count)]


def _load(job: tuple[ShardReader, list[Member]], shard: Array) -> _LoadedShard:
    reader, members = job
    inputs, whole, folds = reader.read(shard)
    views = {view: view.of(inputs) for view in {each.view for each in members}}
    data = []
    for member in members:
        rows = np.flatnonzero((folds != member.fold) & (folds != NO_ROW)).astype(np.int32)
        data.append(replace(whole, inputs=views[member.view], chosen=rows))
    return _LoadedShard(members, data)


def _train_batch(
    batch: range,
    start: float,
    end: float,
    number: int,
    lane: int,
    shard: _LoadedShard,
    snapshots: list[Snapshot],
) -> list[Snapshot]:
    members, runs, settings = shard.members, [], shard.members[0].settings
    for at, snapshot in zip(batch, snapshots, strict=True):
        seed = int(np.random.default_rng([members[at].seed, number, lane]).integers(2**62))
        runs.append(partial(_learn, members[at], snapshot, shard.data[at], seed, start, end))
    return side_by_side(runs, settings.threads, False, settings.device, here=True)


def _learn(
    member: Member,
    snapshot: Snapshot,
    data: Dataset,
    seed: int,
    start: float,
    end: float,
    report: loop.Report,
) -> Snapshot:
    if not len(data):
        return snapshot
    network, memory = snapshot.restore(member.network.architecture)
    whole = member.settings.schedule
    assert callable(whole)
    settings = replace(member.settings, schedule=lambda done: whole(start + done * (end - start)))
    [loss] = loop.train(network, State(seed, memory=memory), data, settings, report=report).loss
    return Snapshot.of(network, memory, snapshot.loss + data.total_weight * np.array([loss, 1]))


def _merge(before: list[Snapshot], copies: list[list[Snapshot]]) -> list[Snapshot]:
    return list(map(_averaged, before, zip(*copies, strict=True), strict=True))


def _averaged(before: Snapshot, copies: Sequence[Snapshot]) -> Snapshot:
    """The copies' mean, and then a step of Nesterov's momentum along the way that it has come."""
    values = np.mean([copy.values for copy in copies], axis=0)
    drift = values[0] - before.values[0] + (_MOMENTUM * before.drift if len(before.drift) else 0)
    values[0] += _MOMENTUM * drift
    loss = before.loss + sum(copy.loss - before.loss for copy in copies)
    return Snapshot(values, copies[0].clock, loss, drift)


def _times(factor: float, schedule: Schedule, done: Array) -> Array | float:
    return factor * schedule(done)
