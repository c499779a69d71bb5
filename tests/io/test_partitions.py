"""A table read in parts is the table read whole."""

import csv
import gc
import gzip
import io
import pickle
import tempfile
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from clearprop import read_table
from clearprop.columns.reader import ColumnReader
from clearprop.columns.schema import Column
from clearprop.columns.typed_table import read_cells
from clearprop.io.cells import ReadOptions
from clearprop.io.formats import delimited
from clearprop.io.formats.records import Records
from clearprop.io.opening import open_table
from clearprop.io.partitions import parquet
from clearprop.io.partitions.scratch import SpilledPartition

ROWS = 600
TABLE = pl.DataFrame(
    {
        "id": range(ROWS),
        "x": np.arange(ROWS) / 4 + 0.25,
        "note": [("plain", 'say "hé",\nthen\n\ngo', "a;b", None)[i % 4] for i in range(ROWS)],
    }
)
CSV = TABLE.write_csv()


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setenv("CLEARPROP_STREAM_BYTES", "9000")
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 2000)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS_A_COLUMN", 0)


def written(folder, content, name="table"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pl.DataFrame):
        content.write_parquet(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def converted(parts, column):
    return pl.concat(ColumnReader(parts).read(cells, column) for cells in parts.cells())


SPELLINGS = {
    "plain": CSV,
    "parquet": TABLE,
    "gzip": gzip.compress(CSV.encode()),
    "windows": ("\ufeff" + CSV).replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "utf-16": CSV.encode("utf-16"),
    "semicolons": "sep=;\n" + TABLE.write_csv(separator=";"),
    "titles and gaps": "Report\n\n" + CSV.replace("\n300,", "\n,,\nid,x,note\n300,").rstrip(),
    "totals": CSV + f",{TABLE['x'].sum()},Total\n",
    "empty parts": CSV.replace("note\n", "note\n" + ",,\n" * 5) + ",,\n" * 500,
    "trailing separator": TABLE.with_columns(pl.lit(None).alias(" ")).write_csv(),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_parts_pickled_and_read_in_any_order_give_the_whole_file(tmp_path, content):
    path = written(tmp_path, content)
    parts, whole = open_table(path), read_cells(path.read_bytes())
    assert len(parts) > 10
    pickles = [pickle.dumps(part) for part in parts]
    assert max(map(len, pickles)) < 2000
    cells = parts.joined([pickle.loads(each).read() for each in reversed(pickles)][::-1])
    assert_frame_equal(cells.frame.cast({"id": int}), TABLE)
    assert list(map(str, cells.notes)) == list(map(str, whole.notes))
    assert cells.options == whole.options


@pytest.mark.parametrize(("group_rows", "huge"), [(7, 10**9), (250, 10**9), (250, 1000)])
def test_row_groups_of_any_size_give_bounded_parts(tmp_path, monkeypatch, group_rows, huge):
    monkeypatch.setattr(parquet, "_HUGE_GROUP_BYTES", huge)
    TABLE.write_parquet(tmp_path / "t", row_group_size=group_rows, compression="uncompressed")
    parts = open_table(tmp_path / "t")
    assert_frame_equal(parts.whole().frame, TABLE)
    assert 10 < max(part.read().frame.height for part in parts) < 35
    assert parts[-1].name.endswith(f" to {ROWS}")
    assert isinstance(parts[0], SpilledPartition) == (huge == 1000)


def test_a_last_row_that_only_says_total_is_data(tmp_path):
    assert open_table(written(tmp_path, CSV + "5,1.5,Total\n")).whole().frame.height == ROWS + 1


@settings(max_examples=500)
@given(st.text('a," \n', max_size=30), st.sampled_from(['\n"\n",\nend\n', "\n"]))
def test_rows_end_where_the_csv_module_ends_them(text, ending):
    lines = (text + ending).splitlines(keepends=True)
    reader = csv.reader(lines, skipinitialspace=True)
    expected = [len("".join(lines[: reader.line_num])) for _ in reader]
    ends = Records(",", "utf-8").ends("".join(lines).encode())
    assert sorted({*ends, expected[-1]}) == expected  # The last quote may never be closed.


def test_size_decides_what_is_streamed(tmp_path, monkeypatch):
    path = written(tmp_path, pl.DataFrame(np.zeros((1000, 2), np.int8)))
    for limit, streamed in ("16000", False), ("15999", True):
        monkeypatch.setenv("CLEARPROP_STREAM_BYTES", limit)
        assert open_table(path).streamed == streamed
        assert open_table(pl.scan_parquet(path)).streamed == streamed
    monkeypatch.setenv("CLEARPROP_STREAM_BYTES", "1GB")
    with pytest.raises(ValueError, match="CLEARPROP_STREAM_BYTES is a number of bytes"):
        open_table(path)


def test_a_temporary_file_has_a_name_only_for_other_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    parts = open_table(io.BytesIO(CSV.encode()))
    assert parts.whole().frame.height == ROWS
    assert not any(tmp_path.iterdir())  # So a killed process leaves nothing behind.
    part = pickle.loads(pickle.dumps(parts[0]))
    assert part.read().frame.height
    del parts
    gc.collect()
    assert not any(tmp_path.iterdir())
    with pytest.raises(ValueError, match="set TMPDIR to a folder that they share"):
        part.read()


@pytest.mark.parametrize("at", [0, 400, 899])
def test_one_cell_anywhere_settles_the_order_of_every_date(tmp_path, at):
    cells = ["01/02/2024"] * 900
    cells[at] = "13/02/2024"
    path = written(tmp_path, "n,day\n" + "".join(f"1,{cell}\n" for cell in cells))
    days = converted(open_table(path), Column("day", "date", day_first=False))
    assert set(days.dt.month()) == {2}


def test_a_late_cell_settles_the_decimal_mark_of_every_part(tmp_path):
    path = written(tmp_path, "n;x\n" + "1;1,250\n" * 900 + "1;2,5\n" * 100)
    assert set(converted(open_table(path), Column("x", "number"))) == {1.25, 2.5}


def test_a_part_alone_follows_the_column_that_it_is_given(tmp_path):
    part = open_table(written(tmp_path, "n;x\n" + "1;1,250\n1;2,5\n" * 900))[3]
    assert set(ColumnReader().read(part.read(), Column("x", "number", decimal="."))) == {1250, 2.5}


def test_a_stray_yes_among_gaps_is_no_number(tmp_path):
    path = written(tmp_path, "n,x\n" + "1,\n" * 300 + "1,y\n" + "1,\n" * 300 + "1,5\n")
    assert converted(open_table(path), Column("x", "number")).drop_nulls().to_list() == [5]


@pytest.mark.parametrize(
    ("fault", "message"), [("1,2,3,4", "line 902 has 4 cells"), ('1,"2,3', "quote on line 902")]
)
def test_an_error_names_the_part_and_the_line_of_the_file(tmp_path, fault, message):
    path = written(tmp_path, "a,b,c\n" + "1,2,3\n" * 900 + f"{fault}\n" + "1,2,3\n" * 200)
    with pytest.raises(ValueError, match=f"table(, lines .*)?: .*{message}"):
        open_table(path).whole()


def test_a_folder_is_one_table_whatever_lies_beside_the_data(tmp_path):
    written(tmp_path, TABLE[:200], "city=New%20York/part-2.parquet")
    written(tmp_path, TABLE[200:400].select("note", "x", ID="id"), "city=New%20York/part-10")
    written(tmp_path, TABLE[:0], "city=Oslo/0.parquet")
    written(tmp_path, "id,x,note\n", "city=Oslo/1.csv")
    written(tmp_path, TABLE[400:].write_csv(), "city=__HIVE_DEFAULT_PARTITION__/deep/0.csv")
    for name in "_SUCCESS", ".0.crc", "_temporary/0/a.csv", "README.md", "~$book.xlsx":
        written(tmp_path, "not\ndata\n", name)
    written(tmp_path, "", "city=Oslo/2.csv")
    expected = TABLE.with_columns(city=pl.Series(["New York"] * 400 + [None] * 200))
    assert_frame_equal(read_table(tmp_path), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.rename({"x": "y"}), "it lacks 'x' and adds 'y'"),
        (TABLE.drop("x").write_csv(), "it lacks 'x'"),
        (b"PAR1" + bytes(100), "damaged"),
    ],
    ids=["other columns", "fewer columns", "corrupt"],
)
def test_a_faulty_file_of_a_folder_is_named(tmp_path, content, message):
    written(tmp_path, TABLE, "a.parquet")
    written(tmp_path, content, "b.parquet")
    with pytest.raises(ValueError, match=rf"b\.parquet.*{message}"):
        read_table(tmp_path)


