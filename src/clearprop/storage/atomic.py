"""Writing a file so that it is either whole, or as it was before."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error.

    A link is followed, and permissions are kept. A device or a pipe is written to directly.
    """
    if is_stream(path):
        with open(path, "wb") as stream:
            yield stream
        return
    with _draft(path) as (draft, final):
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        try:
            draft.replace(final)
        except OSError as error:  # On Windows, another program may have it open.
            spare = draft.replace(final.with_stem(f"{final.stem}-{secrets.token_hex(3)}"))
            cause = f"{error.strerror}; the new file is kept as {spare}"
            raise OSError(error.errno, cause, os.fspath(path)) from None


def require_writable(path: FilePath) -> None:
    """Raise now the OSError that `replacing` would raise after a long computation."""
    if not is_stream(path):
        with _draft(path):
            pass


def is_stream(path: FilePath) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


@contextmanager
def _draft(path: FilePath) -> Iterator[tuple[Path, Path]]:
    """A new, empty file beside `path`, and the real path. The file does not outlive the block."""
    final, name = Path(os.path.realpath(os.path.expanduser(path))), os.fspath(path)
    if final.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if final.exists() and not os.access(final, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), name)
    draft = final.with_name(f".clearprop-{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
    try:
        if final.exists():
            shutil.copymode(final, draft)
        yield draft, final
    finally:
        draft.unlink(missing_ok=True)
