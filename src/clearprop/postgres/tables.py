"""A PostgreSQL table or query as cells to learn from, and a new table for predictions."""

import io
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from clearprop.core.messages import InputError, Option
from clearprop.export.sql.dialects import POSTGRES, STORED_COLUMNS
from clearprop.io.cells import Cells, Kind, ReadOptions
from clearprop.io.names import unique_names
from clearprop.postgres.connection import (
    Connection,
    Database,
    connected,
    execute,
    fetch,
    fetch_comment,
)
from clearprop.postgres.store import MARK, literal

_PREDICTIONS = MARK + "predictions"
_BLOCK_ROWS = 50_000

_NUMBERS: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(["int2", "int4", "int8"], pl.Int64),
    **dict.fromkeys(["float4", "float8"], pl.Float64),
}
_KINDS: dict[str, Kind] = {
    "numeric": "number",
    **dict.fromkeys(["date", "timestamp", "timestamptz"], "date"),
}
"""These stay text, so that they can be written back exactly as they were."""
_DATE = "[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
_TIME = r"[ T](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{1,6})?)?"
_DATED = {
    "date": f"^{_DATE}$",
    "timestamp": f"^{_DATE}(?:{_TIME})?$",
    "timestamptz": f"^{_DATE}{_TIME}(?:Z|[-+](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?)$",
}
"""Text that every server reads as the same moment. A workbook's dates are spelt so."""


@dataclass(frozen=True)
class TypedCells(Cells):
    types: dict[str, str] = field(default_factory=dict)
    """The type of each column that has a built-in one."""


def read_query(database: Database, query: str, options: ReadOptions) -> TypedCells:
    """The rows of a SELECT, which runs in a read-only transaction."""
    query, text = query.rstrip("; \t\r\n"), io.BytesIO()
    with connected(database) as connection, connection.transaction():
        execute(connection, "SET TRANSACTION READ ONLY; SET LOCAL DateStyle = ISO")
        execute(connection, "SET LOCAL extra_float_digits = 1; SET LOCAL TimeZone = UTC")
        # Binary results take a protocol that admits only one statement.
        empty = execute(connection, f"SELECT * FROM (\n{query}\n) AS rows LIMIT 0", binary=True)
        columns = empty.description or []
        # The server has cut the longest of a model's names short.
        whole = dict(zip(POSTGRES.fitted(options.expected), options.expected, strict=True))
        names = unique_names(whole.get(column.name, column.name) for column in columns)
        found = (connection.adapters.types.get(column.type_code) for column in columns)
        types = {
            name: kind.name
            for name, kind, column in zip(names, found, columns, strict=True)
            # An array is found under its element's type, and a bare bit holds only one.
            if kind and kind.oid == column.type_code and kind.name != "bit"
        }
        statement = f"COPY (\n{query}\n) TO STDOUT (FORMAT csv, HEADER, ENCODING 'UTF8')"
        with connection.cursor().copy(statement) as copy:
            text.writelines(copy)
    schema = {name: _NUMBERS.get(types.get(name, ""), pl.String) for name in names}
    frame = pl.read_csv(text.getvalue(), infer_schema=False, new_columns=names).cast(schema)  # type: ignore[arg-type]
    if frame.is_empty():
        raise ValueError("the table has no rows")
    booleans = [frame[name] == "t" for name, kind in types.items() if kind == "bool"]
    kinds = {name: _KINDS[kind] for name, kind in types.items() if kind in _KINDS}
    return TypedCells(frame.with_columns(booleans), options, kinds=kinds, types=types)


