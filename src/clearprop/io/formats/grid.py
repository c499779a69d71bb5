"""Gather a table from rows as people lay them out, noting whatever is not data."""

import copy
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

import polars as pl

from clearprop.core.messages import InputError, Option
from clearprop.io.cells import Cells, NoRowsError, ReadNote, ReadOptions
from clearprop.io.coded import Coded
from clearprop.io.formats.blocks import from_rows, stack
from clearprop.io.formats.header import Row
from clearprop.io.formats.layout import find_layout, is_lone, kind_of
from clearprop.io.limits import check_width
from clearprop.io.names import among, unique_names
from clearprop.io.spellings import numbers, words

_TOTAL = re.compile(
    r"\W*(?:grand |sub-?)?(?:tota(?:l|ls|le|lt|al|ux)|sum(?:a|me|ma)?|gesamt\w*"
    r"|итого|合計|合计|总计)\b\W*",
    re.IGNORECASE,
)


class Grid:
    """Collects the rows from `first_row` on, given the `head` of a sheet or a text file."""

    def __init__(self, head: list[Row], options: ReadOptions) -> None:
        check_width(max(map(len, head), default=0))
        layout = find_layout(head, options)
        self._header, self._header_rows, skipped, self.first_row, self._body = layout
        self.names = unique_names(self._header or [""] * self._body.width)
        by_position = options.as_text and options.expected and not self._header
        self.as_text = set(self.names) if by_position else among(self.names, options.as_text)
        self.blocks: list[pl.DataFrame] = []
        self._repeats = [[cell.lower() for cell in row] for row in self._header_rows if any(row)]
        self._keeps_empty_rows = options.keep_empty_rows
        self._below: list[tuple[int, Row]] = []
        """The latest rows, which are notes under the table unless more data follows them."""
        self._events: dict[str, tuple[str, int]] = {}
        for row in skipped:
            self._note("lines above the table skipped", _quote(row))
        guessed = options.header is None and not options.expected
        if self._header and guessed and any(kind_of(cell) == "number" for cell in self._header):
            self._note("rows with numbers taken as the header", _quote(self._header))

    def is_plain(self, block: pl.DataFrame) -> bool:
        """Whether a block of full rows surely has no empty row, repeated header or last note."""
        last = ["" if cell is None else str(cell) for cell in block.row(-1)]
        if self._below or (any(last) and is_lone(last) and len(last) > 1):
            return False
        first = block.to_series()
        if first.dtype == pl.String:
            first = first.str.strip_chars().str.to_lowercase().replace("", None)
            if first.is_in([row[0] for row in self._repeats]).any():
                return False
        if not first.has_nulls():
            return True
        suspects = block.filter(first.is_null()).cast(pl.String)
        joined = suspects.select(pl.concat_str(pl.all(), ignore_nulls=True)).to_series()
        return not joined.str.strip_chars().is_in(["", *map("".join, self._header_rows)]).any()

    def add_rows(self, rows: Iterable[tuple[int, Row]]) -> None:
        """Add rows, each with its line number."""
        kept: list[Row] = []
        for number, row in rows:
            if self._may_be_below(row):
                self._below.append((number, row))
                continue
            for each in *self._below, (number, row):
                self._add_row(kept, *each)
            self._below.clear()
        if kept:
            self.blocks.append(from_rows(kept, self.names, self.as_text))

    def close(self, at_the_end: bool) -> None:
        """Settle the latest rows: they are notes only `at_the_end` of the file."""
        below, self._below, kept = self._below, [], list[Row]()
        for number, row in below:
            if at_the_end and any(map(str.strip, row)):
                self._note("lines of text skipped", _quote(row))
            elif at_the_end and row:
                self._note("empty rows skipped", f"line {number}")
            elif not at_the_end:
                self._add_row(kept, number, row)
        if kept:
            self.blocks.append(from_rows(kept, self.names, self.as_text))

    def _may_be_below(self, row: Row) -> bool:
        if len(row) == len(self.names) > 1 and row[1] and row[-1].strip() and not self._below:
            return False
        if not any(map(str.strip, row)) or self._body.is_note(row):
            return True
        if self._below and is_lone(row) and not row[0].strip("-=_* "):  # a ruled line
            return True
        # Once the notes have begun, any row that has nothing of the table's is another.
        begun = len(self._below) > 1 or any(any(each) for _, each in self._below)
        return begun and (is_lone(row) or (any(self._body.kinds) and not self._body.fit(row)[0]))

    def _add_row(self, kept: list[Row], number: int, row: Row) -> None:
        width = len(self.names)
        if not any(map(str.strip, row)):
            if self._keeps_empty_rows and max(len(row), 1) == width:
                kept.append([""] * width)
            elif row or width == 1:
                self._note("empty rows skipped", f"line {number}")
        elif width > 1 and self._repeats_header(row):
            self._note("repeated headers skipped", f"line {number}")
            if kept and width > 2 and _is_remark(kept[-1]):
                self._note("lines of text skipped", _quote(kept.pop()))
        elif len(row) == width:
            kept.append(row)
        elif row[0].startswith(("# ", "```")) or (len(row) == 1 < width - 1 and _is_remark(row)):
            self._note("lines of text skipped", _quote(row))
        elif len(row) < width:
            self._note("short rows filled with missing values", f"line {number}")
            kept.append(row + [""] * (width - len(row)))
        elif self._ends_in_remark(row):
            if any(map(str.strip, row[width:])):
                self._note("remarks beside the table skipped", _quote(row[width:]))
            kept.append(row[:width])
        else:
            raise InputError(
                t"line {number} has {len(row)} cells, but the table has {width} columns; quote the "
                t"cells that hold the separator, or set {Option('separator')}; if the table starts "
                t"elsewhere, set {Option('skip_lines')} and {Option('header_rows')}"
            )

    def _ends_in_remark(self, row: Row) -> bool:
        """Whether the cells past the table are blank, or words that no shift can have put there."""
        last, *extra = map(kind_of, row[len(self.names) - 1 :])
        is_remark = last == "number" and {*extra} <= {"word", ""} and not self._body.fit(row)[1]
        return is_remark or not any(map(str.strip, row[len(self.names) :]))

    def cells(self, options: ReadOptions) -> Cells:
        self.close(at_the_end=True)
        frame = self.stacked()
        cells = self._cells(frame.drop(self.margins(frame)), options)
        totals = says_total(cells.frame) and is_totals_row(cells.frame, [cells.frame])
        return cells.without_totals() if totals else cells

    def part_cells(self, margins: Sequence[str], options: ReadOptions) -> Cells:
        """The cells of some rows, perhaps none, of a table whose `margins` are known."""
        frame = stack(self.blocks or [pl.DataFrame(schema=self.names)])
        for name in margins:
            if frame[name].count():
                self._note("stray cells beside the table skipped", name, frame[name].count())
        return self._cells(frame.drop(margins), options)

    def emptied(self, *, noted: bool) -> Self:
        """A grid for more rows of this table, with or without what was `noted` so far."""
        grid = copy.copy(self)
        grid.blocks, grid._below, grid._events = [], [], dict(self._events) if noted else {}
        return grid

    def margins(self, frame: pl.DataFrame) -> list[str]:
        """The columns that have neither a name nor a value."""
        if self._header:
            unnamed = [
                name for name, cell in zip(self.names, self._header, strict=True) if not cell
            ]
        else:  # positions are the only names, so just a trailing separator's column can go
            unnamed = self.names[-1:] if frame.height > 1 else []
        for name in unnamed:
            if self._header and frame[name].count():
                self._note("columns without a name in the header", f"now {name}")
        return [name for name in unnamed if not frame[name].count()]

    def stacked(self) -> pl.DataFrame:
        if not self.blocks:
            raise NoRowsError(
                t"the file has a header but no rows of data; "
                t"if its one row is data, set {Option('header', False)}"
            )
        return stack(self.blocks)

    def _cells(self, frame: pl.DataFrame, options: ReadOptions) -> Cells:
        notes = tuple(ReadNote(what, *found) for what, found in self._events.items())
        found = {"header": bool(self._header), "header_rows": len(self._header_rows) or None}
        return Cells(frame, replace(options, **found), notes)  # type: ignore[arg-type]

    def _note(self, what: str, where: str, times: int = 1) -> None:
        first, count = self._events.get(what, (where, 0))
        self._events[what] = first, count + times

    def _repeats_header(self, row: Row) -> bool:
        first = row[0].strip().lower()
        return any(first == h[0] and [c.strip().lower() for c in row] == h for h in self._repeats)


