"""Chooses each column's signals and features from the training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from clearprop.columns.encoder import Encoder, Part, Signal
from clearprop.columns.profile import Unused
from clearprop.columns.schema import Column
from clearprop.core.arrays import Array
from clearprop.core.features import Features
from clearprop.core.messages import InputError
from clearprop.io.coded import Coded

_FEWEST_CATEGORIES = 4
_SAMPLE = 50_000
_SCORES, _SCORE_FOLDS, _PRIOR_ROWS = 10, 5, 10


@dataclass(frozen=True)
class FeatureLimits:
    """The most features of each kind that one signal gets, and the most in all."""

    ramps: int
    categories: int = 64
    inputs: int = 20_000

    @classmethod
    def for_table(
        cls, columns: Sequence[Column], values: Sequence[pl.Series], ramps: int
    ) -> FeatureLimits:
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
    signals: list[Array]
    """Each one's (rows,) numbers. A row's target means come from the other folds."""
    unused: list[Unused]


def fit_encoder(
    columns: Sequence[Column],
    values: Sequence[pl.Series],
    targets: Array,
    weights: Array | None,
    fold_keys: Array,
    reasons: Sequence[Unused | None],
    limits: FeatureLimits,
) -> Encoded:
    """Fit an encoder to the converted `values` of `columns`, and encode them.

    A category with too many values for one-hot features is also scored by their mean target. In
    the training rows that mean comes from other folds, so no row's input holds its own answer.

    Args:
        targets: (rows,) indices of labels, or (rows, outputs) numbers.
        weights: (rows,) factors on each row's loss.
        fold_keys: (rows,) integers whose remainders are the folds.
        reasons: For each column, why it is to be left out, if it is.
    """
    unused = [reason for reason in reasons if reason]
    kept = [at for at, reason in enumerate(reasons) if not reason]
    if not kept:
        found = "; ".join(f"{each.column!r} {each.reason}" for each in unused[:5])
        raise InputError(f"no column to learn from: {found or 'the table has only the target'}")

    def signals(index: int, at: int) -> Iterator[tuple[Signal, Array | None]]:
        """Each signal of a column, with its out-of-fold numbers if it has any."""
        if columns[at].kind == "category":
            return _category_signals(index, values[at], limits, targets, weights, fold_keys)
        return ((each, None) for each in _number_signals(index, values[at], limits.ramps))

    while True:
        planned = [pair for index, at in enumerate(kept) for pair in signals(index, at)]
        encoder = Encoder(tuple(columns[at] for at in kept), tuple(s for s, _ in planned))
        excess = encoder.width / limits.inputs
        if excess <= 1 or (limits.ramps == 0 and limits.categories == _FEWEST_CATEGORIES):
            break
        categories = max(int(limits.categories / excess**0.5), _FEWEST_CATEGORIES)
        limits = replace(limits, ramps=int(limits.ramps / excess), categories=categories)

    numbers = [
        signal.numbers(values[kept[signal.column]]) if own is None else own
        for signal, own in planned
    ]
    return Encoded(encoder, numbers, unused)


def _missing_flag(cells: pl.Series) -> tuple[Features, ...]:
    return (Features("missing"),) if cells.has_nulls() else ()


def _number_signals(index: int, cells: pl.Series, ramps: int) -> Iterator[Signal]:
    """The value of a number, boolean or date, and each part of a date that varies."""
    sample = cells.sample(_SAMPLE, seed=0) if len(cells) > _SAMPLE else cells
    is_date = cells.dtype.is_temporal()
    parts: tuple[Part, ...] = ("month", "day", "weekday", "hour") if is_date else ()
    for part in ("value", *parts):
        signal = Signal(index, part)
        numbers = signal.numbers(sample if sample.count() else cells)
        numbers = numbers[~np.isnan(numbers)]
        if part == "value":
            signal = _spread(signal, numbers, ramps)
            signal = signal if is_date else _bounded(signal, numbers)  # Later dates are expected.
            yield replace(signal, features=signal.features + _missing_flag(cells))
        elif numbers.min() < numbers.max():
            yield _spread(signal, numbers, min(3 * ramps, 31))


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


def _bounded(signal: Signal, numbers: Array) -> Signal:
    """With bounds that cents would pass if the column had been in dollars, and the reverse."""
    low, high = np.quantile(numbers, [0.01, 0.99], method="nearest").tolist()
    if not 0 < (span := high - low) < 1e300:
        return signal
    signal = replace(
        signal, bounds=(max(low - span, low / 3) if low > 0 else low - span, high + span)
    )
    return replace(signal, unusual_share=float(signal.unusual(numbers).mean()))


def _quantiles(values: Array, counts: Array, parts: int) -> Array:
    """(parts + 1,): the sorted `values` that divide their `counts` evenly, from first to last."""
    reached = np.cumsum(counts)
    return values.take(
        np.searchsorted(reached, np.linspace(0, reached[-1], parts + 1)), mode="clip"
    )


def _category_signals(
    index: int,
    cells: pl.Series,
    limits: FeatureLimits,
    targets: Array,
    weights: Array | None,
    fold_keys: Array,
) -> Iterator[tuple[Signal, Array | None]]:
    coded = Coded.of(cells)
    counts = coded.counts()
    del counts[None]
    keys = sorted(counts, key=lambda key: (counts[key], key), reverse=True)
    repeated = sum(count > 1 for count in counts.values())

    def keyed(signal: Signal, keys: Sequence[str], values: Sequence[float]) -> Signal:
        others = 1 - sum(map(counts.__getitem__, keys)) / counts.total()
        return replace(signal, keys=tuple(keys), values=tuple(values), unusual_share=others)

    # A value met once stays without a feature, which teaches the network what unseen ones mean.
    hot = tuple(keys[: min(max(repeated, 1), limits.categories)])
    numbers = tuple(map(float, range(1, len(hot) + 1)))
    features = Features("one_hot", numbers), *_missing_flag(cells)
    yield keyed(Signal(index, "lookup", features), hot, numbers), None
    if repeated <= limits.categories:
        return

    places = {key: at for at, key in enumerate([*keys, None])}
    codes = np.take([places.get(key, 0) for key in coded.cells], coded.codes)
    absent, folds = cells.is_null().to_numpy(), fold_keys % _SCORE_FOLDS
    weights = np.ones(len(cells)) if weights is None else weights / weights.mean()
    cell, shape = codes * _SCORE_FOLDS + folds, (len(keys) + 1, _SCORE_FOLDS)
    rows = np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape)
    all_rows = rows.sum(axis=1, keepdims=True)
    for outcome in _outcomes(targets):
        excess = weights * (outcome - np.average(outcome, weights=weights))
        sums = np.bincount(cell, excess, rows.size).reshape(shape)
        all_sums = sums.sum(axis=1, keepdims=True)
        means = ((all_sums - sums) / (all_rows - rows + _PRIOR_ROWS))[codes, folds]
        # It is all zeros where each value keeps to one fold, and then no weight could be learnt.
        if scale := means[~absent].std().item():
            scores = tuple((all_sums / (all_rows + _PRIOR_ROWS))[:repeated, 0].tolist())
            signal = Signal(index, "lookup", (Features("smooth"),), 0.0, scale)
            yield keyed(signal, keys[:repeated], scores), np.where(absent, np.nan, means)


def _outcomes(targets: Array) -> list[Array]:
    """A few (rows,) numbers that sum up the targets."""
    labelled = targets.ndim == 1
    count = int(targets.max()) + 1 if labelled else targets.shape[1]
    if count <= _SCORES:
        codes = np.eye(count)[:, labelled:]
    else:  # Random directions keep any two classes apart, however many there are.
        codes = np.random.default_rng(0).normal(size=(count, _SCORES))
    return list((codes[targets] if labelled else targets @ codes).T)
