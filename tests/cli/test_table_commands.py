import csv
import io
import json
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import clearprop as cp
from clearprop.cli import main

ROWS = 200
RNG = np.random.default_rng(0)
INCOME = RNG.uniform(1000, 9000, ROWS).round(2)
TABLE = pl.DataFrame(
    {
        "customer": np.arange(ROWS) // 4,
        "left": np.where(INCOME + np.resize([-400, 400], ROWS) > 5000, "yes", "no"),
        "income": INCOME,
        "city": RNG.choice(["Oslo", "Zürich", "Lima"], ROWS),
        "joined": [date(2020, 1, 1) + timedelta(at) for at in range(ROWS)],
    }
)
COMMAND = [sys.executable, "-c", "from clearprop.cli import main; main()"]


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("churn.csv")

    def run(line, *more):
        try:
            main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            return Result(stop.code, *capsys.readouterr())
        return Result(0, *capsys.readouterr())

    return run


@pytest.fixture
def fit(run):
    def fit(line="churn.csv -t left", *more):
        result = run(f"fit {line} -o model --effort low --json", *more)
        assert result.code == 0, result.err
        return json.loads(result.out)

    return fit


def rows_of(result):
    assert result.code == 0, result.err
    return list(csv.DictReader(io.StringIO(result.out)))


def test_fit_tells_what_it_did(run):
    code, out, err = run("fit churn.csv --target Left --effort low --drop customer")
    assert (code, err) == (0, "")
    words = " ".join(out.split())
    for part in (
        "200 rows of 5 columns (csv, encoding utf-8",
        "customer dropped left target income number city category 3 values joined date",
        "classification of 'left'",
        "160 rows on 40 held-out rows",
        "baseline",
        "Saved churn.safetensors, learnt from all 200 rows",
    ):
        assert part in words
    model = cp.load("churn.safetensors")
    assert model.effort == "low"
    assert model.score(TABLE, TABLE["left"]) > 0.9


def test_the_score_is_of_rows_that_the_model_never_saw(fit, run):
    facts = fit("churn.csv -t left --time joined --no-refit")
    assert (facts["rows_learnt"], facts["learnt_from_all_rows"]) == (160, False)
    TABLE.tail(40).write_csv("latest.csv")
    again = json.loads(run("evaluate model latest.csv --json").out)
    assert again["scores"] == pytest.approx(facts["scores"], rel=1e-4)

    before = cp.load("model").predict_proba(TABLE)
    changed = TABLE.tail(40).with_columns(left=pl.lit("no"), income=pl.col("income") * 9)
    pl.concat([TABLE.head(160), changed]).write_csv("churn.csv")
    fit("churn.csv -t left --time joined --no-refit")
    np.testing.assert_array_equal(cp.load("model").predict_proba(TABLE), before)


def test_groups_keep_the_score_honest(fit):
    marks, labels = RNG.normal(size=(200, 6)), RNG.integers(2, size=200)
    who = np.repeat(np.arange(200), 6)
    visits = marks[who] + np.random.default_rng(1).normal(size=(1200, 6)) / 1000
    pl.DataFrame(visits).with_columns(who=who, y=labels[who]).write_csv("repeats.csv")
    pl.DataFrame(marks[who]).with_columns(y=labels[who]).write_csv("copies.csv")
    assert fit("copies.csv -t y --epochs 40")["scores"]["accuracy"] < 0.7
    assert fit("repeats.csv -t y --drop who --epochs 40")["scores"]["accuracy"] > 0.85
    assert fit("repeats.csv -t y --group who --epochs 40")["scores"]["accuracy"] < 0.7


@pytest.mark.parametrize(
    ("columns", "flags", "task", "labels"),
    [
        ({"y": [10, 2, 1, 1]}, "", "classification", [1, 2, 10]),
        ({"y": [3, 4, 5, 6]}, "", "regression", []),
        ({"y": [0, 1, 2, 1]}, "--task regression", "regression", []),
        ({"y": [0.5, 1, 2, 1]}, "", "regression", []),
        ({"y": ["Yes", " yes", "Yes", "NO"]}, "", "classification", ["NO", "Yes"]),
        ({"y": ["007", "012", "007", "012"]}, "", "classification", ["007", "012"]),
        ({"a": [1, 0, 0, 1], "b": [0, 1, 1, 0]}, "", "classification", ["a", "b"]),
        ({"a": [1, 0, 0, 1], "b": ["y", "y", "n", "n"]}, "", "multilabel", []),
        ({"a": [1, 0, 0, 1], "b": [0, 1, 7, 0]}, "", "regression", []),
    ],
)
def test_tasks(fit, run, columns, flags, task, labels):
    TABLE.hstack(pl.DataFrame({k: v * 50 for k, v in columns.items()})).write_csv("task.csv")
    facts = fit(f"task.csv -t {','.join(columns)} --epochs 1 {flags}")
    assert (facts["task"], facts["labels"]) == (task, labels)
    assert len(rows_of(run("predict model task.csv"))) == ROWS
    assert json.loads(run("evaluate model task.csv --json").out)["rows"] == ROWS


