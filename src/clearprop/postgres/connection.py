"""Connections whose errors name their cause, and never the password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from string.templatelib import Template
from typing import TYPE_CHECKING, Any

from clearprop.extras import require_extra

if TYPE_CHECKING:
    import psycopg

type Connection = psycopg.Connection[Any]
type Database = str | Connection
"""A URL, a libpq string such as "dbname=shop", or an open connection."""

_SPLIT_PASSWORD = re.compile(r"\w+://[^/@:]*:.*[/@].*@")
"""libpq would take the rest of such a password for the host, and print it."""


class DatabaseError(ValueError):
    """What the server or libpq refused, with its SQLSTATE `code` if there is one."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def connected(database: Database) -> Iterator[Connection]:
    """A connection in autocommit mode. One that was passed in is left as it was found."""
    require_extra("postgres", "psycopg")
    import psycopg

    try:
        with _opened(database) if isinstance(database, str) else _borrowed(database) as connection:
            yield connection
    except psycopg.Error as error:
        cause = error.diag.message_primary or " ".join(str(error).split())
        raise DatabaseError(f"PostgreSQL: {cause}", error.sqlstate) from None


def _opened(address: str) -> Connection:
    import psycopg

    address = re.sub(r"(?i)^postgres[\w+]*:", "postgresql:", address)  # SQLAlchemy adds +driver.
    try:
        # Without its @, a password is taken for the port.
        port = str(psycopg.conninfo.conninfo_to_dict(address).get("port", ""))
        malformed = bool(_SPLIT_PASSWORD.match(address) or port.strip("0123456789,"))
    except psycopg.ProgrammingError:  # Its message quotes the address.
        malformed = True
    if malformed:
        raise ValueError(
            "The database's address is malformed. Write postgresql://user@host:port/name, with "
            "any @, / or % in a password as %40, %2F or %25, or set PGPASSWORD."
        )
    return psycopg.connect(address, autocommit=True, client_encoding="UTF8")


@contextmanager
def _borrowed(connection: Connection) -> Iterator[Connection]:
    if connection.info.transaction_status.name not in ("IDLE", "UNKNOWN"):
        raise ValueError("The connection is inside a transaction. Commit or roll it back first.")
    before, connection.autocommit = connection.autocommit, True
    try:
        yield connection
    finally:
        if not connection.closed:
            connection.autocommit = before


def execute(
    connection: Connection, statement: str | Template, binary: bool = False
) -> psycopg.Cursor[Any]:
    """A template's values are sent as parameters. Rows are tuples, whatever the row factory."""
    import psycopg

    cursor = psycopg.Cursor(connection, row_factory=psycopg.rows.tuple_row)
    return cursor.execute(statement, binary=binary)


def fetch(connection: Connection, query: str | Template) -> list[tuple[Any, ...]]:
    """In binary, so that floats are exact whatever the server's settings."""
    return execute(connection, query, binary=True).fetchall()


def fetch_comment(connection: Connection, table: str) -> str:
    """The comment on a table, whose name is quoted. It is empty if there is none, or no table."""
    query = t"SELECT obj_description(to_regclass({table}), 'pg_class')"
    return fetch(connection, query)[0][0] or ""
