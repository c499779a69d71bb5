"""Dates as people write them: 2024-01-31T09:00Z and 31/01/24 and Jan 31, 2024 9:00 AM.

Every function takes folded text (see `words.fold`). One column may mix spellings.
"""

from functools import cache

import polars as pl

DATETIME = pl.Datetime("us")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
FIRST_WORD = f"{_MONTH}|{_WEEKDAY}"
_PARTS = (
    rf"^(?:{_WEEKDAY},? )?"
    rf"(?P<a>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?(?P<gap>[-/. 年]) ?"
    rf"(?P<b>[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/., 月] ?"
    r"(?P<c>[0-9]{4}|[0-9]{1,2})日?"
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?\s?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone_hours>[-+][0-9]{2}):?(?P<zone_minutes>[0-9]{2})?)?)?$"
)
_NO_DATE = r"^(?:[0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{1,2}$|^[0-9]+ [0-9]+ "  # 1.2.10 is a version
_EITHER_ORDER = r"^(?:[a-z]+,? )?([0-9]{1,2})[-/.] ?([0-9]{1,2})[-/.]"
_SHEET_EPOCH_DAYS = 25_569  # a spreadsheet's serial number for 1970-01-01


def ordered(text: pl.Series) -> pl.Series:
    """The distinct cells that start with two numbers, of which either may be the day."""
    return text.filter(text.str.contains(_EITHER_ORDER)).unique(maintain_order=True)


def proven_day_first(text: pl.Series) -> bool | None:
    """Whether the day comes before the month, if the cells show it."""
    if (text := ordered(text)).is_empty():
        return None
    lead = parse(text, day_first=True).count() - parse(text, day_first=False).count()
    if lead:
        return lead > 0
    return True if text.str.contains(r"^[0-9]+\.").all() else None  # only day-first has points


def ambiguous(text: pl.Series) -> pl.Series:
    """The cells, such as `01/02/2024`, that are one date with the day first and another without."""
    text = ordered(text)
    return text.filter(parse(text, day_first=True) != parse(text, day_first=False))


def parse(text: pl.Series, *, day_first: bool) -> pl.Series:
    """Datetimes in UTC without a zone; null where a cell is no date."""
    if text.is_empty():
        return pl.Series(text.name, dtype=DATETIME)
    parts = text.set(text.str.contains(_NO_DATE), None).str.extract_groups(_PARTS).struct.unnest()
    return parts.lazy().select(_moment(day_first).alias(text.name)).collect().to_series()


@cache
def _moment(day_first: bool) -> pl.Expr:
    """From the groups of `_PARTS`."""
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    year_first = a.str.contains("^[0-9]{4}$")
    month_first = a.str.contains("^[a-z]") | (b.str.contains("^[0-9]") & (not day_first))
    year = pl.when(year_first).then(a).when(c.str.len_bytes() > 1).then(c).cast(pl.Int32)
    century = pl.when(year >= 100).then(0).when(year >= 69).then(1900).otherwise(2000)  # as POSIX
    month = pl.when(month_first & ~year_first).then(a).otherwise(b).str.head(3)
    month = month.replace({name: str(number) for number, name in enumerate(_MONTHS, 1)})
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    date = pl.format("{}-{}-{}", year + century, month, day).str.to_date("%Y-%m-%d", strict=False)

    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Float64).fill_null(0)

    hour, minute, second, half = number("hour"), number("minute"), number("second"), pl.col("half")
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    west = pl.col("zone_hours").str.starts_with("-")
    zone = 60 * number("zone_hours") + number("zone_minutes") * pl.when(west).then(-1).otherwise(1)
    seconds = 60 * (60 * hour + minute - zone) + second
    time = (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    return pl.when(valid).then(date.cast(DATETIME) + time)


def parse_numbers(text: pl.Series) -> pl.Series:
    """Dates that were saved as numbers: 20240131, or a spreadsheet's serial number 45322."""
    cell = pl.first()
    compact = cell.str.extract(r"^([12][0-9]{7})(?:\.0)?$").str.to_date("%Y%m%d", strict=False)
    days = cell.str.extract(r"^([1-7][0-9]{4}(?:\.[0-9]*)?)$").cast(pl.Float64) - _SHEET_EPOCH_DAYS
    serial = ((days * 86_400).round().cast(pl.Int64) * 1_000_000).cast(DATETIME)
    return text.to_frame().select(pl.coalesce(compact.cast(DATETIME), serial)).to_series()