def test_strays_and_rows_without_a_target_are_reported(run):
    rough = TABLE.cast(pl.String)
    rough[3, "income"], rough[5, "left"], rough[6, "left"] = "lots", "?", None
    rough.write_csv("rough.csv")
    _, out, err = run("fit rough.csv -t left --epochs 1 --kind customer=category --json")
    facts = json.loads(out)
    assert (facts["rows_without_target"], facts["rows_learnt"]) == (2, 198)
    assert [each.get("kind") for each in facts["columns"][:3]] == ["category", None, "number"]
    assert "without a target, left out: 2" in err
    assert "'lots'" in err
    assert len(rows_of(run("predict rough.safetensors rough.csv"))) == ROWS


def test_predict_agrees_with_the_estimator_however_the_file_is_saved(fit, run):
    fit()
    expected = cp.load("model").predict_proba(TABLE)[:, 1]
    local = TABLE.select(reversed(TABLE.columns)).rename(str.upper)
    local = local.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    files = {
        "local": ("Export of May\n\n" + local).encode("utf-16"),
        "bare": TABLE.write_csv(include_header=False).encode(),
        "bare inputs": TABLE.drop("left").write_csv(include_header=False).encode(),
        "one row": TABLE.head(1).drop("left").write_csv(include_header=False).encode(),
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
        result = run("predict model --probabilities", name)
        found = [float(row["probability_yes"]) for row in rows_of(result)]
        assert found == pytest.approx(expected[: 1 if name == "one row" else ROWS], abs=1e-5), name
        assert "encoding" in result.err


def test_a_model_of_a_headerless_file_knows_where_the_target_was(fit, run):
    TABLE.write_csv("bare.csv", include_header=False)
    TABLE.drop("left").write_csv("inputs.csv", include_header=False)
    TABLE.drop("left", "city").write_csv("short.csv", include_header=False)
    fit("bare.csv -t 1")
    expected = rows_of(run("predict model bare.csv --probabilities"))
    for name in "inputs.csv", "churn.csv":
        assert rows_of(run(f"predict model {name} --probabilities")) == expected
    assert "4 without the target, not 3" in run("predict model short.csv").err


def test_output_formats_hold_the_same_predictions(fit, run):
    fit()
    expected = json.loads(run("predict model churn.csv --keep customer --json").out)
    assert [row["customer"] for row in expected] == TABLE["customer"].to_list()
    for ending in "csv", "tsv", "json", "jsonl", "parquet":
        assert run(f"predict model churn.csv --keep customer -o out.{ending}").out == ""
        assert cp.read_table(f"out.{ending}").to_dicts() == expected


def test_labels_and_names_stay_text(run):
    labels = ["=1+1", "-1", "@sum(a)", "\x1b[31m[bold]red", "a;=b"]
    name = "=\x1b]0;x\x07[/b]"
    pl.DataFrame({name: list("abcde") * 40, "y": labels * 40}).write_csv("odd.csv")
    out = run("fit odd.csv -t y --effort low --encoding utf-8").out
    assert "\x1b" not in out
    assert r"=\x1b]0;x\x07[/b]" in out
    rows = rows_of(run("predict odd.safetensors odd.csv --encoding utf-8 --keep", name))
    assert list(rows[0]) == [f"'{name}", "prediction"]
    guarded = ["'=1+1", "-1", "'@sum(a)", labels[3], "a;'=b"]
    assert [row["prediction"] for row in rows[:5]] == guarded
    exact = json.loads(run("predict odd.safetensors odd.csv --encoding utf-8 --json").out)
    assert [row["prediction"] for row in exact[:5]] == labels


def test_evaluate_matches_labels_as_people_spell_them(run):
    truth = (TABLE["left"] == "yes").alias("left")
    model = cp.TableClassifier(effort="low").fit(TABLE.drop("left"), truth)
    cp.save(model, "model")
    found = json.loads(run("evaluate model churn.csv --json").out)
    assert found["scores"]["accuracy"] == model.score(TABLE, truth)
    other = TABLE.clone()
    other[0, "left"] = "perhaps"
    other.write_csv("other.csv")
    assert "never met, counted as wrong: 1" in run("evaluate model other.csv").err


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_networks_and_mlps_take_numeric_files(run):
    X = RNG.normal(size=(60, 3)).round(4)
    y, frame = X.argmax(axis=1), pl.DataFrame(X, schema=list("abc"))
    frame.with_columns(y=y).write_csv("last.csv")
    frame.with_columns(y=y).write_csv("bare.csv", include_header=False)
    frame.select(pl.Series("y", y), "a", "b", "c").write_csv("first.csv")
    net = cp.Network(3, 3, output="softmax", loss="cross_entropy", seed=0)
    net.train(X, y, epochs=3)
    named, unnamed = (cp.MLPClassifier(max_iter=9).fit(each, y) for each in (frame, X))
    for model, answers in [
        (net, net(X).argmax(axis=1)),
        (named, named.predict(frame)),
        (unnamed, unnamed.predict(X)),
    ]:
        cp.save(model, "model")
        for file in "last.csv", "bare.csv", "first.csv -t y":
            found = json.loads(run(f"evaluate model {file} --json").out)
            assert found["scores"]["accuracy"] == (answers == y).mean()
    frame.write_csv("inputs.csv")
    assert [int(row["prediction"]) for row in rows_of(run("predict model inputs.csv"))] == list(
        answers
    )
    cp.save(net, "model")
    outputs = [list(map(float, row.values())) for row in rows_of(run("predict model inputs.csv"))]
    np.testing.assert_allclose(outputs, net(X), atol=1e-6)
    frame.with_row_index().write_csv("numbered.csv")
    assert "may be row numbers" in run("predict model numbered.csv").err
    assert "takes 3 columns of numbers, not 5" in run("predict model churn.csv").err


def test_a_report(fit):
    fit("churn.csv -t left --report page.html")
    assert "income" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("fit churn.csv -t lfet -o model", 1, "nearest: 'left'"),
        ("fit churn.csv -o model", 1, "--target: 'customer', 'left'"),
        ("fit absent.csv -t left -o model", 1, "absent.csv: No such file"),
        ("fit loyal.csv -t left -o model", 1, "only one class"),
        ("fit dates.csv -t left -o model", 1, "set --day-first or --month-first"),
        ("fit churn.csv -t joined -o model", 1, "holds dates"),
        ("fit churn.csv -t left -o model --time city", 1, "no order"),
        ("fit churn.csv -t left -o model --kind city=word", 1, "kind is one of"),
        ("fit churn.csv -t left -o model --layers 99999,99999", 1, "limit"),
        ("fit churn.csv -t left -o model --encoding utf-32", 1, "set --encoding"),
        ("fit churn.csv -t left -o model --report absent/page.html", 1, "page.html: No such"),
        ("fit churn.csv -t left -o churn.csv", 1, "also read"),
        ("fit churn.csv -t city", 1, "another target"),
        ("fit churn.csv -t left --efort low", 2, "--effort"),
        ("predict model narrow.csv -o out.csv", 1, "no column 'income'"),
        ("predict model churn.csv -o model", 1, "also read"),
        ("predict model churn.csv -o out.xlsx", 1, "cannot write .xlsx"),
        ("predict cut churn.csv -o out.csv", 1, "cut off"),
        ("predict churn.csv model", 1, "not a clearprop model"),
        ("evaluate model inputs.csv", 1, "no column 'left'"),
    ],
)
def test_a_failure_is_one_line_and_damages_nothing(fit, run, line, code, message):
    fit("churn.csv -t left --epochs 1 --no-refit")
    TABLE.filter(left="no").write_csv("loyal.csv")
    TABLE.with_columns(joined=pl.lit("01/02/2024")).write_csv("dates.csv")
    TABLE.drop("income").write_csv("narrow.csv")
    TABLE.drop("left").write_csv("inputs.csv")
    Path("churn.safetensors").write_bytes(whole := Path("model").read_bytes())
    Path("cut").write_bytes(whole[:-9])
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(line)
    assert (result.code, result.err.count("\n")) == (code, 1)
    assert result.err.startswith("error: ")
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_an_interrupted_fit_keeps_the_old_model(run):
    import signal

    Path("model").write_text("earlier")
    arguments = ["fit", "churn.csv", "-t", "left", "-o", "model", "--layers", "999,999"]
    with subprocess.Popen(
        [*COMMAND, *arguments, "--epochs", "99999"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        next(line for line in process.stdout if line.startswith(b"Task"))
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"interrupted\n", 130)
    assert Path("model").read_text() == "earlier"


def test_pipes_work_without_scikit_learn(fit):
    fit()
    command = [sys.executable, "-c", "import sys; sys.modules['sklearn'] = None; " + COMMAND[-1]]
    table = Path("churn.csv").read_bytes()
    subprocess.run([*command, "fit", "-", "-t", "left", "--epochs", "1"], input=table, check=True)
    predict = [*command, "predict", "model.safetensors", "-", "--probabilities"]
    assert len(subprocess.check_output(predict, input=table).splitlines()) == ROWS + 1

    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(predict, **pipes) as process:
        process.stdout.close()
        process.stdin.write(table)
        process.stdin.close()
        assert (process.stderr.read().count(b"\n"), process.wait()) == (1, 141)


def test_every_published_file_trains(fit, run, shared):
    for entry in json.loads((shared / "raw/index.json").read_bytes()):
        path, target = shared / "raw" / entry["file"], ",".join(map(str, np.ravel(entry["target"])))
        facts = fit("--no-refit", path, "-t", target)
        found = facts["rows"], len(facts["columns"]), facts["task"]
        assert found == (entry["rows"], entry["columns"], entry["task"]), path
        assert len(rows_of(run("predict model", path))) == entry["rows"], path


def test_a_terminal_gets_no_control_codes(run, monkeypatch):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    TABLE.with_columns(pl.col("left") + "\x1b[2J").write_parquet("codes.parquet")
    run("fit codes.parquet -t left --epochs 1 --no-refit")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", screen := io.TextIOWrapper(Terminal()))
        run("predict codes.safetensors codes.parquet")
    assert screen.buffer.getvalue().count(rb"\x1b[2J") == ROWS


def test_a_target_of_numbers_and_text_is_not_taken_for_classes():
    from clearprop.columns.typed_table import read_cells
    from clearprop.tabular.options import TargetOptions
    from clearprop.tabular.target import choose_target

    cells = [*map(str, range(5, 105))] * 3 + ["<1", "<2", "<5", ">500", "n.d."] * 15
    with pytest.raises(ValueError, match="mixes 100 different numbers with text such as '<1'"):
        choose_target(read_cells("\n".join(["y", *cells]).encode()), TargetOptions(["y"]))


@pytest.mark.parametrize(
    ("flags", "parameters", "arguments"),
    [
        ("--holdout 0", {}, {}),
        ("--holdout 0 --weight customer", {}, {"sample_weight": "customer"}),
        ("--holdout 0 --class-weight yes=3", {"class_weight": {"yes": 3}}, {}),
        ("--time joined --drop city", {}, {"time": "joined", "drop": "city"}),
        ("--group customer", {"holdout": "auto"}, {"groups": "customer"}),
    ],
)
def test_the_command_and_the_estimator_give_the_same_model(fit, flags, parameters, arguments):
    facts = fit(f"churn.csv -t left --seed 3 {flags}")
    estimator = cp.TableClassifier(effort="low", random_state=3, **parameters)
    for table in "churn.csv", TABLE:
        estimator.fit(table, "left", **arguments)
        assert estimator.scores_ == facts["scores"]
        assert np.array_equal(estimator.predict_proba(table), cp.load("model").predict_proba(TABLE))


def test_evaluate_weighs_rows(run, fit):
    fit("churn.csv -t income --epochs 1")
    errors = abs(cp.load("model").predict(TABLE) - INCOME)
    facts = json.loads(run("evaluate model churn.csv --weight customer --json").out)
    assert facts["scores"]["mae"] == pytest.approx(np.average(errors, weights=TABLE["customer"]))


def test_predict_answers_every_row_and_copies_cells_exactly(run, fit):
    fit("churn.csv -t left --drop customer,joined")
    Path("new.csv").write_text("code,city,income\n1.10,?,high\n,,\n+07,Oslo,2000\n")
    rows = rows_of(run("predict model new.csv --keep code"))
    assert [row["code"] for row in rows] == ["1.10", "", "+07"]


def test_an_output_replaces_neither_a_model_nor_standard_input(run, fit):
    fit()
    Path("other").write_bytes(saved := Path("model").read_bytes())
    for command in "predict model churn.csv -o", "fit churn.csv -t left --report":
        assert "holds a model" in run(f"{command} other").err
    with open("churn.csv", "rb") as piped:
        command = [*COMMAND, "predict", "model", "-", "-o", "churn.csv"]
        assert b"also read" in subprocess.run(command, stdin=piped, capture_output=True).stderr
    assert (Path("other").read_bytes(), pl.read_csv("churn.csv").shape) == (saved, TABLE.shape)
