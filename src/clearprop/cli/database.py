"""PostgreSQL in place of a file, and the options that name a database's tables and columns."""

import csv
import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clearprop.export.sql.dialects import POSTGRES

if TYPE_CHECKING:
    from clearprop.io.cells import Cells, ReadOptions

URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://|[\w+:]+://[^/]*:.*@|.*\bpassword *=", re.I)
"""Anything with a password is taken for an address, since errors print a file's name."""
SchemaOption = Annotated[str | None, typer.Option(help="The schema of the tables that are named.")]


def columns_option(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, metavar="A,B,...")


def split_names(typed: list[str] | None) -> list[str]:
    """The names in lists separated by commas. As in CSV, double quotes keep a comma in a name."""
    return [name for names in csv.reader(typed or (), skipinitialspace=True) for name in names]


def is_database(file: str, reading: dict[str, Any]) -> bool:
    return bool(URL.match(file) or reading["table"] or reading["query"])


def read_database(
    address: str, options: ReadOptions, table: str | None, query: str | None, schema: str | None
) -> Cells:
    from clearprop.postgres.tables import read_query

    if bool(table) == bool(query):
        raise ValueError("say what to read from the database with either --table or --query")
    query = f"TABLE {POSTGRES.identifier(table, schema)}" if table else query
    return read_query(address, query or "", options)
