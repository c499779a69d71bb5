"""Where results go: checks before the work, and a table of predictions after it."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from clearprop.cli.terminal import printable
from clearprop.storage.atomic import FilePath, replacing, require_writable

if TYPE_CHECKING:
    import polars as pl

_BLOCK_CELLS = 2**20
# A spreadsheet may also start a cell after a semicolon, a tab or a line end, quoted or not.
_FORMULA = r'((?:^|[;\t\r\n])[\s"]*)([-=+@＝＋－＠])'
_NUMBER = r"^[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?$"
_UNWRITTEN = (".xlsx", ".xls", ".ods", ".gz", ".zip", ".arff")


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


def table_format(output: str | None, as_json: bool) -> str:
    """By the name's ending: "csv", "tsv", "json", "jsonl" or "parquet"."""
    ending = os.path.splitext(output or "")[1].lower()
    if ending in _UNWRITTEN:
        raise ValueError(f"cannot write {ending}; use .csv, .tsv, .json, .jsonl or .parquet")
    if ending in (".csv", ".tsv", ".json", ".jsonl", ".parquet"):
        return ending[1:]
    return "json" if as_json else "csv"


def write_table(parts: Iterable[pl.DataFrame], output: str | None, format: str) -> None:
    """Write a table from its parts, which all have the same types."""
    blocks = (
        block for part in parts for block in part.iter_slices(max(_BLOCK_CELLS // part.width, 1))
    )
    with _opened(output) as file:
        if format == "parquet":
            _write_parquet(blocks, file)
            return
        separator = "\t" if format == "tsv" else ","
        for at, block in enumerate(blocks):
            if format == "json":
                text = ("," if at else "[") + block.write_json()[1:-1]
            elif format == "jsonl":
                text = block.write_ndjson()
            else:
                text = _inert(block).write_csv(separator=separator, include_header=at == 0)
            _write_text(file, text)
        if format == "json":
            _write_text(file, "]\n")


def write_text(text: str, output: FilePath | None) -> None:
    with _opened(output) as file:
        _write_text(file, text)


def _opened(output: FilePath | None) -> AbstractContextManager[BinaryIO]:
    """A file that is written whole or not at all, or else standard output."""
    return replacing(output) if output else nullcontext(sys.stdout.buffer)


def _write_parquet(blocks: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    from polars.io.plugins import register_io_source

    first = next(blocks)
    register_io_source(lambda *_: chain([first], blocks), schema=first.schema).sink_parquet(file)


def _write_text(file: BinaryIO, text: str) -> None:
    if file.isatty():
        text = "\n".join(map(printable, text.split("\n")))
    file.write(text.encode())


def _inert(table: pl.DataFrame) -> pl.DataFrame:
    """The table with an apostrophe before any text that a spreadsheet would run as a formula."""
    import polars as pl

    def inert(text: pl.Series) -> pl.Series:
        guarded = text.str.replace_all(_FORMULA, "${1}'${2}")
        return text.zip_with(text.str.contains(_NUMBER).fill_null(True), guarded)

    texts = (pl.String, pl.Categorical, pl.Enum)
    columns = [inert(each.cast(pl.String)) if each.dtype in texts else each for each in table]
    return pl.DataFrame(dict(zip(inert(pl.Series(table.columns)), columns, strict=True)))
