"""Numbers as people write them: 1.234,5 and (1,200) and $5k and 8GB and 12:30."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from statistics import median
from typing import Literal, NamedTuple

import polars as pl

from clearprop.io.spellings import words

Mark = Literal[".", ","]

CURRENCY = "(?:r|us)?[$¢-¥֏৳฿៛₠-₿﷼]"
AMBIGUOUS = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"
"""A cell such as `1,234`, whose value depends on which mark is the decimal one."""
WITHHELD = frozenset(["---", "----", "..", "...", ":", "suppressed", "unreliable"])
"""What statistical offices put in place of a number."""

_MULTIPLES = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9}
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_EXPONENT = "(?:e[-+]?[0-9]+)?"
_PARTS = re.compile(
    rf"(?P<lead>[-+(]?)(?:(?P<currency>{CURRENCY}) *)?(?P<sign>[-+(]?)"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?{_EXPONENT})"
    rf"(?P<multiple>(?:{'|'.join(_MULTIPLES)})(?![\w/]))?"
    rf"(?: ?(?P<unit>{CURRENCY}|(?:[^\W\d_]|[%°])(?:[^\W\d_]|[/°23]){{0,11}}))?(?P<tail>[-)]?)"
    "[*#†]{0,3}"  # A footnote's mark.
)
_ACCOUNTING_ZERO = re.compile(f"({CURRENCY}) *-|- *({CURRENCY})")
_CLOCK = re.compile(
    r"(?:(-?[0-9]+) days?,? \+?)?([0-9]{1,3}):([0-5][0-9])(?::([0-5][0-9]))?(\.[0-9]+)?"
)
_TIDY = str.maketrans("−–’", "--'")


def _digits(mark: Mark) -> str:
    """A pattern for digits with this decimal mark, grouped in thousands, lakhs or not at all."""
    group = "[,' ]" if mark == "." else "[.' ]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+)"
    return f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"


_DIGITS = {".": re.compile(_digits(".")), ",": re.compile(_digits(","))}
_BARE = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


class NumberSpelling(NamedTuple):
    """What a column settles for its cells."""

    mark: Mark = "."
    """It settles only the ambiguous cells: `12,5` and `12.5` are the same under either."""
    unit: str = ""
    multiples: bool = False
    """Whether 5k and 1.2M are thousands and millions, and not amounts of some unit."""
    minutes: bool = False
    """Whether 58:30 is minutes and seconds, and not hours and minutes."""

    @classmethod
    def of(cls, cells: Counter[str], mark: Mark) -> NumberSpelling:
        """As a column's trimmed cells show it. They keep their case: 5M is no length."""
        parts = {cell: _PARTS.fullmatch(_tidy(cell.lower())) for cell in cells}
        multiples = any(
            found["currency"] or found["multiple"] in ("k", "bn") or cell.endswith("M")
            for cell, found in parts.items()
            if found and found["multiple"]
        )
        units: Counter[str] = Counter()
        for cell, found in parts.items():
            units[_unit(found, multiples) if found else ""] += cells[cell]
        bare, unit = units.pop("", 0), max(sorted(units), key=units.__getitem__, default="")
        if bare > units.total() and not re.fullmatch(CURRENCY, unit):
            unit = ""
        return cls(mark, unit, multiples, _are_minutes(cells))

    def parse(self, text: str) -> float | None:
        """NaN for a number that is withheld, and None for what is no number in this unit."""
        if self.mark == "." and "_" not in text:
            try:
                return number if math.isfinite(number := float(text)) else None
            except ValueError:
                pass
        if found := _PARTS.fullmatch(text := _tidy(text)):
            return self._amount(found)
        if found := _CLOCK.fullmatch(text):
            days, hours, minutes, seconds, fraction = (float(each or 0) for each in found.groups())
            if self.minutes and not found[4]:
                hours, minutes, seconds = 0, hours, minutes
            return 60 * (60 * (24 * days + hours) + minutes) + seconds + fraction
        if found := _ACCOUNTING_ZERO.fullmatch(text):
            return 0.0 if self.unit in ("", found[1] or found[2]) else None
        return math.nan if text in WITHHELD else None

    def parse_regular(self, series: pl.Series) -> pl.Series:
        """What `parse` gives for the commonest spellings, far sooner. Other cells are null."""
        text, mark = series.str.strip_chars(words.PADDING), self.mark
        if mark == "." and not (plain := text.cast(pl.Float64, strict=False)).head(99).has_nulls():
            return plain
        symbol = "" if re.search(r"\w", self.unit) else self.unit
        before, after = re.escape(symbol * (symbol != "%")), re.escape(symbol)
        pattern = f"^-?(?:(?:{before})?{_digits(mark)}|{_digits(mark)}(?: ?{after})?)$"
        changes = dict.fromkeys([*".,' ", symbol or " "], "") | {mark: "."}
        values = text.str.replace_many(changes).cast(pl.Float64, strict=False)
        return values.set(~text.str.contains(pattern).fill_null(False), None)

    def _amount(self, found: re.Match[str]) -> float | None:
        unit, digits = _unit(found, self.multiples), found["digits"]
        sign = _SIGNS.get(found["lead"] + found["sign"] + found["tail"])
        # A currency sign leaves a number as it is, but an unknown unit (8GB, 45%) may not.
        known = unit in ("", self.unit) or (not self.unit and re.fullmatch(CURRENCY, unit))
        for mark in (self.mark, ",", ".") if sign and known else ():
            if _DIGITS[mark].fullmatch(digits):
                number = float(digits.translate(_BARE[mark]))
                if self.multiples and found["multiple"]:
                    number = float(f"{number * _MULTIPLES[found['multiple']]:.15g}")
                return math.copysign(number, sign or 1) if math.isfinite(number) else None
        return None


def units(texts: Iterable[str]) -> set[str]:
    """The units and currencies that these cells carry."""
    parts = filter(None, map(_PARTS.fullmatch, map(_tidy, texts)))
    return {_unit(found, multiples=True) for found in parts} - {""}


def ambiguous(series: pl.Series) -> pl.Series:
    return series.filter(series.str.contains(AMBIGUOUS))


def proven_mark(series: pl.Series) -> Mark | None:
    """The decimal mark that a column of text shows, if it does."""
    point, comma = (
        series.str.contains(rf"(?i)^[-+−(\s]*(?:{CURRENCY})?[-+( ]*{_digits(mark)}[^0-9.,]*$")
        for mark in (".", ",")
    )
    lead = int(point.sum()) - int(comma.sum())
    if 50 * abs(lead) <= len(ambiguous(series)):  # One typo must not rescale a whole column.
        return None
    return "." if lead > 0 else ","


def _tidy(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_TIDY)


def _unit(found: re.Match[str], multiples: bool) -> str:
    letter = None if multiples else found["multiple"]
    return (found["currency"] or "") + (letter or "") + (found["unit"] or "")


def _are_minutes(cells: Iterable[str]) -> bool:
    """Whether, as hours, the times of two parts would be far longer than those of three."""
    clocks = list(filter(None, map(_CLOCK.fullmatch, cells)))
    short, long = (
        [60 * int(each[2]) + int(each[3]) + 0.5 for each in clocks if bool(each[4]) == whole]
        for whole in (False, True)
    )
    return bool(short and long) and median(short) > 12 * median(long)
