"""Names for the columns, from a header of any number of rows."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

Row = list[str]


def joined_names(rows: list[Row]) -> tuple[Row, list[int]]:
    """A name for each column, and the indices of the rows that add nothing to them.

    A row that names every column is enough. Otherwise the rows are joined from the top, and each
    adds its cell to the columns that it helps to tell apart.
    """
    width = max(map(len, rows))
    rows = [row + [""] * (width - len(row)) for row in rows]
    named = [at for at in range(width) if any(row[at] for row in rows)]
    for index, row in enumerate(rows):
        distinct = len({row[at] for at in named} - {""})
        if distinct == len(named) or len(rows) == 1:
            return row, [other for other in range(len(rows)) if other != index]
        if distinct > 0.8 * len(named):  # These are the names, though a few need more.
            break

    names, unused = [""] * width, []
    for index, row in enumerate(rows):
        before = names.copy()
        if index + 1 < len(rows):  # A merged cell is saved in the first of its columns.
            spread: Iterator[str] = accumulate(row, lambda left, cell: cell or left)
            row = [cell if at in named else "" for at, cell in enumerate(spread)]
        alike = defaultdict(list)
        for at, name in enumerate(names):
            alike[name].append(at)
        is_title = index == 0 and len(set(row) - {""}) == 1
        for name, columns in () if is_title else alike.items():
            for at in columns if not name or len({row[at] for at in columns}) > 1 else ():
                names[at] = f"{name} {row[at]}".strip()
        unused += [index] * (names == before)
    return names, unused
