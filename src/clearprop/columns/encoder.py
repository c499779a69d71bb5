"""A table's columns as a network's inputs.

A column gives one or more *signals*, each a float64 number a row. A signal gives groups of
*features*, each group one formula of the centred signal. Formulas are expressions, so ONNX and SQL
encode exactly as NumPy does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from clearprop.columns.schema import Column
from clearprop.core.arrays import Array
from clearprop.core.features import CENTRED, Features
from clearprop.cpu.encoding import Encoding
from clearprop.io.coded import Coded

Part = Literal["value", "lookup", "month", "day", "weekday", "hour"]
type Values = pl.Series | Coded
"""A column as `convert_column` gives it. A column of categories may also be its coded keys."""


def date_part(part: Part, seconds: Any, floor: Callable[[Any], Any]) -> Any:
    """In plain arithmetic, which serves for a number, an array, ONNX and SQL alike."""

    def remainder(number: Any, divisor: int) -> Any:
        return number - divisor * floor(number / divisor)

    if part == "hour":
        return remainder(floor(seconds / 3600), 24)
    days = floor(seconds / 86_400)
    if part == "weekday":
        return remainder(days + 3, 7) + 1
    # Counted from 1 March of the year 0, leap days come last in each cycle of the calendar.
    in_century = floor(remainder(4 * (days + 719_468) + 3, 146_097) / 4)
    fifths = 5 * floor(remainder(4 * in_century + 3, 1461) / 4) + 2
    if part == "month":
        return remainder(floor(fifths / 153) + 2, 12) + 1
    return floor(remainder(fifths, 153) / 5) + 1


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
    bounds: tuple[float, ...] = ()
    """A value below the first or above the second is far from those of training."""
    unusual_share: float = 1.0
    """Of training's rows: those beyond the bounds, or of a category that is not among the keys."""

    @property
    def width(self) -> int:
        return sum(len(group.starts) for group in self.features)

    @cached_property
    def lookup(self) -> dict[str | None, float]:
        return {None: np.nan, **dict(zip(self.keys, self.values, strict=True))}

    def numbers(self, cells: Values) -> Array:
        """(rows,) float64, NaN where missing."""
        if self.part == "lookup":
            keys = cells if isinstance(cells, Coded) else Coded.of(cells)
            return keys.map(lambda key: self.lookup.get(key, self.otherwise)).array()
        assert isinstance(cells, pl.Series)
        numbers: Array = cells.to_physical().cast(pl.Float64).to_numpy()
        if not cells.dtype.is_temporal():
            return numbers
        if self.part == "value":
            return numbers / 1e6
        return np.asarray(date_part(self.part, numbers / 1e6, np.floor))

    def centred(self, numbers: Array) -> Array:
        return CENTRED(x=numbers, centre=self.centre, scale=self.scale)

    def unusual(self, numbers: Array) -> Array:
        """(rows,): which of its numbers are unlike training's."""
        if self.part == "lookup":
            return np.asarray(numbers == self.otherwise)
        low, high = self.bounds or (-np.inf, np.inf)
        return np.asarray((numbers < low) | (numbers > high))


@dataclass(frozen=True)
class Encoder:
    """The inputs are the signals' features, in order."""

    columns: tuple[Column, ...]
    """The columns that a table must have. Those that teach nothing are not among them."""
    signals: tuple[Signal, ...]

    @cached_property
    def width(self) -> int:
        return sum(signal.width for signal in self.signals)

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding((each.centre, each.scale, each.features) for each in self.signals)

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

    def numbers(self, columns: Sequence[Values]) -> list[Array]:
        """Each signal's (rows,) numbers, from the values of `self.columns`."""
        return [signal.numbers(columns[signal.column]) for signal in self.signals]

    def encode(self, columns: Sequence[Values]) -> Array:
        """(rows, width) float32. Training and prediction have no need of this matrix."""
        return self.encoding.rows(self.numbers(columns)).dense(self.encoding.order.argsort())
