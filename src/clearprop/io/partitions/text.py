"""A CSV file as ranges of its bytes, each of whole rows."""

import codecs
import io
import shutil
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, cast

from clearprop.core.messages import InputError
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.formats import delimited
from clearprop.io.formats.grid import is_totals_row, says_total
from clearprop.io.formats.records import Records
from clearprop.io.partitions.partition import Partition
from clearprop.io.partitions.scratch import Scratch
from clearprop.io.partitions.sizes import partition_bytes, text_bytes
from clearprop.io.source import open_text, size

# In these encodings, a byte that looks like a quote or a line end always is one.
_CUTTABLE = ("utf-8", "ascii", "cp125", "iso8859", "mac-", "koi8")


@dataclass(frozen=True, kw_only=True)
class TextPartition(Partition):
    file: Path | IO[bytes]
    """An open file serves only until the partition is spilled."""
    encoding: str
    options: ReadOptions
    head: delimited.Head
    start: int = 0
    stop: int = 0
    lines_before: int = 0
    is_last: bool = False
    ends_in_totals: bool = False

    def _read(self) -> Cells:
        with (
            self.file.open("rb") if isinstance(self.file, Path) else nullcontext(self.file) as file
        ):
            file.seek(self.start)
            data = file.read(self.stop - self.start)
        if len(data) < self.stop - self.start:
            raise InputError("the file was cut short while it was being read")
        with open_text(io.BytesIO(data), self.encoding) as text:
            cells = delimited.read_partition(
                text, self.head, self.lines_before, self.is_last, self.options
            )
        return cells.without_totals() if self.ends_in_totals else cells


def text_partitions(
    file: IO[bytes], name: str, path: Path | None, options: ReadOptions, scratch: Scratch
) -> list[Partition]:
    encoding = str(options.encoding)
    lone_returns = b"\r" in file.read(1 << 20).replace(b"\r\n", b"")[:-1]
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as copy:
        with open_text(file, encoding) as text:
            head = delimited.read_head(text, options)
            if lone_returns or not codecs.lookup(encoding).name.startswith(_CUTTABLE):
                text.seek(0)
                shutil.copyfileobj(text, copy)
                copy.flush()
                file, path, encoding = cast("IO[bytes]", copy.buffer), None, "utf-8"
        whole = TextPartition(
            name=name, file=path or file, encoding=encoding, options=options, head=head
        )
        partitions = _cut(whole, file)
        if path:
            return list(partitions)
        return [new for each in partitions for new in scratch.spill(each.read(), each.name)]


def _cut(whole: TextPartition, file: IO[bytes]) -> list[TextPartition]:
    partitions, head, done = [], whole.head, whole.head.lines
    step = partition_bytes(len(head.grid.names)) * size(file) // text_bytes(file)
    for _ in range(head.lines):
        file.readline()
    for start, stop, lines in Records(head.dialect.separator, whole.encoding).ranges(file, step):
        name = f"{whole.name}, lines {done + 1:,} to {done + lines:,}"
        partitions.append(replace(whole, name=name, start=start, stop=stop, lines_before=done))
        done += lines
    partitions[-1:] = [replace(each, is_last=True) for each in partitions[-1:]]
    # Only a last row that says "Total" costs a pass over the file, to see whether it is one.
    for at in reversed(range(len(partitions))):
        if (last := partitions[at].read().frame).height:
            if says_total(last) and is_totals_row(last, (each.read().frame for each in partitions)):
                partitions[at] = replace(partitions[at], ends_in_totals=True)
            break
    return partitions
