"""Where the table starts in a grid of cells, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from clearprop.io.cells import NoRowsError
from clearprop.io.names import fold_name, is_unnamed
from clearprop.io.spellings.words import DOUBTFUL, MISSING

Row = list[str]

# A number, date or time, perhaps with a currency or a unit: anything but a name.
VALUE = re.compile(r"[-+−(]?[$€£¥]?-?[.,]?\d[-+\d.,:/'eETZ \xa0\u202f]*(?:[^\W\d]{1,3}|[%€$)])?")

_BLANKS = frozenset(MISSING + DOUBTFUL)
_VOTING_ROWS = 50


class Layout(NamedTuple):
    header: Row | None  # `width` cells
    width: int
    skipped: list[Row]  # titles, and rows of units or of group names
    first_row: int  # the index of the first row of data


def usual_width(rows: Sequence[Row]) -> int:
    """The length of row that accounts for the most cells."""
    counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(counts, key=lambda width: (counts[width] * width, width), default=1)


def find_layout(head: list[Row], has_header: bool | None, expected: Sequence[str]) -> Layout:
    """Lay out a table from its first rows. `expected` are the names it may have."""
    places = [i for i, row in enumerate(head) if any(map(str.strip, row))]
    rows = [[cell.strip() for cell in head[i]] for i in places]
    if not rows:
        raise NoRowsError("the file is empty")
    places.append(len(head))
    width = usual_width(rows)
    start = _find_start(rows, width)

    first, below = rows[start], rows[start + 1 : start + _VOTING_ROWS]
    if has_header is None:
        has_header = _is_header(_aligned(first, width, below), below, expected)
    if not has_header:
        # With no header to mark the start, a thin row of the right length may be data.
        start = next((i for i in range(start) if _may_be_data(rows[i], width)), start)
        return Layout(None, width, rows[:start], places[start])

    headers = [first]
    if below and _is_second_header(below[0], below[1:]):
        headers.append(below.pop(0))
    header = max(headers, key=lambda row: len(set(row) - {""}))
    skipped = rows[:start] + [row for row in headers if row is not header]
    header = _aligned(header, width, below)
    return Layout(header, len(header), skipped, places[start + len(headers) - 1] + 1)


def _fill(row: Row) -> int:
    return len(row) - row.count("")


def _find_start(rows: list[Row], width: int) -> int:
    """The first row after any titles, comments and details of the export."""
    usual_fill = sorted(map(_fill, rows))[len(rows) * 3 // 4]
    full = next((i for i, r in enumerate(rows) if _fill(r) >= usual_fill and r[0][:2] != "# "), 0)
    start = next((i for i, row in enumerate(rows) if not _is_title(row, width, usual_fill)), 0)
    if full > start and rows[start][0]:  # a header with a blank corner is thin too
        below = rows[full + 1 : full + _VOTING_ROWS]
        values, words = _over_values(rows[full], below)
        if below and words and not values and not _recurring(rows[full], below):
            return full
    return start


def _is_title(row: Row, width: int, usual_fill: int) -> bool:
    lone = _fill(row) == 1 < usual_fill and row[0] != ""
    comment = row[0].startswith("#") and not width <= len(row) <= width + 1
    return lone or comment or len(row) < width - 1 or 2 * _fill(row) < usual_fill


def _may_be_data(row: Row, width: int) -> bool:
    return len(row) == width and (_fill(row) > 1 or any(map(VALUE.fullmatch, row)))


def _aligned(header: Row, width: int, below: list[Row]) -> Row:
    """The header with a cell for each column."""
    if header[0] == "#" and len(header) == width + 1:  # NumPy writes it as a comment
        return header[1:]
    distinct_firsts = len({row[0] for row in below}) == len(below) > 0
    if len(header) == width - 1 and distinct_firsts and any(any(row[width - 1 :]) for row in below):
        return ["", *header]  # R leaves out the name of its row names
    return header + [""] * (width - len(header))


def _over_values(row: Row, below: list[Row]) -> tuple[list[str], list[str]]:
    """The values, and the words, that `row` has above columns of values."""
    values: list[str] = []
    words: list[str] = []
    for i, cell in enumerate(row):
        column = [r[i] for r in below if i < len(r) and r[i].lower() not in _BLANKS]
        mostly_values = 2 * sum(map(bool, map(VALUE.fullmatch, column))) > len(column)
        if (mostly_values or not below) and cell.lower() not in _BLANKS:
            (values if VALUE.fullmatch(cell) else words).append(cell)
    return values, words


def _is_header(row: Row, below: list[Row], expected: Sequence[str]) -> bool:
    names = set(map(fold_name, expected))
    if names and 2 * len(names & set(map(fold_name, row))) > min(len(names), len(row)):
        return True
    values, words = _over_values(row, below)
    if names and is_unnamed(expected) and (values or not words or not below):
        return False  # As in training: only words over numbers would show otherwise.
    if not below:
        return not values
    if values and all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", value) for value in values):
        # Names may be numbers: years or wavelengths in order, or pandas' 0, 1, 2, ...
        numbers = list(map(float, values))
        rising = len(numbers) > 1 and all(a < b for a, b in pairwise(numbers))
        years = numbers[0] >= 1900 and numbers[-1] <= 2100 and len(values) < _fill(row)
        counting = len(row) > 3 and numbers == list(range(len(numbers)))
        if rising and (words or counting or (years and not _recurring(row, below))):
            return True
    if values or words:
        return len(words) >= len(values)
    return _recurring(row, below) < 0.5


def _recurring(row: Row, below: list[Row]) -> float:
    """The share of the row's words that come again below, as labels do and names do not."""
    others = [other for other in below if other != row]
    words = [(i, cell) for i, cell in enumerate(row) if cell and not VALUE.fullmatch(cell)]
    again = sum(any(other[i : i + 1] == [cell] for other in others) for i, cell in words)
    return again / len(words) if words else 1


def _is_second_header(row: Row, below: list[Row]) -> bool:
    """Whether the row has names or units, and no value, where the rows below have values."""
    values, words = _over_values(row, below)
    only_units = len(row) > 2 and _fill(row) == len(words) + row.count("-")
    named = len(words) > 1 or only_units
    return bool(below) and named and not values and not _recurring(row, below)
