import gzip
import io
from compression import zstd
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from clearprop.columns.typed_table import read_cells, read_table
from clearprop.io import limits
from clearprop.io.cells import ReadOptions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CSV = b"a,b\n1,x\n2,y\n"
ROWS = [(1, "x"), (2, "y")]


def parquet():
    file = io.BytesIO()
    pl.DataFrame(ROWS, schema=["a", "b"], orient="row").write_parquet(file)
    return file.getvalue()


def workbook(**sheets):
    """Each sheet is given as {first cell: row}."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for cell, row in rows.items():
                sheet.write_row(cell, row)
    return file.getvalue()


SHEET = {"A1": ["a", "b"], "A2": ROWS[0], "A3": ROWS[1]}
FILES = {
    "csv": CSV,
    "parquet": parquet(),
    "xlsx": workbook(data=SHEET),
    "jsonl": b'{"a": 1, "b": "x"}\n\n{"b": "y", "a": 2}',
    "json": b'[\n  {\n "a": 1, "b": "x"},\n {"a": 2, "b": "y"}\n]',
    "arff": b"% hi\n@RELATION r\n@attribute a real\n@attribute b {x,y}\n@data\n1,x\n2,'y'\n",
}


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, zstd.compress], ids=["plain", "gzip", "zstd"]
)
@pytest.mark.parametrize("name", FILES)
def test_paths_bytes_and_streams(name, pack, tmp_path):
    data = pack(FILES[name])
    path = tmp_path / "table [1].txt"
    path.write_bytes(data)
    stream = io.BytesIO(data)
    for source in path, str(path), data, stream:
        frame = read_table(source)
        assert (frame.columns, frame.rows()) == (["a", "b"], ROWS)
    assert not stream.closed
    assert read_table(path, format={"json": "jsonl"}.get(name, name)).rows() == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("word", ["café", "Größe", "São Paulo", "20 °C or so", "it’s"])
def test_encodings(word, encoding):
    assert read_table(f"a,b\n1,{word}\n2,y\n".encode(encoding)).to_dicts()[0] == {"a": 1, "b": word}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding):
    text = "a,b\n" + "1,plain words\n" * 100_000 + "2,Besançon\n"
    assert read_table(text.encode(encoding))["b"][-1] == "Besançon"


@pytest.mark.parametrize("shift", ["", "x", "xx"])
def test_a_large_file_of_wide_characters(shift):
    text = f"a{shift},b\n" + f"1,{'西瓜' * 30}\n" * 6000
    assert read_table(text.encode())["b"][0] == "西瓜" * 30


def test_the_encoding_option():
    assert read_table("a,b\n1,é\n".encode("cp850"), encoding="cp850").rows() == [(1, "é")]
    assert read_table(b"\xef\xbb\xbf" + CSV, encoding="utf8").columns == ["a", "b"]
    for encoding in "utf-8", "klingon":
        with pytest.raises(ValueError, match="option encoding"):
            read_table(b"a,b\n1,\xe9\n", encoding=encoding)


def test_workbook_cells_keep_their_values():
    rows = [
        (datetime(2024, 2, 1), 1.234e-12, "007", True),
        (datetime(2024, 3, 4, 5, 6), 1.234, "012", False),
    ]
    sheet = {"B2": ["Survey"], "B4": ["day", "x", "code", "ok"], "B5": rows[0], "B7": rows[1]}
    frame = read_table(workbook(empty={}, notes={"A1": ["Read me"]}, data=sheet))
    assert (frame.columns, frame.rows()) == (["day", "x", "code", "ok"], rows)


def test_the_sheet_option():
    data = workbook(old=SHEET, new=SHEET | {"A3": [3, "z"]})
    assert read_table(data, sheet="New").row(1) == (3, "z")
    for sheet in None, "other":
        with pytest.raises(ValueError, match="option sheet to one of 'old', 'new'"):
            read_table(data, sheet=sheet)


def test_json_lines_may_be_nested_mixed_and_uneven():
    data = b'{"n": 1, "o": {"ok": true}}\n{"n": "2.5", "late": "x"}\n{"n": NaN, "o": {"ok": false}}'
    assert read_table(data).to_dict(as_series=False) == {
        "n": [1, 2.5, None],
        "o.ok": [True, None, False],
        "late": [None, "x", None],
    }


def test_arff_quotes_nominals_and_sparse_rows():
    data = rb"""@relation r
        @attribute 'a b' numeric
        @attribute grade {3, 4}
        @attribute note string
        @data
        1.5, 4, 'it\'s, "so"'
        ?, 3, "two words"
        {2 'x y'}
    """
    assert read_table(data).to_dict(as_series=False) == {
        "a b": [1.5, None, 0],
        "grade": ["4", "3", "3"],
        "note": ['it\'s, "so"', "two words", "x y"],
    }


def test_libsvm():
    cells = read_cells(b"# made up\n-1\n+1 qid:4 1:0.5 3:-2e1 # why\n\n-1 2:1 \n")
    assert (cells.frame.columns, cells.targets) == (["label", "x1", "x2", "x3"], ("label",))
    assert cells.frame.rows() == [(-1, 0, 0, 0), (1, 0.5, 0, -20), (-1, 0, 1, 0)]
    assert cells.series("x9").to_list() == [0, 0, 0]
    assert read_table(b"1 0:5 1:6\n").to_dicts() == [{"label": 1, "x0": 5, "x1": 6}]


def test_fann():
    cells = read_cells(b"2 2 1\n-1 0.5\n1\n\n1 1\n0\n")
    assert (cells.frame.columns, cells.targets) == (["x1", "x2", "y1"], ("y1",))
    assert cells.frame.rows() == [(-1, 0.5, 1), (1, 1, 0)]
    assert read_table(b"1 3 3\n1 2 3\n4 5 6\n").shape == (1, 6)
    assert read_table(b"5 2 1\n1 2 3\n4 5 6\n").shape == (3, 3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(CSV)[:-9], "gzip file is damaged"),
        (zstd.compress(CSV)[:-3], "Zstandard file is damaged"),
        (FILES["parquet"][:-20], "damaged"),
        (FILES["xlsx"][:-99], "damaged"),
        (workbook(data=SHEET | {"XFD1000000": [1]}), "the limit is 250,000,000 cells"),
        (b'{"a": 1}\n{"a": \n', "line 2 is not valid JSON"),
        (b'// log\n{"a": 1, "b": 2}\n', "line 1 is not valid JSON"),
        (b'{"a": 1}\n[2]\n', "line 2 .* not an object"),
        (FILES["arff"] + b"3\n", "line 8 has 1 values for 2"),
        (b"@relation r\n@attribute a real\n", "no @data"),
        (b"1 1:2\n1 2:\n", "line 2 is not libsvm"),
        (b"1 999999999999:1\n", "the limit is 20,000"),
        (b"1 19000:1\n" * 20_000, "the limit is 250,000,000 cells"),
        (b"3 2 1\n1 2\n3\n", "promises 3 rows of 3 numbers, but holds 3"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "no table in a known format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_a_cause(data, message):
    with pytest.raises(ValueError, match=message):
        read_table(data)


def test_gzip_may_not_expand_without_end(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(ValueError, match="unpacks to over"):
        read_table(gzip.compress(b"0,0\n" * 1_000_000))


def test_the_format_option():
    assert read_cells(b"1 12:30\n", ReadOptions(format="csv")).frame.rows() == [(1, "12:30")]
    with pytest.raises(ValueError, match="option format is one of"):
        ReadOptions(format="doc")


@pytest.mark.parametrize("name", ["sales.xls", "sales.ods"])
def test_other_workbooks(name):
    frame = read_table(Path(__file__).with_name("workbooks") / name)
    assert frame.columns == ["city", "size", "day"]
    assert frame.rows() == [
        ("Málaga", 1.5, datetime(2024, 1, 31)),
        ("Köln", 2, datetime(2024, 2, 1)),
    ]
