"""A table in memory as `Cells`: a pandas, Polars or Arrow frame, an array, or a list of rows."""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.core.dataset import is_records
from clearprop.core.messages import InputError
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.limits import check_width
from clearprop.io.names import feature_name, unique_names
from clearprop.io.spellings.dates import fixed_zone, is_zone
from clearprop.io.spellings.numbers import AMBIGUOUS


def frame_cells(table: Any, day_first: bool | None = None, wanted: Sequence[str] = ()) -> Cells:
    """Columns that have no names, or only 0, 1, 2, ..., become `feature_0`, `feature_1`, ...

    If all the `wanted` names are there, other columns are not read, and hold nothing.
    """
    if hasattr(table, "tocsr"):
        raise InputError(
            "Sparse input is not supported here. Use `toarray()`, or an MLP estimator."
        )
    frame = nw.from_native(table, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    given: list[Any] = []
    read: Callable[[Any], pl.Series] = _from_array
    if isinstance(table, Mapping) or is_records(table):
        given, sources = _record_columns([table] if isinstance(table, Mapping) else table)
        read = _from_objects
    elif not isinstance(frame, nw.DataFrame):
        sources = list(_matrix(table).T)
    elif frame.implementation.is_pandas_like():  # Polars would need pyarrow, and pure columns.
        given, sources = frame.columns, [column for _, column in frame.to_native().items()]
        read = _from_pandas
    else:
        given, sources, read = frame.columns, frame.to_polars().get_columns(), lambda each: each
    check_width(len(sources))
    named = bool(given) and given != list(range(len(given)))
    names = unique_names(map(str, given)) if named else list(map(feature_name, range(len(sources))))
    needed = set(wanted) if wanted and set(wanted) <= set(names) else set(names)
    columns = {
        name: read(source) if name in needed else pl.Series().extend_constant(None, len(source))
        for name, source in zip(names, sources, strict=True)
    }
    return Cells(pl.DataFrame(columns), ReadOptions(header=named, day_first=day_first))


def few_records(table: Any, limit: int, names: Sequence[str]) -> list[dict[Any, Any]] | None:
    """As dicts, the rows of a frame or a matrix with under `limit`. A matrix has the `names`."""
    if (
        type(table) is np.ndarray
        and table.dtype.kind in "biuf"
        and table.shape[1:] == (len(names),)
    ):
        return [dict(zip(names, row, strict=True)) for row in table] if len(table) < limit else None
    if isinstance(table, pl.DataFrame):
        return table.to_dicts() if table.height < limit else None
    if type(table).__module__.partition(".")[0] != "pandas" or getattr(table, "ndim", 0) != 2:
        return None
    if len(table) >= limit or not table.columns.is_unique:
        return None
    keys = table.columns.tolist()
    return [dict(zip(keys, row, strict=True)) for row in table.to_numpy(object).tolist()]


def as_array(values: Any) -> Array:
    """Like `np.asarray`, but numbers in a list beside text stay numbers."""
    array = np.asarray(values)
    spelt = array.dtype.kind == "U" and isinstance(values, list | tuple)
    if np.ma.is_masked(values):
        return np.where(values.mask, None, array)  # type: ignore[call-overload, no-any-return]
    return np.array(values, object) if spelt else array


def missing_in(array: Array) -> Array:
    """The mask of its missing values."""
    found = np.frompyfunc(_is_missing, 1, 1)(array) if array.dtype == object else array != array
    return np.asarray(found, bool)


def _is_missing(value: object) -> bool:
    """None, NaN, NaT, and pandas' NA, which is neither equal nor unequal to itself."""
    same: object = value == value
    return value is None or same is False or same is np.False_ or type(value).__name__ == "NAType"


def _record_columns(records: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The keys, and each one's cells. A record that lacks a key has a missing cell."""
    for record in records:
        if not isinstance(record, Mapping):
            raise InputError(f"Every row must be a dict of cells, not a {type(record).__name__}.")
        for key, cell in record.items():
            if isinstance(cell, list | tuple | dict | np.ndarray):
                raise InputError(f"A dict is one row, so {key!r} must be one cell, not several.")
    keys = list(dict.fromkeys(key for record in records for key in record))
    return keys, [[record.get(key) for record in records] for key in keys]


def _matrix(table: Any) -> Array:
    array = as_array(table)
    if array.ndim != 2:
        raise InputError(
            f"Expected a table of rows and columns, not a {array.ndim}D array. Reshape your data: "
            "`reshape(-1, 1)` makes one column, and `reshape(1, -1)` one row."
        )
    check_width(array.shape[1])
    return array


def _from_pandas(native: Any) -> pl.Series:
    if isinstance(native.dtype, np.dtype):
        return _from_array(native.to_numpy())
    column = nw.from_native(native, series_only=True)
    if (dtype := column.dtype) == nw.Datetime:
        utc = _from_array(column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy())
        offset = native.dtype.tz.utcoffset(None) if hasattr(native.dtype, "tz") else None
        zone = fixed_zone(offset) if offset is not None else getattr(dtype, "time_zone", None)
        return utc.cast(pl.Datetime("us", zone if not zone or is_zone(zone) else "UTC"))
    if dtype.is_numeric():
        numbers = native.to_numpy(float, na_value=np.nan)
        if not (dtype.is_integer() and (abs(numbers) >= 2**53).any()):
            return pl.Series(numbers)
    if dtype in (nw.Categorical, nw.Enum) and hasattr(native, "cat"):
        codes, distinct = native.array.codes, native.array.categories
    else:
        codes, distinct = native.array.factorize()
    cells = _from_objects([*distinct.tolist(), None])  # A missing cell's code is −1, the last.
    if dtype in (nw.Categorical, nw.Enum):
        cells = (text := cells.cast(pl.String)).cast(pl.Enum(text.drop_nulls().unique()))
    return cells.gather(codes)


def _from_array(array: Array) -> pl.Series:
    kind = array.dtype.kind
    if kind == "c":
        raise InputError("Complex data not supported.")
    if kind in "mM":
        return pl.Series(array.astype(f"{kind}8[us]"))
    if kind in "biuf":
        native = array.dtype.isnative and array.dtype.itemsize <= 8
        return pl.Series(array if native else array.astype(float))
    return _from_objects((array.astype(str) if kind == "S" else array).tolist())


def _from_objects(values: list[Any]) -> pl.Series:
    """Values of mixed types become text, which is then typed as a file's cells are."""
    types = set(map(type, values)) - {type(None)}
    if types - {str}:
        values = [None if _is_missing(value) else value for value in values]
        types = set(map(type, values)) - {type(None)}
    if types == {int} and all(abs(value or 0) < 2**63 for value in values):
        return pl.Series(values, dtype=pl.Int64)
    if float in types and types <= {int, float}:
        return pl.Series(np.array(values, float), nan_to_null=True)
    if types != {bool} and types - {str}:
        values = [None if value is None else _text(value) for value in values]
    return pl.Series(values, dtype=pl.Boolean if types == {bool} else pl.String)


def _text(value: object) -> str:
    """The number 1.234 gets a zero, so that no column can take its point for a thousands mark."""
    text = str(value.astype("m8[us]").item() if isinstance(value, np.timedelta64) else value)
    is_number = isinstance(value, float | np.floating | Decimal)
    return text + "0" if is_number and re.match(AMBIGUOUS, text) else text
