"""Results that wait for a second pass, without filling memory."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import Self

import polars as pl

from clearprop.io.formats.blocks import stack


class Spool[Item]:
    """A list that moves to a temporary file when it grows large."""

    def __init__(self) -> None:
        self._file, self._count = tempfile.SpooledTemporaryFile(16 << 20), 0  # noqa: SIM115

    def append(self, item: Item) -> None:
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[Item]:
        """Nothing may be appended from now on."""
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


class FrameSpool(Spool[pl.DataFrame]):
    """A table's partitions. They come back with the types that its columns have as a whole."""

    _first_values = pl.DataFrame()

    def append(self, item: pl.DataFrame) -> None:
        super().append(item)
        first = pl.all().first(ignore_nulls=True)
        self._first_values = stack([self._first_values, item.select(first)]).select(first)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (frame.cast(self._first_values.schema) for frame in super().__iter__())
