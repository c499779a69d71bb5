"""A lazy table with its targets, weights and groups beside it, so that all are read together."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.frames import as_array, frame_cells
from clearprop.io.opening import is_lazy, open_table
from clearprop.io.table import Table
from clearprop.training.cluster import current_client

Names = list[str]


class Joined(NamedTuple):
    table: Cells | Table
    columns: dict[str, Names]
    """The columns that hold each argument that was given."""


def join(X: Any, arguments: dict[str, Any], day_first: bool | None) -> Joined:
    """Each argument is None, a column's name, a lazy column or frame, or an array."""
    if is_lazy(X):
        current_client()  # It limits Polars' threads on the workers, before they read anything.
    columns: dict[str, Names] = {}
    for argument, values in arguments.items():
        if isinstance(values, str):
            columns[argument] = [values]
        elif values is not None and is_lazy(X):
            X, columns[argument] = (_polars if isinstance(X, pl.LazyFrame) else _dask)(
                X, argument, values
            )
    try:
        options = ReadOptions(day_first=day_first)
        opened = open_table(X, options) if is_lazy(X) else Table.of(frame_cells(X, day_first))
    except pl.exceptions.ShapeError:
        raise ValueError(f"X and {' and '.join(columns)} must have the same rows.") from None
    table, known = opened if opened.streamed else opened.whole(), opened.header
    return Joined(table, {at: [known.series(n).name for n in own] for at, own in columns.items()})


def separate(joined: Joined, arguments: dict[str, Any]) -> tuple[Cells, dict[str, Any]]:
    """A small table's own cells, and the arguments with those that were lazy now in memory."""
    cells, held = joined.table, dict(arguments)
    assert isinstance(cells, Cells)
    for argument, names in joined.columns.items():
        if isinstance(given := arguments[argument], str) or _is_deferred(given):
            frame = cells.frame[names]
            frame.columns = target_names(given) or names
            held[argument] = frame.to_series() if is_flat(given, names) else frame
    taken = [name for names in joined.columns.values() for name in names]
    return replace(cells, frame=cells.frame.drop(taken)), held


def target_names(y: Any) -> Names:
    """The names of a series or a frame, if they are text."""
    if isinstance(y, str | pl.Expr):
        return [y if isinstance(y, str) else y.meta.output_name()]
    if isinstance(y, pl.LazyFrame):
        return y.collect_schema().names()
    names = list(getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)])))
    return names if all(isinstance(name, str) and name for name in names) else []


def is_flat(y: Any, names: Names) -> bool:
    """Whether y counts as (rows,). A LazyFrame of one column does, as Polars has no lazy series."""
    return len(names) == 1 and (isinstance(y, str | pl.Expr | pl.LazyFrame) or np.ndim(y) == 1)


def _is_deferred(values: Any) -> bool:
    return isinstance(values, pl.Expr | pl.LazyFrame) or hasattr(values, "dask")


def _private(argument: str, count: int) -> Names:
    return [f"<{argument} {at}>" for at in range(count)]


def _matrix(argument: str, values: Any) -> Any:
    array = as_array(values.toarray() if hasattr(values, "toarray") else values)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"{argument} cannot have the shape {array.shape}.")
    return array.reshape(len(array), -1)


def _polars(X: pl.LazyFrame, argument: str, values: Any) -> tuple[pl.LazyFrame, Names]:
    if isinstance(values, pl.Expr):
        return X.with_columns(values.alias(name := _private(argument, 1)[0])), [name]
    if not isinstance(values, pl.LazyFrame):
        values = pl.LazyFrame(frame_cells(_matrix(argument, values)).frame)
    own = values.collect_schema().names()
    names = _private(argument, len(own))
    beside = values.rename(dict(zip(own, names, strict=True)))
    return pl.concat([X, beside], how="horizontal"), names


def _dask(X: Any, argument: str, values: Any) -> tuple[Any, Names]:
    """Rows are matched by position, as scikit-learn matches them, and never by their index."""
    import dask.array as da
    import dask.dataframe as dd

    if not isinstance(values, dd.Series | dd.DataFrame):
        lengths = tuple(X.map_partitions(len).compute())
        array = (
            values if isinstance(values, da.Array) else da.from_array(_matrix(argument, values), -1)
        )
        array = array.compute_chunk_sizes() if np.isnan(array.shape[0]) else array
        if len(array) != sum(lengths):
            raise ValueError(f"X has {sum(lengths)} rows, but {argument} has {len(array)}.")
        values = dd.from_dask_array(array.reshape(len(array), -1).rechunk((lengths, -1)))
    values = values.to_frame() if isinstance(values, dd.Series) else values
    if values.npartitions != X.npartitions:
        raise ValueError(f"X has {X.npartitions} partitions, and {argument} must have the same.")
    names = _private(argument, len(values.columns))
    meta = _beside(X._meta, values._meta, names, argument)
    beside = X.map_partitions(_beside, values, names, argument, meta=meta, align_dataframes=False)
    return beside, names


def _beside(partition: Any, values: Any, names: Names, argument: str) -> Any:
    if len(values) != len(partition):
        raise ValueError(
            f"a partition of X has {len(partition)} rows, and of {argument} {len(values)}"
        )
    return partition.assign(**{name: values.iloc[:, at].array for at, name in enumerate(names)})
