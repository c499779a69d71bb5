"""Temporary files, for a table that cannot be read from the middle where it lies."""

import shutil
import tempfile
import uuid
import weakref
from functools import cached_property
from os import getpid
from pathlib import Path


class Scratch:
    """A private folder that is made when first needed, and removed with this object."""

    def new_path(self) -> Path:
        return self.folder / uuid.uuid4().hex

    @cached_property
    def folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="clearprop-"))
        weakref.finalize(self, _remove, folder, getpid())
        return folder


def _remove(folder: Path, owner: int) -> None:
    if getpid() == owner:  # not a fork's copy
        shutil.rmtree(folder, ignore_errors=True)
