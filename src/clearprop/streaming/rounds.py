"""A round of training: each lane has a shard, and the networks go from lane to lane.

While there are no more lanes than networks, each network is in one lane at a time, and learns just
as it would in one process. With more lanes, its copies learn side by side and are then averaged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.parameters import Parameters
from clearprop.core.step import Memory, Scaling
from clearprop.recipe.ensemble import Member, View
from clearprop.streaming.crews import Crew, Handle
from clearprop.streaming.shards import NO_ROW, Layout
from clearprop.training import loop
from clearprop.training.many import side_by_side
from clearprop.training.schedules import Schedule
from clearprop.training.settings import Settings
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
    def of(cls, network: Parameters, memory: Memory, loss: Array) -> Snapshot:
        scaling = memory.scaling or Scaling(network.layers[0], network.buffer)
        values = np.hstack([[network.buffer, *memory.moments.values()], scaling.scales])
        values[0, : len(scaling.raw)] = scaling.raw
        return cls(values, memory.clock, loss, np.zeros(0, np.float32))

    def restore(self, architecture: Architecture) -> tuple[Parameters, Memory]:
        network = Parameters(architecture)
        memory, size = Memory(network, "adam"), len(network.buffer)
        network.buffer[:], memory.moments["m"][:], memory.moments["v"][:] = self.values[:, :size]
        memory.clock[:], memory.scaling = self.clock, Scaling(network.layers[0], network.buffer)
        memory.scaling.scales[:] = self.values[:, size:]
        network.weights[0][...] *= memory.scaling.scales[0, : architecture.sizes[0]]
        return network, memory


@dataclass(frozen=True)
class Pupil:
    """What stays the same of a network."""

    architecture: Architecture
    settings: Settings
    fold: int
    seed: int
    columns: Array
    factors: Array | float
    """As its `View` has them."""

    @classmethod
    def of(cls, member: Member, view: View, copies: float) -> Pupil:
        settings = replace(member.settings, epochs=1, patience=None)
        if copies > 2:  # The average is less noisy than one copy, so each can be bolder.
            assert callable(settings.schedule)
            assert settings.batch_size
            schedule = partial(_times, min((copies / 2) ** 0.5, 2), settings.schedule)
            settings = replace(settings, schedule=schedule, batch_size=settings.batch_size // 2)
        return cls(member.network.architecture, settings, member.fold, member.seed, *view[1:])


@dataclass(frozen=True)
class Course:
    layout: Layout
    pupils: Sequence[Pupil]


@dataclass(frozen=True)
class _Lesson:
    """A shard as each pupil sees it. Those with the same view share its arrays."""

    course: Course
    data: list[Dataset]

    def __sizeof__(self) -> int:
        """For Dask, which then keeps it where it is."""
        return sum({id(each.inputs): np.asarray(each.inputs).nbytes for each in self.data}.values())


def run_round(
    crew: Crew,
    course: Handle,
    snapshots: list[Snapshot],
    shards: Sequence[Handle],
    numbers: Sequence[int],
    span: tuple[float, float],
    round_number: int,
) -> list[Snapshot]:
    """Have every network learn from one shard of each lane: those with these `numbers`.

    `span` is the part of the whole schedule that this round takes.
    """
    lanes, count = len(numbers), len(snapshots)
    # A style's members are neighbours, so each party gets its share of the slower style.
    parties = [range(first, count, min(lanes, count)) for first in range(min(lanes, count))]
    states = [crew.share([snapshots[at] for at in party]) for party in parties]
    lessons = [crew.submit(lane, _prepare, course, shards[at]) for lane, at in enumerate(numbers)]
    marks = np.linspace(*span, len(parties) + 1).tolist()
    for turn in range(len(parties)):
        for at, party in enumerate(parties):
            hosts = range((at - turn) % len(parties), lanes, len(parties))
            visit = partial(_visit, party, marks[turn], marks[turn + 1], round_number)
            copies = [crew.submit(lane, visit, lane, lessons[lane], states[at]) for lane in hosts]
            merged = crew.submit(hosts[0], _merge, states[at], copies) if lanes > count else None
            states[at] = copies[0] if merged is None else merged
    results = crew.gather(states)
    return [results[at % len(parties)][at // len(parties)] for at in range(count)]


def _prepare(course: Course, shard: Array) -> _Lesson:
    table, folds = course.layout.unpack(shard, course.pupils[0].settings.threads)
    inputs, data = np.asarray(table.inputs), []
    views: dict[int, Array] = {}
    for pupil in course.pupils:
        if (key := id(pupil.columns)) not in views:
            seen = (
                inputs if len(pupil.columns) == inputs.shape[1] else inputs.take(pupil.columns, 1)
            )
            views[key] = seen * pupil.factors if np.ndim(pupil.factors) else seen
        rows = np.flatnonzero((folds != pupil.fold) & (folds != NO_ROW)).astype(np.int32)
        data.append(replace(table, inputs=views[key], chosen=rows))
    return _Lesson(course, data)


def _visit(
    party: range,
    start: float,
    end: float,
    round_number: int,
    lane: int,
    lesson: _Lesson,
    snapshots: list[Snapshot],
) -> list[Snapshot]:
    pupils, runs = lesson.course.pupils, []
    for at, snapshot in zip(party, snapshots, strict=True):
        seed = int(np.random.default_rng([pupils[at].seed, round_number, lane]).integers(2**62))
        runs.append(partial(_learn, pupils[at], snapshot, lesson.data[at], seed, start, end))
    return side_by_side(
        runs, pupils[0].settings.threads, False, pupils[0].settings.device, here=True
    )


def _learn(
    pupil: Pupil,
    snapshot: Snapshot,
    data: Dataset,
    seed: int,
    start: float,
    end: float,
    report: loop.Report,
) -> Snapshot:
    if not len(data):
        return snapshot
    network, memory = snapshot.restore(pupil.architecture)
    whole = pupil.settings.schedule
    assert callable(whole)
    settings = replace(pupil.settings, schedule=lambda done: whole(start + done * (end - start)))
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
