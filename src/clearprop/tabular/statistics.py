"""Statistics of the targets, which are summed over partitions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clearprop.core.arrays import Array


class TargetStatistics(NamedTuple):
    """They cover all the rows, as a sample may miss a rare class or the few largest amounts."""

    rows: int
    weight: float
    extremes: Array
    """(2, targets): the least and the greatest values. Labels count as one target."""
    moments: Array
    """(3, targets): the mean, and the second and third moments about it, in units of `largest`.

    For labels it is (1, labels): their shares.
    """

    @classmethod
    def of(cls, y: Array, weights: Array | None, labels: int) -> TargetStatistics | None:
        """`y` is (rows,) indices of so many `labels`, or (rows, targets). None if it is empty."""
        if not len(y):
            return None
        weight = float(len(y) if weights is None else weights.sum())
        extremes = np.array([y.min(axis=0), y.max(axis=0)], float).reshape(2, -1)
        if y.ndim == 1:
            totals = np.bincount(y, weights, labels)
            return cls(len(y), weight, extremes, totals[None] / totals.sum())
        unit = y / _largest(extremes)  # So that powers cannot overflow.
        means = np.average(unit, axis=0, weights=weights)
        squares = np.square(off := unit - means)
        higher = [np.average(each, axis=0, weights=weights) for each in (squares, squares * off)]
        return cls(len(y), weight, extremes, np.array([means, *higher]))

    @classmethod
    def joined(cls, pieces: Sequence[TargetStatistics]) -> TargetStatistics:
        rows, weights, ranges, moments = map(np.array, zip(*pieces, strict=True))
        extremes = np.array([ranges.min(axis=(0, 1)), ranges.max(axis=(0, 1))])
        if moments.shape[1] > 1:
            units = np.array([each.largest for each in pieces]) / _largest(extremes)
            means, second, third = (moments[:, at] * units ** (at + 1) for at in range(3))
            off = means - np.average(means, axis=0, weights=weights)
            moments = np.stack([means, second + off**2, third + 3 * second * off + off**3], axis=1)
        return cls(int(rows.sum()), weights.sum(), extremes, np.average(moments, 0, weights))

    @property
    def largest(self) -> Array:
        """(targets,): the greatest magnitudes, which are never 0."""
        return _largest(self.extremes)

    @property
    def means(self) -> Array:
        """(outputs,): each target's mean, or each label's share."""
        return np.asarray(self.moments[0] * (self.largest if len(self.moments) > 1 else 1))


def _largest(extremes: Array) -> Array:
    return np.asarray(np.abs(extremes).max(axis=0) + np.finfo(float).tiny)
