"""The shape of the SQL: its size, the databases' limits, and names that stay names."""

import numpy as np
import polars as pl
import psycopg
import pytest
from databases import create_table, quoted
from runtimes import largest_gap, numbers_of, run_sql

import clearprop as cp
from clearprop.columns.encoder import Encoder, Signal
from clearprop.columns.schema import Column
from clearprop.core.features import Features
from clearprop.export.limits import COMPACT_WEIGHTS, SQL_WEIGHTS
from clearprop.model import Model, Target

ODD = ["it's", 'a "b"', "$$", "100%s", "back\\", "价格", "{0}", "'); DROP TABLE t; --", "v1"]


def numbers(rows, width):
    return pl.DataFrame(
        np.random.default_rng(0).normal(size=(rows, width)),
        [f"x{at}" for at in range(width)],
        orient="row",
    )


def test_size_grows_linearly_with_depth(dialect):
    short, middle, long = (
        len(cp.to_sql(cp.Network(*[8] * layers, activation="mish", seed=0), "t", dialect))
        for layers in (5, 10, 15)
    )
    assert long - middle == pytest.approx(middle - short, rel=0.1)


@pytest.mark.parametrize(
    ("sizes", "output"),
    [((1000, 1), "tanh"), ((1, 2100, 1), "tanh"), ((2, 300), "softmax"), ((2,) * 40, "tanh")],
    ids=["inputs", "neurons", "outputs", "layers"],
)
def test_shapes_past_the_limits_on_columns_and_depth(connection, dialect, sizes, output):
    network = cp.Network(*sizes, activation="leaky_relu", output=output, seed=0, dtype="float64")
    frame = numbers(3, sizes[0])
    found = numbers_of(run_sql(connection, dialect, network, frame))
    np.testing.assert_allclose(found, network(frame.to_numpy()), 1e-9)


@pytest.mark.parametrize(("width", "each"), [(10, 210), (700, 1)])
def test_more_features_than_a_select_list_holds(connection, dialect, width, each):
    ramps = Features("ramps", tuple(np.linspace(-2, 2, each).tolist()), (0.3,) * each)
    frame = numbers(5, width)
    columns = tuple(Column(name, "number") for name in frame.columns)
    encoder = Encoder(columns, tuple(Signal(at, "value", (ramps,)) for at in range(width)))
    network = cp.Network(encoder.width, 2, 1, seed=0)
    model = Model((network.parameters,), Target("regression"), encoder)
    found = numbers_of(run_sql(connection, dialect, model, frame))
    np.testing.assert_allclose(found, model.table_outputs(frame.get_columns()), atol=1e-6)


def test_a_larger_model_is_refused_with_the_way_out(dialect):
    assert SQL_WEIGHTS >= COMPACT_WEIGHTS
    with pytest.raises(ValueError, match=r"weights.*option compact to True"):
        cp.to_sql(cp.Network(SQL_WEIGHTS, 1), "t", dialect)


def test_more_outputs_than_a_select_list_holds_are_refused():
    with pytest.raises(ValueError, match="1,700 columns, and PostgreSQL takes fewer than 1,664"):
        cp.to_sql(cp.Network(1, 1700), "t")
    with pytest.raises(ValueError, match="1,620 columns, and PostgreSQL takes fewer than 1,600"):
        cp.to_sql(cp.Network(1, 1620), "t", view="v")


def test_odd_names_and_labels_in_a_view(connection, dialect):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({name: rng.choice(ODD, 90) for name in ODD})
    model = cp.TableClassifier(compact=True, layers=[8], epochs=9).fit(X, X["$$"].to_numpy())
    if dialect == "postgres":
        connection.execute("SET standard_conforming_strings = off")
    table, view = "".join(ODD[:6]), "".join(ODD[1:7])
    create_table(connection, table, X)
    connection.execute(cp.to_sql(model, table, dialect, keep=ODD, view=view))
    cursor = connection.execute(f"SELECT * FROM {quoted(view)}")
    names = [*ODD, "prediction", *(f"probability_{label}" for label in model.classes_)]
    assert [column[0] for column in cursor.description] == names
    found = pl.DataFrame(cursor.fetchall(), names, orient="row")
    assert found["prediction"].to_list() == model.predict(found[ODD]).tolist()


def test_names_that_differ_only_in_case_are_two_columns(connection, dialect):
    network, frame = cp.Network(2, 1, seed=0), pl.DataFrame({"size": [1.0], "Size": [-2.0]})
    model = Model((network.parameters,), Target("regression"), input_names=("size", "Size"))
    found = run_sql(connection, dialect, model, frame)["prediction"]
    assert found == pytest.approx(network([1, -2]))


