"""Parquet, whose columns come typed."""

from typing import IO

import polars as pl

from clearprop.tables.cells import Cells, ReadOptions
from clearprop.tables.limits import check_width


def read(file: IO[bytes], options: ReadOptions) -> Cells:
    table = pl.scan_parquet(file)
    check_width(len(table.collect_schema()))
    return Cells(table.collect(), options)
