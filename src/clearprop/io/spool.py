"""Results that wait for a second pass, without filling memory."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, Self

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

    def __init__(self, maybe_numbers: Iterable[str] = ()) -> None:
        """Those columns of text come back as numbers, if that changes none of their cells."""
        super().__init__()
        self._first_values = pl.DataFrame()
        self._types: dict[str, list[Any]] = {name: [pl.Int64, pl.Float64] for name in maybe_numbers}

    def append(self, item: pl.DataFrame) -> None:
        super().append(item)
        first = pl.all().first(ignore_nulls=True)
        self._first_values = stack([self._first_values, item.select(first)]).select(first)
        for name, types in self._types.items():
            text = item[name].cast(pl.String)
            types[:] = [t for t in types if text.cast(t, strict=False).cast(pl.String).equals(text)]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        numbers = {name: types[0] for name, types in self._types.items() if types}
        schema: Any = dict(self._first_values.schema) | numbers
        return (frame.cast(schema) for frame in super().__iter__())
