"""Results that wait for a second pass, without filling memory."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import IO, Self

import polars as pl

from clearprop.io.formats.blocks import stack


class Spool[Item]:
    """A list that keeps its first item in memory, and any others in a file that has no name."""

    def __init__(self) -> None:
        self._first: list[Item] = []
        self._file: IO[bytes] | None = None
        self._written = 0

    def append(self, item: Item) -> None:
        if not self._first:
            self._first.append(item)
            return
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._written += 1

    def __iter__(self) -> Iterator[Item]:
        """Nothing may be appended from now on."""
        yield from self._first
        if self._file:
            self._file.seek(0)
            for _ in range(self._written):
                yield pickle.load(self._file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()


class FrameSpool(Spool[pl.DataFrame]):
    """A table's partitions. They come back with the types that its columns have as a whole."""

    def __init__(self) -> None:
        super().__init__()
        self._typed: list[pl.DataFrame] = []

    def append(self, item: pl.DataFrame) -> None:
        super().append(item)
        witness = item.select(pl.all().first(ignore_nulls=True))
        self._typed = [stack([*self._typed, witness]).select(pl.all().first(ignore_nulls=True))]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for frame in super().__iter__():
            yield frame.cast(self._typed[0].schema)
