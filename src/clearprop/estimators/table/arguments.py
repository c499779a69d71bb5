"""Puts the targets, weights, groups and times beside X, so that all are one table."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.io.cells import ReadOptions
from clearprop.io.frames import as_array, frame_cells
from clearprop.io.names import unique_names
from clearprop.io.opening import is_lazy, open_table
from clearprop.io.table import Table
from clearprop.parallel.cluster import current_client

type Names = list[str]


class Joined(NamedTuple):
    table: Table
    columns: dict[str, Names]
    """The columns that hold each argument that was given."""
    added: Names
    """Those of them that X did not have."""


def open_rows(X: Any, options: ReadOptions) -> Table:
    """As `open_table`, but an empty table is refused in the words that scikit-learn checks for."""
    table = open_table(X, options)
    if not table.streamed and (frame := table.whole().frame).is_empty():
        what, shape = "sample" if frame.width else "feature", getattr(X, "shape", frame.shape)
        raise ValueError(f"Found 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    return table


def join(X: Any, arguments: dict[str, Any], options: ReadOptions) -> Joined:
    """Each argument is None, a column's name, an array, or lazy if X is."""
    counts, given = {}, {at: each for at, each in arguments.items() if each is not None}
    beside = {at: each for at, each in given.items() if not isinstance(each, str)}
    if is_lazy(X):
        current_client()  # It limits Polars' threads on the workers, before they read anything.
        for argument, values in beside.items():
            add = _polars if isinstance(X, pl.LazyFrame) else _dask
            X, counts[argument] = add(X, argument, values)
    try:
        table = open_rows(X, options)
    except pl.exceptions.ShapeError:
        raise ValueError(f"X and {' and '.join(given)} must have the same rows.") from None
    for argument, values in () if is_lazy(X) else beside.items():
        table, counts[argument] = _in_memory(table, argument, values)

    added = table.header.frame.columns[table.header.frame.width - sum(counts.values()) :]
    rest = iter(added)
    columns = {at: [next(rest) for _ in range(count)] for at, count in counts.items()}
    columns |= {at: [table.header.series(given[at]).name] for at in given.keys() - beside}
    return Joined(table, columns, added)


def target_names(y: Any) -> Names:
    """The names of a series or a frame, if they are text."""
    if isinstance(y, str | pl.Expr):
        return [y if isinstance(y, str) else y.meta.output_name()]
    if isinstance(y, pl.LazyFrame):
        return y.collect_schema().names()
    names = list(getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)])))
    return names if all(isinstance(name, str) and name for name in names) else []


def is_deferred(values: Any) -> bool:
    """Whether it names a column of X or is lazy, so that its values are not at hand."""
    return isinstance(values, str | pl.Expr | pl.LazyFrame) or hasattr(values, "dask")


def as_columns(argument: str, values: Any) -> Array:
    """(rows,) or (rows, columns)."""
    array = as_array(values.toarray() if hasattr(values, "toarray") else values)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"{argument} cannot have the shape {array.shape}.")
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    return array


def _matrix(argument: str, values: Any) -> Array:
    return array[:, None] if (array := as_columns(argument, values)).ndim == 1 else array


def _new_names(taken: Any, argument: str, count: int) -> Names:
    return unique_names([*map(str, taken), *[argument] * count])[len(taken) :]


def _in_memory(table: Table, argument: str, values: Any) -> tuple[Table, int]:
    if table.streamed:
        raise ValueError(f"X is a large file, so {argument} must name one of its columns.")
    cells, own = table.whole(), frame_cells(_matrix(argument, values)).frame
    if own.height != cells.frame.height:
        raise ValueError(f"X has {cells.frame.height} rows, but {argument} has {own.height}.")
    own.columns = _new_names(cells.frame.columns, argument, own.width)
    return Table.of(replace(cells, frame=cells.frame.hstack(own))), own.width


def _polars(X: pl.LazyFrame, argument: str, values: Any) -> tuple[pl.LazyFrame, int]:
    taken = X.collect_schema().names()
    if isinstance(values, pl.Expr):
        return X.with_columns(values.alias(*_new_names(taken, argument, 1))), 1
    if not isinstance(values, pl.LazyFrame):
        values = pl.LazyFrame(frame_cells(_matrix(argument, values)).frame)
    own = values.collect_schema().names()
    names = _new_names(taken, argument, len(own))
    beside = values.rename(dict(zip(own, names, strict=True)))
    return pl.concat([X, beside], how="horizontal"), len(names)


def _dask(X: Any, argument: str, values: Any) -> tuple[Any, int]:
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
    names = _new_names(X.columns, argument, len(values.columns))
    meta = _beside(X._meta, values._meta, names, argument)
    beside = X.map_partitions(_beside, values, names, argument, meta=meta, align_dataframes=False)
    return beside, len(names)


def _beside(partition: Any, values: Any, names: Names, argument: str) -> Any:
    if len(values) != len(partition):
        raise ValueError(
            f"a partition of X has {len(partition)} rows, and of {argument} {len(values)}"
        )
    return partition.assign(**{name: values.iloc[:, at].array for at, name in enumerate(names)})
