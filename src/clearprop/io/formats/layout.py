"""Where the table lies in a grid of cells.

The *body* is the block of rows whose columns agree in kind. The rows just above it that fill its
columns are the header. Everything else is notes.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from clearprop.io.cells import NoRowsError, ReadOptions
from clearprop.io.formats.header import Row, joined_names
from clearprop.io.names import fold_name, is_unnamed
from clearprop.io.spellings import numbers, words

# A number, date or time, perhaps with a currency or a unit: anything but a name.
VALUE = re.compile(
    r"[-+−(]?[$€£¥]?[-(]?[.,]?\d[-+\d.,:/'eETZ \xa0\u202f]*(?:[^\W\d]{1,3}|[%€$)*#])?"
)
_DATE = re.compile(r"\d{4}-\d\d(?:-|$)|\d\d?[-/]\d\d?[-/]\d\d|\d\d?\.\d\d?\.\d{4}$")
_BLANKS = words.BLANKS | numbers.WITHHELD
_UNIT = re.compile(r"[(\[].*[)\]]|\W*|°?\w{1,3}(?:/\w+)?")
_VOTING_ROWS = 60


def kind_of(cell: str) -> str:
    """Either "number", "date" or "word", or else "" for a cell that is blank."""
    if (cell := cell.strip()).lower() in _BLANKS:
        return ""
    return "word" if not VALUE.fullmatch(cell) else "date" if _DATE.match(cell) else "number"


def usual_width(rows: Sequence[Row]) -> int:
    """The length of row that accounts for the most cells."""
    counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(counts, key=lambda width: (counts[width] * width, width), default=1)


class Body:
    """What the rows of data are like, as a file's first rows show it."""

    def __init__(self, rows: list[Row]) -> None:
        self.width = usual_width(rows)
        whole = [row for row in rows if len(row) == self.width] or rows
        self.fill = sorted(map(_fill, whole))[len(whole) * 3 // 4]
        whole = [row for row in whole if not is_lone(row)] or whole
        columns = list(map(Counter, zip(*(whole[1:] or whole)[-_VOTING_ROWS:], strict=False)))
        self.kinds, self._longest = list(map(_usual_kind, columns)), max(map(len, columns[0]))
        """Each column's kind, if it holds numbers or dates; and the first's longest cell."""

    def fit(self, row: Row) -> tuple[int, int]:
        """In the columns of numbers and dates, how many of its cells agree, and how many do not."""
        pairs = [(kind, kind_of(cell)) for kind, cell in zip(self.kinds, row, strict=False) if kind]
        clashes = sum(
            found == "word" or (kind, found) == ("number", "date") for kind, found in pairs
        )
        return sum(bool(found) for _, found in pairs) - clashes, clashes

    def is_title(self, row: Row) -> bool:
        """Whether it fails to fill the columns, as a title or a detail of the export does."""
        comment = row[0].startswith("#") and len(row) != self.width + (row[0] == "#")
        detail = row[0].endswith(":") and _fill(row) == 2 < self.fill
        short = len(row) < self.width - 1 or (is_lone(row) and self.fill > 1)
        return comment or detail or short or _fill(row) > self.width + (row[0] == "#")

    def is_note(self, row: Row) -> bool:
        """Whether a row under the table is surely text about it."""
        if not is_lone(row):
            return len(row) != self.width and not self.fit(row)[0]
        unlike = self.kinds[0] or len(row[0]) > max(2 * self._longest, 15) or ": " in row[0]
        return self.fill > 1 and bool(unlike) and kind_of(row[0]) == "word"


class Layout(NamedTuple):
    header: Row | None  # a name for each column
    header_rows: list[Row]
    skipped: list[Row]  # titles, and rows of the header that add nothing to the names
    first_row: int  # the index of the first row of data
    body: Body


def find_layout(head: list[Row], options: ReadOptions) -> Layout:
    """Lay out a table from its first rows."""
    places = [i for i, row in enumerate(head) if any(map(str.strip, row))]
    rows = [[cell.strip() for cell in head[i]] for i in places]
    if not rows:
        raise NoRowsError("the file is empty")
    body = Body(rows)
    top, end = _header_span(rows, places, body, options)
    if top == end:
        return Layout(None, [], rows[:top], places[top], body)
    if options.expected and not options.header_rows:
        top, end = _expected_span(rows, top, end, body, options)
    header_rows = [_aligned(row, body.width, rows[end:]) for row in rows[top:end]]
    names, unused = joined_names(header_rows)
    skipped = rows[:top] + [rows[top + at] for at in unused]
    return Layout(names, header_rows, skipped, places[end - 1] + 1, body)


def is_lone(row: Row) -> bool:
    return bool(row[0].strip()) and not any(map(str.strip, row[1:]))


def _header_span(
    rows: list[Row], places: list[int], body: Body, options: ReadOptions
) -> tuple[int, int]:
    """The rows [top, end) of the header. Without one, both are the first row of data."""
    start = 0
    if options.skip_lines is None:
        start = next((i for i, row in enumerate(rows) if not body.is_title(row)), 0)
    if options.header_rows:
        return start, min(start + options.header_rows, len(rows))
    # With no header to mark the start, a thin row of the right length may be data.
    first = next((i for i in range(start) if _may_be_data(rows[i], body)), start)
    if options.header is False:
        return first, first
    above = range(start, _first_of_body(rows, start, body))
    if named := [at for at in above if body.fit(rows[at])[1] >= max(body.fit(rows[at])[0], 1)]:
        while len(named) > 1 and not _is_lower_header(rows[named[-1]], rows[named[-1] + 1 :], body):
            named.pop()
        top, end = named[-1] if options.skip_lines is None else start, named[-1] + 1
        while top > start and not body.is_title(rows[top - 1]):
            if places[top] - places[top - 1] > 1 and top - 1 not in named:
                break
            top -= 1
        return top, end + (end + 1 < len(rows) and set(rows[end]) == {"", "-"})
    if options.header or _is_header(rows[start], rows[start + 1 :], body, options.expected):
        return start, start + 1
    return first, first


def _first_of_body(rows: list[Row], start: int, body: Body) -> int:
    """The first row that agrees, unless it is a thin one above a fuller row that does not."""
    fits = [body.fit(row) for row in rows[:_VOTING_ROWS]]
    for at, (agree, clash) in list(enumerate(fits))[start:]:
        if agree > clash and len(rows[at]) >= body.width and not body.is_title(rows[at]):
            below = zip(rows[at + 1 : at + 10], fits[at + 1 : at + 10], strict=False)
            thin = 2 * _fill(rows[at]) <= body.fill and not any(clash for _, clash in fits[:at])
            if not (thin and any(_fill(row) >= body.fill and not fit[0] for row, fit in below)):
                return at
    return min(start + 1, len(fits))


def _is_lower_header(row: Row, below: list[Row], body: Body) -> bool:
    """Whether a row under a row of names has more of them, or units, and is not a row of strays."""
    agree, clash = body.fit(row)
    return (
        not agree and (clash > 1 or _only_over_values(row, body)) and not _recurs(row, below, body)
    )


def _only_over_values(row: Row, body: Body) -> bool:
    """Whether, as in a row of units, its words all stand over numbers or dates."""
    return len(row) > 2 and _fill(row) == body.fit(row)[1] + row.count("-")


def _is_header(row: Row, below: list[Row], body: Body, expected: Sequence[str]) -> bool:
    """For a first row that agrees with the body, or lies over nothing but words."""
    if _matches(row, expected):
        return True
    if is_unnamed(expected) and expected:
        return False  # As in training.
    values = [cell for cell in row if VALUE.fullmatch(cell)]
    if not below:
        return not values
    if not body.fit(row)[0]:
        return _fill(row) > len(values) and not _recurs(row, below, body)
    if not all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", value) for value in values):
        return False
    # Names may be numbers: years or wavelengths in order, or pandas' 0, 1, 2, ...
    found = list(map(float, values))
    rising = len(found) > 1 and all(a < b for a, b in pairwise(found))
    years = found[0] >= 1900 and found[-1] <= 2100 and len(values) < _fill(row)
    counting = len(row) > 3 and found == list(range(len(found)))
    return rising and bool(
        body.fit(row)[1] or counting or (years and not _recurs(row, below, body))
    )


def _recurs(row: Row, below: list[Row], body: Body) -> bool:
    """Whether most of its words come again in their columns, as labels do and names do not."""
    others = [other for other in below if other != row]
    found = [
        any(other[at : at + 1] == [cell] for other in others)
        for at, (cell, kind) in enumerate(zip(row, body.kinds, strict=False))
        if not kind and kind_of(cell) == "word"
    ]
    return 2 * sum(found) >= len(found) > 0


def _expected_span(
    rows: list[Row], top: int, end: int, body: Body, options: ReadOptions
) -> tuple[int, int]:
    """A later table's header has no more rows than training's, but for one that is surely units."""
    for at in range(end):
        if _matches(rows[at], options.expected):
            last = at + options.expected_header_rows
            units = last < end and _only_over_values(rows[last], body)
            units = units and all(map(_UNIT.fullmatch, rows[last]))
            return min(top, at), min(end, last + units)
    return top, end


def _matches(row: Row, expected: Sequence[str]) -> bool:
    names = set(map(fold_name, expected))
    return 2 * len(names & set(map(fold_name, row))) > min(len(names), len(row)) > 0


def _usual_kind(cells: Counter[str]) -> str:
    kinds: Counter[str] = Counter()
    for cell, count in cells.items():
        kinds[kind_of(cell)] += count
    if kinds["number"] + kinds["date"] <= kinds["word"]:
        return ""
    return "date" if kinds["date"] else "number"


def _fill(row: Row) -> int:
    return len(row) - row.count("")


def _may_be_data(row: Row, body: Body) -> bool:
    return len(row) == body.width and (_fill(row) > 1 or any(map(VALUE.fullmatch, row)))


def _aligned(header: Row, width: int, below: list[Row]) -> Row:
    """A row of the header with a cell for each column."""
    if header[0] == "#" and len(header) == width + 1:  # NumPy writes it as a comment
        return header[1:]
    distinct_firsts = len({row[0] for row in below}) == len(below) > 0
    if len(header) == width - 1 and distinct_firsts and any(any(row[width - 1 :]) for row in below):
        return ["", *header]  # R leaves out the name of its row names
    return header + [""] * (width - len(header))
