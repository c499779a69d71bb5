"""From a path, bytes or a stream to a file that can be read twice, and from that to text."""

import codecs
import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from clearprop.core.messages import InputError, Option
from clearprop.io.limits import check_expansion

Source = str | os.PathLike[str] | bytes | IO[bytes]

_CHUNK_BYTES = 1 << 20
_ENCODING_BYTES = 16 << 20  # A file that is ASCII this far is read as UTF-8.
_COMPRESSIONS: dict[bytes, tuple[str, Callable[[IO[bytes]], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"\x28\xb5\x2f\xfd": ("Zstandard", zstd.open),
}


@contextmanager
def open_binary(source: Source) -> Iterator[IO[bytes]]:
    """A seekable, unpacked file. Streams and compressed files go through a temporary file."""
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(source, str | os.PathLike):
            file = stack.enter_context(open(os.path.expanduser(source), "rb"))
        else:
            file = io.BytesIO(source) if isinstance(source, bytes) else source
        if file is source or not file.seekable():
            stream, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
        for signature, (name, unpack) in _COMPRESSIONS.items():
            if magic(file).startswith(signature):
                packed_size, packed = size(file), stack.enter_context(unpack(file))
                file = stack.enter_context(tempfile.TemporaryFile())
                try:
                    while file.write(packed.read(_CHUNK_BYTES)):
                        check_expansion(packed_size, file.tell())
                except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
                    raise InputError(f"the {name} file is damaged or cut off: {error}") from error
        yield rewound(file)


def is_copy(file: IO[bytes], path: Path) -> bool:
    """Whether `open_binary(path)` gave a temporary file."""
    return not os.path.samestat(os.fstat(file.fileno()), path.stat())


def rewound(file: IO[bytes]) -> IO[bytes]:
    """Polars reads through the descriptor, which a seek within Python's buffer does not move."""
    size(file)
    return file


def magic(file: IO[bytes], length: int = 8) -> bytes:
    """The first bytes of the file, which is left rewound."""
    start = rewound(file).read(length)
    rewound(file)
    return start


def size(file: IO[bytes]) -> int:
    """The length of the file, which is left rewound."""
    length = file.seek(0, os.SEEK_END)
    file.seek(0)
    return length


def detect_encoding(file: IO[bytes]) -> str:
    import chardet

    start, era = magic(file, _ENCODING_BYTES), chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(
        start, encoding_era=era, max_bytes=_ENCODING_BYTES, prefer_superset=not start.isascii()
    )
    if found["encoding"] is None:
        raise InputError(
            t"the file is no table in a known format; if it is text, set {Option('encoding')}"
        )
    return found["encoding"].lower()


@contextmanager
def open_text(file: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    """The file as text, with every kind of line end as a newline. It is left open and rewound."""
    file.seek(0)
    try:
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "ascii")
        text = io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else encoding)
    except LookupError:
        raise InputError(t"{Option('encoding')} names no known encoding: {encoding!r}") from None
    try:
        yield text
    except UnicodeError as error:
        raise InputError(t"the file is not {encoding} text; set {Option('encoding')}") from error
    finally:
        text.detach().seek(0)


def peek(text: IO[str], characters: int = 1 << 16, lines: int = 8) -> list[str]:
    """The first lines, at least `lines` of them if there are so many. The text is left rewound."""
    head = (text.read(characters) + "".join(islice(iter(text.readline, ""), lines))).split("\n")
    text.seek(0)
    return head
