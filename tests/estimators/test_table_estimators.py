import pickle
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import clearprop as cp
from clearprop.export.limits import COMPACT_WEIGHTS

ROWS = 300
RNG = np.random.default_rng(0)
COLUMNS = {
    "income": [None if at % 29 == 0 else x for at, x in enumerate(RNG.normal(size=ROWS).tolist())],
    "city": [["Oslo", "Rome", "Lima", None][at] for at in RNG.integers(4, size=ROWS)],
    "member": (RNG.random(ROWS) < 0.5).tolist(),
    "joined": [date(2020, 1, 1) + timedelta(int(days)) for days in RNG.integers(900, size=ROWS)],
}
FRAME = pl.DataFrame(COLUMNS)
AMOUNT = FRAME["income"].fill_null(0).to_numpy() + 2 * (FRAME["city"].to_numpy() == "Oslo")
LABELS = np.where(AMOUNT > 0.5, "high", "low")
QUICK = {"effort": "low", "epochs": 2}


@pytest.fixture(scope="module")
def fitted():
    return cp.TableClassifier(effort="low").fit(FRAME, LABELS)


@parametrize_with_checks(
    [cp.TableClassifier(effort="low"), cp.TableRegressor(effort="low")],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows change folds and batches"
    },
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_learns_from_raw_columns(fitted):
    assert fitted.score(FRAME, LABELS) > 0.9
    assert cp.TableRegressor(effort="low").fit(FRAME, 1e6 + AMOUNT).score(FRAME, 1e6 + AMOUNT) > 0.9


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS, dtype=object, index=range(ROWS, 0, -1)),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype({"city": "category", "joined": "M8[ns]"}),
        pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
        pa.table(COLUMNS),
        FRAME.lazy(),
        FRAME.cast(pl.String),
        pd.DataFrame(COLUMNS).to_numpy(),
        FRAME.rows(),
    ],
)
def test_every_kind_of_table_gives_the_same_model(fitted, table):
    expected = fitted.predict_proba(FRAME)
    np.testing.assert_array_equal(fitted.predict_proba(table), expected)
    refitted = cp.TableClassifier(effort="low").fit(table, LABELS)
    np.testing.assert_array_equal(refitted.predict_proba(FRAME), expected)


def test_pandas_needs_no_pyarrow():
    code = """
import sys; sys.modules["pyarrow"] = None
import pandas as pd, clearprop as cp
frame = pd.DataFrame({"a": ["x", None, "y", "x"], "b": [1, "2", None, 3.5]})
frame["c"], frame["d"] = frame.a.astype("category"), pd.date_range("2024", periods=4, tz="CET")
model = cp.TableClassifier(effort="low", epochs=1).fit(frame, [0, 1, 0, 1]).model_
print(*(column.kind for column in model.encoder.columns))
"""
    kinds = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert kinds.split() == ["category", "number", "category", "date"]


def test_mixed_objects_are_read_as_a_file_would_be(fitted):
    cells = [1, "2.5", Decimal("0.5"), np.float32(2), pd.NA, "oops"]
    rest = FRAME.head(6).to_pandas()
    with pytest.warns(UserWarning, match="'income': 1 of its cells, such as 'oops'"):
        found = fitted.predict_proba(rest.assign(income=pd.Series(cells, dtype=object)))
    clean = rest.assign(income=[1, 2.5, 0.5, 2, None, None])
    np.testing.assert_array_equal(found, fitted.predict_proba(clean))


def test_columns_are_matched_by_name(fitted):
    moved = FRAME.select(pl.lit(1).alias("extra"), *reversed(COLUMNS)).rename({"city": " CITY"})
    np.testing.assert_array_equal(fitted.predict_proba(moved), fitted.predict_proba(FRAME))
    assert list(fitted.feature_names_in_) == list(COLUMNS)
    with pytest.raises(ValueError, match="no column 'city'"):
        fitted.predict(FRAME.drop("city"))


def test_a_pickle_predicts_the_same(fitted):
    expected = fitted.predict_proba(FRAME)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(FRAME), expected)


