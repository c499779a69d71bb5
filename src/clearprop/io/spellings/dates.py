"""Dates as people write them: 2024-01-31T09:00Z and 31/01/24 and Jan 31, 2024 9:00 AM.

One column may mix spellings.
"""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
FIRST_WORD = f"{_MONTH}|{_WEEKDAY}"
EITHER_ORDER = r"(?i)^\s*(?:[a-z]+,? )?([0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]+)"
"""A cell that starts with two numbers, of which either may be the day."""
POSIX_FIRST_YEAR = 1969

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[t ][0-9]{2}:)")
_DAY = re.compile(
    rf"(?:{_WEEKDAY},? )?([0-9]{{4}}|[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/. 年] ?"
    rf"([0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/., 月] ?([0-9]{{4}}|[0-9]{{1,2}})日?"
)
_TIME = re.compile(
    r"(?:t|,? +)([0-9]{1,2}):([0-5][0-9])(?::((?:[0-5][0-9]|60)(?:\.[0-9]+)?))?\s?([ap]m)?"
    r" ?(z|utc|gmt)?(?:([-+])([01][0-9]):?([0-5][0-9])?)?"
)
_NO_DATE = re.compile(r"(?:[0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{1,2}$|[0-9]+ [0-9]+ ")  # as 1.2.10
_SERIAL = re.compile(r"[1-7][0-9]{4}(?:\.[0-9]*)?")
_COMPACT = re.compile(r"([12][0-9]{7})(?:\.0)?")
_EPOCH, _SHEET_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)
_MICROSECOND = timedelta(microseconds=1)


class DateSpelling(NamedTuple):
    """What a column settles for its cells."""

    day_first: bool | None = None
    """Without it, the month comes first where it can."""
    first_year: int = POSIX_FIRST_YEAR
    """The earliest that two digits can mean."""
    zone: str = ""
    """That of a time that names none: "Asia/Tokyo" or "+09:00". By default, UTC."""

    @classmethod
    def of(cls, texts: Iterable[str], day_first: bool | None) -> DateSpelling:
        moments = {text: each for text in texts if (each := cls(day_first).written(text))}
        zones = Counter(each.strftime("%:z") for each in moments.values() if each.tzinfo)
        years = {each.year % 100 for text, each in moments.items() if str(each.year) not in text}
        zone = max(sorted(zones), key=zones.__getitem__, default="")
        return cls(day_first, _first_year(sorted(years)), zone)

    def parse(self, text: str) -> int | None:
        """Microseconds since 1970 in UTC. It also takes 20240131, and a sheet's serial numbers."""
        moment = self.written(text) or _from_number(text)
        return None if moment is None else self.microseconds(moment)

    def microseconds(self, moment: datetime) -> int:
        if moment.tzinfo is None:
            if not self.zone:
                return (moment - _EPOCH) // _MICROSECOND
            moment = moment.replace(tzinfo=zone_named(self.zone))
        return (moment - _EPOCH.replace(tzinfo=UTC)) // _MICROSECOND

    def written(self, text: str) -> datetime | None:
        """The date and time as they stand, with the zone if the cell names one."""
        if _ISO.match(text):
            with suppress(ValueError):
                return datetime.fromisoformat(text.upper())
        if not (found := _DAY.match(text)) or _NO_DATE.match(text):
            return None
        day = _day(*found.groups(), self.day_first, self.first_year)
        if not day or found.end() == len(text):
            return day
        if not (time := _time(text[found.end() :])) or day.date() == date.max:
            return day if time else None
        return (day + time[0]).replace(tzinfo=time[1]) if time[1] else day + time[0]


@cache
def zone_named(name: str) -> tzinfo:
    if name.startswith(("+", "-")):
        return datetime.strptime(name, "%z").tzinfo or UTC
    return ZoneInfo(name)


def fixed_zone(offset: timedelta | None) -> str:
    """Its name in Polars, which has only the offsets of whole hours, with the opposite sign."""
    hours, rest = divmod(offset or timedelta(), timedelta(hours=1))
    return f"Etc/GMT{-hours:+}" if -12 <= hours <= 14 and hours and not rest else "UTC"


def is_zone(name: str) -> bool:
    with suppress(ValueError, KeyError, OSError):
        return bool(zone_named(name))
    return False


def ordered(series: pl.Series) -> list[str]:
    """The distinct dates, without their times, in which either number may be the day."""
    return series.str.extract(EITHER_ORDER).drop_nulls().unique(maintain_order=True).to_list()


def proven_day_first(series: pl.Series) -> bool | None:
    """Whether the day comes before the month, if a column of text shows it."""
    texts, day, month = ordered(series), DateSpelling(True), DateSpelling(False)
    if lead := sum(bool(day.written(text)) - bool(month.written(text)) for text in texts):
        return lead > 0
    return True if texts and all("." in text for text in texts) else None  # Only they use points.


def is_ambiguous(text: str) -> bool:
    """Whether, like `01/02/2024`, it is one date with the day first and another without."""
    one, other = DateSpelling(True).written(text), DateSpelling(False).written(text)
    return bool(one and other) and one != other


@lru_cache(2**15)
def _day(a: str, b: str, c: str, day_first: bool | None, first_year: int) -> datetime | None:
    if len(a) == 4 and a.isdecimal():
        year, orders = int(a), [(b, c)]
    elif len(c) == 1:
        return None
    else:
        year = int(c) if len(c) == 4 else first_year + (int(c) - first_year) % 100
        free = day_first is None or not (a + b).isdecimal()
        orders = [(a, b), (b, a)] if free else [(b, a) if day_first else (a, b)]
    for month, day in orders:
        with suppress(ValueError):
            number = int(month) if month.isdecimal() else _MONTHS.index(month[:3]) + 1
            return datetime(year, number, int(day))
    return None


@lru_cache(2**15)
def _time(text: str) -> tuple[timedelta, tzinfo | None] | None:
    if not (found := _TIME.fullmatch(text)) or int(found[1]) > 24:
        return None
    hours, minutes, seconds, half, utc, sign, zone_hours, zone_minutes = found.groups()
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    zone = zone_named(f"{sign}{zone_hours}:{zone_minutes or '00'}") if sign else None
    since_midnight = timedelta(hours=hour, minutes=int(minutes), seconds=float(seconds or 0))
    return since_midnight, zone or (UTC if utc else None)


def _from_number(text: str) -> datetime | None:
    if _SERIAL.fullmatch(text):
        return _SHEET_EPOCH + timedelta(seconds=round(86_400 * float(text)))
    if found := _COMPACT.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(found[1])
    return None


def _first_year(years: list[int]) -> int:
    """The century that keeps these two-digit years together, with their middle not far ahead."""
    if not years:
        return POSIX_FIRST_YEAR
    last, first = max(pairwise([years[-1] - 100, *years]), key=lambda pair: pair[1] - pair[0])
    middle, latest = (first + last + 101) // 2, date.today().year + 15
    return latest - (latest - middle) % 100 - 50
