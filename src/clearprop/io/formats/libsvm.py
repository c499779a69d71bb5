"""libsvm's sparse lines, `label index:value ...`, as the columns `label`, `x1`, `x2`, ..."""

import re
from typing import IO

import polars as pl

from clearprop.core.messages import InputError, Option
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.formats.blocks import compact
from clearprop.io.limits import check_sparse_shape

_BLOCK_CHARACTERS = 8 << 20
_NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LINE = rf"^{_NUMBER}(?:\s+qid:[0-9]+)?(?:\s+[0-9]{{1,18}}:{_NUMBER})*$"


def matches(lines: list[str]) -> bool:
    rows = [row for line in lines[:20] if (row := line.partition("#")[0].strip())]
    return any(":" in row for row in rows) and re.match(_LINE, rows[0]) is not None


def read(text: IO[str], options: ReadOptions) -> Cells:
    import numpy as np

    labels, blocks = [], []
    lines_read = rows = last = 0
    first = 1
    while lines := text.readlines(_BLOCK_CHARACTERS):
        block = _checked(lines, lines_read + 1)
        entries = _entries(block)
        labels.append(block.str.extract(r"^(\S+)"))
        blocks.append((rows, entries))
        lines_read, rows = lines_read + len(lines), rows + len(block)
        if entries.height:
            first = min(first, entries.select(pl.min("index")).item())
            last = max(last, entries.select(pl.max("index")).item())
        check_sparse_shape(rows, last - first + 2)

    dense = np.zeros((last + 1, rows))
    for start, entries in blocks:
        row, index, value = (series.to_numpy() for series in entries)
        dense[index, start + row] = value
    features = [pl.Series(f"x{index}", dense[index]) for index in range(first, last + 1)]
    frame = compact(pl.concat(labels).to_frame("label")).hstack(features)
    return Cells(frame, options, targets=("label",))


def _checked(lines: list[str], first_number: int) -> pl.Series:
    """The lines that hold a row, without their comments."""
    block = pl.Series("line", lines).str.replace("#.*", "").str.strip_chars()
    bad = ((block != "") & ~block.str.contains(_LINE)).arg_true()
    if len(bad):
        raise InputError(
            t"line {first_number + bad[0]} is not libsvm's `label index:value ...`: "
            t"{block[bad[0]][:60]!r}; for another format, set {Option('format')}"
        )
    return block.filter(block != "")


def _entries(block: pl.Series) -> pl.DataFrame:
    """The row, index and value of every entry."""
    pair = pl.col("line").str.split_exact(":", 1).struct
    return (
        block.str.extract_all(r"[0-9]+:\S+")
        .to_frame()
        .with_row_index("row")
        .explode("line")
        .drop_nulls()
        .select("row", index=pair[0].cast(pl.Int64), value=pair[1].cast(pl.Float64))
    )
