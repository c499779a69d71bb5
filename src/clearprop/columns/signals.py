"""Chooses each column's signals and features from the training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from clearprop.columns.encoder import Encoder, Features, Part, Signal
from clearprop.columns.repeats import why_useless
from clearprop.columns.schema import Column
from clearprop.core.arrays import Array, require_memory

MOST_CELLS = 150_000_000
"""Ramps and one-hot features are thinned until the encoded table has no more numbers than this."""
_FEWEST_CATEGORIES = 4
_SAMPLE = 50_000
_SCORES, _SCORE_FOLDS, _PRIOR_ROWS = 10, 5, 10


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
class Lesson:
    """The training rows' answers."""

    targets: Array
    """(rows,) labels, or (rows, outputs) numbers."""
    weights: Array | None
    dealt: Array
    """(rows,) numbers whose remainders make folds."""
    sampled: float = 1.0
    """The share of the table that these rows are."""

    def outcomes(self) -> list[Array]:
        """A few (rows,) numbers that say most about the targets."""
        labelled = self.targets.ndim == 1
        count = int(self.targets.max()) + 1 if labelled else self.targets.shape[1]
        if count <= _SCORES:
            codes = np.eye(count)[:, labelled:]
        else:  # Random directions keep any two classes apart, however many there are.
            codes = np.random.default_rng(0).normal(size=(count, _SCORES))
        return list((codes[self.targets] if labelled else self.targets @ codes).T)


@dataclass(frozen=True)
class Encoded:
    encoder: Encoder
    inputs: Array
    """(rows, encoder.width): the training rows."""
    left_out: dict[str, str]
    """The columns that teach nothing, each with the reason."""
    held_out: dict[int, Array]
    """By signal, the training rows' numbers where they come from other folds."""


def fit_encoder(
    columns: Sequence[Column],
    values: Sequence[pl.Series],
    lesson: Lesson,
    detail: Detail,
) -> Encoded:
    """Encode the converted `values` of `columns`.

    A category with too many values for one-hot features is also scored by their mean target. In
    the training rows that mean comes from other folds, so no row's input holds its own answer.
    """
    rows = len(lesson.targets)
    reasons = [why_useless(*pair, lesson.sampled) for pair in zip(columns, values, strict=True)]
    if len(columns) == 1 and columns[0].kind == "number" and values[0].n_unique() > 1:
        reasons = [None]  # Alone, even a row number is what the user wants a curve over.
    left_out = {c.name: reason for c, reason in zip(columns, reasons, strict=True) if reason}
    kept = [at for at, reason in enumerate(reasons) if not reason]
    if not kept:
        found = "; ".join(f"{name!r} {reason}" for name, reason in list(left_out.items())[:5])
        raise ValueError(f"no column to learn from: {found or 'the table has only the target'}")

    while True:
        planned = [
            pair
            for index, at in enumerate(kept)
            for pair in _signals(index, columns[at], values[at], lesson, detail)
        ]
        encoder = Encoder(tuple(columns[at] for at in kept), tuple(s for s, _ in planned))
        excess = encoder.width / min(detail.inputs, MOST_CELLS / rows)
        if excess <= 1 or (detail.ramps == 0 and detail.categories == _FEWEST_CATEGORIES):
            break
        categories = max(int(detail.categories / excess**0.5), _FEWEST_CATEGORIES)
        detail = replace(detail, ramps=int(detail.ramps / excess), categories=categories)

    require_memory(4 * encoder.width * rows, "The encoded table")
    own = {at: numbers for at, (_, numbers) in enumerate(planned) if numbers is not None}
    return Encoded(encoder, encoder.encode([values[at] for at in kept], own), left_out, own)


def _signals(
    index: int, column: Column, cells: pl.Series, lesson: Lesson, detail: Detail
) -> Iterator[tuple[Signal, Array | None]]:
    """Each signal, with its numbers for the training rows where those are not the usual ones."""
    flag = (Features("missing"),) if cells.has_nulls() else ()
    if column.kind == "category":
        yield from _category(index, cells, lesson, detail, flag)
        return
    sample = cells.sample(_SAMPLE, seed=0) if len(cells) > _SAMPLE else cells
    parts: tuple[Part, ...] = ("month", "day", "weekday", "hour") if column.kind == "date" else ()
    for part in ("value", *parts):
        signal = Signal(index, part)
        numbers = signal.numbers(sample if sample.count() else cells)
        numbers = numbers[~np.isnan(numbers)]
        if part == "value":
            signal = _spread(signal, numbers, detail.ramps)
            yield replace(signal, features=signal.features + flag), None
        elif numbers.min() < numbers.max():
            yield _spread(signal, numbers, min(3 * detail.ramps, 31)), None


def _spread(signal: Signal, numbers: Array, ramps: int) -> Signal:
    """Centre on the median and scale by the quartiles, with ramps between the quantiles."""
    values, counts = np.unique(numbers, return_counts=True)
    lowest, lower, centre, upper, highest = _quantiles(values, counts, 4).tolist()
    scale = (upper / 2 - lower / 2) * 2 or (highest / 2 - lowest / 2) or 1.0
    scale = min(scale, float(np.finfo(float).max))
    signal, features = replace(signal, centre=centre, scale=scale), [Features("smooth")]
    if (reach := abs(signal.centred(_quantiles(values, counts, 500)[[1, -2]])).max()) > 4:
        features.append(Features("tails", slopes=(3 / float(reach),)))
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
    lesson: Lesson,
    detail: Detail,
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
    absent, folds = cells.is_null().to_numpy(), lesson.dealt % _SCORE_FOLDS
    weights = (
        np.ones(len(cells)) if lesson.weights is None else lesson.weights / lesson.weights.mean()
    )
    cell, shape = codes * _SCORE_FOLDS + folds, (len(keys) + 1, _SCORE_FOLDS)
    rows = np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape)
    all_rows = rows.sum(axis=1, keepdims=True)
    for outcome in lesson.outcomes():
        excess = weights * (outcome - np.average(outcome, weights=weights))
        sums = np.bincount(cell, excess, rows.size).reshape(shape)
        all_sums = sums.sum(axis=1, keepdims=True)
        held_out = ((all_sums - sums) / (all_rows - rows + _PRIOR_ROWS))[codes, folds]
        # It is all zeros where each value keeps to one fold, and then no weight could be learnt.
        if scale := held_out[~absent].std().item():
            scores = tuple((all_sums / (all_rows + _PRIOR_ROWS))[:repeated, 0].tolist())
            signal = Signal(index, "lookup", (Features("smooth"),), 0.0, scale)
            signal = replace(signal, keys=tuple(keys[:repeated]), values=scores)
            yield signal, np.where(absent, np.nan, held_out)
