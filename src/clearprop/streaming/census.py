"""The second pass: what only all the rows can tell, and the rows that are held out."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.problem.table import Table
from clearprop.problem.tally import Tally
from clearprop.streaming.rows import Reader
from clearprop.streaming.survey import Survey, apart, draws_for
from clearprop.tables.cells import Cells


@dataclass(frozen=True)
class Census:
    usable: Array
    """(parts,): the rows that have a target and a weight."""
    learnt: Array
    """(parts,): those below the cut."""
    held: int
    held_out: Table
    """Those held out, or a sample of them if they are many."""
    extremes: Array
    """(some rows, targets), with each numeric target's least and greatest values."""
    learnt_extremes: Array
    class_weights: Array
    """(labels,): the total weight of each."""
    digest: str
    tally: Tally


class _Count(NamedTuple):
    usable: int
    learnt: int
    held: int
    held_out: Table
    extremes: Array
    learnt_extremes: Array
    class_weights: Array
    digest: bytes
    tally: Tally


def census(survey: Survey, reader: Reader, cut: float | None, rate: float) -> Census:
    """Rows from `cut` up are held out, and the share `rate` of them is taken."""
    counts = list(survey.crew.map(partial(_count, reader, cut, rate), survey.parts))
    some = [count for count in counts if count]
    tally = Tally()
    for count in some:
        tally.add(count.tally)
    return Census(
        np.array([count.usable if count else 0 for count in counts]),
        np.array([count.learnt if count else 0 for count in counts]),
        sum(count.held for count in some),
        _joined([count.held_out for count in some]),
        np.concatenate([count.extremes for count in some]),
        np.concatenate([count.learnt_extremes for count in some]),
        np.sum([count.class_weights for count in some], axis=0),
        hashlib.sha256(b"".join(count.digest for count in some)).hexdigest(),
        tally,
    )


def _count(reader: Reader, cut: float | None, rate: float, cells: Cells, at: int) -> _Count | None:
    if not cells.frame.height:
        return None
    rows = reader.rows(cells, draws_for(reader.seed, at, cells.frame.height), tally := Tally())
    table, learnt = rows.table, rows.below(cut)
    held = rows.places >= (np.inf if cut is None else cut)
    taken = table[np.flatnonzero(held & (rows.ranks < rate))]
    labels = table.answers if table.answers.ndim == 1 else None
    return _Count(
        len(rows),
        int(learnt.sum()),
        int(held.sum()),
        replace(taken, values=list(map(apart, taken.values)), weights=None, groups=None),
        _extremes(table.answers),
        _extremes(table.answers[learnt]),
        np.zeros(0)
        if labels is None
        else np.bincount(labels, table.weights, len(table.target.labels)),
        table.digest(rows.hashes, rows.places).encode(),
        tally,
    )


def _extremes(answers: Array) -> Array:
    return np.array([answers.min(axis=0), answers.max(axis=0)]) if len(answers) else answers


def _joined(tables: list[Table]) -> Table:
    columns = zip(*(table.values for table in tables), strict=True)
    answers = np.concatenate([table.answers for table in tables])
    values = [pl.concat(pieces, rechunk=True) for pieces in columns]
    return replace(tables[0], values=values, answers=answers)
