"""Cells as words: category keys, booleans, and the many ways to write "missing"."""

from collections.abc import Collection

import polars as pl

_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = ("", "?", "nan", "null", "n/a", "n.a.", "<na>", "\\n", *_SHEET_ERRORS)
# Missing among numbers and dates, but real labels in some columns of categories.
DOUBTFUL = ("na", "none", "nat", "nil", "missing", "-", "--", "–", "—", ".")

BOOLEAN_PAIRS = (("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"))
BOOLEANS = {word: word == pair[0] for pair in (*BOOLEAN_PAIRS, ("1", "0")) for word in pair}

_VALUE = f"^(?:{'|'.join(BOOLEANS)}|[-0-9.]+)$"
PADDING = " \t\r\n\0\xa0\u3000\u200b\ufeff"
_FEW_CELLS = 500


def trim(series: pl.Series) -> pl.Series:
    """Any values as text, with no space around it."""
    text = series.cast(pl.String).str.strip_chars(PADDING)
    # Normalising is slow, and changes nothing below the combining accents.
    return text.str.normalize("NFC") if text.str.contains(r"[^\x00-\u02ff]").any() else text


def fold(series: pl.Series, labels: Collection[str] = ()) -> pl.Series:
    """Trimmed, lower-case text. Words for "missing" become null, unless they are in `labels`."""
    missing = {*MISSING, *DOUBTFUL}.difference(labels)
    if len(series) <= _FEW_CELLS:  # Each call of Polars costs as much as 200 cells do here.
        cells = series.cast(pl.String).to_list()
        if all(map(str.isascii, filter(None, cells))):
            cells = [cell and cell.strip(PADDING).lower() for cell in cells]
            return pl.Series(series.name, [None if c in missing else c for c in cells], pl.String)
    text = trim(series).str.to_lowercase()
    return text.set(text.is_in(missing), None)


def keys(folded: pl.Series, digits: int = 0) -> pl.Series:
    """Category keys: folded text, with one spelling for each number.

    `1.0` and `+1` become `1`; `1.50` and `1,5` become `1.5`. Whole numbers are padded to `digits`,
    which restores the zeros that a spreadsheet takes from a code such as `007`.
    """
    if not folded.str.contains(r"^[-+]?[0-9][0-9.,]*$").any():
        return folded
    key = (
        pl.first()
        .str.replace(r"^([-+]?[0-9]+),([0-9]{1,2})$", "${1}.${2}")
        .str.replace(r"^\+?(-?[0-9]+)(?:\.0*|(\.[0-9]*[1-9])0*)?$", "${1}${2}")
    )
    padded = pl.when(key.str.contains("^[0-9]+$")).then(key.str.zfill(digits)).otherwise(key)
    return folded.to_frame().select(padded).to_series()


def booleans(folded: pl.Series) -> pl.Series:
    """Boolean values, null where a cell is no word or number for true or false."""
    return keys(folded).replace_strict(BOOLEANS, default=None, return_dtype=pl.Boolean)


def are_booleans(folded: pl.Series) -> bool:
    """Whether some cells are words for true or false, and none has a digit."""
    return not folded.str.contains("[0-9]").any() and folded.is_in(list(BOOLEANS)).any()


def real_labels(series: pl.Series, *, declared: bool) -> tuple[str, ...]:
    """The doubtful words that are labels in this column of categories.

    All are, but for `NA`, which is how R writes a missing value. It is a label beside codes like
    itself (`NA`, `US`, `DE`), beside cells that are missing in another way, or where it fills a
    fifth of a column that is `declared` to hold categories, as a target is. Beside booleans
    or numbers alone, it never is.
    """
    distinct = series.unique()
    text = fold(distinct, DOUBTFUL)
    found = set(text.filter(text.is_in(DOUBTFUL)))
    if "na" in found:
        others = trim(distinct.filter(~text.is_in(DOUBTFUL)))
        only_values = len(others) > 1 and keys(fold(others)).str.contains(_VALUE).all()
        among_codes = (
            others.str.contains("^[A-Za-z]{2}$").any() or others.str.contains("^[A-Z]{2,5}$").all()
        )
        common = declared and 5 * (fold(series, ["na"]) == "na").sum() >= len(series)
        if only_values or not (among_codes or text.has_nulls() or common):
            found.remove("na")
    return tuple(sorted(found))
