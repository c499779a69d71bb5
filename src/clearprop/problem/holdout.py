"""Which rows to hold out, so that a score says how the model will do on new ones."""

from typing import NamedTuple

import numpy as np

from clearprop.core.arrays import Array

SHARE = 0.2
MOST_ROWS = 20_000
"""By default no more are held out: they already give an accuracy to within 0.7 points."""
FEWEST_ROWS = 10
"""By default, a smaller table is not split."""


class Split(NamedTuple):
    order: Array
    """All the rows' numbers: first those to learn from, and last those held out."""
    learnt: int
    held: int
    """With `learnt`, fewer than all if some rows would tell on the held-out ones."""


def default_share(rows: int) -> float:
    return min(SHARE, MOST_ROWS / rows) if rows >= FEWEST_ROWS else 0.0


def split(
    answers: Array,
    share: float,
    seed: int,
    groups: Array | None,
    times: Array | None,
    originals: Array | None = None,
) -> Split:
    """Hold out the latest rows, or else whole groups, or else a like share of every class.

    No group has rows on both sides. `times` is NaN where unknown; such a row is on neither.
    `originals` has the number of the row that each row is a copy of; copies go with it.
    """
    rows, rng = len(answers), np.random.default_rng(seed)
    if not share:
        return Split(np.arange(rows), rows, 0)
    if times is not None:
        held, learnt = _latest(times, share)
        if groups is not None:
            learnt &= ~np.isin(groups, groups[held])
    else:
        if groups is not None:
            held = _whole_groups(groups, share, rng)
        else:
            labels = answers if answers.ndim == 1 else np.zeros(rows)
            if originals is None:
                held = _stratified(labels, share, rng)
            else:
                firsts, copies = np.unique(originals, return_inverse=True)
                held = _stratified(labels[firsts], share, rng)[copies]
        learnt = ~held
    if not held.any() or learnt.sum() < 2:
        raise ValueError(
            "there are too few rows, groups or times to hold some out and learn from the others; "
            "set the option holdout to another share, or to 0 for no score"
        )
    order = np.argsort(held.astype(np.int8) - learnt, kind="stable")
    return Split(order, int(learnt.sum()), int(held.sum()))


def _latest(times: Array, share: float) -> tuple[Array, Array]:
    """The later and the earlier rows. Those of one moment stay together."""
    moments, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    first = moments[_cut(counts, 1 - share)] if len(moments) > 1 else np.inf
    return times >= first, times < first


def _whole_groups(groups: Array, share: float, rng: np.random.Generator) -> Array:
    names, counts = np.unique(groups, return_counts=True)
    order = rng.permutation(len(names))
    return np.isin(groups, names[order[: _cut(counts[order], share) if len(names) > 1 else 0]])


def _cut(counts: Array, share: float) -> int:
    """How many of the first counts come nearest to `share` of them all. Not none, and not all."""
    return int(abs(counts.cumsum()[:-1] - share * counts.sum()).argmin()) + 1


def _stratified(labels: Array, share: float, rng: np.random.Generator) -> Array:
    """Evenly spaced rows among the shuffled rows of each class, but never a class's first."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    due = np.diff(np.floor(np.arange(len(labels) + 1) * share + 1e-9)) > 0
    held = np.zeros(len(labels), bool)
    held[order[1:]] = due[1:] & (np.diff(labels[order]) == 0)
    return held
