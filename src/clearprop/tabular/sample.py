"""Draws the rows from which the columns' kinds and the encoder are chosen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.io.cells import Cells
from clearprop.io.table import Table
from clearprop.parallel.executors import Executor
from clearprop.tabular.options import MAX_CLASSES

MOST_ROWS, FEWEST_ROWS = 200_000, 20_000
SAMPLE_BYTES = 2**26
"""A wide table's sample may take three times as much, to reach the fewest rows."""
_MOST_DISTINCT = 2 * MAX_CLASSES
"""Some may be other spellings of one label."""


class Sample(NamedTuple):
    cells: Cells
    draws: Array
    """(sampled rows, 2), from `draws_for`."""
    rate: float
    """The rows whose first draw is below it are in the sample."""
    table_rows: int
    targets: Cells
    """The sample's target cells, followed by all the distinct ones of the whole table."""


def draws_for(seed: int, partition: int, rows: int) -> Array:
    """(rows, 2) uniform numbers that are the same in every pass: to sample by, and to split by."""
    return np.random.default_rng([seed, partition]).random((rows, 2))


def draw_sample(table: Table, targets: Sequence[str], executor: Executor, seed: int) -> Sample:
    """All of a table in memory, or rows drawn evenly from a streamed one in a first pass."""
    if not table.streamed:
        cells = table.whole()
        return Sample(cells, draws_for(seed, 0, rows := cells.frame.height), 1.0, rows, cells)

    wanted = np.clip(8 * FEWEST_ROWS * table.header.frame.width, SAMPLE_BYTES, 3 * SAMPLE_BYTES)
    rate, rows = min(float(wanted) / table.size, 1.0), 0
    pieces, drawn = [], []
    distinct: list[Cells] = []
    for piece in executor.map(partial(_sample_partition, list(targets), seed, rate), table):
        rows += piece.table_rows
        pieces.append(piece.cells)
        drawn.append(piece.draws)
        if not distinct or distinct[0].frame.height < _MOST_DISTINCT:
            distinct = [_distinct(table.joined([*distinct, piece.targets]))]

    cells, draws = table.joined(pieces), np.concatenate(drawn)
    rate = min(rate, MOST_ROWS / rows)  # Only now are the rows counted.
    cells = replace(cells, frame=cells.frame.filter(kept := draws[:, 0] < rate).rechunk())
    every = table.joined([replace(cells, frame=cells.frame[list(targets)]), *distinct])
    return Sample(cells, draws[kept], rate, rows, every)


def detached(values: pl.Series) -> pl.Series:
    """Copy the text of chosen cells, which would otherwise keep their partition in memory."""
    return values + "" if values.dtype == pl.String else values


def _sample_partition(targets: list[str], seed: int, rate: float, cells: Cells, at: int) -> Sample:
    draws = draws_for(seed, at, rows := cells.frame.height)
    chosen = np.flatnonzero(draws[:, 0] < rate)
    sample = replace(cells, frame=pl.DataFrame([detached(each[chosen]) for each in cells.frame]))
    own = replace(cells, frame=cells.frame[targets], notes=())
    return Sample(sample, draws[chosen], rate, rows, _distinct(own))


def _distinct(cells: Cells) -> Cells:
    frame = cells.frame.unique(maintain_order=True).head(_MOST_DISTINCT)
    return replace(cells, frame=pl.DataFrame([detached(each) for each in frame]))
