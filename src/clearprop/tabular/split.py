"""Splits a table into rows to learn from and rows to score on, in one pass over all of it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clearprop.columns.profile import Unused, row_hashes, why_useless
from clearprop.columns.schema import Column
from clearprop.model import Target
from clearprop.tabular.holdout import Holdout, choose_holdout, default_share
from clearprop.tabular.options import FitOptions
from clearprop.tabular.parsing import ParsedTable
from clearprop.tabular.rows import Rows
from clearprop.tabular.sample import detached
from clearprop.tabular.statistics import TargetStatistics


class Stream(NamedTuple):
    """Where to find all the training rows of a streamed table."""

    table: ParsedTable
    holdout: Holdout
    counts: Mapping[int, int]
    """How many each partition has, by its number."""


@dataclass(frozen=True)
class TrainingSet:
    columns: Sequence[Column]
    target: Target
    rows: Rows
    """All of them, or their sample if they are streamed."""
    statistics: TargetStatistics
    """Of all the rows."""
    has_groups: bool
    """Whether `rows.groups` come from a column. Otherwise they mark copies."""
    useless: Sequence[Unused | None]
    """For each column, why it can teach nothing, if it cannot."""
    stream: Stream | None = None


class Split(NamedTuple):
    whole: TrainingSet
    training: TrainingSet
    held_out: Rows
    """If a streamed table's held-out rows outnumber its sample, these are a random part of them."""
    held: int
    digest: str
    """Tells this table from any other, if there is a checkpoint."""


class _Counted(NamedTuple):
    whole: TargetStatistics | None
    training: TargetStatistics | None
    held: int
    held_out: Rows
    digest: bytes


def split_table(table: ParsedTable, options: FitOptions) -> Split:
    parser, share = table.parser, options.holdout
    share = default_share(len(table.sample) / table.rate) if share == "auto" else share
    holdout, labels = choose_holdout(table, share), len(parser.target.target.labels)
    job = partial(_count, holdout, table.rate / (share or 1), labels, bool(options.checkpoint))
    counted = table.map(job, report=True)

    whole = _training_set(table, Holdout(), {at: each.whole for at, each in counted.items()})
    training = _training_set(table, holdout, {at: each.training for at, each in counted.items()})
    _, _, held, held_out, digests = zip(*counted.values(), strict=True)
    schema = repr((parser.columns, parser.target.target)).encode()
    digest = hashlib.sha256(b"".join([schema, *digests])).hexdigest()
    return Split(whole, training, Rows.joined(held_out), sum(held), digest)


def _count(
    holdout: Holdout, rate: float, labels: int, digested: bool, rows: Rows, partition: int
) -> _Counted:
    training, held = holdout.sides(rows)
    whole = learnt = TargetStatistics.of(rows.y, rows.weights, labels)
    if not training.all():
        weights = None if rows.weights is None else rows.weights[training]
        learnt = TargetStatistics.of(rows.y[training], weights, labels)
    taken, digest = rows[held & (rows.draws < rate)], hashlib.sha256()
    if digested:
        for array in row_hashes(rows.values), rows.y, rows.weights, rows.groups, rows.positions:
            digest.update(b"" if array is None else array.tobytes())
    taken = replace(taken, values=list(map(detached, taken.values)))
    return _Counted(whole, learnt, int(held.sum()), taken, digest.digest())


def _training_set(
    table: ParsedTable, holdout: Holdout, partitions: Mapping[int, TargetStatistics | None]
) -> TrainingSet:
    filled = {at: each for at, each in partitions.items() if each}
    statistics, parser = TargetStatistics.joined(list(filled.values())), table.parser
    if (target := parser.target.target).labels and np.ptp(statistics.extremes) == 0:
        raise ValueError("the rows to learn from have only one class")
    counts = {at: each.rows for at, each in filled.items()}
    stream = Stream(table, holdout, counts) if table.table.streamed else None
    rows = table.sample[holdout.sides(table.sample)[0]]
    useless = [
        table.counters.get(column.name) or why_useless(column, values, len(rows) / statistics.rows)
        for column, values in zip(parser.columns, rows.values, strict=True)
    ]
    if len(useless) == 1 and parser.columns[0].kind == "number" and rows.values[0].n_unique() > 1:
        useless = [None]  # Alone, even a row number is what the user wants a curve over.
    grouped = bool(parser.group)
    return TrainingSet(parser.columns, target, rows, statistics, grouped, useless, stream)
