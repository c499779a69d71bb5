"""A PostgreSQL table or query as cells to learn from, and a new table for predictions."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from clearprop.export.sql.dialects import POSTGRES
from clearprop.postgres.connection import Connection, Database, connected, execute, fetch
from clearprop.postgres.store import MARK, comment_on, literal
from clearprop.tables.cells import Cells, ReadOptions
from clearprop.tables.columns import Kind
from clearprop.tables.names import unique_names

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
        names = unique_names(column.name for column in columns)
        found = (connection.adapters.types.get(column.type_code) for column in columns)
        types = {
            name: kind.name
            for name, kind, column in zip(names, found, columns, strict=True)
            if kind and kind.oid == column.type_code  # An array's type is found as its element's.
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


def require_free(database: Database, table: str, replace: bool) -> None:
    """Raise now what `write_table` would, after the work, about the quoted name `table`."""
    with connected(database) as connection:
        _is_replaced(connection, table, replace)


def write_table(
    database: Database, table: str, frame: pl.DataFrame, types: Mapping[str, str], replace: bool
) -> None:
    """Make and fill the quoted `table` in one transaction. `types` override the frame's."""
    columns = ", ".join(
        f"{POSTGRES.new_identifier(name)} {types.get(name) or _type(dtype)}"
        for name, dtype in frame.schema.items()
    )
    with connected(database) as connection, connection.transaction():
        if _is_replaced(connection, table, replace):
            execute(connection, f"DROP TABLE {table}")
        execute(connection, f"CREATE TABLE {table} ({columns})")
        execute(connection, f"COMMENT ON TABLE {table} IS {literal(_PREDICTIONS)}")
        statement = f"COPY {table} FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
        with connection.cursor().copy(statement) as copy:
            for block in frame.iter_slices(_BLOCK_ROWS):
                copy.write(
                    block.write_csv(include_header=False, quote_style="non_numeric").encode()
                )


def _is_replaced(connection: Connection, table: str, replace: bool) -> bool:
    query = f"SELECT to_regclass({literal(table)}) IS NOT NULL, {comment_on(table)}"
    ((exists, comment),) = fetch(connection, query)
    if exists and comment != _PREDICTIONS:
        raise ValueError(
            f"{table} exists, and holds no predictions of clearprop's; choose another name"
        )
    if exists and not replace:
        raise ValueError(f"{table} exists; choose another name, or set the option replace")
    return bool(exists)


def _type(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime):
        return "timestamptz" if dtype.time_zone else "timestamp"
    if dtype.is_integer() and dtype != pl.UInt64:
        return "int8"
    known = {pl.Float64: "float8", pl.Float32: "float4", pl.Boolean: "bool", pl.Date: "date"}
    return known.get(type(dtype), "numeric" if dtype.is_numeric() else "text")
