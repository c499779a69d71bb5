"""Where results go: checks before the work, and the file or standard output after it."""

import io
import os
import sys
from collections.abc import Buffer, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

from clearprop.cli.terminal import printable
from clearprop.storage.atomic import FilePath, replacing, require_writable


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = [os.path.realpath(path) for path in inputs]
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        twins = [o for o in taken if os.path.isfile(o) and os.path.isfile(real)]
        if real in taken or any(os.path.samefile(real, other) for other in twins):
            raise ValueError(f"{path} is also read or written by this command; choose another name")
        if any(os.path.isdir(o) and Path(real).is_relative_to(o) for o in taken):
            raise ValueError(f"{path} would be read as part of its folder; write it elsewhere")
        require_writable(path)
        taken.append(real)


def write_text(text: str, output: FilePath | None) -> None:
    with opened(output) as file:
        file.write(text.encode())


def opened(output: FilePath | None) -> AbstractContextManager[IO[bytes]]:
    """A file that is written whole or not at all, or else standard output."""
    if output:
        return replacing(output)
    return _Terminal() if sys.stdout.isatty() else nullcontext(sys.stdout.buffer)


class _Terminal(io.BytesIO):
    """Standard output, with control characters spelt out so that a terminal cannot obey them."""

    def write(self, data: Buffer) -> int:
        lines = bytes(data).decode().split("\n")
        return sys.stdout.buffer.write("\n".join(map(printable, lines)).encode())
