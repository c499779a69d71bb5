"""Numbers as people write them: 1.234,5 and (1,200) and $5 and 8GB and 12:30.

Every function takes folded text (see `words.fold`).
"""

from typing import Literal

import polars as pl

Mark = Literal[".", ","]

_EXPONENT = "(?:e[-+]?[0-9]+)?"
CURRENCY = r"(?:r|us)?\p{Sc}"
_UNIT = r"[\p{L}\p{Sc}%°][\p{L}/°23]{0,11}"
_PARTS = (
    rf"^(?P<lead>[-+(]?)(?:(?P<currency>{CURRENCY}) ?)?(?P<sign>[-+(]?)"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?{_EXPONENT})"
    rf"(?: ?(?P<unit>{_UNIT}))?(?P<tail>[-)]?)$"
)
_CLOCK = r"^([0-9]{1,3}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$"
_AMBIGUOUS = r"^[^0-9.,]{0,4}[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"


def _digits(mark: Mark) -> str:
    """A pattern for digits with this decimal mark, grouped in thousands, lakhs or not at all."""
    group = "[,' ]" if mark == "." else "[.' ]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+)"
    return f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"


def ambiguous(text: pl.Series) -> pl.Series:
    """The cells, such as `1,234`, whose value depends on which mark is the decimal one."""
    return text.filter(text.str.contains(_AMBIGUOUS))


def proven_mark(text: pl.Series) -> Mark | None:
    """The decimal mark that the cells themselves show, if they do."""

    def fits(mark: Mark) -> pl.Expr:
        return pl.first().str.contains(rf"^[-+−(\p{{Sc}} ]*{_digits(mark)}[^0-9.,]*$")

    point, comma, either = (
        text.to_frame()
        .select(
            point=(fits(".") & ~fits(",")).sum(),
            comma=(fits(",") & ~fits(".")).sum(),
            either=pl.first().str.contains(_AMBIGUOUS).sum(),
        )
        .row(0)
    )
    if 50 * abs(point - comma) <= either:  # one typo must not rescale a whole column
        return None
    return "." if point > comma else ","


def common_unit(text: pl.Series) -> str:
    """The unit or currency that at least half of the cells carry, or ""."""
    units = _split(text.head(1000))["unit"]
    unit = units.mode().sort().first()
    return str(unit) if unit and 2 * (units == unit).sum() >= len(units) else ""


def parse(text: pl.Series, mark: Mark, unit: str) -> pl.Series:
    """Float64 values, null where a cell is no number or has a unit other than `unit`.

    `mark` settles only the ambiguous cells: `12,5` and `12.5` are the same under either.
    """
    plain = text if mark == "." else text.str.replace_many([",", "."], [".", ","])
    values = plain.cast(pl.Float64, strict=False).rechunk()
    rest = (values.is_null() & text.is_not_null()).arg_true()
    if rest.is_empty():
        return values
    return values.scatter(rest, _parse_spelt(text.gather(rest), mark, unit))


def _split(text: pl.Series) -> pl.DataFrame:
    """Each cell's text, sign, digits and unit."""
    tidy = pl.first().str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    return (
        text.to_frame()
        .select(text=tidy, parts=tidy.str.extract_groups(_PARTS))
        .unnest("parts")
        .select(
            "text",
            "digits",
            sign=pl.concat_str("lead", "sign", "tail"),
            unit=pl.concat_str("currency", "unit", ignore_nulls=True),
        )
    )


def _parse_spelt(text: pl.Series, mark: Mark, unit: str) -> pl.Series:
    def value(mark: Mark) -> pl.Expr:
        digits = pl.col("digits")
        bare = digits.str.replace_all(f"[^-+0-9e{mark}]", "").str.replace(",", ".", literal=True)
        fits = digits.str.contains(f"^{_digits(mark)}$")
        return pl.when(fits).then(bare.cast(pl.Float64, strict=False))

    sign = pl.col("sign").replace_strict({"": 1, "+": 1, "-": -1, "()": -1}, default=None)
    # A currency sign leaves a number as it is, but an unknown unit (5k, 45%) may not.
    known_unit = pl.col("unit").str.contains(f"^(?:{pl.escape_regex(unit) or CURRENCY})?$")
    number = pl.when(known_unit).then(sign * pl.coalesce(value(mark), value(","), value(".")))
    hours, minutes, seconds = (
        pl.col("text").str.extract(_CLOCK, group).cast(pl.Float64) for group in (1, 2, 3)
    )
    clock = 3600 * hours + 60 * minutes + seconds.fill_null(0)
    return _split(text).select(pl.coalesce(number, clock)).to_series()
