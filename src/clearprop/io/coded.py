"""A column as its distinct cells and a code for each row, so that each cell is read only once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from clearprop.core.arrays import Array

_FEW_ROWS = 32
"""Reading these one by one is quicker than finding their repeats."""


@dataclass(frozen=True, eq=False)
class Coded:
    codes: Array
    """(rows,) indices into `cells`."""
    cells: list[Any]
    """None is missing. Some may be alike, and some may be in no row."""

    @classmethod
    def of(cls, series: pl.Series) -> Coded:
        """Cells of any type, as text."""
        if len(series) <= _FEW_ROWS:
            return cls(np.arange(len(series)), flattened(series).cast(pl.String).to_list())
        if isinstance(series.dtype, pl.Enum) and len(series.dtype.categories) < len(series):
            cells = [*series.dtype.categories, None]
            return cls(_codes(series, len(cells) - 1), cells)
        if series.dtype != pl.Categorical:
            series = flattened(series).cast(pl.String).cast(pl.Categorical)
        codes = _codes(series, -1)  # All of a process's categories share one numbering.
        firsts = np.full(codes.max() + 2, -1)
        firsts[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
        rows = np.sort(firsts[firsts >= 0])
        firsts[codes[rows]] = np.arange(len(rows))
        return cls(firsts[codes], series.gather(rows).to_list())

    def __len__(self) -> int:
        return len(self.codes)

    def gather(self, rows: Array | slice) -> Coded:
        return Coded(self.codes[rows], self.cells)

    def map(self, read: Callable[[Any], Any]) -> Coded:
        """Missing cells stay missing."""
        return Coded(self.codes, [cell if cell is None else read(cell) for cell in self.cells])

    def counts(self) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        rows = np.bincount(self.codes, minlength=len(self.cells)).tolist()
        for cell, count in zip(self.cells, rows, strict=True):
            counts[cell] += count
        return +counts

    def array(self, dtype: Any = float) -> Array:
        """(rows,). Among floats, None becomes NaN."""
        return np.array(self.cells, dtype).take(self.codes)

    def series(self, name: str, dtype: Any) -> pl.Series:
        return pl.Series(name, self.cells, dtype).gather(self.codes)


def flattened(series: pl.Series) -> pl.Series:
    """The series in a type that can be cast to text: times and durations become seconds."""
    if series.dtype == pl.Time:
        return series.cast(pl.Int64) / 1e9
    return series.dt.total_seconds(fractional=True) if series.dtype == pl.Duration else series


def _codes(series: pl.Series, missing: int) -> Array:
    codes = series.to_physical().cast(pl.Int64)
    return (codes.fill_null(missing) if codes.has_nulls() else codes).to_numpy()
