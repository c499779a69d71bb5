"""CSV and its dialects, and text in columns parted by spaces.

Polars parses each block of lines that is plain. Any other block goes row by row through the `csv`
module, which forgives stray quotes and shows each row's length.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO

import polars as pl

from clearprop.core.messages import InputError, Option
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.formats.blocks import compact
from clearprop.io.formats.grid import Grid
from clearprop.io.formats.header import Row
from clearprop.io.formats.layout import VALUE, usual_width
from clearprop.io.names import fold_name
from clearprop.io.source import peek

_SEPARATORS = "\t;|, "  # a tie goes to the one least likely to occur by chance
_HEAD_LINES = 100
_BLOCK_CHARACTERS = 8 << 20
_BLOCK_CHARACTERS_A_COLUMN = 4 << 10  # a block costs time for each column, however short it is
_WRAPPED = re.compile(r'"(?>(?:[^"]++|"")*)"')
_TWO_NUMBERS = re.compile(r"\d +\d\d?(?![\d:])")  # neither thousands nor a date and its time
_PAIR = re.compile("-?[0-9]+,[0-9]+")
_UNSPLIT = re.compile(r"[,;\t|]|\d +\d")


@dataclass(frozen=True)
class _Dialect:
    separator: str
    wrapped: bool = False  # each line was saved as one quoted cell

    def rows(self, lines: Iterable[str], strict: bool = False) -> Iterator[tuple[int, Row]]:
        """Each row, after the number of lines read up to its end."""
        if self.wrapped:
            lines = (line.strip()[1:-1].replace('""', '"') for line in lines)
        if self.separator == " ":
            lines = (line.replace("\t", " ").replace("\xa0", " ").strip() for line in lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)
        return ((reader.line_num, row) for row in reader)


@dataclass(frozen=True)
class Head:
    """What the start of a file shows, with which any run of its whole rows can be read."""

    dialect: _Dialect
    grid: Grid
    """Without rows."""
    lines: int
    """Above the first row of data."""
    margins: tuple[str, ...] = ()
    decimals: tuple[str, ...] = ()
    """The columns that began with plain decimal numbers."""


def read(text: IO[str], options: ReadOptions) -> Cells:
    head = _find_head(text, options)
    _add_blocks(head.grid, text, head, head.lines)
    return head.grid.cells(replace(options, separator=head.dialect.separator))


def read_head(text: IO[str], options: ReadOptions) -> Head:
    head = _find_head(text, options)
    trial = head.grid.emptied(noted=False)
    _add_blocks(trial, text, head, head.lines, trial=True)
    frame = trial.stacked()
    return replace(head, margins=tuple(head.grid.margins(frame)), decimals=_decimals(frame))


def read_partition(
    text: IO[str], head: Head, lines_before: int, is_last: bool, options: ReadOptions
) -> Cells:
    grid = head.grid.emptied(noted=lines_before == head.lines)
    _add_blocks(grid, text, head, lines_before)
    grid.close(is_last)
    return grid.part_cells(head.margins, replace(options, separator=head.dialect.separator))


def _find_head(text: IO[str], options: ReadOptions) -> Head:
    """The text is left at the first row of data."""
    done = options.skip_lines or 0  # lines read
    lines = peek(text, lines=done + 8)[done : done + _HEAD_LINES] or [""]
    separator = options.separator
    if declared := re.fullmatch('"?sep=(.)"?', lines[0]):  # Excel's hint
        separator, lines, done = separator or declared[1], lines[1:], done + 1
    with _reporting_quotes():
        dialect = _find_dialect(lines, separator or _separator_of_pairs(lines, options))
        rows = list(dialect.rows(line + "\n" for line in lines))
    grid = Grid([row for _, row in rows], options)
    done += rows[grid.first_row - 1][0] if grid.first_row else 0
    for _ in range(done):
        text.readline()
    return Head(dialect, grid, done)


def _add_blocks(grid: Grid, text: IO[str], head: Head, done: int, *, trial: bool = False) -> None:
    """Add the rest of the text, after `done` lines. A `trial` stops at the first few rows."""
    size = max(_BLOCK_CHARACTERS, _BLOCK_CHARACTERS_A_COLUMN * len(grid.names))
    while block := text.read(-(-size // 8) if trial else size):
        block = (block + text.readline()).removesuffix("\n") + "\n"
        decimals = _decimals(grid.blocks[-1]) if grid.blocks else head.decimals
        with _reporting_quotes():
            added = _add_plain(grid, block, head.dialect, decimals)
            done += added or _add_rows(grid, block, text, head.dialect, done)
        if trial and sum(map(len, grid.blocks)) > 1:
            return


def _decimals(frame: pl.DataFrame) -> tuple[str, ...]:
    return tuple(name for name, dtype in frame.schema.items() if dtype == pl.Float64)


@contextmanager
def _reporting_quotes() -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise InputError(f"a quote is never closed, or a cell is too long: {error}") from error


def _separator_of_pairs(lines: list[str], options: ReadOptions) -> str | None:
    """`12,5` under a lone cell: a number under its name, or two numbers under a title."""
    first, *rest = [line.strip() for line in lines if line.strip()] or [""]
    if "," in first or not rest or not all(map(_PAIR.fullmatch, rest)):
        return None
    if options.header is False:
        return ","
    named = options.header or fold_name(first) in map(fold_name, options.expected)
    if named or options.decimal or any(re.search(",0[0-9]", line) for line in rest):
        return None
    raise InputError(
        t"{rest[0]!r} under {first[:60]!r} may be one number or two; "
        t"set {Option('decimal', ',')} for one, or {Option('separator', ',')} for two"
    )


def _find_dialect(lines: list[str], separator: str | None) -> _Dialect:
    lines = [line for line in lines if line.strip()]
    dialects = [_Dialect(candidate) for candidate in separator or _SEPARATORS]
    if all(_WRAPPED.fullmatch(line.strip()) for line in lines):
        dialects += [replace(each, wrapped=True) for each in dialects if each.separator != " "]
    scores = [_score(dialect, lines) for dialect in dialects]
    if max(scores) > 0:
        return dialects[scores.index(max(scores))]
    return _Dialect(separator or "\t")  # one column, in which a comma is just a character


def _score(dialect: _Dialect, lines: list[str]) -> float:
    """How well a dialect cuts the lines into rows of one length and cells of one value."""
    try:
        rows = [row for _, row in dialect.rows(lines)]
    except csv.Error:  # a wide row, as a single cell
        return 0
    width = usual_width(rows)
    full = [row for row in rows if len(row) == width]
    if width == 1 or 2 * len(full) <= len(rows) - rows.index(full[0]) - 1:
        return 0
    cells = list(islice(chain.from_iterable(reversed(full)), 500))
    values = [VALUE.fullmatch(cell) and not _TWO_NUMBERS.search(cell) for cell in cells]
    if width == 2 and len(rows[0]) == 1 and any(map(VALUE.fullmatch, full[0])):
        return 0  # one named column of cells such as 1,5 or 8 GB
    if dialect.separator == " " and not any(values) and len(full) < len(rows):
        return 0  # one column of phrases
    unsplit = sum(not v and bool(_UNSPLIT.search(c)) for c, v in zip(cells, values, strict=True))
    return len(full) / len(rows) * (1 - 0.9 * unsplit / len(cells))


def _add_plain(grid: Grid, block: str, dialect: _Dialect, decimals: Iterable[str]) -> int:
    """Add a block if it holds only whole, well-quoted rows. Return the number of lines, or 0."""
    separator, width = dialect.separator, len(grid.names)
    if dialect.wrapped or not separator.isascii():
        return 0
    if separator == " " and any(gap in block for gap in ("\t", "\xa0", "  ", " \n", "\n ")):
        return 0
    bare, lines = block, block.count("\n")
    rows = lines
    if '"' in block:
        inside = f"[^{re.escape(separator)}\n]"
        bare = re.sub(f'"(?<!{inside}")[^"]*+(?>(?:""[^"]*+)*)"(?!{inside})', "", block)
        rows = bare.count("\n")
    if '"' in bare or bare.count(separator) != rows * (width - 1):
        return 0

    # Columns of decimals so far are parsed straight to numbers, if they still can be.
    as_text = dict.fromkeys(grid.names, pl.String())
    for schema in as_text | dict.fromkeys(decimals, pl.Float64()), as_text:
        try:
            frame = pl.read_csv(
                block.encode(), has_header=False, separator=separator, schema=schema
            )
        except pl.exceptions.PolarsError:
            continue
        if frame.height != rows or not grid.is_plain(frame):
            break
        grid.blocks.append(compact(frame, grid.as_text))
        return lines
    return 0


def _add_rows(grid: Grid, block: str, rest: IO[str], dialect: _Dialect, done: int) -> int:
    """Add any block, reading on into `rest` to finish a quoted cell. Return the number of lines."""
    lines = [line + "\n" for line in block.split("\n")[:-1]]
    rows, count = [], 0
    for end, row in dialect.rows(chain(lines, iter(rest.readline, ""))):
        # A quote that is never closed would swallow the rows after it.
        if end > count + 1 or (row and row[-1].endswith("\n")):
            _check_quotes(lines[count:end], dialect, done + count + 1, whole=end <= len(lines))
        rows.append((done + count + 1, row))
        count = end
        if count >= len(lines):
            break
    grid.add_rows(rows)
    return count


def _check_quotes(lines: list[str], dialect: _Dialect, number: int, *, whole: bool) -> None:
    try:
        list(dialect.rows(lines, strict=True))
    except csv.Error as error:
        if whole or "end of data" not in str(error):
            raise InputError(f"a quote on line {number} is never closed") from error
