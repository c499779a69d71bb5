"""A row gets one answer: alone or in its table, through any interface, in any process."""

import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import clearprop as cp
from clearprop.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::clearprop.core.messages.Note")

QUICK = {"effort": "low", "epochs": 2}
SWAPPED = str.maketrans(",.", ".,")
SPELLINGS = {
    "amount": [
        float,
        "{:,.2f}".format,
        "${:,.0f}".format,
        lambda x: f"{x:,.2f}".translate(SWAPPED),
    ],
    "share": [lambda x: f"{x / 97:.1f}%", lambda x: f"{x / 1000:.1f}k", lambda x: int(x) % 7],
    "lasted": [
        lambda x: timedelta(seconds=int(x)),
        lambda x: str(pd.Timedelta(minutes=int(x))),
        lambda x: str(timedelta(seconds=int(x))).removeprefix("0:"),
    ],
    "when": [
        lambda x, format=format: (datetime(1961, 1, 1) + timedelta(x)).strftime(format)
        for format in ("%d/%m/%y", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S+09:00", "%b %d, %Y")
    ],
    "kind": [lambda x: f" Kind {x % 5:.0f}", lambda x: f"{int(x) % 90:03}", lambda x: x > 4000],
}


def random_rows(rng, count=120):
    columns = {}
    for name, spellings in SPELLINGS.items():
        spell = spellings[rng.integers(len(spellings))]
        values = rng.uniform(500, 9000, count).tolist()
        columns[name] = [None if rng.random() < 0.05 else spell(x) for x in values]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize("seed", range(8))
def test_a_row_gets_the_same_answer_in_every_setting(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows, path, saved = random_rows(rng), tmp_path / "rows.csv", tmp_path / "model"
    frame = pd.DataFrame(rows)
    cp.save(model := cp.TableRegressor(**QUICK).fit(frame, rng.normal(size=len(rows))), saved)
    expected = model.predict(frame)
    assert len(np.unique(expected)) == len(rows)

    other = frame.assign(note="2,5 km", extra="13/01/2020")[rng.permutation([*frame, "note"])]
    other.to_csv(path, index=False)
    with redirect_stdout(out := io.TextIOWrapper(io.BytesIO())):
        main(["predict", str(saved), str(path)])
    found = {
        "dicts": model.predict(rows),
        "each dict": [model.predict(row)[0] for row in rows],
        "each row": [model.predict(other[at : at + 1])[0] for at in range(len(rows))],
        "shouted keys": model.predict([{k.upper(): v for k, v in row.items()} for row in rows]),
        "other columns": model.predict(other),
        "polars": model.predict(pl.DataFrame(rows, infer_schema_length=None)),
        "many": model.predict(pd.concat([frame] * 100))[-len(rows) :],
        "path": model.predict(path),
        "read_table": model.predict(cp.read_table(path)),
        "predictor": cp.load_predictor(saved).predict(rows),
        "pickled": pickle.loads(pickle.dumps(model)).predict(rows),
        "command": pl.read_csv(out.buffer.getvalue())["prediction"],
    }
    for name, answers in found.items():
        np.testing.assert_allclose(answers, expected, atol=2e-6, err_msg=name)


@pytest.fixture(scope="module")
def sizes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(1, 9, 300), "city": rng.choice(["Oslo", "Lima"], 300)})
    labels = np.where(table.x + rng.normal(size=300) > 5, "big", "small")
    return table, cp.TableClassifier(**QUICK).fit(table, labels)


def test_a_dict_gets_a_tables_checks_and_builds_no_frame(sizes, monkeypatch):
    _, model = sizes
    with pytest.warns(UserWarning, match="'tall', could not be read"):
        unread = model.predict_proba({"x": "tall", "city": "Oslo"})
    for row, message in ({"x": 1}, "no column 'city'"), ({"x": [1, 2], "city": "Oslo"}, "one cell"):
        with pytest.raises(ValueError, match=message):
            model.predict(row)
    monkeypatch.setattr(pl.DataFrame, "__init__", None)
    np.testing.assert_allclose(model.predict_proba({"x": None, "city": "oslo"}), unread, atol=1e-6)
    assert model.predict([{"x": 9, "city": "new"}, {"x": "1", "city": None}]).tolist() == [
        *("big", "small")
    ]


def test_threads_share_a_model(sizes):
    table, model = sizes
    with ThreadPoolExecutor(8) as pool:
        found = np.vstack(list(pool.map(model.predict_proba, table.to_dict("records") * 10)))
    np.testing.assert_allclose(found, np.tile(model.predict_proba(table), (10, 1)), atol=1e-6)


def test_a_forked_child_predicts_reads_and_fits(sizes, tmp_path):
    table, model = sizes
    cp.save(model, tmp_path / "model")
    table.to_csv(tmp_path / "table.csv", index=False)
    script = """
import multiprocessing, sys, numpy as np, polars as pl, clearprop as cp
model, table = cp.load_predictor("model"), cp.read_table("table.csv")
large = pl.concat([table] * 400, rechunk=False)
spelt = large.with_columns(x=pl.format("${}", "x"))
inputs = [table.to_dicts(), table.to_pandas(), large, spelt, "table.csv"]
def job(at): return model.predict(inputs[at])[:300].tolist()
def others(): return len(cp.TableRegressor(epochs=1).fit(cp.read_table("table.csv"), "x").predict(table))
expected = [job(at) for at in range(len(inputs))]
assert "sklearn" not in sys.modules
with multiprocessing.get_context("fork").Pool(1) as pool:
    for at in range(len(inputs)):
        assert pool.apply_async(job, [at]).get(60) == expected[at]
    assert pool.apply_async(others).get(240) == 300
"""  # noqa: E501
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_time_without_a_zone_is_in_trainings_zone():
    times = pd.Series(pd.date_range("2024-03-01", periods=1500, freq="h", tz="America/New_York"))
    model = cp.TableRegressor(**QUICK).fit(times.to_frame("t"), times.dt.hour)
    expected, naive = model.predict(times.to_frame("t")), times.dt.tz_localize(None)
    for later in naive, naive.astype(str), times.dt.tz_convert("Asia/Tokyo"):
        np.testing.assert_array_equal(model.predict(later.to_frame("t")), expected)


@pytest.mark.parametrize("names", [[0, 1, 2], [1, 2, 3], [("a", 1), ("a", 2), ("b", 1)]])
def test_columns_named_by_numbers_or_tuples_are_matched_by_name(names):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=pd.Index(names))
    model = cp.TableRegressor(**QUICK).fit(frame, frame.to_numpy() @ [1, 2, 3])
    expected = model.predict(frame)
    np.testing.assert_array_equal(model.predict(frame[names[::-1]]), expected)
    np.testing.assert_allclose(model.predict(frame[names[::-1]][:2]), expected[:2], atol=1e-5)
    np.testing.assert_array_equal(model.predict(frame.to_numpy()), expected)
