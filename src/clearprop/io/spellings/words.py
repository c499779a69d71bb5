"""Cells as words: category keys, booleans, and the many ways to write "missing"."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = ("", "?", "nan", "null", "n/a", "n.a.", "<na>", "\\n", *_SHEET_ERRORS)
# Missing among numbers and dates, but real labels in some columns of categories.
DOUBTFUL = ("na", "none", "nat", "nil", "missing", "-", "--", "–", "—", ".")
BLANKS = frozenset(MISSING + DOUBTFUL)

BOOLEAN_PAIRS = (("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"))
BOOLEANS = {word: word == pair[0] for pair in (*BOOLEAN_PAIRS, ("1", "0")) for word in pair}

PADDING = " \t\r\n\0\xa0\u3000\u200b\ufeff"
_NUMBER = re.compile(r"\+?(-?[0-9]+)(?:\.([0-9]*)|,([0-9]{1,2}))?")


def trim(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip(PADDING))


def fold(cell: str, labels: Collection[str] = ()) -> str | None:
    """Trimmed, lower-case text, or None for a word for "missing" that is not among the `labels`."""
    text = trim(cell).lower()
    return None if text in BLANKS and text not in labels else text


def key(text: str, digits: int = 0) -> str:
    """A category's key: its folded text, with one spelling for each number.

    `1.0` and `+1` become `1`; `1.50` and `1,5` become `1.5`. Whole numbers are padded to `digits`,
    which restores the zeros that a spreadsheet takes from a code such as `007`.
    """
    if not (number := _NUMBER.fullmatch(text)):
        return text
    if fraction := (number[2] or number[3] or "").rstrip("0"):
        return f"{number[1]}.{fraction}"
    return number[1].zfill(digits) if number[1].isdecimal() else number[1]


def boolean(text: str) -> bool | None:
    """None if it is no word or number for true or false."""
    return BOOLEANS.get(key(text))


def real_labels(cells: Counter[str | None], *, declared: bool) -> tuple[str, ...]:
    """The doubtful words that are labels in this column of categories.

    All are, but for `NA`, which is how R writes a missing value. It is a label beside codes like
    itself (`NA`, `US`, `DE`), beside cells that are missing in another way, or where it fills a
    fifth of a column that is `declared` to hold categories, as a target is. Beside booleans
    or numbers alone, it never is.
    """
    texts = {cell: fold(cell or "", DOUBTFUL) for cell in cells}
    found = set(DOUBTFUL) & set(texts.values())
    if "na" in found:
        others = [trim(cell) for cell, text in texts.items() if cell and text not in {None, *found}]
        only_values = len(others) > 1 and all(
            boolean(each.lower()) is not None or re.fullmatch("[-+0-9.,]+", each) for each in others
        )
        among_codes = any(re.fullmatch("[A-Za-z]{2}", each) for each in others) or all(
            re.fullmatch("[A-Z]{2,5}", each) for each in others
        )
        rows = sum(cells[cell] for cell, text in texts.items() if text == "na")
        common = declared and 5 * rows >= cells.total()
        if only_values or not (among_codes or None in texts.values() or common):
            found.remove("na")
    return tuple(sorted(filter(None, found)))
