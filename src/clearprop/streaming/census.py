"""The second pass: what only all the rows can tell, and the rows that are held out."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.io.cells import Cells
from clearprop.problem.inputs import Tally
from clearprop.problem.table import Table
from clearprop.recipe.extent import Extent
from clearprop.streaming.rows import Reader
from clearprop.streaming.survey import Survey, apart, draws_for


@dataclass(frozen=True)
class Census:
    usable: list[Extent | None]
    """For each part, of the rows that have a target and a weight, if any do."""
    learnt: list[Extent | None]
    """Of those below the cut."""
    held: int
    held_out: Table
    """Those held out, or a sample of them if they are many."""
    digest: str
    tally: Tally


class _Count(NamedTuple):
    usable: Extent | None
    learnt: Extent | None
    held: int
    held_out: Table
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
        [count.usable if count else None for count in counts],
        [count.learnt if count else None for count in counts],
        sum(count.held for count in some),
        _joined([count.held_out for count in some]),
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
    usable = _extent(table, slice(None))
    return _Count(
        usable,
        usable if learnt.all() else _extent(table, learnt),
        int(held.sum()),
        replace(taken, values=list(map(apart, taken.values)), weights=None, groups=None),
        table.digest(rows.hashes, rows.places).encode(),
        tally,
    )


def _extent(table: Table, rows: slice | Array) -> Extent | None:
    answers, weights = table.answers[rows], None if table.weights is None else table.weights[rows]
    return Extent.of(answers, weights, len(table.target.labels)) if len(answers) else None


def _joined(tables: list[Table]) -> Table:
    columns = zip(*(table.values for table in tables), strict=True)
    answers = np.concatenate([table.answers for table in tables])
    values = [pl.concat(pieces, rechunk=True) for pieces in columns]
    return replace(tables[0], values=values, answers=answers)
