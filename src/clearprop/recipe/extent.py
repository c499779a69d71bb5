"""What the recipe must know of all the targets, even where it is given only a sample of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clearprop.core.arrays import Array


class Extent(NamedTuple):
    """Of some rows. A sample may miss a rare class, or the few amounts that outweigh the rest."""

    rows: int
    weight: float
    extremes: Array
    """(2, targets): the least and the greatest values. Labels count as one target."""
    moments: Array
    """(3, targets): the mean, and the second and third moments about it, in units of `largest`.

    For labels it is (1, labels): their shares.
    """

    @classmethod
    def of(cls, answers: Array, weights: Array | None, labels: int) -> Extent:
        """`answers` are (rows,) indices of so many `labels`, or (rows, targets). Not empty."""
        weight = float(len(answers) if weights is None else weights.sum(dtype=float))
        extremes = np.array([answers.min(axis=0), answers.max(axis=0)], float).reshape(2, -1)
        if answers.ndim == 1:
            totals = np.bincount(answers, weights, labels)
            return cls(len(answers), weight, extremes, totals[None] / totals.sum())
        unit = answers / _largest(extremes)  # So that powers cannot overflow.
        means = np.average(unit, axis=0, weights=weights)
        squares = np.square(off := unit - means)
        higher = [np.average(each, axis=0, weights=weights) for each in (squares, squares * off)]
        return cls(len(answers), weight, extremes, np.array([means, *higher]))

    @classmethod
    def joined(cls, extents: Sequence[Extent]) -> Extent:
        rows, weights, ranges, moments = map(np.array, zip(*extents, strict=True))
        extremes = np.array([ranges.min(axis=(0, 1)), ranges.max(axis=(0, 1))])
        if moments.shape[1] > 1:
            units = np.array([each.largest for each in extents]) / _largest(extremes)
            means, second, third = (moments[:, at] * units ** (at + 1) for at in range(3))
            off = means - np.average(means, axis=0, weights=weights)
            moments = np.stack([means, second + off**2, third + 3 * second * off + off**3], axis=1)
        return cls(int(rows.sum()), weights.sum(), extremes, np.average(moments, 0, weights))

    @property
    def largest(self) -> Array:
        """(targets,): the greatest magnitudes, which are never 0."""
        return _largest(self.extremes)


def _largest(extremes: Array) -> Array:
    return np.asarray(np.abs(extremes).max(axis=0) + np.finfo(float).tiny)
