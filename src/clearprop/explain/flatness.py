"""Where an activation saturates. It is measured from the formulas, so any activation works."""

import numpy as np

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.arrays import Array

_ALL_Z = np.sinh(np.linspace(-25, 25, 5001))
"""Dense near 0, and out to ±3.6e10."""


def flat_range(name: str) -> tuple[float, float]:
    """The lowest and the highest a. An end that never goes flat is infinite."""
    if name == "softmax":
        return 0, 1
    a = ACTIVATIONS[name].value(z=_ALL_Z).round(6) + 0.0
    low, high = float(a.min()), float(a.max())
    return low if low > -1e3 else -np.inf, high if high < 1e3 else np.inf


def slopes(name: str, z: Array) -> Array:
    """The size of the slope at each z."""
    activation = ACTIVATIONS[name]
    return np.broadcast_to(abs(activation.slope(z=z, a=activation.value(z=z))), z.shape)


def steepest(name: str) -> float:
    return float(slopes(name, _ALL_Z).max())
