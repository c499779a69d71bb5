"""The table is found among titles, headers of several rows and notes, and all of it is kept."""

import io
import json
import zipfile
from datetime import date

import pytest
import xlsxwriter

import clearprop as cp
from clearprop.io.opening import open_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = [(["north", "south"][at % 2], 1990 + at, at / 4) for at in range(30)]
BODY = "".join(f"{side},{year},{rate}\n" for side, year, rate in ROWS)
NAMES = "side,year,rate\n"


def read(text, **options):
    return cp.read_table(text.encode(), **options)


@pytest.mark.parametrize(
    "text",
    [
        NAMES + BODY + ",,\n-----,,\nSee also,,\nAll figures were revised in March,,\n",
        NAMES + BODY + "Source: the yearbook,,\n",
        NAMES + BODY + "\nRounded, revised, adjusted, and final\nAsk us, please\n",
        NAMES + "Which side?,When?,How much?\n[q1],[q2],[q3]\n" + BODY,
        "Rows:,30,\nSaved:,2024-01-01,\n" + NAMES + BODY,
        "A station on a hill\nIt is 25 m up\n" + (NAMES + BODY).replace(",", "   "),
        (NAMES + BODY).replace(",", "  ").replace("7.25", "7.25*  provisional"),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("streamed", [False, True])
def test_notes_around_the_table_are_skipped_and_reported(text, streamed, tmp_path, monkeypatch):
    (path := tmp_path / "table.txt").write_text(text)
    monkeypatch.setenv("CLEARPROP_STREAM_BYTES", "600" if streamed else "")
    monkeypatch.setattr("clearprop.io.partitions.text.partition_bytes", lambda _: 450)
    assert open_table(path).streamed == streamed
    with pytest.warns(UserWarning, match="skipped"):
        frame = cp.read_table(path)
    assert (frame.columns, frame.rows()) == (["side", "year", "rate"], ROWS)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Side,Sales,\n,2019 units,Margin\n", ["Side", "Sales 2019 units", "Sales Margin"]),
        (",Oslo,Oslo\nside,rain,rain\n,,quality\n,mm,flag\n", ["side", "rain", "rain quality"]),
    ],
)
def test_header_rows_are_joined_until_the_names_differ(header, names):
    frame = read(header + BODY)
    assert (frame.columns, frame.rows()) == (names, ROWS)


def test_options_say_where_a_table_of_words_starts():
    text = "made,by\nhand,today\nPet,Pet\nkind,name\ncat,Tom\ndog,Rex\n"
    frame = read(text, skip_lines=2, header_rows=2)
    assert frame.to_dict(as_series=False) == {"kind": ["cat", "dog"], "name": ["Tom", "Rex"]}
    with pytest.raises(ValueError, match="skip_lines and the option header_rows"):
        read(NAMES + BODY + "a,1,2,3\n" + BODY)


def test_a_workbook_is_read_as_it_shows():
    with xlsxwriter.Workbook(saved := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        book.add_worksheet("empty")
        sheet, formats = book.add_worksheet(), ["0%", "0.0%;[Red]-0.0%", '0" %"']
        sheet.write_row(2, 1, ["share", "change", date(2024, 1, 1)])
        for row in range(3, 9):
            for column, format in enumerate(formats, 1):
                sheet.write(row, column, 0.07, book.add_format({"num_format": format}))
    frame = cp.read_table(saved.getvalue())
    assert (frame.columns, frame.rows()) == (["share", "change", "2024-01-01"], [(7, 7, 0.07)] * 6)


def test_an_open_document_percentage_is_what_it_shows():
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    names = "".join(
        f'<table:table-cell office:value-type="string"><text:p>{name}</text:p></table:table-cell>'
        for name in "ab"
    )
    cells = (
        '<table:table-cell office:value-type="float" office:value="0.5"/>'
        '<table:table-cell office:value-type="percentage" office:value="0.5"/>'
    )
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="s"><table:table-row>{names}</table:table-row>'
            f'<table:table-row table:number-rows-repeated="2">{cells}</table:table-row>'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert cp.read_table(saved.getvalue()).rows() == [(0.5, 50)] * 2


def test_published_exports_are_read_whole_and_train(shared):
    for entry in json.loads((shared / "exports/index.json").read_text("utf-8")):
        path, target = shared / "exports" / entry["file"], entry["target"]
        frame = cp.read_table(path, day_first=True)
        assert frame.shape == (entry["rows"], entry["columns"])
        kind = cp.TableRegressor if frame[target].dtype.is_numeric() else cp.TableClassifier
        model = kind(effort="low", epochs=1, day_first=True).fit(path, target)
        assert len(model.predict(path)) == entry["rows"]


@pytest.mark.parametrize(
    ("line", "options", "rows"),
    [
        ("-,(AD),%", {}, 30),
        ("east,recent,unknown", {}, 31),
        ("NE,tbc,ask", {}, 31),
        ("east,recent,unknown", {"expected_header_rows": 2}, 30),
        ("east,recent,unknown", {"header_rows": 2}, 30),
    ],
)
def test_a_later_table_keeps_a_first_row_of_strays(line, options, rows):
    frame = read(f"{NAMES}{line}\n{BODY}", expected=("side", "year", "rate"), **options)
    assert frame.height == rows