def says_total(frame: pl.DataFrame) -> bool:
    """Whether the last row has a cell that begins with a word such as "Total"."""
    return any(isinstance(cell, str) and _TOTAL.match(cell) for cell in frame.row(-1))


def is_totals_row(last: pl.DataFrame, frames: Iterable[pl.DataFrame]) -> bool:
    """Whether `last`'s last row, which `says_total`, is no data. `frames` hold all the rows.

    The word alone may be a firm's name. So the row must also add up a column, or else have the
    word by itself, for the first time, and less than any row above: formulas may be stale, filtered
    or never calculated.
    """

    def amounts(series: pl.Series) -> pl.Series:
        if series.dtype != pl.String:
            return series.cast(pl.Float64).fill_nan(None)
        parse = numbers.NumberSpelling(numbers.proven_mark(series) or ".").parse
        values = Coded.of(series).map(words.fold).map(parse).array()
        return pl.Series(values, nan_to_null=True)

    stated = {
        series.name: amounts(series)[-1] for series in last if re.search("[1-9]", str(series[-1]))
    }
    row = last.row(-1, named=True)
    labels = {
        n: cell for n, cell in row.items() if isinstance(cell, str) and _TOTAL.fullmatch(cell)
    }
    sums = {name: -total for name, total in stated.items() if total}
    rows, said, gaps = 0, 0, {name: 0 for name, cell in row.items() if cell is None}
    for frame in frames:
        rows += frame.height
        said += sum(int((frame[n].cast(pl.String) == cell).sum()) for n, cell in labels.items())
        sums = {name: so_far + amounts(frame[name]).sum() for name, so_far in sums.items()}
        gaps = {name: so_far + frame[name].null_count() for name, so_far in gaps.items()}
    adds_up = any(math.isclose(sums[name], stated[name], rel_tol=1e-3) for name in sums)
    uncalculated = not stated and 0 in row.values()
    return rows > 2 and (adds_up or (said == 1 and (uncalculated or 1 in gaps.values())))


def _is_remark(row: Row) -> bool:
    return is_lone(row) and kind_of(row[0]) == "word"


def _quote(row: Row) -> str:
    return repr(" ".join(filter(None, row))[:60])