@dataclass(frozen=True)
class Destination:
    database: Database = field(repr=False)
    table: str
    """A quoted name."""
    replace: bool = False
    """Whether earlier predictions may be replaced. No other table ever is."""

    def check(self, columns: int) -> None:
        """Raise now what `write` would raise after the work."""
        if columns > STORED_COLUMNS:
            raise ValueError(
                f"the result has {columns:,} columns, and a table in PostgreSQL has at most "
                f"{STORED_COLUMNS:,}"
            )
        with connected(self.database) as connection:
            self._exists(connection)

    def write(self, frames: Iterable[pl.DataFrame], source: Cells, kept: Collection[str]) -> None:
        """Make and fill the table in one transaction. The `kept` columns keep `source`'s types.

        `frames` are gone through twice.
        """
        known = source.types if isinstance(source, TypedCells) else _date_types(frames, kept)
        blocks = (block for frame in frames for block in frame.iter_slices(_BLOCK_ROWS))
        first = next(blocks)
        types = {column.name: _type(column) for column in first}
        types |= {name: f'pg_catalog."{known[name]}"' for name in kept if name in known}
        columns = list(zip(POSTGRES.fitted(types), types.values(), strict=True))
        with connected(self.database) as connection, connection.transaction():
            self._empty(connection, columns)
            statement = f"COPY {self.table} FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
            with connection.cursor().copy(statement) as copy:
                for block in chain([first], blocks):
                    text = block.write_csv(include_header=False, quote_style="non_numeric")
                    copy.write(text.encode())

    def _empty(self, connection: Connection, columns: list[tuple[str, str]]) -> None:
        """Leave a table of these names and types. One that has them keeps its views and grants."""
        if self._exists(connection):
            names, types = map(list, zip(*columns, strict=True))
            ((same,),) = fetch(
                connection,
                t"SELECT array_agg(attname::text ORDER BY attnum) = {names}::text[] "
                t"AND array_agg(atttypid::regtype ORDER BY attnum) = {types}::text[]::regtype[] "
                t"FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped "
                t"AND attrelid = to_regclass({self.table})",
            )
            execute(connection, f"{'TRUNCATE' if same else 'DROP TABLE'} {self.table}")
            if same:
                return
        declared = ", ".join(f"{POSTGRES.identifier(name)} {kind}" for name, kind in columns)
        execute(connection, f"CREATE TABLE {self.table} ({declared})")
        execute(connection, f"COMMENT ON TABLE {self.table} IS {literal(_PREDICTIONS)}")

    def _exists(self, connection: Connection) -> bool:
        ((exists,),) = fetch(connection, t"SELECT to_regclass({self.table}) IS NOT NULL")
        if exists and fetch_comment(connection, self.table) != _PREDICTIONS:
            raise ValueError(f"{self.table} exists, and is not a table of predictions")
        if exists and not self.replace:
            option = Option("replace", True)
            raise InputError(t"{self.table} exists; choose another name, or set {option}")
        return bool(exists)


def _date_types(frames: Iterable[pl.DataFrame], names: Collection[str]) -> dict[str, str]:
    """The type of each of these columns that holds dates as text, and nothing else."""
    fitting: dict[str, list[str]] = {}
    for frame in frames:
        for column in frame:
            if column.name in names and column.dtype == pl.String and column.count():
                days = column.str.head(10).str.to_date("%Y-%m-%d", strict=False)
                kinds = fitting.get(column.name, _DATED) if days.count() == column.count() else ()
                fitting[column.name] = [k for k in kinds if column.str.contains(_DATED[k]).all()]
    return {name: kinds[0] for name, kinds in fitting.items() if kinds}


def _type(column: pl.Series) -> str:
    if (dtype := column.dtype).is_nested() or dtype in (pl.Duration, pl.Binary, pl.Object):
        raise ValueError(f"column {column.name!r} holds {dtype}, which cannot be kept in a table")
    if isinstance(dtype, pl.Datetime):
        return "timestamptz" if dtype.time_zone else "timestamp"
    if dtype.is_integer() and dtype != pl.UInt64:
        return "int8"
    known = {pl.Float64: "float8", pl.Float32: "float4", pl.Boolean: "bool", pl.Date: "date"}
    return known.get(type(dtype), "numeric" if dtype.is_numeric() else "text")
