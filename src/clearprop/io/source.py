"""From a path, bytes or a stream to a file that can be read twice, and from that to text."""

import codecs
import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from clearprop.io.limits import check_expansion

Source = str | os.PathLike[str] | bytes | IO[bytes]

_CHUNK_BYTES = 1 << 20


@contextmanager
def open_binary(
    source: Source, temporary: Callable[[], IO[bytes]] = tempfile.TemporaryFile
) -> Iterator[IO[bytes]]:
    """A seekable, unpacked file. Streams and gzip go through a temporary file, not memory."""
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(source, bytes):
            file = io.BytesIO(source)
        elif isinstance(source, str | os.PathLike):
            file = stack.enter_context(open(os.path.expanduser(source), "rb"))
        else:
            file = source
        if file is source or not file.seekable():
            stream, file = file, stack.enter_context(temporary())
            shutil.copyfileobj(stream, file)
        if magic(file).startswith(b"\x1f\x8b"):
            packed, file = file, stack.enter_context(temporary())
            _gunzip(packed, file)
            file.seek(0)
        yield file


def magic(file: IO[bytes]) -> bytes:
    """The first bytes of the file, which is left rewound."""
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return start


def size(file: IO[bytes]) -> int:
    """The length of the file, which is left rewound."""
    length = file.seek(0, os.SEEK_END)
    file.seek(0)
    return length


def detect_encoding(file: IO[bytes]) -> str:
    import chardet

    # Plain ASCII says nothing, and the first accent may lie deep in a large file.
    chunks = iter(lambda: file.read(_CHUNK_BYTES), b"")
    first = next(chunks, b"")
    sample = first if not first.isascii() else next((c for c in chunks if not c.isascii()), first)
    file.seek(0)
    encoding = chardet.detect(
        sample,
        max_bytes=_CHUNK_BYTES,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=not sample.isascii(),
    )["encoding"]
    if encoding is None:
        raise ValueError("the file is no table in a known format; if text, set the option encoding")
    return encoding.lower()


@contextmanager
def open_text(file: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    """The file as text, with every kind of line end as a newline. It is left open and rewound."""
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        text = io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else encoding)
    except LookupError:
        raise ValueError(f"the option encoding names no known encoding: {encoding!r}") from None
    try:
        yield text
    except UnicodeError as error:
        raise ValueError(f"the file is not {encoding} text; set the option encoding") from error
    finally:
        text.detach().seek(0)


def peek(text: IO[str], characters: int = 1 << 16, lines: int = 8) -> list[str]:
    """The first lines, at least `lines` of them if there are so many. The text is left rewound."""
    head = (text.read(characters) + "".join(text.readline() for _ in range(lines))).split("\n")
    text.seek(0)
    return head


def _gunzip(packed: IO[bytes], unpacked: IO[bytes]) -> None:
    packed_size = size(packed)
    try:
        with gzip.GzipFile(fileobj=packed, mode="rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                unpacked.write(chunk)
                check_expansion(packed_size, unpacked.tell())
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"the gzip file is damaged or cut off: {error}") from error
