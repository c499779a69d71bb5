"""The first pass: a sample drawn evenly from all the rows, and the targets' distinct cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.io.cells import Cells
from clearprop.io.table import Table
from clearprop.recipe.options import MAX_CLASSES, FitOptions
from clearprop.streaming.crews import Crew, crew_for

MOST_ROWS, FEWEST_ROWS = 200_000, 20_000
SAMPLE_BYTES = 2**26
"""A wide table's sample may take three times as much, to reach the fewest rows."""
_MOST_DISTINCT = 2 * MAX_CLASSES
"""Some may be other spellings of one label."""


@dataclass(frozen=True)
class Survey:
    parts: Table
    crew: Crew
    seed: int
    rows: int
    rate: float
    """The rows whose first draw is below it are in the sample."""
    cells: Cells
    """The sample."""
    draws: Array
    """(2, sampled rows)."""
    targets: Cells
    """The sample's target columns, and under them every distinct cell that the table has there."""


def draws_for(seed: int, part: int, rows: int) -> Array:
    """(2, rows) uniform numbers that are the same in every pass: to sample by, and to split by."""
    return np.random.default_rng([seed, part]).random((2, rows))


def survey(parts: Table, targets: Sequence[str], options: FitOptions) -> Survey:
    seed, crew = options.seed, crew_for(options.device, options.threads)
    wanted = np.clip(8 * FEWEST_ROWS * parts.header.frame.width, SAMPLE_BYTES, 3 * SAMPLE_BYTES)
    rate, rows = min(float(wanted) / parts.size, 1.0), 0
    samples, drawn = [], []
    distinct: list[Cells] = []
    for count, sample, draws, own in crew.map(partial(_look, list(targets), seed, rate), parts):
        rows += count
        samples.append(sample)
        drawn.append(draws)
        if not distinct or distinct[0].frame.height < _MOST_DISTINCT:
            distinct = [_distinct(parts.joined([*distinct, own]))]

    cells, draws = parts.joined(samples), np.hstack(drawn)
    rate = min(rate, MOST_ROWS / rows)  # Only now are the rows counted.
    cells = replace(cells, frame=cells.frame.filter(kept := draws[0] < rate).rechunk())
    every = parts.joined([replace(cells, frame=cells.frame[list(targets)]), *distinct])
    return Survey(parts, crew, seed, rows, rate, cells, draws[:, kept], every)


def _look(
    targets: list[str], seed: int, rate: float, cells: Cells, at: int
) -> tuple[int, Cells, Array, Cells]:
    draws = draws_for(seed, at, rows := cells.frame.height)
    chosen = np.flatnonzero(draws[0] < rate)
    sample = replace(cells, frame=pl.DataFrame([apart(each[chosen]) for each in cells.frame]))
    own = replace(cells, frame=cells.frame[targets], notes=())
    return rows, sample, draws[:, chosen], _distinct(own)


def _distinct(cells: Cells) -> Cells:
    frame = cells.frame.unique(maintain_order=True).head(_MOST_DISTINCT)
    return replace(cells, frame=pl.DataFrame([apart(each) for each in frame]))


def apart(values: pl.Series) -> pl.Series:
    """Some cells with text of their own. They would keep all their part's text in memory."""
    return values + "" if values.dtype == pl.String else values
