"""A CSV file as ranges of its bytes, each of whole rows."""

import codecs
import io
import shutil
from dataclasses import dataclass, replace
from typing import Any

from clearprop.io.cells import Cells
from clearprop.io.formats import delimited
from clearprop.io.formats.grid import is_totals_row, says_total
from clearprop.io.formats.records import Records
from clearprop.io.partitions.partition import FilePartition
from clearprop.io.partitions.scratch import Scratch
from clearprop.io.partitions.sizes import partition_bytes
from clearprop.io.source import open_text

# In these, a byte that looks like a quote or a line end always is one.
_CUTTABLE = ("utf-8", "ascii", "cp125", "iso8859", "mac-", "koi8")


@dataclass(frozen=True, kw_only=True)
class TextPartition(FilePartition):
    head: delimited.Head
    start: int
    stop: int
    lines_before: int
    encoding: str
    """Of `path`, which may be a copy in UTF-8."""
    ends_in_totals: bool = False

    def _read(self) -> Cells:
        with self.path.open("rb") as file:
            file.seek(self.start)
            data = file.read(self.stop - self.start)
        if len(data) < self.stop - self.start:
            raise ValueError("the file was cut short while it was being read")
        with open_text(io.BytesIO(data), self.encoding) as text:
            cells = delimited.read_partition(text, self.head, self.lines_before, self.options)
        return cells.without_totals() if self.ends_in_totals else cells


def text_partitions(whole: FilePartition, size: int, scratch: Scratch) -> list[TextPartition]:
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

    partitions, done = [], head.lines
    with whole.path.open("rb") as file:
        for _ in range(head.lines):
            file.readline()
        records = Records(head.dialect.separator, encoding)
        step = partition_bytes(len(head.grid.names)) * whole.path.stat().st_size // size
        for start, stop, lines in records.ranges(file, step):
            name = f"{whole.name}, lines {done + 1:,} to {done + lines:,}"
            place: dict[str, Any] = {"start": start, "stop": stop, "lines_before": done}
            partition = TextPartition(**vars(whole) | place, head=head, encoding=encoding)
            partitions.append(replace(partition, name=name))
            done += lines
    return _minding_totals(partitions)


def _minding_totals(partitions: list[TextPartition]) -> list[TextPartition]:
    """Only a last row that says it is the total costs a pass, to see whether it is."""
    for at in reversed(range(len(partitions))):
        if (last := partitions[at]._read().frame).height:
            if says_total(last) and is_totals_row(
                last, (partition._read().frame for partition in partitions)
            ):
                partitions[at] = replace(partitions[at], ends_in_totals=True)
            break
    return partitions
