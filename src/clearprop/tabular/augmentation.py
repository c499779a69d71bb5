"""Makes up rows near a table's real ones, so that a student can ask its teacher about them."""

import numpy as np

from clearprop.columns.encoder import Encoder
from clearprop.core.arrays import Array

_CHANGED = 0.3
"""The share of a made-up row's cells that come from its partner."""
_NEAR = 0.75
"""The share of the partners that are neighbours. The others are random rows."""
_LEAF, _NEIGHBOURS = 128, 4


def neighbours(points: Array, rng: np.random.Generator) -> Array:
    """(rows, a few): some of the nearest others to each of the (rows, dimensions) points.

    The points are halved along random directions until few are left, and only those are compared.
    """
    levels = max((len(points) - 1) // _LEAF, 0).bit_length()
    size = -(-len(points) >> levels)
    order = np.resize(rng.permutation(len(points)), size << levels)
    for level in range(levels):
        groups = order.reshape(1 << level, -1)
        ends = points[groups[:, rng.choice(groups.shape[1], 2, replace=False)]]
        along = np.einsum("grd,gd->gr", points[groups], ends[:, 0] - ends[:, 1])
        order = np.take_along_axis(groups, along.argpartition(groups.shape[1] // 2), 1)
    found = np.empty((len(points), _NEIGHBOURS), np.intp)
    for leaves in np.array_split(order.reshape(-1, size), -(-(1 << levels) // 16)):
        leaf, places = points[leaves], np.arange(size)
        distances = np.square(leaf).sum(axis=2)[:, None] / 2 - leaf @ leaf.mT
        nearest = np.broadcast_to(places, leaves.shape)
        for at in range(_NEIGHBOURS):
            np.put_along_axis(distances, nearest[..., None], np.inf, 2)
            nearest = distances.argmin(axis=2)
            found[leaves, at] = np.take_along_axis(leaves, nearest, 1)
    return found


def made_up(
    encoder: Encoder, signals: Array, near: Array, rows: Array, rng: np.random.Generator
) -> Array:
    """(signals, rows): each of the `rows` of `signals`, with some of a partner's cells.

    A number may also move part of the way to the partner's.
    """
    chosen = near[rows, rng.integers(near.shape[1], size=len(rows))]
    partners = np.where(rng.random(len(rows)) < _NEAR, chosen, rng.choice(len(near), len(rows)))
    made = np.empty((len(signals), len(rows)))
    draws = rng.random((len(encoder.columns), len(rows)), np.float32) / np.float32(_CHANGED)
    for at, signal in enumerate(encoder.signals):
        draw, real = draws[signal.column], signals[at]  # A column's signals change together.
        made[at] = real.take(np.where(draw < 1, partners, rows))
        if encoder.columns[signal.column].kind == "number":
            moved = np.flatnonzero(draw < 0.5)
            share = 2 * draw[moved]
            made[at, moved] = share * real[rows[moved]] + (1 - share) * made[at, moved]
    return made