@pytest.mark.parametrize(("name", "message"), [("_SUCCESS", "no file"), ("_delta_log/0", "Delta")])
def test_a_folder_that_is_no_plain_table_is_refused(tmp_path, name, message):
    written(tmp_path, "", name)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path)


def test_a_lazy_query_runs_once():
    seen = []

    def counted(frame):
        seen.append(frame.height)
        return frame

    lazy = TABLE.lazy().map_batches(counted, streamable=True).filter(pl.col("id") >= 5)
    parts = open_table(lazy, ReadOptions(day_first=True))
    assert len(parts) > 10
    assert_frame_equal(parts.whole().frame, TABLE[5:])
    assert (sum(seen), parts.header.options.day_first) == (ROWS, True)


@pytest.mark.parametrize("clustered", [False, True])
def test_a_dask_frame_is_read_here_or_where_it_lies(clustered):
    frames = pytest.importorskip("dask.dataframe")
    from distributed import Client

    table = frames.from_pandas(TABLE.to_pandas(), npartitions=4)
    cluster = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**cluster) if clustered else nullcontext():
        parts = open_table(table[table["id"] >= 200])
        assert_frame_equal(parts.whole().frame, TABLE[200:])
        if clustered:
            assert_frame_equal(parts.joined(p.task().compute() for p in parts).frame, TABLE[200:])
        assert isinstance(parts[0], SpilledPartition) != clustered
