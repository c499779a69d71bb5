from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clearprop.columns.inference import infer_column
from clearprop.columns.reader import ColumnReader
from clearprop.columns.schema import Column, convert_column, spellings
from clearprop.io.cells import ReadOptions
from clearprop.io.names import find_column, unique_names
from clearprop.io.opening import open_table

NAN, INF = float("nan"), float("inf")


def column_of(cells, kind=None, **hints):
    return infer_column(pl.Series("x", cells), kind, **hints)


def read_as(column, cells, **options):
    """The values of `cells`, as a later table's column."""
    table = open_table(pl.DataFrame({"x": cells}), ReadOptions(**options))
    return ColumnReader(table).read(table.whole(), column).to_list()


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        ([1, None, 3], "number", [1, None, 3]),
        ([1.5, NAN, INF], "number", [1.5, None, None]),
        ([1e308, 1e308], "number", [1e308, 1e308]),
        ([Decimal("1.25")], "number", [1.25]),
        ([timedelta(minutes=2, milliseconds=500)], "number", [120.5]),
        ([time(1, 0, 30)], "number", [3630]),
        (["01:00:30", "9:15"], "number", [3630, 33300]),
        ([" 1.5", "3504.", "-2E3", "?", "NA", "None"], "number", [1.5, 3504, -2000, *[None] * 3]),
        (["4,1", "12", "1,234"], "number", [4.1, 12, 1.234]),
        (["1.234,5", "1.234", "1\xa0000,5"], "number", [1234.5, 1234, 1000.5]),
        (["1,234.5", "1'000", "12,34,567"], "number", [1234.5, 1000, 1234567]),
        (["(12.5)", "3-", "−4", "１２"], "number", [-12.5, -3, -4, 12]),
        (["8GB", "16 gb", "4"], "number", [8, 16, 4]),
        (["$1,200", "-$5", "($7.50)"], "number", [1200, -5, -7.5]),
        (["45%", "3,5 %"], "number", [45, 3.5]),
        (["5k", "1.2M", "900", "$2.01bn"], "number", [5000, 1.2e6, 900, 2.01e9]),
        (["1.8m", "2m", "1.75"], "number", [1.8, 2, 1.75]),
        (["58:30", "1:00:10", "41:05.5"], "number", [3510, 3610, 2465.5]),
        (
            ["0 days 13:58:12", "-1 days +23:00:00", "2 days, 0:00:01"],
            "number",
            [50292, -3600, 172801],
        ),
        ([" $-  ", "$(1,037.50)", "36.5#", "---"], "number", [0, -1037.5, 36.5, None]),
        (["$5", "€6", "£7", "$8", "€9"], "category", ["$5", "€6", "£7", "$8", "€9"]),
        (["14/02/41", "21/06/66"], "date", [datetime(1941, 2, 14), datetime(1966, 6, 21)]),
        (["14/02/98", "21/06/23"], "date", [datetime(1998, 2, 14), datetime(2023, 6, 21)]),
        (["01", "06", "12"], "number", [1, 6, 12]),
        (["007", "120"], "category", ["007", "120"]),
        (["0", "1", "2", "3+", "3+"], "category", ["0", "1", "2", "3+", "3+"]),
        (
            ["1Story", "2Story", "SLvl", "1.5Fin"],
            "category",
            ["1story", "2story", "slvl", "1.5fin"],
        ),
        (["1.2.10", "2.1.11"], "category", ["1.2.10", "2.1.11"]),
        ([" Red", "RED ", "", "?", "cafe\u0301"], "category", ["red", "red", None, None, "café"]),
        (["F", "F"], "category", ["f", "f"]),
        (["yes", "none"], "category", ["yes", "none"]),
        ([None, None], "category", [None, None]),
        (pl.Series(["1", "2"], dtype=pl.Categorical), "category", ["1", "2"]),
        (pl.Series(["B", None], dtype=pl.Enum(["A", "B"])), "category", ["b", None]),
        ([True, None], "boolean", [True, None]),
        (["Yes", " no", "NA"], "boolean", [True, False, None]),
        ([date(2024, 1, 31)], "date", [datetime(2024, 1, 31)]),
        (
            [datetime(2024, 7, 1, 12, tzinfo=ZoneInfo("Europe/Paris"))],
            "date",
            [datetime(2024, 7, 1, 10)],
        ),
        (["01/02/2024", "13/02/2024"], "date", [datetime(2024, 2, 1), datetime(2024, 2, 13)]),
        (["01/02/2024", "02/13/2024"], "date", [datetime(2024, 1, 2), datetime(2024, 2, 13)]),
    ],
)
@pytest.mark.parametrize("copies", [1, 11_000], ids=["short", "long"])
def test_kind_and_values(cells, kind, values, copies):
    series = pl.Series("x", cells)
    series = series.gather(list(range(len(series))) * copies)
    column = infer_column(series)
    converted = convert_column(series, column).values
    dtypes = {"number": pl.Float64, "category": pl.String, "boolean": pl.Boolean}
    assert column.kind == kind
    assert (converted.name, converted.dtype) == ("x", dtypes.get(kind, pl.Datetime("us")))
    assert converted.to_list() == values * copies


