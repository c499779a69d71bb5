"""FANN's training files: `rows inputs outputs`, then each row's inputs and outputs in turn."""

import re
from typing import IO

import polars as pl

from clearprop.core.messages import InputError
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.limits import check_width

_BLOCK_CHARACTERS = 8 << 20
_COUNTS = re.compile(r"([1-9][0-9]*)\s+([1-9][0-9]*)\s+([1-9][0-9]*)")


def matches(lines: list[str]) -> bool:
    if not (counts := _COUNTS.fullmatch(lines[0])):
        return False
    rows, inputs, outputs = map(int, counts.groups())
    widths = [len(line.split()) for line in lines[1:3]]
    if widths == [3, 3]:  # it may be a table of three columns
        return widths == [inputs, outputs] and min(len(lines), 1000) == min(2 * rows + 1, 1000)
    return widths in ([inputs], [inputs, outputs], [inputs + outputs] * 2) and widths != [3]


def read(text: IO[str], options: ReadOptions) -> Cells:
    if not (counts := _COUNTS.fullmatch(next(filter(None, map(str.strip, text)), ""))):
        raise InputError("a FANN file starts with its numbers of rows, inputs and outputs")
    rows, inputs, outputs = map(int, counts.groups())
    width = inputs + outputs
    check_width(width)

    values = pl.Series(dtype=pl.Float64)
    while lines := text.readlines(_BLOCK_CHARACTERS):
        words = pl.Series("".join(lines).split(), dtype=pl.String)
        block = words.cast(pl.Float64, strict=False)
        if block.has_nulls():
            raise InputError(f"{words.filter(block.is_null())[0]!r} in the FANN file is no number")
        values.append(block)
    if len(values) != rows * width:
        raise InputError(
            f"the FANN file promises {rows:,} rows of {width:,} numbers, "
            f"but holds {len(values):,} numbers"
        )
    targets = tuple(f"y{i + 1}" for i in range(outputs))
    names = [*(f"x{i + 1}" for i in range(inputs)), *targets]
    table = values.to_numpy().reshape(rows, width)
    return Cells(pl.DataFrame(table, schema=names, orient="row"), options, targets=targets)
