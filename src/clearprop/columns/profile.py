"""Finds the columns that teach nothing, and the rows that are copies of others."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from clearprop.columns.schema import Column
from clearprop.core.arrays import Array

_KEY_WORDS = {"id", "key"}
_COUNTER_WORDS = {"index", "idx", "no", "nr", "num", "number", "ref", "row", "rownames", "code"}
_CODE_WORDS = {"code", "zip", "zipcode", "postcode", "sku", "phone", "account"}
_SAMPLE = 20_000


class Unused(NamedTuple):
    """A column that is left out of the inputs."""

    column: str
    reason: str
    """It completes a sentence that starts with the column's name."""
    is_id: bool = False


def is_named_like_a_code(name: str) -> bool:
    return _words(name)[-1] in _KEY_WORDS | _CODE_WORDS


def is_serial(cells: pl.Series) -> bool:
    """Whether the converted cells are text, dates or whole numbers that hardly ever repeat."""
    sample = cells.head(_SAMPLE).drop_nulls()
    if cells.dtype.is_float() and not (sample == sample.floor()).all():
        return False
    return sample.n_unique() > 0.98 * len(sample) > 0


def why_useless(column: Column, cells: pl.Series, sampled: float = 1.0) -> Unused | None:
    """The reason, if the converted `cells` can teach nothing about new rows.

    `sampled` is the share of the column that they are.
    """
    name, rows, filled = column.name, len(cells), cells.count()
    if not filled:
        return Unused(name, "is empty")
    if filled == rows and cells.min() == cells.max():
        return Unused(name, "is constant")
    if filled < max(20, 0.99 * rows):  # Whether a cell is filled at all may matter.
        return None
    if column.kind == "category" and cells.n_unique() > 0.95 * filled:
        return Unused(name, "is different in nearly every row, like an id", is_id=True)
    if column.kind == "number" and _is_row_number(name, cells, sampled):
        reason = "is a whole number that never repeats, and is named like an id"
        return Unused(name, reason, is_id=True)
    return None


def _is_row_number(name: str, cells: pl.Series, sampled: float) -> bool:
    """A file sorted by its target would give the answer away through these.

    Neither sign suffices alone: years are consecutive, and "No. of staff" is named like a counter.
    """
    words = _words(name)
    key = words[-1] in _KEY_WORDS
    counter = name == "column_0" or words[-1].endswith("id") or words[0] in ("unnamed", "#")
    if not (key or counter or _COUNTER_WORDS & set(words)):
        return False
    numbers = cells.drop_nulls().to_numpy()
    if (numbers != np.floor(numbers)).any() or len(np.unique(numbers)) < len(numbers):
        return False
    return key or bool(numbers.max() - numbers.min() < 2 * len(numbers) / sampled)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#", name)] or [""]


def row_hashes(values: Sequence[pl.Series]) -> Array:
    """(rows,) uint64, the same for rows that are alike."""
    hashes = np.zeros(len(values[0]), np.uint64)
    for cells in values:
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes += cells.hash().to_numpy()
    return hashes


def agree_by_chance(values: Sequence[pl.Series], rows: int) -> bool:
    """Whether some of so many rows like these would be alike, were the columns independent."""
    matches = float(rows)
    for cells in values:
        sample = cells.sample(_SAMPLE, seed=0) if len(cells) > _SAMPLE else cells
        matches *= float(((sample.unique_counts().to_numpy() / len(sample)) ** 2).sum())
    return matches >= 0.1
