import csv
import io

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clearprop.columns.inference import infer_columns
from clearprop.columns.reader import ColumnReader
from clearprop.columns.typed_table import read_cells, read_table
from clearprop.io.cells import ReadOptions
from clearprop.io.formats import delimited
from clearprop.io.opening import open_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HEADER = "city,size,price\n"
BODY = "Málaga,3,1234.5\nKöln,,0.25\nMálaga,12,-7\n"
CLEAN = HEADER + BODY
ROWS = [("Málaga", 3, 1234.5), ("Köln", None, 0.25), ("Málaga", 12, -7)]


def read(text, **options):
    return read_table(text.encode(), **options)


@pytest.fixture(params=["one block", "a block a line"])
def blocks(request, monkeypatch):
    if request.param == "a block a line":
        monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1)
        monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS_A_COLUMN", 0)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n\n", "\n,,\n", "\n  \n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ", " ; ")),
        CLEAN.replace(",,", ",?,").replace(",", " \t "),
        CLEAN.replace(",,", ",?,").replace(",", " ").replace(" ", "\xa0", 1),
        "# " + CLEAN.replace(",,", ",nan,").replace(",", " "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", '"1,234.50"'),
        CLEAN.replace("-7\n", "-7,,\n"),
        CLEAN.replace("Málaga,12", " MÁLAGA ,12"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "".join(f'"{line}"\n' for line in CLEAN.replace("Köln", '""Köln""').splitlines()),
        f"```csv\n{CLEAN}```\n",
    ],
)
@pytest.mark.usefixtures("blocks")
def test_dialects_read_as_the_clean_file(text):
    frame = read(text)
    assert (frame.columns, frame.rows()) == (["city", "size", "price"], ROWS)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("House prices, 2024\n\n" + CLEAN, "above the table skipped: 1 ('House prices 2024')"),
        ("Prices,,\n,,\n" + CLEAN, "above the table skipped: 1 ('Prices')"),
        ("Saved:,2024-01-01\nBy:,me\n" + CLEAN, "above the table skipped: 2"),
        ("# one, two, three\n# four\n" + CLEAN, "above the table skipped: 2"),
        (CLEAN.replace("Köln", "# checked, twice\nKöln"), "text skipped: 1 ('# checked twice')"),
        (HEADER + ",-,-\n" + BODY, "above the table skipped: 1 ('- -')"),
        ("Place,Home,Home\n" + CLEAN, "above the table skipped: 1 ('Place Home Home')"),
        (HEADER + ",m2,EUR\n" + BODY, "above the table skipped: 1 ('m2 EUR')"),
        (CLEAN.replace("Köln", HEADER + "Köln"), "repeated headers skipped: 1 (line 3)"),
        (CLEAN.replace("Köln", ",,\nKöln"), "empty rows skipped: 1 (line 3)"),
        (CLEAN + "Source: a survey\n", "text skipped: 1 ('Source: a survey')"),
        (CLEAN + "Total,15,1227.75\n", "totals skipped: 1"),
        (CLEAN + "Total (3 cities),15,1227.75\n", "totals skipped: 1"),
        (CLEAN + "Gesamt:,15,\n", "totals skipped: 1"),
        (CLEAN + "TOTAL,0,0\n", "totals skipped: 1"),
        (CLEAN + "Total,7.5,\n", "totals skipped: 1"),
    ],
)
@pytest.mark.usefixtures("blocks")
def test_whatever_is_skipped_is_reported(text, note):
    with pytest.warns(UserWarning, match="skipped") as caught:
        frame = read(text)
    assert (frame.columns, frame.rows()) == (["city", "size", "price"], ROWS)
    assert [note in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("Total,4,9.5", ("Total", 4, 9.5)),
        ("Total,,9.5", ("Total", None, 9.5)),
        ("Total Recall,4,", ("Total Recall", 4, None)),
        ("Sumatra,15,1", ("Sumatra", 15, 1)),
        ("Bonn,,", ("Bonn", None, None)),
        ("Bonn,4", ("Bonn", 4, None)),
        ("city,4,1", ("city", 4, 1)),
        ('15" pipe,4,1', ('15" pipe', 4, 1)),
        ('"a,\n""b""",4,1', ('a,\n"b"', 4, 1)),
        ("Bonn,4,unknown", ("Bonn", 4, None)),
    ],
)
@pytest.mark.usefixtures("blocks")
def test_odd_rows_of_data_are_kept(line, row):
    assert read(f"{CLEAN}{line}\n").rows() == [*ROWS, row]


