"""A table's columns as a network's inputs.

A column gives one or more *signals*, each a float64 number a row. A signal gives groups of
*features*, each group one formula of the centred signal. Formulas are expressions, so ONNX and SQL
encode exactly as NumPy does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Literal

import numpy as np
import polars as pl

from clearprop.columns.schema import Column
from clearprop.core.arrays import Array
from clearprop.core.expression import Expr, maximum, minimum, sqrt, variable, where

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

_BLOCK_CELLS, _PIECE_CELLS = 2**19, 2**16
"""Inputs that are made together, and that a formula takes at once. Both stay in the cache."""
_SPAN_CELLS = 2**22
"""Signals' numbers that are held at once."""
_FEW_CELLS = 2000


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

    @cached_property
    def lookup(self) -> dict[str | None, float]:
        return {None: np.nan, **dict(zip(self.keys, self.values, strict=True))}

    def numbers(self, cells: pl.Series) -> Array:
        """(rows,) float64, NaN where missing, from a column as `convert_column` gives it."""
        if self.part == "lookup":
            if len(cells) < _FEW_CELLS + len(self.keys):  # Polars would index the keys anew.
                values = map(self.lookup.get, cells.to_list(), repeat(self.otherwise))
                return np.fromiter(values, float, len(cells))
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
        return _centred(numbers, self.centre, self.scale)


def _centred(numbers: Array, centre: Array | float, scale: Array | float) -> Array:
    with np.errstate(over="ignore"):
        return np.clip((numbers - centre) / scale, -FARTHEST, FARTHEST)


class Expansion:
    """From signals to their features. A formula takes many signals at once, so one row is quick."""

    def __init__(self, signals: Sequence[Signal]) -> None:
        self._centres, self._scales = np.array([(s.centre, s.scale) for s in signals]).T[..., None]
        features: dict[str, list[tuple[int, int, float, float]]] = {}
        self.width = 0
        for source, signal in enumerate(signals):
            for group in signal.features:
                for pair in zip(group.starts, group.slopes or repeat(0.0), strict=False):
                    features.setdefault(group.formula, []).append((self.width, source, *pair))
                    self.width += 1
        self._features = {
            name: [np.array(field) for field in zip(*own, strict=True)]
            for name, own in features.items()
        }

    def encode(self, numbers: Array, out: Array) -> None:
        """Fill `out`, (rows, width), from the (signals, rows) `numbers`."""
        for rows in self.blocks(len(out)):
            self.expand(_centred(numbers[:, rows], self._centres, self._scales), out[rows])

    def blocks(self, rows: int) -> list[slice]:
        step = max(_BLOCK_CELLS // self.width, 64) | 1  # A power of two would transpose slowly.
        return [slice(first, first + step) for first in range(0, rows, step)]

    def expand(self, centred: Array, out: Array) -> None:
        """Fill `out`, (rows, width), from `centred`, (signals, rows), and in its precision."""
        absent, step = np.isnan(centred), max(_PIECE_CELLS // len(out), 1)
        centred = np.where(absent, 0, centred)
        features = np.empty(out.shape[::-1], out.dtype)  # On its side, NumPy's loops are long.
        for name, fields in self._features.items():
            for first in range(0, len(fields[0]), step):
                places, sources, starts, slopes = (each[first : first + step] for each in fields)
                features[places] = FORMULAS[name](
                    x=centred[sources],
                    missing=absent[sources],
                    start=starts[:, None].astype(centred.dtype),
                    slope=slopes[:, None].astype(centred.dtype),
                )
        out[:] = features.T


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
    def expansion(self) -> Expansion:
        return Expansion(self.signals)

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

    def encode(self, columns: Sequence[pl.Series], own: Mapping[int, Array] | None = None) -> Array:
        """(rows, width) float32, from each of `self.columns` as `convert_column` gives it.

        `own` has numbers to take in place of some signals'.
        """
        inputs = np.empty((len(columns[0]), self.width), np.float32)
        step = max(_SPAN_CELLS // len(self.signals), 2048)
        for first in range(0, len(inputs), step):
            rows = slice(first, first + step)
            cells = columns if len(inputs) <= step else [each[rows] for each in columns]
            numbers = [
                own[at][rows] if own and at in own else signal.numbers(cells[signal.column])
                for at, signal in enumerate(self.signals)
            ]
            self.expansion.encode(np.array(numbers), inputs[rows])
        return inputs
