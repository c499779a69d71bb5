"""The tuner, on simulated machines: no clock is read."""

import pytest

from clearprop.cpu.autotuner import Autotuner

ALONE = 250e-6
"""Seconds for a slice on one thread."""


def simulate(tuner, together, slices=4000, waking=3.5e-3):
    """The time taken, over one thread's. Helpers that have slept need `waking` to be of use."""
    total = awake = 0.0
    for _ in range(slices):
        seconds = ALONE * (1 if not tuner.use_helpers else together if awake > waking else 1.25)
        awake = awake + seconds if tuner.use_helpers else 0.0
        tuner.record(100, seconds)
        total += seconds
    return total / (slices * ALONE)


@pytest.mark.parametrize("together", [0.5, 0.9, 1.1, 1.5, 3.0])
def test_it_comes_close_to_the_better_way(together):
    assert simulate(Autotuner(3), together) < 1.08 * min(together, 1)


def test_it_returns_to_helpers_that_are_slow_to_wake():
    tuner = Autotuner(3)
    simulate(tuner, together=2.0)
    assert simulate(tuner, together=0.5) < 0.6
