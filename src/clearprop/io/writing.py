"""Write a table, a block of rows at a time, as CSV, TSV, JSON, JSON Lines or Parquet."""

import os
from collections.abc import Iterable, Iterator
from typing import IO

import polars as pl

from clearprop.core.messages import InputError

_BLOCK_CELLS = 2**20
# A spreadsheet may also start a cell after a semicolon, a tab or a line end, quoted or not.
_FORMULA = r'((?:^|[;\t\r\n])[\s"]*)([-=+@＝＋－＠])'
_NUMBER = r"^[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?$"
_UNWRITTEN = (".xlsx", ".xls", ".ods", ".gz", ".zst", ".zip", ".arff")


def table_format(output: str | None, as_json: bool) -> str:
    """By the name's ending: "csv", "tsv", "json", "jsonl" or "parquet"."""
    ending = os.path.splitext(output or "")[1].lower()
    if ending in _UNWRITTEN:
        raise InputError(f"cannot write {ending}; use .csv, .tsv, .json, .jsonl or .parquet")
    if ending in (".csv", ".tsv", ".json", ".jsonl", ".parquet"):
        return ending[1:]
    return "json" if as_json else "csv"


def write_table(frames: Iterable[pl.DataFrame], file: IO[bytes], format: str) -> None:
    """Write the frames, which all have the same columns and types, as one table."""
    blocks = (
        block for frame in frames for block in frame.iter_slices(_BLOCK_CELLS // frame.width + 1)
    )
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
        file.write(text.encode())
    if format == "json":
        file.write(b"]\n")


def _write_parquet(blocks: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(blocks).to_arrow()
    with ParquetWriter(file, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for block in blocks:
            writer.write_table(block.to_arrow())


def _inert(table: pl.DataFrame) -> pl.DataFrame:
    """The table with an apostrophe before any text that a spreadsheet would run as a formula."""

    def inert(text: pl.Series) -> pl.Series:
        guarded = text.str.replace_all(_FORMULA, "${1}'${2}")
        return text.zip_with(text.str.contains(_NUMBER).fill_null(True), guarded)

    texts = (pl.String, pl.Categorical, pl.Enum)
    columns = [inert(each.cast(pl.String)) if each.dtype in texts else each for each in table]
    return pl.DataFrame(dict(zip(inert(pl.Series(table.columns)), columns, strict=True)))
