"""A table model's outputs for anything that holds rows. Dicts of cells need no data frame."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from clearprop.columns.encoder import Signal, date_part
from clearprop.columns.novelty import MANY, Novelty
from clearprop.columns.schema import Column
from clearprop.core.arrays import Array
from clearprop.core.dataset import is_records
from clearprop.io.cells import ReadOptions
from clearprop.io.forks import is_forked, safe_from_fork
from clearprop.io.frames import few_records
from clearprop.io.names import find_column
from clearprop.io.opening import open_table
from clearprop.io.spellings import dates, numbers
from clearprop.io.table import Table
from clearprop.model import Model
from clearprop.tabular.prediction import options_for, predict_table

_AMBIGUOUS, _CURRENCY = re.compile(numbers.AMBIGUOUS), re.compile(numbers.CURRENCY)
_MOST_IN_A_FORK = 100_000
_REMEMBERED = 4096
"""The spellings of a column's categories whose signals are kept."""

type CellReader = Callable[[Any, bool], Sequence[float]]
"""From a cell, and whether it has only training to go by, to the numbers of its signals."""


class _NeedsTableError(Exception):
    """A cell has a fault to report, or a spelling that the other rows may settle."""


class TableServer:
    """Predicts for one model. Threads may share it."""

    def __init__(self, model: Model) -> None:
        assert model.encoder is not None
        self.model, self._encoder = model, model.encoder
        self._names = [column.name for column in model.encoder.columns]
        self._by_position = [name for name in model.input_names if name not in model.target.names]
        own: list[list[Signal]] = [[] for _ in self._names]
        for signal in model.encoder.signals:
            own[signal.column].append(signal)
        self._readers = list(map(_cell_reader, model.encoder.columns, own, strict=True))
        sources = [signal.column for signal in model.encoder.signals]
        self._in_order = sources == sorted(sources)
        self._keys_among = lru_cache(64)(self._find_keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return TableServer, (self.model,)

    def outputs(
        self,
        X: Any,
        day_first: bool | None = None,
        threads: int | None = None,
        opened: Callable[[Any, ReadOptions], Table] = open_table,
    ) -> Array:
        """`Model.outputs` for a dict, a list of dicts, or anything that `opened` takes."""
        records: Any = [X] if isinstance(X, Mapping) else X
        if not is_records(records):  # A forked process must do without Polars, or start another.
            records = few_records(X, _MOST_IN_A_FORK if is_forked() else MANY, self._by_position)
        if records and self._in_order:
            try:
                return self._record_outputs(records, day_first, threads)
            except _NeedsTableError:
                pass
        options = options_for(self.model, ReadOptions(day_first=day_first))
        return _table_outputs(self.model, X, options, threads, opened)

    def _record_outputs(
        self, records: Sequence[Mapping[Any, Any]], day_first: bool | None, threads: int | None
    ) -> Array:
        model = self.model
        if len(records) == 1:
            row = self._signals(records[0], day_first is None)
            return model.finished(model.table_predictor.one_row(row))
        signals = list(np.array([self._signals(each, False) for each in records]).T.copy())
        if len(records) >= MANY:
            (novelty := Novelty()).add(self._encoder, signals)
            novelty.report()
        return model.table_outputs(signals, threads)

    def _signals(self, record: Mapping[Any, Any], alone: bool) -> list[float]:
        if not isinstance(record, Mapping):
            raise _NeedsTableError
        signals: list[float] = []
        for key, read in zip(self._keys_among(tuple(record)), self._readers, strict=True):
            signals += read(record[key], alone)
        return signals

    def _find_keys(self, keys: tuple[Any, ...]) -> list[Any]:
        by_text = {str(key): key for key in keys}
        try:
            return [by_text[n if n in by_text else find_column([*by_text], n)] for n in self._names]
        except ValueError:
            raise _NeedsTableError from None


@safe_from_fork
def _table_outputs(
    model: Model,
    X: Any,
    options: ReadOptions,
    threads: int | None,
    opened: Callable[[Any, ReadOptions], Table],
) -> Array:
    pieces = [outputs for _, outputs in predict_table(model, opened(X, options), threads)]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _cell_reader(column: Column, signals: Sequence[Signal]) -> CellReader:
    missing, parts = [math.nan] * len(signals), [signal.part for signal in signals]

    @lru_cache(_REMEMBERED)
    def looked_up(text: str) -> Sequence[float]:
        return [signal.lookup.get(column.key(text), signal.otherwise) for signal in signals]

    def category(cell: Any, alone: bool) -> Sequence[float]:
        return missing if cell is None else looked_up(cell if type(cell) is str else _text(cell))

    def parsed(cell: Any, alone: bool) -> float:
        if cell is None:
            return math.nan
        text = _text(cell)
        if not alone and _depends_on_others(column, text):
            raise _NeedsTableError
        if (value := column.value(text)) is None:
            raise _NeedsTableError
        return value

    def number(cell: Any, alone: bool) -> Sequence[float]:
        if type(cell) is not float and not isinstance(cell, int | Real | Decimal):
            cell = cell.total_seconds() if isinstance(cell, timedelta) else parsed(cell, alone)
        if isinstance(cell, np.timedelta64) or abs(cell := float(cell)) == math.inf:
            raise _NeedsTableError
        return [cell] * len(parts)

    def boolean(cell: Any, alone: bool) -> Sequence[float]:
        return [parsed(cell, alone)] * len(parts)

    def date(cell: Any, alone: bool) -> Sequence[float]:
        if math.isnan(seconds := parsed(cell, alone) / 1e6):
            return missing
        return [seconds if p == "value" else date_part(p, seconds, math.floor) for p in parts]

    return {"category": category, "number": number, "boolean": boolean, "date": date}[column.kind]


def _text(cell: Any) -> str:
    if isinstance(cell, list | tuple | dict | np.ndarray | bytes):
        raise _NeedsTableError
    return str(cell)


def _depends_on_others(column: Column, text: str) -> bool:
    if column.kind == "date":
        return bool(re.match(dates.EITHER_ORDER, text))
    return bool(_AMBIGUOUS.match(text) or (not column.unit and _CURRENCY.search(text)))
