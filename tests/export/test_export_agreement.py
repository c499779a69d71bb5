"""Every export answers as `predict` does, in the real runtime."""

import json
import unicodedata
from datetime import UTC, datetime, timedelta
from functools import cache, partial

import numpy as np
import polars as pl
import pytest
from runtimes import largest_gap, numbers_of, run_onnx, run_sql, with_odd_cells

import clearprop as cp
from clearprop.columns.encoder import Encoder, Signal
from clearprop.columns.reader import ColumnReader
from clearprop.columns.schema import Column
from clearprop.core.activations import ACTIVATIONS, HIDDEN
from clearprop.core.backprop import forward
from clearprop.core.features import FORMULAS, Features
from clearprop.io.frames import frame_cells
from clearprop.io.table import Table
from clearprop.model import Model, Target
from clearprop.tabular.prediction import model_outputs

pytestmark = pytest.mark.filterwarnings("ignore:column .* could not be read")


def matrix(X):
    return pl.DataFrame(X, [f"x{at}" for at in range(X.shape[1])], orient="row")


def showing(column, *signals):
    """A model whose outputs are its features, so that none can hide behind a small weight."""
    encoder = Encoder((column,), signals)
    network = cp.Network.from_weights(
        [np.eye(encoder.width)], [np.zeros(encoder.width)], output="identity"
    )
    return Model((network.parameters,), Target("regression"), encoder, (column.name,))


def assert_agrees(run, model, frame):
    expected = model_outputs(model, cells := frame_cells(frame), ColumnReader(Table.of(cells)))
    np.testing.assert_allclose(numbers_of(run(model, frame)), expected, rtol=1e-5, atol=1e-5)
    return expected


def one_hot(keys, **spelling):
    numbers = tuple(map(float, range(1, len(keys) + 1)))
    features = Features("one_hot", numbers), Features("missing")
    signal = Signal(0, "lookup", features, keys=tuple(keys), values=numbers)
    return showing(Column("c", "category", **spelling), signal)


def plain(kind, part="value", centre=0.0, scale=1.0, **spelling):
    signal = Signal(0, part, (Features("smooth"), Features("missing")), centre, scale)
    return showing(Column("c", kind, **spelling), signal)


@cache
def public_table(folder, at):
    entry = json.loads((folder / "index.json").read_text())[at]
    frame = pl.read_csv(folder / entry["file"], infer_schema_length=None).sample(340, seed=0)
    X, y = frame.drop(entry["target"]), frame[entry["target"]]
    classifies = entry["task"] == "classification"
    kind = cp.TableClassifier if classifies else cp.TableRegressor
    model = kind(compact=True, layers=[3], epochs=2, threads=1).fit(X, y)
    return model, with_odd_cells(X[:200]), 1 if classifies else y.std()


@pytest.mark.parametrize("at", range(26))
def test_public_tables(shared, run, at):
    """With small, quick models. `make bench-sql` does the same with the default ones."""
    model, cases, spread = public_table(shared / "tables", at)
    assert largest_gap(model, cases, run(model, cases), spread) < 1e-4


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_activation_from_tiny_to_huge_inputs(run, name):
    hidden = name if name in HIDDEN else "tanh"
    network = cp.Network(3, 4, 4, 2, activation=hidden, output=name, dtype="float64", seed=0)
    sizes = [0, 5e-324, 1e-300, 1e-160, 1e-9, 1, 3, 30, 720, 2000, 1e30, 1e100]
    X = np.random.default_rng(0).normal(size=(len(sizes) * 4, 3)) * np.repeat(sizes, 4)[:, None]
    _, (*_, expected) = forward(network.parameters, X)
    np.testing.assert_allclose(numbers_of(run(network, matrix(X))), expected, 1e-9, 1e-12)


def test_an_ensemble_of_unequal_networks(run):
    networks = [
        cp.Network(2, *hidden, 1, activation="selu", seed=seed, init="normal")
        for seed, hidden in enumerate([(), (3,), (5, 2)])
    ]
    target = Target("classification", labels=(False, True))
    model = Model(tuple(each.parameters for each in networks), target, shares=(0.5, 0.3, 0.2))
    X = np.random.default_rng(0).normal(size=(50, 2))
    result = run(model, matrix(X))
    yes = sum(share * each(X)[:, 0] for share, each in zip(model.shares, networks, strict=True))
    np.testing.assert_allclose(numbers_of(result), np.column_stack([1 - yes, yes]), atol=1e-6)
    assert result["prediction"].tolist() == (yes > 0.5).tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("task", ["words", "integers", "multilabel", "regression", "several"])