@pytest.mark.parametrize(
    "labels", [["a", "A", " a", "?", ""], [7, "7", "x"], [-(2**62) - 1, 2**62 + 1], [False, True]]
)
def test_labels_are_kept_exactly(labels):
    model = cp.TableClassifier(**QUICK).fit(FRAME, labels * (ROWS // len(labels)))
    assert sorted(map(repr, model.classes_.tolist())) == sorted(map(repr, labels))
    assert set(model.predict(FRAME).tolist()) <= set(labels)


def test_rows_without_a_target_or_a_weight_play_no_part():
    expected = cp.TableClassifier(**QUICK).fit(FRAME[10:], LABELS[10:], np.ones(ROWS - 10))
    with pytest.warns(UserWarning, match="without a target, left out: 10"):
        unanswered = cp.TableClassifier(**QUICK).fit(
            FRAME, [None] * 5 + [np.nan] * 5 + LABELS[10:].tolist(), np.ones(ROWS)
        )
    weightless = cp.TableClassifier(**QUICK).fit(FRAME, LABELS, np.arange(ROWS) >= 10)
    for model in unanswered, weightless:
        np.testing.assert_array_equal(model.predict_proba(FRAME), expected.predict_proba(FRAME))


def test_class_weights_are_row_weights():
    by_class = cp.TableClassifier(**QUICK, class_weight={"high": 3, "low": 1}).fit(FRAME, LABELS)
    by_row = cp.TableClassifier(**QUICK).fit(FRAME, LABELS, np.where(LABELS == "high", 3, 1))
    np.testing.assert_array_equal(by_class.predict_proba(FRAME), by_row.predict_proba(FRAME))


def test_several_targets():
    y = pd.DataFrame({"up": AMOUNT, "down": 5 - 1000 * AMOUNT})
    regressor = cp.TableRegressor(effort="low").fit(FRAME, y, groups=COLUMNS["joined"])
    assert regressor.model_.target.names == ("up", "down")
    assert regressor.score(FRAME, y) > 0.9
    assert cp.TableClassifier(effort="low").fit(FRAME, y > 0).score(FRAME, y > 0) > 0.8


def test_overrides():
    frame = FRAME.with_columns(zone=pl.int_range(ROWS) % 3)
    model = cp.TableRegressor(**QUICK, layers=[7], kinds={"zone": "category"}).fit(frame, AMOUNT)
    assert model.model_.encoder.columns[-1].kind == "category"
    assert {network.architecture.sizes[1:] for network in model.model_.networks} == {(7, 1)}
    networks = cp.TableRegressor(**QUICK, compact=True).fit(FRAME, AMOUNT).model_.networks
    assert sum(a.size for net in networks for a in net.weights + net.biases) <= COMPACT_WEIGHTS


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({}, FRAME, ["a"] * ROWS, "only one class"),
        ({}, FRAME, LABELS[1:], "300 rows"),
        ({}, np.zeros((10_001, 1)), np.arange(10_001), "limit is 10,000"),
        ({}, np.zeros((2, 20_001)), [0, 1], "limit is 20,000"),
        ({"layers": [10**5] * 2}, FRAME, LABELS, "limit is 500,000,000"),
        ({"kinds": {"cty": "category"}}, FRAME, LABELS, "nearest: 'city'"),
        ({"effort": "most"}, FRAME, LABELS, "effort must be"),
    ],
)
def test_refusals_leave_the_estimator_unfitted(parameters, X, y, message):
    model = cp.TableClassifier(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "classes_")


def test_a_target_left_among_the_columns_is_refused():
    frame = FRAME.with_columns(amount=AMOUNT)
    with pytest.raises(ValueError, match="holds the target 'amount' itself"):
        cp.TableRegressor(**QUICK).fit(frame, frame["amount"])


def test_leaving_out_an_id_is_announced():
    with pytest.warns(UserWarning, match="'row_id' is left out"):
        cp.TableRegressor(**QUICK).fit(FRAME.with_row_index("row_id"), AMOUNT)
