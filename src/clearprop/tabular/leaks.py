"""Finds the columns that give the target away, and would make a score too good to be true."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from clearprop.columns.profile import Unused
from clearprop.core.arrays import Array
from clearprop.core.messages import Note
from clearprop.io.coded import Coded

_FEWEST_ROWS, _SAMPLE, _MOST_CELLS = 20, 3000, 300_000
_YEARS = range(1800, 2101)


def counters_of_sorted(columns: Sequence[pl.Series], y: Array, sampled: float) -> dict[str, Unused]:
    """The columns that count the rows, if those are sorted by `y`. `sampled` is their share."""
    if len(y) < _FEWEST_ROWS or not _is_sorted(y):
        return {}
    reason = "counts the rows of a table that is sorted by the target"
    counters = [each.name for each in columns if _is_counter(each, sampled)]
    return {name: Unused(name, reason, is_id=True) for name in counters}


def report_leaks(columns: Sequence[pl.Series], y: Array) -> None:
    """Warn of each column in whose order nearly every row has the answer of the next."""
    size = np.clip(_MOST_CELLS // max(len(columns), 1), 300, _SAMPLE)
    rng = np.random.default_rng(0)
    rows = rng.choice(len(y), min(size, len(y)), replace=False)
    distinct, codes = np.unique(y := y[rows], axis=0, return_inverse=True)
    y = codes.ravel() if y.ndim == 1 or len(distinct) <= 20 else y / (abs(y).max(axis=0) + 1e-300)
    by_chance, labelled = _changes(y), y.ndim == 1
    needed = len(distinct) - 1 if labelled else 0  # Even sorted labels change this often.
    if np.any(y[1:] != y[:-1], axis=tuple(range(1, y.ndim))).sum() < _FEWEST_ROWS + 2 * needed:
        return
    for column in columns:
        cells = column.gather(rows)
        values = Coded.of(cells).codes if cells.dtype == pl.String else cells.to_physical()
        changes = _changes(y[np.argsort(np.asarray(values, float), kind="stable")])
        if changes - needed <= (0.02 if labelled else 0.002) * by_chance:
            Note(
                f"column {column.name!r} alone gives the target away; leave it out, unless it is "
                "known before the target is",
                column.name,
            ).warn()


def _changes(y: Array) -> float:
    """From each row to the next: how often the label changes, or the sum of the squared steps."""
    steps = np.diff(y, axis=0)
    return float(np.count_nonzero(steps) if y.ndim == 1 else np.square(steps).sum())


def _is_sorted(y: Array) -> bool:
    if y.ndim == 1:
        return _changes(y) < 1.5 * len(np.unique(y)) < len(y) / 3
    steps = np.diff(y[:, 0] / 2)
    # Sorted amounts rise by uneven steps. A formula of the counter rises smoothly.
    uneven = np.median(abs(np.diff(steps))) >= 0.3 * np.median(abs(steps))
    return bool(uneven and ((steps >= 0).all() or (steps <= 0).all()))


def _is_counter(cells: pl.Series, sampled: float) -> bool:
    if cells.dtype != pl.Float64 or cells.has_nulls():
        return False
    numbers = cells.to_numpy()
    if numbers[0] in _YEARS and numbers[-1] in _YEARS:
        return False
    steps = np.diff(numbers / 2) * (2 if numbers[-1] > numbers[0] else -2)
    regular = np.median(steps) <= 2 / sampled or steps.min() == steps.max()
    return bool((numbers % 1 == 0).all() and (steps > 0).all() and regular)
