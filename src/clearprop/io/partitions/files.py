"""A file's format and size, and its partitions. Only CSV and Parquet can be divided."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from clearprop.io.cells import NoRowsError, ReadOptions
from clearprop.io.formats.detect import identify
from clearprop.io.partitions.parquet import parquet_bytes, parquet_partitions
from clearprop.io.partitions.partition import FilePartition, Partition, naming
from clearprop.io.partitions.scratch import Scratch
from clearprop.io.partitions.sizes import partition_bytes, text_bytes
from clearprop.io.partitions.text import text_partitions
from clearprop.io.source import Source, open_binary
from clearprop.io.source import size as length

_PROBED_BYTES = 1 << 16


@dataclass(frozen=True)
class File:
    """A file whose format and size are known, and which is unpacked if it was large and packed."""

    whole: FilePartition
    size: int

    @property
    def is_divisible(self) -> bool:
        return self.whole.options.format in ("csv", "parquet")

    def partitions(self, scratch: Scratch) -> list[Partition]:
        with naming(self.whole.name):
            if self.whole.options.format == "parquet" and self.size > partition_bytes():
                return list(parquet_partitions(self.whole, scratch))
            if self.whole.options.format == "csv" and self.size > partition_bytes():
                with suppress(NoRowsError):
                    return list(text_partitions(self.whole, self.size, scratch))
        return [self.whole]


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
        size = length(file)
        options = identify(file, options)
        if options.format == "parquet":
            size = parquet_bytes(file)
        elif options.format == "csv" and size:
            size = text_bytes(file.read(_PROBED_BYTES), size)
    if copy and can_reopen and size <= partition_bytes():
        copy.unlink()  # Unpacking it again costs little, and any machine can.
        copy = None
    whole = FilePartition(name=name, path=copy or path, options=options, temporary=bool(copy))
    return File(whole, size)