@pytest.mark.parametrize("kind", ["number", "category", "boolean", "date"])
@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Float64, pl.Date, pl.Categorical])
@pytest.mark.parametrize("length", [0, 2])
def test_a_column_without_values_reads_as_any_kind(kind, dtype, length):
    series = pl.Series("x", [None] * length, dtype=dtype)
    values, unread, _ = convert_column(series, infer_column(series, kind))
    assert (values.to_list(), unread) == ([None] * length, 0)


@pytest.mark.parametrize(
    ("cells", "example"),
    [
        (["1", "2", "about 3", "4", "?"], "about 3"),
        (["8GB", "1TB", "4GB"], "1TB"),
        ([1, INF], "inf"),
    ],
)
def test_a_stray_cell_is_counted_and_the_column_stays_numeric(cells, example):
    series = pl.Series("x", cells, strict=False)
    column = infer_column(series)
    assert column.kind == "number"
    assert convert_column(series, column)[1:] == (1, example)


def test_one_typo_does_not_rescale_a_column():
    cells = [f"{n},500" for n in range(1, 200)] + ["1,50"]
    assert read_as(column_of(cells), cells)[0] == 1500


def test_training_settles_what_one_row_leaves_open():
    assert read_as(column_of(["1.234,5", "7"]), ["1.234"]) == [1234]
    assert read_as(column_of(["1,234.5", "7"]), ["1.234"]) == [1.234]
    assert read_as(column_of(["1,234.5", "7"]), ["1,234"]) == [1234]
    assert read_as(column_of(["13/01/2024"]), ["01/02/2024"]) == [datetime(2024, 2, 1)]
    assert read_as(column_of(["01/13/2024"]), ["01/02/2024"]) == [datetime(2024, 1, 2)]


def test_the_cells_outrank_training():
    assert read_as(column_of(["1.5"]), ["1,234", "2,5"]) == [1.234, 2.5]
    later = read_as(column_of(["01/13/2024"]), ["01/02/2024", "13/02/2024"])
    assert later == [datetime(2024, 2, 1), datetime(2024, 2, 13)]


def test_an_ambiguous_date_names_the_option():
    with pytest.raises(ValueError, match=r"'01/02/2024'.*day_first"):
        column_of(["01/02/2024", "03/04/2024"])
    iso = column_of(["2024-01-31"])
    with pytest.raises(ValueError, match="day_first"):
        read_as(iso, ["01/02/2024"])
    assert read_as(iso, ["01/02/2024"], day_first=True) == [datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-02-03", "2024/2/3", "03.02.2024", "03.02.24", "3 Feb 2024", "03-FEB-24"),
        *("February 3rd, 2024", "Sat, 03 Feb 2024 00:00:00 GMT", "2024-02-03 12:00 AM"),
        *("2024-02-03T05:30:00+05:30", "2024-02-02T20:30:00.000-0330", "2024年2月3日"),
        *(20240203, 45325, 45325.0, date(2024, 2, 3)),
    ],
)
def test_spellings_of_a_date(cell):
    assert read_as(Column("x", "date"), [cell]) == [datetime(2024, 2, 3)]


@pytest.mark.parametrize("cell", ["2023-02-29", "2024-13-01", "2024-01-01 25:00", "soon", "12"])
def test_impossible_dates_are_counted(cell):
    assert convert_column(pl.Series([cell]), Column("x", "date"))[1:] == (1, cell)


