"""A table in memory as `Cells`: a pandas, Polars or Arrow frame, an array, or a list of rows."""

from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.core.messages import InputError
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.limits import check_width
from clearprop.io.names import feature_name, unique_names


def frame_cells(table: Any, day_first: bool | None = None) -> Cells:
    """Unless its names are all text, a table has no header: it has `feature_0`, `feature_1`, ..."""
    if hasattr(table, "tocsr"):
        raise InputError(
            "Sparse input is not supported here. Use `toarray()`, or an MLP estimator."
        )
    frame = nw.from_native(table, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if isinstance(frame, nw.DataFrame):
        check_width(len(given := frame.columns))
        if frame.implementation.is_pandas_like():  # Polars would need pyarrow, and pure columns.
            columns = [_from_pandas(column) for _, column in frame.to_native().items()]
        else:
            columns = frame.to_polars().get_columns()
    else:
        given, columns = [], [_from_array(column) for column in _matrix(table).T]
    named = bool(given) and all(isinstance(name, str) for name in given)
    names = unique_names(given) if named else map(feature_name, range(len(columns)))
    cells = pl.DataFrame(dict(zip(names, columns, strict=True)))
    return Cells(cells, ReadOptions(header=named, day_first=day_first))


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
        return _from_array(column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy())
    if dtype.is_numeric():
        return pl.Series(native.to_numpy(float, na_value=np.nan))
    codes, distinct = native.array.factorize()  # A missing cell's code is −1, the last.
    cells = _from_objects([*distinct.tolist(), None])
    if dtype in (nw.Categorical, nw.Enum):
        cells = cells.cast(pl.String).cast(pl.Categorical)
    return cells.gather(codes)


def _from_array(array: Array) -> pl.Series:
    kind = array.dtype.kind
    if kind == "c":
        raise InputError("Complex data not supported.")
    if kind in "mM":
        return pl.Series(array.astype(f"{kind}8[us]"))
    if kind in "biuf":
        native = array.dtype.isnative and array.dtype.itemsize <= 8
        return pl.Series(array if native else array.astype(float), nan_to_null=True)
    return _from_objects((array.astype(str) if kind == "S" else array).tolist())


def _from_objects(values: list[Any]) -> pl.Series:
    """Values of mixed types become text, which is then typed as a file's cells are."""
    types = set(map(type, values)) - {type(None)}
    if types - {str}:
        values = [None if _is_missing(value) else value for value in values]
        types = set(map(type, values)) - {type(None)}
    if types and types <= {int, float}:
        return pl.Series(np.array(values, float))
    if types != {bool} and types - {str}:
        values = [None if value is None else str(value) for value in values]
    return pl.Series(values, dtype=pl.Boolean if types == {bool} else pl.String)
