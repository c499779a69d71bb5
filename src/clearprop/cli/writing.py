"""Where results go: checks before the work, and the file or standard output after it."""

import io
import os
import sys
from collections.abc import Buffer, Collection, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import IO

from clearprop.cli.terminal import printable
from clearprop.storage.atomic import FilePath, replacing, require_writable


def check_outputs(
    outputs: Iterable[FilePath | None], inputs: Collection[FilePath], model: FilePath | None = None
) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file.

    Only the output that is the `model` may replace a model.
    """
    from clearprop.storage.file import is_model_file

    taken = [os.path.realpath(path) for path in inputs if path != "-"]
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        twins = [o for o in taken if os.path.isfile(o) and os.path.isfile(real)]
        piped = "-" in inputs and _is_standard_input(real)
        if real in taken or piped or any(os.path.samefile(real, other) for other in twins):
            raise ValueError(f"{path} is also read or written by this command; choose another name")
        if any(os.path.isdir(o) and Path(real).is_relative_to(o) for o in taken):
            raise ValueError(f"{path} would be read as part of its folder; write it elsewhere")
        if path != model and os.path.isfile(real) and is_model_file(real):
            raise ValueError(f"{path} holds a model; choose another name, or delete it first")
        require_writable(path)
        taken.append(real)


def _is_standard_input(path: str) -> bool:
    with suppress(OSError, ValueError):
        return os.path.isfile(path) and os.path.samestat(
            os.stat(path), os.fstat(sys.stdin.fileno())
        )
    return False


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