def test_short_rows_and_stray_words_are_reported():
    with pytest.warns(UserWarning, match=r"short rows.*line 5"):
        read(CLEAN + "Bonn,4\n")
    with pytest.warns(UserWarning, match=r"'price': 1 of its cells, such as 'ask'"):
        read(CLEAN + "Bonn,4,ask\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (" \n,,\n", "empty"),
        (HEADER, "no rows of data"),
        (CLEAN + "Bonn,4,1,5\n", "line 5 has 4 cells"),
        (CLEAN + "Bonn,4,1,5\nUlm,2\n", "line 5 has 4 cells"),
        (CLEAN + '"Bonn,4,1\nUlm,2,3\n', "quote.*never closed"),
        (CLEAN + '"Bonn,4,1\n"Ulm",2,3\n', "quote.*never closed"),
        ("a;b\n1,234;x\n2,500;y\n", r"'1,234'.*option decimal"),
        ("a;b\n1.234;x\n980;y\n", r"'1.234'.*option decimal"),
        ("x," * 20_000 + "x\n" + "1," * 20_000 + "1\n", "20,001 columns; the limit is 20,000"),
    ],
    ids=lambda value: value[-24:],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "names", "height"),
    [
        (BODY, None, 3),
        ("Köln,3,0.5\n", None, 1),
        ("1,2,3\n4,5,6\n", None, 2),
        ("1,5;2,5\n3,5;4,5\n", None, 2),
        (",,7,\n1,2,3,4\n5,6,7,8\n", None, 3),
        ("p,x,s\ne,x,s\np,b,y\n", None, 3),
        ("colour,shape\nred,round\nred,flat\n", ["colour", "shape"], 2),
        ("land,2019,2020\nPeru,5.5,6\nChad,1,2\n", ["land", "2019", "2020"], 2),
        ("0,1,2,y\n.5,.1,.2,1\n", ["0", "1", "2", "y"], 1),
        (",a\n0,5\n1,6\n", ["column_0", "a"], 2),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', ["column_0", "a", "b"], 2),
        ("a,b,c\nno idea,no idea,x\n1,2,y\n3,4,x\n", ["a", "b", "c"], 3),
        ("a,a\n1,2\n", ["a", "a_2"], 1),
        ("^a.*$,*\n1,x\n", ["^a.*$_", "*"], 1),
        ("x\n1,05\n2,5\n", ["x"], 2),
        ("name\nAnn Lee\nBo Chan\n", ["name"], 2),
    ],
)
def test_header(text, names, height):
    frame = read(text)
    assert frame.columns == (names or [f"column_{i}" for i in range(frame.width)])
    assert frame.height == height


def test_a_lone_cell_over_pairs_may_be_a_name_or_a_title():
    text = "Results\n1,5\n2,7\n3,4\n"
    with pytest.raises(ValueError, match="may be one number or two"):
        read(text)
    assert read(text, decimal=",").rows() == [(1.5,), (2.7,), (3.4,)]
    assert read(text, separator=",").rows() == [(1, 5), (2, 7), (3, 4)]


def test_expected_names_settle_the_header():
    assert read("10,20\n1,2\n3,4\n", expected=("10", "20")).height == 2
    assert read("red,cat\nblue,dog\n", expected=("column_0", "column_1")).height == 2


def test_the_space_in_a_timestamp_is_no_separator():
    assert read("2024-01-01 10:00,1\n2024-01-02 11:00,2\n")["column_1"].to_list() == [1, 2]


def test_options_settle_ambiguity():
    assert read("1,2\n3,4\n", header=True).to_dicts() == [{"1": 3, "2": 4}]
    assert read("a,b\nc,d\n", header=False).rows() == [("a", "b"), ("c", "d")]
    assert read("a:b\n1:2\n", separator=":").rows() == [(1, 2)]
    assert read("a;b\n1,234;x\n", decimal=",").rows() == [(1.234, "x")]
    assert read("a;b\n1,234;x\n", decimal=".").rows() == [(1234, "x")]
    assert read("a,b\n01/02/2024,1\n", day_first=True)["a"].dt.month().item() == 2
    with pytest.raises(ValueError, match="option separator"):
        ReadOptions(separator="::")


def test_one_column_shows_the_decimal_mark_for_the_rest():
    assert read("a;b\n1.234;0,5\n").rows() == [(1234, 0.5)]
    assert read("a;b\n1.234;0.5\n").rows() == [(1.234, 0.5)]
    assert read('a,b,c\n1.234,0.5,"1,2"\n').row(0)[0] == 1.234


def test_later_files_are_read_as_in_training():
    training = read_cells(
        b"code;amount;land\n007;1.234,5;NA\n2E3;8;DE\n1.50;9;US\nA1;9;US\nB2;9;US\n"
    )
    columns = infer_columns(training, ["code", "amount", "land"])
    for later, row in [
        (b"LAND ;Amount;code\nna;1.234;007\n", ["007", 1234, "na"]),
        (b"code,amount,land\n2E3,1.234,DE\n", ["2e3", 1234, "de"]),
        (b"code,amount,land\n1.50,8,?\n", ["1.5", 8, None]),
    ]:
        table = open_table(later)
        assert [ColumnReader(table).read(table.whole(), each).item() for each in columns] == row


@pytest.mark.usefixtures("blocks")
def test_a_column_may_change_its_spelling_late():
    cells = read_cells(b"code,id,x\n12,9007199254740993,0.5\n,1,NA\n007,2,1.5\n")
    assert cells.frame["code"].to_list() == ["12", None, "007"]
    assert cells.frame["id"].to_list() == [9007199254740993, 1, 2]
    assert ColumnReader().read(cells, *infer_columns(cells, ["x"])).to_list() == [0.5, None, 1.5]


def test_only_true_and_false_become_booleans():
    frame = read("a,b\nTRUE,Yes\nfalse,No\n")
    assert frame.rows() == [(True, "Yes"), (False, "No")]
    assert frame["a"].dtype == pl.Boolean


@given(
    st.lists(st.text('ab ,;"\n', max_size=6).map("<{}>".format), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_reads_back(labels, separator):
    rows = [(i, label, i + 0.5) for i, label in enumerate(labels)]
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("n", "label", "x"), *rows])
    assert read(file.getvalue()).rows() == rows
