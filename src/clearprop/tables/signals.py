"""Chooses each column's signals and features from the training rows."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from clearprop.core.arrays import Array, require_memory
from clearprop.tables.columns import Column
from clearprop.tables.encoder import Encoder, Features, Part, Signal

MOST_CELLS = 150_000_000
"""Ramps and one-hot features are thinned until the encoded table has no more numbers than this."""
_FEWEST_CATEGORIES = 4
_SAMPLE = 50_000
_SCORES, _SCORE_FOLDS, _PRIOR_ROWS = 4, 5, 10


@dataclass(frozen=True)
class Detail:
    """The most features of each kind that one signal gets, and the most in all."""

    ramps: int
    categories: int = 64
    inputs: int = 20_000

    @classmethod
    def for_table(
        cls, columns: Sequence[Column], values: Sequence[pl.Series], ramps: int
    ) -> Detail:
        """Share about that many `ramps` among the columns that have enough values to use them."""
        varied = sum(
            column.kind != "category" and cells.head(2000).n_unique() > 12
            for column, cells in zip(columns, values, strict=True)
        )
        varied = max(varied, 1)
        return cls(min(max(ramps // varied, min(ramps // 40, 3 * ramps // varied)), 96))


@dataclass(frozen=True)
class Encoded:
    encoder: Encoder
    inputs: Array
    """(rows, encoder.width): the training rows."""
    left_out: dict[str, str]
    """The columns that teach nothing, each with the reason."""


def fit_encoder(
    columns: Sequence[Column],
    values: Sequence[pl.Series],
    targets: Array,
    detail: Detail,
    groups: Array,
) -> Encoded:
    """Encode the converted `values` of `columns`.

    `targets` is (rows,) labels or (rows, outputs) numbers. A category with too many values for
    one-hot features is also scored by their mean target. In the training rows that mean comes
    from other folds of `groups`, (rows,) shuffled numbers, so no row's input holds its own answer.
    """
    reasons = [_useless(column, cells) for column, cells in zip(columns, values, strict=True)]
    left_out = {c.name: reason for c, reason in zip(columns, reasons, strict=True) if reason}
    kept = [at for at, reason in enumerate(reasons) if not reason]
    if not kept:
        found = "; ".join(f"{name!r} {reason}" for name, reason in list(left_out.items())[:5])
        raise ValueError(f"no column to learn from: {found or 'the table has only the target'}")

    while True:
        planned = [
            pair
            for index, at in enumerate(kept)
            for pair in _signals(index, columns[at], values[at], targets, detail, groups)
        ]
        encoder = Encoder(tuple(columns[at] for at in kept), tuple(s for s, _ in planned))
        excess = encoder.width / min(detail.inputs, MOST_CELLS / len(targets))
        if excess <= 1 or (detail.ramps == 0 and detail.categories == _FEWEST_CATEGORIES):
            break
        categories = max(int(detail.categories / excess**0.5), _FEWEST_CATEGORIES)
        detail = replace(detail, ramps=int(detail.ramps / excess), categories=categories)

    require_memory(4 * encoder.width * len(targets), "The encoded table")
    inputs, start = np.empty((len(targets), encoder.width), np.float32), 0
    for signal, held_out in planned:
        numbers = signal.numbers(values[kept[signal.column]]) if held_out is None else held_out
        signal.encode(numbers, inputs[:, start : start + signal.width])
        start += signal.width
    return Encoded(encoder, inputs, left_out)


def _useless(column: Column, cells: pl.Series) -> str | None:
    rows, filled = len(cells), cells.count()
    if not filled:
        return "is empty"
    if filled == rows and cells.min() == cells.max():
        return "is constant"
    if filled < 20:
        return None
    if column.kind == "category" and cells.n_unique() > 0.95 * filled:
        return "is different in nearly every row, like an id"
    # A file sorted by its target would give the answer away through its row numbers.
    suspect = column.kind == "number" and filled == rows and _is_named_id(column.name)
    if suspect and (cells == cells.floor()).all() and cells.n_unique() == rows:
        return "is a whole number that never repeats, and is named like an id"
    return None


def _is_named_id(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#", name)
    marks = {"id", "index", "idx", "key", "no", "nr", "row", "rownames", "unnamed", "#"}
    return name == "column_0" or any(word.lower() in marks for word in words)


def _signals(
    index: int, column: Column, cells: pl.Series, targets: Array, detail: Detail, groups: Array
) -> Iterator[tuple[Signal, Array | None]]:
    """Each signal, with its numbers for the training rows where those are not the usual ones."""
    flag = (Features("missing"),) if cells.has_nulls() else ()
    if column.kind == "category":
        yield from _category(index, cells, targets, detail, groups, flag)
        return
    sample = cells.sample(_SAMPLE, seed=0) if len(cells) > _SAMPLE else cells
    parts: tuple[Part, ...] = ("month", "weekday", "hour") if column.kind == "date" else ()
    for part in ("value", *parts):
        signal = Signal(index, part)
        numbers = signal.numbers(sample if sample.count() else cells)
        numbers = numbers[~np.isnan(numbers)]
        if part == "value":
            signal = _spread(signal, numbers, detail.ramps)
            yield replace(signal, features=signal.features + flag), None
        elif numbers.min() < numbers.max():
            yield _spread(signal, numbers, min(2 * detail.ramps, 24)), None


def _spread(signal: Signal, numbers: Array, ramps: int) -> Signal:
    """Centre on the median and scale by the quartiles, with ramps between the quantiles."""
    values, counts = np.unique(numbers, return_counts=True)
    lowest, lower, centre, upper, highest = _quantiles(values, counts, 4).tolist()
    scale = (upper / 2 - lower / 2) * 2 or (highest / 2 - lowest / 2) or 1.0
    scale = min(scale, float(np.finfo(float).max))
    signal, features = replace(signal, centre=centre, scale=scale), [Features("smooth")]
    if ramps > 1:
        # A value that fills most of a column, such as 0, must not take most of its knots.
        capped = np.minimum(counts, len(numbers) / ramps)
        knots = values if len(values) <= ramps + 1 else _quantiles(values, capped, ramps)
        knots = np.unique(signal.centred(knots).round(9))
        if len(knots) > 2:
            slopes = 1 / np.diff(knots)
            features.append(Features("ramps", tuple(knots[:-1].tolist()), tuple(slopes.tolist())))
    return replace(signal, features=tuple(features))


def _quantiles(values: Array, counts: Array, parts: int) -> Array:
    """(parts + 1,): the sorted `values` that divide their `counts` evenly, from first to last."""
    reached = np.cumsum(counts)
    return values.take(
        np.searchsorted(reached, np.linspace(0, reached[-1], parts + 1)), mode="clip"
    )


def _category(
    index: int,
    cells: pl.Series,
    targets: Array,
    detail: Detail,
    groups: Array,
    flag: tuple[Features, ...],
) -> Iterator[tuple[Signal, Array | None]]:
    counts = cells.drop_nulls().rename("key").value_counts().sort("count", "key", descending=True)
    keys, repeated = counts["key"].to_list(), int((counts["count"] > 1).sum())
    # A value met once stays without a feature, which teaches the network what unseen ones mean.
    hot = tuple(keys[: min(max(repeated, 1), detail.categories)])
    numbers = tuple(map(float, range(1, len(hot) + 1)))
    features = Features("one_hot", numbers), *flag
    yield Signal(index, "lookup", features, keys=hot, values=numbers), None
    if repeated <= detail.categories:
        return

    codes = cells.replace_strict(keys, range(len(keys)), default=len(keys)).to_numpy()
    absent, folds = cells.is_null().to_numpy(), groups % _SCORE_FOLDS
    for outcome in _outcomes(targets):
        cell, shape = codes * _SCORE_FOLDS + folds, (len(keys) + 1, _SCORE_FOLDS)
        rows = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)
        sums = np.bincount(cell, outcome - outcome.mean(), rows.size).reshape(shape)
        all_rows, all_sums = rows.sum(axis=1, keepdims=True), sums.sum(axis=1, keepdims=True)
        held_out = ((all_sums - sums) / (all_rows - rows + _PRIOR_ROWS))[codes, folds]
        scores = (all_sums / (all_rows + _PRIOR_ROWS))[:repeated, 0]
        signal = Signal(index, "lookup", keys=tuple(keys[:repeated]), values=tuple(scores.tolist()))
        signal = replace(signal, features=(Features("smooth"),), scale=held_out.std().item() or 1.0)
        yield signal, np.where(absent, np.nan, held_out)


def _outcomes(targets: Array) -> list[Array]:
    """Up to a few (rows,) numbers that say most about the targets."""
    if targets.ndim == 2:
        return list(targets.T[:_SCORES].astype(float))
    commonest = np.argsort(-np.bincount(targets), kind="stable")
    return [(targets == label).astype(float) for label in commonest[:-1][:_SCORES]]
