"""`predict` and `evaluate` give the same on a table in parts as on the table whole."""

import json
import warnings
from pathlib import Path
from threading import get_ident

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics

import clearprop as cp
from clearprop.cli import main
from clearprop.columns.reader import ColumnReader
from clearprop.columns.typed_table import read_cells
from clearprop.cpu import serving
from clearprop.io.frames import frame_cells
from clearprop.model import Target
from clearprop.tabular import scores
from clearprop.tabular.prediction import model_outputs

ROWS = 400
RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, ROWS).round(2)
TABLE = pl.DataFrame(
    {
        "x": X,
        "city": RNG.choice(["Oslo", "Zürich", "Lima"], ROWS),
        "left": np.where(X + RNG.normal(size=ROWS) > 5, "yes", "no"),
        "amount": 1e9 + X + RNG.normal(size=ROWS),
    }
)
# Sorted by a target, with strays and gaps far apart, and a first half with nothing to keep.
ROW = pl.int_range(ROWS)
LATER = TABLE.sort("left").with_columns(
    x=pl.when(ROW % 130 == 7).then(pl.lit("oops")).otherwise(pl.col("x").cast(str)),
    left=pl.when(ROW == 390).then(pl.lit("maybe")).when(ROW >= 60).then("left"),
    amount=pl.when(ROW >= 60).then("amount"),
    code=pl.when(ROW == 399).then(pl.lit("=A1")).when(ROW > 200).then(ROW.cast(str)),
    size=pl.when(ROW == 300).then(pl.lit("0.5")).otherwise(ROW.cast(str)),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, inputs = tmp_path_factory.mktemp("streamed"), TABLE.select("x", "city")
    quick = {"effort": "low", "epochs": 3}
    cp.save(cp.TableClassifier(**quick).fit(inputs, TABLE["left"]), folder / "left")
    cp.save(cp.TableRegressor(**quick).fit(inputs, TABLE["amount"]), folder / "amount")
    cp.save(cp.Network(2, 3, 1), folder / "network")
    (folder / "later.csv").write_text(LATER.write_csv().replace(",250\n", ",250\n,,,,,\n"), "utf-8")
    LATER.write_parquet(folder / "later.parquet")
    return folder


@pytest.fixture
def run(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)

    def run(line, *, streamed):
        monkeypatch.setenv("CLEARPROP_STREAM_BYTES", "8000" if streamed else "")
        try:
            main(line.split())
        except SystemExit:
            return capsys.readouterr()
        out, err = capsys.readouterr()
        assert "--json" in line or ("streamed in" in out + err) == streamed
        return out, sorted(line for line in err.splitlines() if line.startswith("note"))

    return run


@pytest.mark.parametrize("source", ["csv", "parquet"])
@pytest.mark.parametrize("ending", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_predictions_and_notes_are_those_of_the_whole_table(run, source, ending):
    line = f"predict left later.{source} --keep code,size --probabilities -o"
    _, notes = run(f"{line} parts.{ending}", streamed=True)
    assert notes == run(f"{line} whole.{ending}", streamed=False)[1]
    assert "4 of its cells, such as 'oops'" in notes[0]
    assert len(notes) == 1
    if ending == "parquet":
        assert_frame_equal(pl.read_parquet("parts.parquet"), pl.read_parquet("whole.parquet"))
    else:
        assert Path(f"parts.{ending}").read_bytes() == Path(f"whole.{ending}").read_bytes()
    assert read_cells(f"parts.{ending}").frame.height == ROWS + (source == "csv")  # its empty row


@pytest.mark.parametrize("source", ["csv", "parquet"])
@pytest.mark.parametrize("model", ["left", "amount"])
def test_scores_and_notes_are_those_of_the_whole_table(run, model, source):
    line = f"evaluate {model} later.{source} --json"
    (parts, notes), (whole, whole_notes) = run(line, streamed=True), run(line, streamed=False)
    parts, whole = json.loads(parts), json.loads(whole)
    assert notes == whole_notes
    assert "note: rows without a target, left out: 60" in notes
    assert (parts["rows"], parts["rows_without_target"]) == (ROWS - 60, 60)
    for key in "scores", "baseline":
        assert parts[key] == pytest.approx(whole[key], rel=1e-7, abs=1e-9)


def test_a_late_fault_names_its_row_and_leaves_the_output_as_it_was(run):
    Path("gap.csv").write_text("a,b\n" + "1,2\n" * 900 + "1,\n")
    Path("kept.csv").write_text("as it was")
    for output in "", "-o kept.csv":
        out, err = run(f"predict network gap.csv {output}", streamed=True)
        assert (out, "'b' has no number in row 901" in err) == ("", True)
    assert Path("kept.csv").read_text() == "as it was"


def test_a_table_without_a_header_streams_by_position(run):
    LATER.select("x", "city").write_csv("bare.csv", include_header=False, separator=";")
    line = "predict left bare.csv --probabilities"
    Path("bare.csv").write_text(2 * Path("bare.csv").read_text("utf-8").replace(".", ","), "utf-8")
    assert run(line, streamed=True) == run(line, streamed=False)


def test_predictions_are_not_written_into_the_folder_that_is_read(run):
    TABLE.write_parquet("hive", partition_by="city")
    assert len(run("predict left hive", streamed=False)[0].splitlines()) == ROWS + 1
    assert "part of its folder" in run("predict left hive -o hive/out.csv", streamed=False)[1]


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("city", None, "column 'city' has no value in any row"),
        ("city", "Paris", "100% of column 'city' is categories that the model does not know"),
        ("x", 500, "100% of column 'x' is far outside the range of training"),
    ],
)
def test_a_column_that_is_unlike_trainings_is_reported(run, name, cell, message):
    useless = TABLE.with_columns(pl.lit(cell, TABLE[name].dtype).alias(name))
    useless.write_csv("useless.csv")
    [note] = run("predict left useless.csv", streamed=True)[1]
    assert message in note
    for rows in useless, useless.to_pandas(), useless.to_dicts():
        with pytest.warns(UserWarning, match=message):
            cp.load("left").predict(rows)
    pl.concat([useless[:150], TABLE]).write_csv("some.csv")
    assert run("predict left some.csv", streamed=True)[1] == []
    with warnings.catch_warnings(action="error"):
        cp.load("left").predict(useless[:3])


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_limit_prediction_and_change_no_bit(folder, monkeypatch, threads):
    model, cells, asked = cp.load(folder / "left").to_model(), frame_cells(TABLE), set()
    expected, call = model_outputs(model, cells, ColumnReader()), serving.Predictor.many_rows

    def watched(predictor, x, limit):
        asked.add((get_ident(), limit))
        return call(predictor, x, limit)

    monkeypatch.setattr(serving.Predictor, "many_rows", watched)
    monkeypatch.setattr(serving, "_FEWEST_ROWS", 1)
    for chunk_cells in 10**9, 640:
        monkeypatch.setattr(serving, "_CHUNK_CELLS", chunk_cells)
        asked.clear()
        np.testing.assert_array_equal(
            model_outputs(model, cells, ColumnReader(), threads), expected
        )
        assert 1 <= sum(limit for _, limit in asked) <= threads


@pytest.mark.parametrize(("most", "error"), [(2**20, 1e-12), (2**10, 1e-4)])
@pytest.mark.parametrize("shift", [-20, 0, 20])
def test_auc_of_parts_is_exact_or_nearly(monkeypatch, most, error, shift):
    monkeypatch.setattr(scores, "_MOST_RANKS", most)
    yes = np.arange(20_000) % 2
    chances = 1 / (1 + np.exp(-np.sort(RNG.normal(size=len(yes))) - yes - shift))
    board = scores.Scoreboard(Target("classification", labels=(0, 1)))
    for rows in np.array_split(np.arange(len(yes)), 40):
        board.add(np.c_[1 - chances[rows], chances[rows]], yes[rows])
    assert board.scores()["auc"] == pytest.approx(metrics.roc_auc_score(yes, chances), abs=error)
