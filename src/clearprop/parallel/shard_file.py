"""A shuffled table's shards, kept on this machine's disk."""

import errno
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from clearprop.core.arrays import Array


class ShardFile(Sequence[Array]):
    """Shards in a file without a name, which nobody else can open and even SIGKILL removes."""

    def __init__(self, shards: int, depth: int, fields: int) -> None:
        self._shards, self._shape, self._filled = shards, (depth, fields), 0
        self._stride = 4 * depth * fields
        folder = tempfile.gettempdir()
        if (needed := shards * self._stride) > (free := shutil.disk_usage(folder).free):
            raise OSError(
                errno.ENOSPC,
                f"the shuffled rows need {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is "
                "free; set TMPDIR to a folder with more room",
                folder,
            )
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, block: Array) -> None:
        for shard, piece in enumerate(block):
            self._file.seek(shard * self._stride + self._filled)
            self._file.write(piece.ravel().data)
        self._filled += block[0].nbytes

    def __len__(self) -> int:
        return self._shards

    def __getitem__(self, shard: Any) -> Any:
        self._file.seek(range(self._shards)[shard] * self._stride)
        return np.frombuffer(self._file.read(self._stride), np.float32).reshape(self._shape)