def test_mlp_estimators(run, task):
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = {
        "words": np.array(["a'b", "猫", "\\%"])[X.argmax(axis=1)],
        "integers": np.where(X[:, 0] > 0, -1, 7),
        "multilabel": (X > 0).astype(int),
        "regression": X[:, 0],
        "several": X[:, :2],
    }[task]
    kind = cp.MLPRegressor if y.dtype.kind == "f" else cp.MLPClassifier
    model = kind(hidden_layer_sizes=(4,), max_iter=5, random_state=0).fit(X, y)
    result = run(model, matrix(X))
    assert largest_gap(model, X, result) < 1e-6
    if kind is cp.MLPClassifier:
        chosen = np.column_stack([v for k, v in result.items() if k.startswith("prediction")])
        assert (chosen == model.predict(X).reshape(len(X), -1)).all()


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (1.7e18, 1e4), (0, 1e-300), (1e300, 1e299)])
def test_each_encoding_of_numbers_of_any_size(run, formula, centre, scale):
    count = 3 if FORMULAS[formula].variables & {"start", "slope"} else 1
    features = Features(formula, (-1.0, 0.0, 0.25)[:count], (1.0, 4.0, 1e6)[:count])
    model = showing(Column("c", "number"), Signal(0, "value", (features,), centre, scale))
    usual = centre + scale * np.linspace(-2, 2, 17)
    odd = [None, np.nan, np.inf, -np.inf, 1.7e308, -1.7e308, 5e-324, 1e-170, 0.0]
    assert_agrees(run, model, pl.DataFrame({"c": [*usual.tolist(), *odd]}))


def test_case_and_padding_in_any_script(run):
    words = [
        "New York",
        "ÉCOLE",
        "Москва",
        "ΟΔΟΣ",
        "İzmir",
        "straße",
        "北京",
        "한국",
        "a.b*[c]",
        "None",
    ]
    words += ["абвгдеёжзийклмнопрстуфхцчшщъыьэюя", "it's \\ 100% $$ {0}"]
    spelt = [
        pad + unicodedata.normalize(form, spell(word)) + pad[::-1]
        for word in words
        for spell in (str, str.lower, str.upper, str.title)
        for form, pad in (("NFC", ""), ("NFC", " \t\u3000"), ("NFD", "\xa0\r\n"))
    ]
    frame = pl.DataFrame({"c": [*spelt, "ecole", "axb*[c]", "new  york", "N/A", "nil", "", None]})
    found = assert_agrees(run, one_hot([w.lower() for w in words], labels=("none",)), frame)
    assert (found.sum(axis=0) >= 3).all()


@pytest.mark.parametrize("digits", [0, 3])
def test_numbers_as_categories(run, digits):
    keys = ["0", "1", "10", "100", "-1", "1.5", "-2.25", "0.125", "007", "000", "1e3", ".5", "3+"]
    keys = [key for key in keys if not (key.isdigit() and len(key) < digits)]
    model, endings = one_hot(keys, digits=digits), ["", ".", ".0", ".000", "0", ",0", ",00", ",000"]
    stems = [*keys, "0", "1", "7", "07", "0007", "1,5", "-2,25", "0,125", "+", ""]
    text = [sign + stem + end for stem in stems for end in endings for sign in ("", "+", "-")]
    text = [cell for cell in text if not cell.startswith("+-")]
    assert_agrees(run, model, pl.DataFrame({"c": text}))
    assert_agrees(run, model, pl.DataFrame({"c": [0, 1, 7, 10, 100, -1, 5, None]}))
    assert_agrees(
        run, model, pl.DataFrame({"c": [0, 1, 7, 100, 1.5, -2.25, np.nan, None]}, strict=False)
    )


def test_thousands_of_categories(run):
    keys, values = [f"shop {n}é" for n in range(3000)], np.linspace(-3, 3, 3000).tolist()
    features = Features("smooth"), Features("missing")
    signal = Signal(0, "lookup", features, keys=tuple(keys), values=tuple(values), otherwise=0.5)
    frame = pl.DataFrame({"c": [*(key.upper() for key in keys[::7]), "other", "?", None]})
    assert_agrees(run, showing(Column("c", "category"), signal), frame)


@pytest.mark.parametrize(
    "cells",
    [
        [True, False, None],
        [1, 0, 2, None],
        [1.0, 0.0, None],
        ["Yes", " no", "T", "f", "TRUE", "1.0", "0", "maybe", "", None],
    ],
)
def test_booleans(run, cells):
    assert_agrees(run, plain("boolean"), pl.DataFrame({"c": cells}))


MOMENTS = [
    datetime(1600, 2, 29),
    datetime(1900, 2, 28, 23, 59, 59, 999_900),
    datetime(1900, 3, 1),
    datetime(1969, 12, 31, 23, 30),
    datetime(9999, 12, 31, 12),
    *(datetime(2023, 12, 30) + timedelta(hours=23 * n) for n in range(500)),
    None,
]


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("us"), pl.Datetime("us", "UTC")])
def test_dates_and_their_parts(run, dtype):
    signals = [
        Signal(0, part, (Features("smooth"), Features("missing")), centre, scale)
        for part, centre, scale in [
            ("value", 1.7e9, 1e7),
            ("month", 6, 6),
            ("day", 15, 15),
            ("weekday", 4, 3),
            ("hour", 12, 9),
        ]
    ]
    frame = pl.DataFrame({"c": pl.Series(MOMENTS).cast(dtype)})
    assert_agrees(run, showing(Column("c", "date"), *signals), frame)


