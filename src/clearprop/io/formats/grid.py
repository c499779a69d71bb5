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
from clearprop.io.formats.blocks import from_rows, stack
from clearprop.io.formats.layout import VALUE, Row, find_layout
from clearprop.io.limits import check_width
from clearprop.io.names import unique_names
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
        self._header, width, skipped, self.first_row = find_layout(
            head, options.header, options.expected
        )
        self.names = unique_names(self._header or [""] * width)
        self.blocks: list[pl.DataFrame] = []
        self._folded_header = [cell.lower() for cell in self._header or ()]
        self._events: dict[str, tuple[str, int]] = {}
        for row in skipped:
            self._note("lines above the table skipped", _quote(row))
        guessed = options.header is None and not options.expected
        if self._header and guessed and any(map(VALUE.fullmatch, self._header)):
            self._note("rows with numbers taken as the header", _quote(self._header))

    def is_plain(self, block: pl.DataFrame) -> bool:
        """Whether a block of full rows surely has no empty row and no repeated header."""
        first = block.to_series()
        if first.dtype == pl.String:
            first = first.str.strip_chars().str.to_lowercase().replace("", None)
            if self._header and self._header[0] and (first == self._folded_header[0]).any():
                return False
        if not first.has_nulls():
            return True
        suspects = block.filter(first.is_null()).cast(pl.String)
        joined = suspects.select(pl.concat_str(pl.all(), ignore_nulls=True)).to_series()
        return not joined.str.strip_chars().is_in(["", "".join(self._header or ())]).any()

    def add_rows(self, rows: Iterable[tuple[int, Row]]) -> None:
        """Add rows, each with its line number."""
        width = len(self.names)
        kept: list[Row] = []
        for number, row in rows:
            if not any(map(str.strip, row)):
                if row or width == 1:
                    self._note("empty rows skipped", f"line {number}")
            elif self._repeats_header(row):
                self._note("repeated headers skipped", f"line {number}")
                if kept and width > 2 and _is_remark(kept[-1]):
                    self._note("lines of text skipped", _quote(kept.pop()))
            elif len(row) == width:
                kept.append(row)
            elif row[0].startswith(("# ", "```")) or (
                len(row) == 1 < width - 1 and _is_remark(row)
            ):
                self._note("lines of text skipped", _quote(row))
            elif len(row) < width:
                self._note("short rows filled with missing values", f"line {number}")
                kept.append(row + [""] * (width - len(row)))
            elif not any(map(str.strip, row[width:])):
                kept.append(row[:width])
            else:
                raise InputError(
                    t"line {number} has {len(row)} cells, but the table has {width} columns; "
                    t"quote the cells that hold the separator, or set {Option('separator')}"
                )
        if kept:
            self.blocks.append(from_rows(kept, self.names))

    def cells(self, options: ReadOptions) -> Cells:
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
        grid.blocks, grid._events = [], dict(self._events) if noted else {}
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
        return Cells(frame, replace(options, header=self._header is not None), notes)

    def _note(self, what: str, where: str, times: int = 1) -> None:
        first, count = self._events.get(what, (where, 0))
        self._events[what] = first, count + times

    def _repeats_header(self, row: Row) -> bool:
        header = self._folded_header
        if not header or row[0].strip().lower() != header[0] or len(header) == 1:
            return False
        return [cell.strip().lower() for cell in row] == header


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
        text = words.fold(series)
        values = numbers.parse(text, numbers.proven_mark(text) or ".", "")
        return values.set(~values.is_finite(), None)

    stated = {
        series.name: amounts(series)[-1]
        for series in last
        if words.fold(series.tail(1)).str.contains("[1-9]").any()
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
    return not any(map(str.strip, row[1:])) and not VALUE.fullmatch(row[0].strip())


def _quote(row: Row) -> str:
    return repr(" ".join(filter(None, row))[:60])
