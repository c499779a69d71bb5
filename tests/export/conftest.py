import sqlite3
from contextlib import closing

import duckdb
import pytest
from runtimes import DIALECTS, run_onnx, run_sql


@pytest.fixture(name="duckdb")
def duckdb_connection():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@pytest.fixture
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield connection


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return request.param


@pytest.fixture
def connection(request, dialect):
    return request.getfixturevalue(dialect)


@pytest.fixture(params=["onnx", *DIALECTS])
def run(request):
    """A function of a model and a frame, for each place where an export runs."""
    if request.param == "onnx":
        return run_onnx
    connection = request.getfixturevalue(request.param)
    return lambda model, frame: run_sql(connection, request.param, model, frame)