def test_labels_too_long_or_too_alike_for_names_keep_their_own_columns(connection, dialect):
    labels = ("长" * 30 + "a", "长" * 30 + "b", "yes", "Yes")
    network, frame = cp.Network(2, 4, output="softmax", init="normal", seed=0), numbers(9, 2)
    model = Model((network.parameters,), Target("classification", labels=labels))
    found, expected = run_sql(connection, dialect, model, frame), network(frame.to_numpy())
    np.testing.assert_allclose(numbers_of(found), expected, atol=1e-6)
    assert found["prediction"].tolist() == [labels[at] for at in expected.argmax(axis=1)]


def test_postgres_does_not_read_one_column_for_two_long_names(postgres):
    network, names = cp.Network(2, 1, seed=0), ("q" * 70 + "a", "q" * 70 + "b")
    model = Model((network.parameters,), Target("regression"), input_names=names)
    frame = pl.DataFrame({names[0]: [1.0], "q" * 61 + "_1": [-2.0]})
    found = run_sql(postgres, "postgres", model, frame)["prediction"]
    assert found == pytest.approx(network([1, -2]))


def test_weights_that_are_not_numbers_are_refused():
    network = cp.Network(2, 1)
    network.weights[0][0, 1] = np.nan
    with pytest.raises(ValueError, match="NaN or infinity"):
        cp.to_sql(network, "t")


def test_a_view_replaces_nothing(connection, dialect):
    create_table(connection, "t", numbers(2, 1))
    with pytest.raises(Exception, match="already exists"):
        connection.execute(cp.to_sql(cp.Network(1, 1), "t", dialect, view="t"))


def test_a_column_that_is_not_there_is_an_error(connection, dialect):
    """SQLite would take an unqualified name for text."""
    create_table(connection, "t", numbers(2, 1))
    with pytest.raises(Exception, match="absent"):
        connection.execute(cp.to_sql(cp.Network(1, 1), "t", dialect, inputs=["absent"]))


def test_postgres_filters_by_index_and_does_not_compile(postgres):
    postgres.execute(
        "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT n AS id, n / 9e4 AS x0 "
        "FROM generate_series(1, 90000) AS n; CREATE INDEX ON s.t (id); ANALYZE s.t"
    )
    network = cp.Network(1, 500, 1, seed=0)
    postgres.execute(cp.to_sql(network, "t", keep="id", view="v", schema="s"))
    one, whole = (
        str(postgres.execute(f"EXPLAIN SELECT * FROM s.v {where}").fetchall())
        for where in ("WHERE id = 45000", "")
    )
    assert "Index Scan" in one
    assert "JIT" not in whole
    found = postgres.execute("SELECT prediction FROM s.v WHERE id = 45000").fetchall()
    assert found == [(pytest.approx(network([0.5])[0], abs=1e-6),)]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dialect": "oracle"}, "dialect must be one of"),
        ({"inputs": ["a"]}, "takes 2 columns.*they are 'x0', 'x1'"),
        ({"keep": ["prediction"]}, "2 columns named 'prediction'"),
        ({"view": "长" * 22}, "63 bytes"),
        ({"keep": ["a\0"]}, "NUL"),
    ],
)
def test_bad_settings(keywords, message):
    with pytest.raises(ValueError, match=message):
        cp.to_sql(cp.Network(2, 1), "t", **keywords)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_default_model_runs_in_every_database(connection, dialect):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(300, 3))).with_columns(
        t=pl.Series(rng.integers(1.7e15, 1.72e15, 300)).cast(pl.Datetime("us", "Etc/GMT-9")),
        code=pl.Series(rng.choice(["250.1", "250.10"], 300), dtype=pl.Categorical),
    )
    model = cp.TableRegressor().fit(table, rng.normal(size=300) + table["column_0"].to_numpy())
    later = (
        table[:20].with_columns(pl.col("t").dt.replace_time_zone(None)).cast({"code": pl.String})
    )
    assert largest_gap(model, table[:20], run_sql(connection, dialect, model, later)) < 1e-5


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252", "SQL_ASCII"])
def test_a_database_need_not_be_in_utf_8(postgres, address, encoding):
    cities, rng = ["Århus", "Zürich", "東京", "a\\b"], np.random.default_rng(0)
    table = pl.DataFrame({"city": cities * 20, "price": [f"€{n}" for n in range(80)]})
    table = table.with_columns(
        t=pl.Series(rng.integers(1.7e15, 1.72e15, 80)).cast(pl.Datetime("us", "Europe/Oslo"))
    )
    model = cp.TableRegressor(compact=True, epochs=2).fit(table, rng.normal(size=80))
    later = pl.DataFrame({"city": ["ÅRHUS\xa0", "zürich", "a\\b"], "price": ["5", "é", None]})
    later = later.with_columns(t=pl.lit("2024-07-01 12:00"))
    postgres.execute(f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
    place = {"dbname": encoding.lower(), "client_encoding": "UTF8"}
    with psycopg.connect(address, autocommit=True, **place) as other:
        found = run_sql(other, "postgres", model, later)
    with pytest.warns(UserWarning, match="could not be read"):
        assert largest_gap(model, later, found) < 1e-5