def test_timestamps_keep_their_milliseconds(run):
    noon = datetime(2024, 5, 1, 12, tzinfo=UTC)
    frame = pl.DataFrame({"c": [noon + timedelta(milliseconds=n * 62.5) for n in range(-9, 9)]})
    found = assert_agrees(run, plain("date", centre=noon.timestamp(), scale=0.25), frame)
    assert len(np.unique(found[:, 0])) == len(frame)


def test_dates_do_not_depend_on_the_sessions_settings(postgres, duckdb):
    postgres.execute("SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = 'German'")
    duckdb.execute("SET TimeZone = 'Asia/Kathmandu'")
    for dialect, connection in ("postgres", postgres), ("duckdb", duckdb):
        for dtype in pl.Datetime("us"), pl.Datetime("us", "UTC"):
            frame = pl.DataFrame({"c": pl.Series(MOMENTS[5:40]).cast(dtype)})
            run = partial(run_sql, connection, dialect)
            assert_agrees(run, plain("date", "hour", 12, 9), frame)


@pytest.mark.parametrize(
    ("model", "read", "unread"),
    [
        (
            plain("number"),
            ["1", " -2.5 ", "+.5", "1E-2", " ", "?", "#DIV/0!", "inf", "no"],
            ["1:30", "(2)", "1,5", "1,2345", "12,34.5", "0,125", "1 2"],
        ),
        (plain("number", scale=1e4), ["1,234.5", "-12,345,678", "$1,200", "-$5", "7"], ["1,,234"]),
        (plain("number", scale=1e4, unit="€"), ["€1,952.08", "-€3", "4 €"], ["$4"]),
        (plain("number", unit="h"), ["2h", "0.5 h"], ["1h30"]),
        (plain("number"), ["true", "FALSE"], ["1 true"]),
        (plain("number", unit="gb"), ["2GB", "1.5 gb", "1"], ["5 TB"]),
        (plain("number", decimal=","), ["1,5", "-0,25", "2"], ["1.234", "1.5", "1,234.5"]),
        (plain("number", scale=1e4, decimal=","), ["1.234,5", "12 345,00", "1,234"], ["1,2,3"]),
        (
            plain("date", "day", 15, 15),
            ["2024-02-29", "2000-02-29", "2023-12-31", "2023-04-30"],
            ["2023-02-29", "1900-02-29", "2024-04-31", "0000-00-00", "2024-01-01 25:00"],
        ),
        (
            plain("date", "hour", 12, 9),
            [
                "2024-01-31",
                "2024-01-31T09:30",
                "2024-01-31 09:30:00+05:30",
                "2024-01-31t09:30:01.5z",
                "n/a",
            ],
            ["31/01/2024"],
        ),
    ],
)
def test_text_in_sql_is_read_rightly_or_gives_no_prediction(
    connection, dialect, model, read, unread
):
    run = partial(run_sql, connection, dialect)
    assert_agrees(run, model, pl.DataFrame({"c": read}))
    assert np.isnan(numbers_of(run(model, pl.DataFrame({"c": unread})))).all()


def test_a_column_of_numbers_may_come_back_as_booleans(run):
    assert_agrees(run, plain("number"), pl.DataFrame({"c": [True, False, None]}))


def test_postgres_reads_its_money_type(postgres):
    postgres.execute("CREATE TABLE t AS SELECT '-1234.5'::money AS c")
    model = plain("number", scale=1e3)
    expected = model_outputs(model, frame_cells(pl.DataFrame({"c": [-1234.5]})), ColumnReader())
    np.testing.assert_allclose(postgres.execute(cp.to_sql(model, "t")).fetchall(), expected, 1e-6)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_a_network_does_not_take_text_for_zero(connection, dialect):
    network, frame = cp.Network(1, 1, seed=0), pl.DataFrame({"x0": ["2.5", "", "n/a", "1,5"]})
    found = run_sql(connection, dialect, network, frame)["prediction"]
    assert found.tolist() == [pytest.approx(network([2.5])[0]), None, None, None]


def test_a_network_gives_null_for_a_row_with_no_number(connection, dialect):
    network = cp.Network(2, 3, 1, activation="relu", seed=0)
    frame = pl.DataFrame({"x0": [1.0, None, np.nan, np.inf], "x1": [1, 1, 1, 1]})
    found = run_sql(connection, dialect, network, frame)["prediction"]
    assert found.tolist() == [pytest.approx(network([1, 1])[0]), None, None, None]


def test_the_default_recipe_in_onnx_with_columns_named_like_its_outputs():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(
        {"prediction": rng.normal(size=300), "_0": rng.choice(["a", "B"], 300), "d": MOMENTS[5:305]}
    )
    model = cp.TableRegressor(epochs=1).fit(X, 1e12 + X["prediction"].to_numpy())
    result = run_onnx(model, with_odd_cells(X))
    assert list(result) == ["prediction_"]
    assert largest_gap(model, with_odd_cells(X), result) < 2e-4  # The last digit of 1e12 is 1.2e-4.
