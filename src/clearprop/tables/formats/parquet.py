"""Parquet, whose columns come typed."""

from typing import IO

import polars as pl

from clearprop.tables.cells import Cells, ReadOptions
from clearprop.tables.limits import check_width


def read(file: IO[bytes], options: ReadOptions) -> Cells:
    table = pl.scan_parquet(file)
    check_width(len(table.collect_schema()))
    return Cells(table.collect(), options)


def shape(file: IO[bytes]) -> tuple[int, int]:
    table = pl.scan_parquet(file)
    check_width(width := len(table.collect_schema()))
    return table.select(pl.len()).collect().item(), width


def read_rows(file: IO[bytes], first: int, rows: int) -> pl.DataFrame:
    """From an open file Polars touches only these rows' pages; from a path, all their group's."""
    return pl.scan_parquet(file).slice(first, rows).collect()
