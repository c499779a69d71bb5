"""Parquet, whose columns come typed."""

from typing import IO

import polars as pl

from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.limits import check_width


def read(file: IO[bytes], options: ReadOptions) -> Cells:
    table = pl.scan_parquet(file)
    check_width(len(table.collect_schema()))
    return Cells(table.collect(), options)