@given(st.lists(st.datetimes(datetime(1000, 1, 1)), min_size=1, max_size=20))
def test_iso_moments_read_back(moments):
    assert read_as(Column("x", "date"), [moment.isoformat() for moment in moments]) == moments


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=20),
    st.sampled_from([",.", ".,", " ,"]),
)
def test_grouped_amounts_read_back(cents, marks):
    cells = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    assert read_as(column_of(cells), cells) == [n / 100 for n in cents]


@pytest.mark.parametrize("cells", [[1, 20], [1.0, 20.0], ["+1", "20.00"], [" 1,0", "20"]])
def test_numeric_categories_have_one_key(cells):
    assert read_as(column_of([1, 20], "category"), cells) == ["1", "20"]


def test_codes_get_their_zeros_back():
    assert read_as(column_of(["007", "120"]), [7, 120]) == ["007", "120"]


def test_booleans_and_numbers_stand_for_each_other():
    assert read_as(column_of(["yes", "no"]), [1.0, 0.0]) == [True, False]
    assert read_as(column_of([0, 1]), [True, False]) == [1, 0]
    assert read_as(column_of([0, 1]), ["TRUE", "no"]) == [1, 0]


@pytest.mark.parametrize(
    ("cells", "kind", "word", "key"),
    [
        (["None", "Mild", "Severe"], None, "None", "none"),
        (["+", "-"], None, "-", "-"),
        (["NA", "US", "DE"], None, "NA", "na"),
        (["NA", "EMEA", "APAC"], None, "NA", "na"),
        (["NA", "Europe", "Asia"], "category", "NA", "na"),
        (["NA", "Europe", None], None, "NA", "na"),
        (["NA", "male", "female"], None, "NA", None),
        (["NA", "yes", "no"], "category", "NA", None),
        (["red", "blue"], None, "None", None),
    ],
)
def test_doubtful_words_are_read_as_in_training(cells, kind, word, key):
    assert read_as(column_of(cells, kind), [word]) == [key]


def test_spellings_are_the_most_common_ones():
    series = pl.Series("x", ["fire", "Fire ", " Fire", "Not fire", None, "?"])
    assert spellings(series, infer_column(series).key) == {"fire": "Fire", "not fire": "Not fire"}


def test_unusable_columns_and_kinds_are_refused():
    with pytest.raises(ValueError, match="column 'x' holds List"):
        column_of([[1, 2]])
    with pytest.raises(ValueError, match="not 'text'"):
        column_of(["a"], "text")


def test_find_column():
    names = ["Body Mass", "Skew", "skew", "column_3"]
    wanted = ["skew", " body_mass", 1, "3"]
    assert [find_column(names, w) for w in wanted] == ["skew", "Body Mass", "Skew", "column_3"]
    for bad, message in [
        ("bodymas", "nearest: 'Body Mass'"),
        ("SKEW", "any of 'Skew', 'skew'"),
        ("1", "no column '1'"),
        (4, "0 to 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            find_column(names, bad)


def test_unique_names():
    assert unique_names([" a ", "", "a_2", "a"]) == ["a", "column_1", "a_2", "a_3"]


@pytest.mark.parametrize("written", [2, 20, 38])
def test_serial_numbers_beside_dates_are_dates(written):
    days = [datetime(2023, 3, 15) + timedelta(at) for at in range(40)]
    cells = [f"{day:%Y-%m-%d}" if at < written else str(45_000 + at) for at, day in enumerate(days)]
    series = pl.Series("x", cells)
    assert convert_column(series, infer_column(series)).values.to_list() == days


@pytest.mark.parametrize("cells", [["2023-03-15"], ["2023-03-15", "2023-03-16", *"1234567"]])
def test_stray_dates_leave_amounts_as_numbers(cells):
    assert infer_column(pl.Series("x", [*cells, *map(str, range(45_000, 45_040))])).kind == "number"


@given(
    st.lists(st.text("0123456789" * 2 + ".,' -$%€e", max_size=9), min_size=1, max_size=30),
    st.sampled_from(".,"),
    st.sampled_from(["", "$", "%", "€", "e"]),
)
def test_a_few_numbers_are_read_as_they_are_among_many(cells, mark, unit):
    column = Column("x", "number", mark, unit)
    few, many = (convert_column(pl.Series(each), column) for each in (cells, cells * 2001))
    assert (few.values.to_list(), few.unread * 2001) == (list(many.values[: len(cells)]), many[1])
