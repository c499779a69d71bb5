"""A throwaway PostgreSQL server on a Unix socket, and tables in any of the three databases."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl
import psycopg

_TYPES = {
    pl.Float64: "float8",
    pl.Float32: "float8",
    pl.Int64: "bigint",
    pl.Boolean: "boolean",
    pl.String: "text",
    pl.Date: "date",
    pl.Datetime("us"): "timestamp",
    pl.Datetime("us", "UTC"): "timestamptz",
}


def programs():
    """The folder of the server's programs, or None. Debian keeps them off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian[-1] if debian else None)
    return Path(initdb).resolve().parent if initdb else None


@contextmanager
def running_server():
    """The address of an empty database, for a role that owns it and is no superuser."""
    # The server refuses to run as root. A socket's path must be short, so it is not in tmp_path.
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        data = Path(folder) / "data"

        def run(program, *arguments):
            command = [programs() / program, "-D", data, *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--no-sync", "--username=admin", "--auth=trust", "-E", "UTF8", "--locale=C")
        settings = {"listen_addresses": "", "unix_socket_directories": folder}
        with (data / "postgresql.conf").open("a") as file:
            file.writelines(f"{key} = '{value}'\n" for key, value in settings.items())
        run("pg_ctl", "start", "--log", data / "log")
        try:
            place = f"host='{folder}' port=5432"
            with psycopg.connect(f"{place} user=admin dbname=postgres", autocommit=True) as admin:
                admin.execute("CREATE ROLE learner LOGIN CREATEDB")
                admin.execute("CREATE DATABASE learner OWNER learner")
            yield f"{place} user=learner dbname=learner"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def create_table(connection, name, frame):
    """In any of the three databases, with each column in its natural type."""
    table = quoted(name)
    connection.execute(f"DROP TABLE IF EXISTS {table}")
    if isinstance(connection, duckdb.DuckDBPyConnection):
        connection.from_arrow(frame.to_arrow()).query(
            "frame", f"CREATE TABLE {table} AS FROM frame"
        )
        return
    if isinstance(connection, sqlite3.Connection):  # As DuckDB does by itself.
        folded = [key.lower() for key in frame.columns]
        twins = [key for at, key in enumerate(frame.columns) if key.lower() in folded[:at]]
        frame = frame.rename({key: f"{key}_1" for key in twins})
    columns = ", ".join(f"{quoted(key)} {_TYPES[kind]}" for key, kind in frame.schema.items())
    connection.execute(f"CREATE TABLE {table} ({columns})")
    if isinstance(connection, sqlite3.Connection):
        rows = frame.with_columns(pl.selectors.temporal().dt.to_string("iso:strict")).rows()
        connection.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * frame.width)})", rows)
        connection.commit()
        return
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in frame.iter_rows():
            copy.write_row(row)
