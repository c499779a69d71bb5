"""`export`, `pg-train`, and PostgreSQL as the other commands' source and destination."""

import json
import sys
from datetime import date, datetime
from urllib.parse import quote

import numpy as np
import onnx
import polars as pl
import psycopg
import pytest
from databases import create_table, quoted
from seeds import pixel_digits

import clearprop as cp
from clearprop.cli import main
from clearprop.postgres import load_network

TABLE, LABELS = 'shop\'s "客" $$ 100%s\\', ["it's\\", '"猫", 5%', "\\."]
SECRET = "hunter2secret"


@pytest.fixture
def clearprop(capfd, tmp_path, monkeypatch):
    """Runs a command in an empty folder. Gives what it printed, with the errors if it `fails`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        try:
            main(list(map(str, arguments)))
            code = 0
        except SystemExit as stop:
            code = stop.code
        out, err = capfd.readouterr()
        assert bool(code) == fails, err
        assert SECRET[:6] not in out + err
        assert SECRET[7:] not in out + err
        return err if fails else out

    return run


@pytest.fixture
def url(address):
    folder = psycopg.conninfo.conninfo_to_dict(address)["host"]
    return f"postgresql://learner:{SECRET}@/learner?host={quote(folder)}"


@pytest.fixture
def shop(postgres):
    postgres.execute(
        f"""CREATE TABLE {quoted(TABLE)} AS SELECT md5(n::text)::uuid AS id,
        (sin(n) * 1000)::numeric(30, 3) AS price, nullif(n % 5, 0) AS visits, n % 2 = 0 AS member,
        timestamptz '2024-01-01 00:00+02' + n * interval '7 hours' AS seen,
        (ARRAY['', ' Oslo', 'two\nlines', NULL])[n % 4 + 1] AS city,
        (ARRAY['it''s\\', '"猫", 5%', '\\.'])[n % 3 + 1] AS "种类"
        FROM generate_series(1, 150) AS n"""
    )


FIT = ("--target", "种类", "--epochs", 1, "--compact", "--layers", 4, "--json")


def test_fit_predict_and_a_view_all_on_one_table(clearprop, url, postgres, shop, tmp_path):
    postgres.execute("ALTER ROLE learner SET DateStyle = German")
    try:
        facts = json.loads(clearprop("fit", url, "--table", TABLE, *FIT))
    finally:
        postgres.execute("ALTER ROLE learner RESET DateStyle")
    kinds = {column["name"]: column.get("kind") for column in facts["columns"]}
    assert [kinds[name] for name in ("price", "visits", "member", "seen", "city")] == [
        *("number", "number", "boolean", "date", "category")
    ]
    assert sorted(facts["labels"]) == sorted(LABELS)
    (model,) = tmp_path.iterdir()
    assert SECRET.encode() not in model.read_bytes() + model.name.encode()

    keep = "id,price,member,seen,city"
    clearprop(
        "predict",
        model,
        url,
        "--table",
        TABLE,
        "--into",
        "out$$",
        "--keep",
        keep,
        "--probabilities",
    )
    view = clearprop(
        "export", model, "--to", "sql", "--table", TABLE, "--keep", keep, "--view", "v"
    )
    postgres.execute(view)
    written, computed = (
        postgres.execute(f"SELECT * FROM {name} ORDER BY id").fetchall() for name in ("out$$", "v")
    )
    assert len(written) == 150
    assert [row[:6] for row in written] == [row[:6] for row in computed]
    np.testing.assert_allclose(
        *([row[6:] for row in each] for each in (written, computed)), atol=1e-5
    )
    assert "150 rows" in clearprop("evaluate", model, url, "--table", TABLE)


def test_only_earlier_predictions_are_replaced_and_only_whole(clearprop, url, postgres, tmp_path):
    cp.save(cp.Network(1, 1, seed=0), "net")
    create_table(postgres, "t", pl.DataFrame({"x": [1.0, 2.0]}))
    predict = "predict", "net", url, "--query", "SELECT x FROM t; "
    assert "not a table of predictions" in clearprop(
        *predict, "--into", "t", "--replace", fails=True
    )
    clearprop(*predict, "--into", "out")
    assert "--replace" in clearprop(*predict, "--into", "out", fails=True)

    # PostgreSQL refuses the NUL part of the way through the copy.
    pl.DataFrame({"x": [1.0, 2, 3], "note": ["a", "b", "\0"]}).write_parquet("new.parquet")
    from_file = "predict", "net", "new.parquet", "-o", url, "--into", "out", "--replace"
    assert "0x00" in clearprop(*from_file, "--keep", "note", fails=True)
    assert len(postgres.execute("TABLE out").fetchall()) == 2
    clearprop(*from_file)
    pl.DataFrame({"x": [1.0], "tags": [[1]]}).write_parquet("new.parquet")
    assert "column 'tags' holds List" in clearprop(*from_file, "--keep", "tags", fails=True)
    assert len(postgres.execute("TABLE out").fetchall()) == 3


@pytest.mark.parametrize("write", [pl.DataFrame.write_excel, pl.DataFrame.write_csv])
def test_dates_kept_from_a_file_are_dates(clearprop, url, postgres, write):
    kept = {
        "day": [date(2024, 2, 29), None, date(1999, 1, 2)],
        "seen": [datetime(2024, 1, 2), datetime(2024, 1, 2, 9, 30, 5), None],
        "code": ["2024-01-31", "2024-02-31", "2024-03-31"],
    }
    X = pl.DataFrame({"x": [1.5, 2, 4]})
    cp.save(cp.TableRegressor(epochs=1).fit(X, [1, 2, 3]), "model")
    write(X.hstack(pl.DataFrame(kept)), "new.xlsx")
    clearprop("predict", "model", "new.xlsx", "-o", url, "--into", "out", "--keep", ",".join(kept))
    found = postgres.execute("SELECT day, seen, code FROM out").fetchall()
    assert found == list(zip(*kept.values(), strict=True))


def test_new_predictions_keep_the_views_and_indexes_on_the_old(clearprop, url, postgres):
    cp.save(cp.Network(1, 1, seed=0), "net")
    predict = "predict", "net", url, "--into", "out", "--replace", "--keep", "x", "--query"
    clearprop(*predict, "SELECT 1.5 AS x")
    postgres.execute("CREATE VIEW board AS TABLE out; CREATE INDEX by_x ON out (x)")
    clearprop(*predict, "SELECT unnest(ARRAY[2.5, 3]) AS x")
    assert "depend on it" in clearprop(*predict, "SELECT 4 AS x", fails=True)
    assert postgres.execute("SELECT x::float8 FROM board").fetchall() == [(2.5,), (3,)]
    assert postgres.execute("SELECT to_regclass('by_x') IS NOT NULL").fetchone() == (True,)


def test_a_surveys_long_questions_and_answers(clearprop, url, postgres):
    question, answer = (f"{start} {'very ' * 14}long?" for start in ("Was it", "It was"))
    X = pl.DataFrame({question: np.linspace(-1, 1, 40)})
    model = cp.TableClassifier(epochs=1).fit(X, np.where(X[question] > 0, answer, "no"))
    cp.save(model, "model")
    create_table(postgres, "t", X)
    options = "--table", "t", "--into", "out", "--keep", question, "--probabilities"
    clearprop("predict", "model", url, *options)
    found = [row[2:] for row in postgres.execute("TABLE out ORDER BY 1")]
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-6)


def test_a_lone_column_keeps_its_null_rows(clearprop, url, postgres):
    cp.save(cp.TableRegressor(epochs=1).fit(pl.DataFrame({"x": [1, 2, 3]}), [1, 2, 3]), "model")
    query = "SELECT x::float8 FROM unnest(ARRAY[NULL, '1', 'NaN', NULL]) AS x"
    assert len(clearprop("predict", "model", url, "--query", query).splitlines()) == 5


def test_a_numeric_has_a_decimal_point_beside_text_with_commas(clearprop, url, postgres):
    cp.save(cp.Network.from_weights([[[1, 10]]], [[0]], output="identity", dtype=float), "net")
    printed = clearprop("predict", "net", url, "--query", "SELECT 1.125 AS a, '1,5' AS b")
    assert printed.split() == ["prediction", "16.125"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --table or --query"),
        (["--table", "absent"], 'relation "absent" does not exist'),
        (["--query", "SELECT 1 AS y WHERE false"], "no rows"),
        (["--query", "SELECT nextval('s') AS y"], "read-only"),
    ],
)
def test_bad_sources(clearprop, url, postgres, arguments, message):
    postgres.execute("CREATE SEQUENCE s")
    assert message in clearprop("fit", url, "--target", "y", *arguments, fails=True)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("postgresql+psycopg://nobody:{0}@/learner?host={1}", '"nobody" does not exist'),
        ("postgresql://learner:{0}@/learner?host={1}/absent", "No such file"),
        ("postgresql://learner:{0}%zz@/learner?host={1}", "malformed"),
        ("postgresql://learner:x@{0}@/learner?host={1}", "malformed"),
        ("postgresql://learner:{0}/x@/learner?host={1}", "malformed"),
        ("postgresql://learner:{0}/learner?host={1}", "malformed"),
        ("host={1} password=two {0}", "malformed"),
    ],
)
def test_no_error_shows_the_password(clearprop, address, form, message):
    wrong = form.format(SECRET, psycopg.conninfo.conninfo_to_dict(address)["host"])
    assert message in clearprop("fit", wrong, "--table", "t", "--target", "y", fails=True)


@pytest.mark.parametrize(
    "form",
    [
        "host={1}/absent password={0}",
        "PostgreSQL://learner:{0}@/learner?host={1}/absent",
        "mysql://learner:{0}@/learner?host={1}/absent",
        "jdbc:postgresql:///learner?host={1}/absent&password={0}",
    ],
)
def test_an_address_is_never_taken_for_a_files_name(clearprop, address, tmp_path, form):
    wrong = form.format(SECRET, psycopg.conninfo.conninfo_to_dict(address)["host"])
    cp.save(cp.Network(1, 1), "net")
    (tmp_path / "x.csv").write_text("x\n1\n")
    assert "--table" in clearprop("predict", "net", wrong, fails=True)
    assert "--into" in clearprop("predict", "net", "x.csv", "-o", wrong, fails=True)
    clearprop("predict", "net", wrong, "--table", "t", fails=True)


def test_pg_train_and_its_script(clearprop, url, postgres, shared):
    network, frame, inputs, targets = pixel_digits(shared)
    create_table(postgres, "pixels", frame)
    cp.save(network, "start")
    options = "--table", "pixels", "--inputs", ",".join(inputs), "--target", ",".join(targets)
    options += "--start", "start", "--rate", 0.2, "--batch-size", 0, "--reduction", "sum"
    assert "loss is 0.24532" in clearprop("pg-train", url, *options, "--epochs", 50, "-o", "end")
    postgres.execute(clearprop("pg-train", *options, "--epochs", 50, "--name", "again"))
    assert load_network(postgres, "again").dump() == cp.load("end").dump()


def test_pg_train_learns_labels(clearprop, url, postgres):
    X = np.random.default_rng(0).normal(size=(200, 2))
    frame = pl.DataFrame(X, ["a,b", "c"]).with_columns(y=np.where(X[:, 0] > X[:, 1], "no", "是"))
    create_table(postgres, "t", frame)
    command = "pg-train", url, "--table", "t", "--inputs", '"a,b", c', "--target", "y"
    command += "--layers", 4, "--rate", 1, "--epochs", 20
    assert "list them with labels= or --labels" in clearprop(*command, fails=True)
    assert "not reached 0" in clearprop(*command, "--labels", "no,是", "--until", 0, "-o", "net")
    assert np.mean(load_network(postgres, "t")(X).argmax(axis=1) == X.argmax(axis=1)) > 0.95
    assert "--existing" in clearprop(*command, "--labels", "no,是", fails=True)
    swapped = clearprop(*command, "--labels", "是,no", "--existing", "resume", fails=True)
    assert "labels ['no', '是']" in swapped

    # The saved network finds its columns by name, and answers with its labels.
    printed = clearprop("predict", "net", url, "--query", 'SELECT y, c, "a,b" FROM t').split()[1:]
    assert np.mean(np.array(printed) == frame["y"].to_numpy()) > 0.95
    query = clearprop("export", "net", "--to", "sql", "--table", "t")
    assert [row[0] for row in postgres.execute(query)] == printed


def test_export_writes_nothing_unasked(clearprop, tmp_path):
    cp.save(cp.Network(1000, 1000, 1), "big.safetensors")
    refused = clearprop("export", "big.safetensors", "--to", "sql", "-o", "q.sql", fails=True)
    assert "train with --compact" in refused
    assert not (tmp_path / "q.sql").exists()
    cp.save(cp.Network(2, 1), "big.safetensors")
    assert 'FROM "big"' in clearprop(
        "export", "big.safetensors", "--to", "sql", "--dialect", "duckdb"
    )
    clearprop("export", "big.safetensors", "--to", "onnx")
    onnx.checker.check_model("big.onnx")
    assert "exists" in clearprop("export", "big.safetensors", "--to", "onnx", fails=True)


def test_a_missing_extra_gives_the_install_command(clearprop, monkeypatch):
    cp.save(cp.Network(1, 1), "net")
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert 'pip install ".[onnx]"' in clearprop("export", "net", "--to", "onnx", fails=True)
    failure = clearprop("evaluate", "net", "postgresql:///shop", "--table", "t", fails=True)
    assert 'pip install ".[postgres]"' in failure
    assert clearprop("export", "net", "--to", "sql").startswith("SELECT")
