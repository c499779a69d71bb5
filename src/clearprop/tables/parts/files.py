"""A file as parts: ranges of a Parquet file's rows or a CSV file's bytes, or else all of it."""

import codecs
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from clearprop.tables.cells import Cells, NoRowsError, ReadOptions
from clearprop.tables.formats import delimited, parquet
from clearprop.tables.formats.detect import identify, read_file
from clearprop.tables.formats.grid import is_totals_row, says_total
from clearprop.tables.formats.records import Records
from clearprop.tables.parts.part import Drawn, Part, chosen, naming
from clearprop.tables.parts.scratch import Scratch
from clearprop.tables.parts.sizes import frame_bytes, part_bytes, text_bytes
from clearprop.tables.source import Source, open_binary, open_text
from clearprop.tables.source import size as length

_PROBES, _PROBED_ROWS, _PROBED_BYTES = 4, 256, 1 << 16
# In these, a byte that looks like a quote or a line end always is one.
_CUTTABLE = ("utf-8", "ascii", "cp125", "iso8859", "mac-", "koi8")


@dataclass(frozen=True, kw_only=True)
class FilePart(Part):
    """A whole file."""

    path: Path
    options: ReadOptions

    def _read(self) -> Cells:
        try:
            return read_file(self.path, self.options)
        except NoRowsError:
            return Cells(pl.DataFrame(), self.options)


@dataclass(frozen=True, kw_only=True)
class ParquetPart(FilePart):
    first_row: int
    rows: int

    def _read(self) -> Cells:
        with self.path.open("rb") as file:
            return Cells(parquet.read_rows(file, self.first_row, self.rows), self.options)


@dataclass(frozen=True, kw_only=True)
class TextPart(FilePart):
    head: delimited.Head
    start: int
    stop: int
    lines_before: int
    encoding: str
    """Of `path`, which may be a copy in UTF-8."""
    ends_in_totals: bool = False

    def draw(self, share: float, random: np.random.Generator) -> Drawn:
        if share < 1 and not self.ends_in_totals:
            data = self._bytes()
            ends = Records(self.head.dialect.separator, self.encoding).ends(data)
            rows = chosen(len(ends) - 1, share, random)
            with suppress(ValueError):  # Reading all of it will name the right line.
                text = b"".join(map(data.__getitem__, map(slice, ends[rows], ends[rows + 1])))
                return Drawn(replace(self._conformed(self._parse(text)), events={}), len(ends) - 1)
        cells, among = super().draw(share, random)
        return Drawn(replace(cells, events={}), among)

    def _read(self) -> Cells:
        cells = self._parse(self._bytes())
        return cells.without_totals() if self.ends_in_totals else cells

    def _bytes(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start)
            data = file.read(self.stop - self.start)
        if len(data) < self.stop - self.start:
            raise ValueError("the file was cut short while it was being read")
        return data

    def _parse(self, data: bytes) -> Cells:
        with open_text(io.BytesIO(data), self.encoding) as text:
            return delimited.read_part(text, self.head, self.lines_before, self.options)


@dataclass(frozen=True)
class File:
    """A file whose format and size are known, and which is unpacked if it was large and packed."""

    whole: FilePart
    size: int
    parquet_rows: int = 0

    @property
    def is_divisible(self) -> bool:
        return self.whole.options.format in ("csv", "parquet")

    def parts(self, scratch: Scratch) -> list[Part]:
        with naming(self.whole.name):
            if self.whole.options.format == "parquet" and self.size > part_bytes():
                return list(self._parquet_parts())
            if self.whole.options.format == "csv" and self.size > part_bytes():
                with suppress(NoRowsError):
                    return list(_text_parts(self.whole, self.size, scratch))
        return [self.whole]

    def _parquet_parts(self) -> Iterator[Part]:
        with self.whole.path.open("rb") as file:
            width = parquet.shape(file)[1]
        step = max(part_bytes(width) * self.parquet_rows // self.size, 1)
        for first in range(0, self.parquet_rows, step):
            rows = min(step, self.parquet_rows - first)
            name = f"{self.whole.name}, rows {first + 1:,} to {first + rows:,}"
            yield replace(ParquetPart(**vars(self.whole), first_row=first, rows=rows), name=name)


def inspect(source: Source, options: ReadOptions, scratch: Scratch) -> File:
    source = io.BytesIO(source) if isinstance(source, bytes) else source
    is_path = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the input"
    path = Path(name).expanduser().absolute()
    can_reopen, copy = is_path and path.is_file(), None

    def temporary() -> IO[bytes]:
        nonlocal copy
        copy = scratch.new_path()
        return copy.open("w+b")

    with open_binary(source, temporary) as file:
        size, rows = length(file), 0
        options = identify(file, options)
        if options.format == "parquet":
            rows = parquet.shape(file)[0]
            size = _parquet_bytes(file, rows)
        elif options.format == "csv" and size:
            size = text_bytes(file.read(_PROBED_BYTES), size)
    if copy and can_reopen and size <= part_bytes():
        copy.unlink()  # Unpacking it again costs little, and any machine can.
        copy = None
    whole = FilePart(name=name, path=copy or path, options=options, temporary=bool(copy))
    return File(whole, size, rows)


def _parquet_bytes(file: IO[bytes], rows: int) -> int:
    """The size in memory, judged from a few rows here and there if it depends on the cells."""
    empty = parquet.read_rows(file, 0, 0)
    if all(dtype.is_numeric() or dtype.is_temporal() for dtype in empty.dtypes):
        return 8 * rows * empty.width
    starts = range(0, rows, max(rows // _PROBES, _PROBES * _PROBED_ROWS))
    probes = [parquet.read_rows(file, first, _PROBED_ROWS) for first in starts]
    return rows * sum(map(frame_bytes, probes)) // max(sum(map(len, probes)), 1)


def _text_parts(whole: FilePart, size: int, scratch: Scratch) -> list[TextPart]:
    encoding = str(whole.options.encoding)
    with whole.path.open("rb") as file:
        lone_returns = b"\r" in file.read(1 << 20).replace(b"\r\n", b"")[:-1]
        file.seek(0)
        with open_text(file, encoding) as text:
            head = delimited.read_head(text, whole.options)
            if lone_returns or not codecs.lookup(encoding).name.startswith(_CUTTABLE):
                whole, encoding = replace(whole, path=scratch.new_path(), temporary=True), "utf-8"
                text.seek(0)
                with whole.path.open("w", encoding=encoding, newline="") as copy:
                    shutil.copyfileobj(text, copy)

    parts, done = [], head.lines
    with whole.path.open("rb") as file:
        for _ in range(head.lines):
            file.readline()
        records = Records(head.dialect.separator, encoding)
        step = part_bytes(len(head.grid.names)) * whole.path.stat().st_size // size
        for start, stop, lines in records.ranges(file, step):
            name = f"{whole.name}, lines {done + 1:,} to {done + lines:,}"
            place: dict[str, Any] = {"start": start, "stop": stop, "lines_before": done}
            part = TextPart(**vars(whole) | place, head=head, encoding=encoding)
            parts.append(replace(part, name=name))
            done += lines
    return _minding_totals(parts)


def _minding_totals(parts: list[TextPart]) -> list[TextPart]:
    """Only a last row that says it is the total costs a pass, to see whether it is."""
    for at in reversed(range(len(parts))):
        if (last := parts[at]._read().frame).height:
            if says_total(last) and is_totals_row(last, (part._read().frame for part in parts)):
                parts[at] = replace(parts[at], ends_in_totals=True)
            break
    return parts
