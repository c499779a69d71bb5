"""Rate schedules: the factor on the rate, given the share of the planned steps already taken."""

from collections.abc import Callable

import numpy as np

from clearprop.core.arrays import Array

Schedule = Callable[[Array], Array | float]
"""It gets the progress, from 0 towards 1, of many steps at once."""

SCHEDULES: dict[str, Schedule | None] = {
    "constant": None,
    "linear": lambda t: 1 - t,
    "cosine": lambda t: (1 + np.cos(np.pi * t)) / 2,
    "exponential": lambda t: 0.01**t,
    "one_cycle": lambda t: np.minimum(0.04 + 4.8 * t, (1 - t) / 0.8),
}


def rates(rate: float, schedule: Schedule | None, steps: range, planned: int) -> Array:
    """The rate of each of `steps`, out of `planned`; or a single rate if all are the same."""
    if schedule is None:
        return np.array([rate], float)
    factors = np.array(schedule(np.arange(steps.start, steps.stop) / planned), float, ndmin=1)
    if (
        factors.shape not in ((1,), (len(steps),))
        or not 0 <= factors.min() <= factors.max() < np.inf
    ):
        raise ValueError("schedule must return a finite factor of at least 0 for each step.")
    factors *= rate
    return factors
