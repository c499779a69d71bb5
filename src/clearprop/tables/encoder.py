"""A table's columns as a network's inputs.

A column gives one or more *signals*, each a float64 number a row. A signal gives groups of
*features*, each group one formula of the centred signal. Formulas are expressions, so ONNX and SQL
encode exactly as NumPy does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.core.expression import Expr, maximum, minimum, sqrt, variable, where
from clearprop.tables.columns import Column

x, missing, start, slope = map(variable, ["x", "missing", "start", "slope"])

FORMULAS: dict[str, Expr] = {
    # Nearly x in the bulk, and never beyond ±3, so outliers do no harm.
    "smooth": x / sqrt(1 + x * x * (1 / 9)),
    # What "smooth" flattens, for a column whose long tail holds real values.
    "tails": minimum(maximum(x * slope, -6), 6),
    # Steps between quantiles, with which a network can draw sharp thresholds as trees do.
    "ramps": 0.5 * minimum(maximum((x - start) * slope, 0), 1) - 0.25,
    "one_hot": where(abs(x - start) < 0.5, 1, 0),
    "missing": missing,
}
"""`x` is the centred signal, or 0 where `missing` is 1. `start` and `slope` vary by feature."""

FARTHEST = 1e6
"""The centred signal is clipped to plus or minus this, so that no target can overflow."""

Part = Literal["value", "lookup", "month", "day", "weekday", "hour"]

_CHUNK_CELLS = 2**18


@dataclass(frozen=True)
class Features:
    formula: str
    """A key of `FORMULAS`."""
    starts: tuple[float, ...] = (0.0,)
    """One for each feature."""
    slopes: tuple[float, ...] = ()


@dataclass(frozen=True)
class Signal:
    """A number drawn from a column. Centred, it is (number − centre) / scale, in float64.

    "value" is a number as it is, a boolean as 0 or 1, and a date as seconds since 1970 in UTC.
    A date's parts are "month" and "day" (from 1), "weekday" (Monday is 1) and "hour" (from 0).
    "lookup" is `values[i]` for the category `keys[i]`, and `otherwise` for any other category.
    A missing cell gives a missing signal.
    """

    column: int
    """Its index in `Encoder.columns`."""
    part: Part
    features: tuple[Features, ...] = ()
    centre: float = 0.0
    scale: float = 1.0
    keys: tuple[str, ...] = ()
    values: tuple[float, ...] = ()
    otherwise: float = 0.0

    @property
    def width(self) -> int:
        return sum(len(group.starts) for group in self.features)

    def numbers(self, cells: pl.Series) -> Array:
        """(rows,) float64, NaN where missing, from a column as `convert_column` gives it."""
        if self.part == "lookup":
            found = cells.replace_strict(
                self.keys, self.values, default=self.otherwise, return_dtype=pl.Float64
            )
            cells = found.set(cells.is_null(), None) if cells.has_nulls() else found
        elif self.part != "value":
            cells = getattr(cells.dt, self.part)()
        elif cells.dtype.is_temporal():
            cells = cells.dt.epoch("us") / 1e6
        return cells.cast(pl.Float64).to_numpy()

    def centred(self, numbers: Array) -> Array:
        with np.errstate(over="ignore"):
            return ((numbers - self.centre) / self.scale).clip(-FARTHEST, FARTHEST)

    def encode(self, numbers: Array, out: Array) -> None:
        """Fill `out`, (rows, width), from the signal's `numbers`."""
        step = max(_CHUNK_CELLS // self.width, 1)
        for first in range(0, len(numbers), step):
            self.expand(self.centred(numbers[first : first + step]), out[first : first + step])

    def expand(self, centred: Array, out: Array) -> None:
        """Fill `out`, (rows, width), from the `centred` signal and in its precision."""
        absent, at = np.isnan(centred), 0
        centred = np.where(absent, 0, centred)
        for group in self.features:  # Features by rows, so that NumPy's loops are long.
            starts, slopes = (
                np.array(each, centred.dtype)[:, None] for each in (group.starts, group.slopes)
            )
            values = FORMULAS[group.formula](x=centred, missing=absent, start=starts, slope=slopes)
            out[:, at : at + len(starts)] = np.atleast_2d(values).T
            at += len(starts)


@dataclass(frozen=True)
class Encoder:
    """The inputs are the signals' features, in order."""

    columns: tuple[Column, ...]
    """The columns that a table must have. Those that teach nothing are not among them."""
    signals: tuple[Signal, ...]

    @property
    def width(self) -> int:
        return sum(signal.width for signal in self.signals)

    @property
    def sources(self) -> Array:
        """(width,): the index of the column that each input comes from."""
        widths = [signal.width for signal in self.signals]
        return np.repeat([signal.column for signal in self.signals], widths)

    @property
    def formulas(self) -> list[str]:
        """The name of each input's formula."""
        groups = [group for signal in self.signals for group in signal.features]
        return [group.formula for group in groups for _ in group.starts]

    @property
    def names(self) -> list[str]:
        """A name for each input, such as "age", "age > 37" or "city = oslo"."""
        return [name for signal in self.signals for name in self._names(signal)]

    def _names(self, signal: Signal) -> list[str]:
        name, names = self.columns[signal.column].name, []
        if signal.part not in ("value", "lookup"):
            name = f"{name} ({signal.part})"
        elif signal.part == "lookup" and signal.features[0].formula != "one_hot":
            name = f"{name} (score)"
        for group in signal.features:
            points = [at * signal.scale + signal.centre for at in group.starts]
            if group.formula == "one_hot":
                names += [f"{name} = {key}" for key in signal.keys or map("{:g}".format, points)]
            elif group.formula == "ramps":
                names += [f"{name} > {point:.4g}" for point in points]
            else:
                names.append(name if group.formula == "smooth" else f"{name} {group.formula}")
        return names

    def encode(self, columns: Sequence[pl.Series]) -> Array:
        """(rows, width) float32, from each of `self.columns` as `convert_column` gives it."""
        inputs, at = np.empty((len(columns[0]), self.width), np.float32), 0
        for signal in self.signals:
            signal.encode(signal.numbers(columns[signal.column]), inputs[:, at : at + signal.width])
            at += signal.width
        return inputs
