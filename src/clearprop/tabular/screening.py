"""Picks the inputs that go with the target, for tables where most columns may be noise."""

import numpy as np

from clearprop.core.arrays import Array

_FEWEST, _MOST, _MOST_CLASSES = 2, 64, 50


def most_relevant(inputs: Array, y: Array) -> Array:
    """The numbers of the (rows, inputs) that correlate with a target more than noise would."""
    if y.ndim == 1:
        y = y[:, None] == np.argsort(-np.bincount(y))[:_MOST_CLASSES]
    x, y = (
        (each - each.mean(axis=0)) / (each.std(axis=0) + 1e-9)
        for each in (inputs, y.astype(np.float32))
    )
    evidence = ((x.T @ y) ** 2).max(axis=1) / len(x)  # For noise, each is χ² with one degree.
    count = np.clip((evidence > 2 * np.log(x.shape[1] * y.shape[1])).sum(), _FEWEST, _MOST)
    return np.sort(np.argsort(-evidence, kind="stable")[:count])
