"""Calibrates and weighs networks by their predictions for rows that they did not learn from."""

import numpy as np

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.arrays import Array
from clearprop.core.backprop import log_softmax

_COOLEST, _HOTTEST = 0.5, 2.5
_STEPS = 100
"""Blending starts from equal shares and stops short of the optimum, which would follow noise."""


def outputs_of(z: Array, output: str) -> Array:
    return ACTIVATIONS[output].value(z=log_softmax(z) if output == "softmax" else z)


def sharpening(z: Array, y: Array, weights: Array, output: str) -> float:
    """The factor on (rows, outputs) z that makes its probabilities likeliest, within bounds."""
    right = z[np.arange(len(z)), y] if y.ndim == 1 else (z * y).sum(axis=1)
    low, high = _COOLEST, _HOTTEST
    for _ in range(7):  # The loss is convex in the factor, so bisect on its derivative.
        factor = (low + high) / 2
        expected = (outputs_of(factor * z, output) * z).sum(axis=1)
        low, high = (low, factor) if (weights * (expected - right)).sum() > 0 else (factor, high)
    return (low + high) / 2


def unusual(y: Array) -> Array:
    """(rows,): which have other than the median answer."""
    differs = y != np.quantile(y, 0.5, axis=0, method="lower")
    return np.asarray(differs.reshape(len(y), -1).any(axis=1))


def losses(outputs: Array, y: Array) -> Array:
    """(rows,) the loss that `shares` lowers: log loss for labels, or else squared error."""
    if y.ndim == 1:
        return np.asarray(-np.log(outputs[np.arange(len(outputs)), y] + 1e-9), float)
    return np.asarray(np.square(outputs - y, dtype=float).mean(axis=1))


def shares(outputs: list[Array], y: Array, weights: Array) -> Array:
    """Shares, summing to 1, for an average of the (rows, outputs) predictions in `outputs`."""
    mix = np.full(len(outputs), 1 / len(outputs))
    if y.ndim == 1:  # Expectation-maximisation of the mixture's likelihood.
        right = np.array([each[np.arange(len(each)), y] for each in outputs], float) + 1e-9
        for _ in range(_STEPS):
            mix *= np.einsum("sr,r->s", right, weights / np.einsum("s,sr->r", mix, right))
            mix /= mix.sum()
        return mix
    errors = np.array([(each - y) * np.sqrt(weights)[:, None] for each in outputs], float)
    products = np.einsum("aro,bro->ab", errors, errors) + 1e-30
    for _ in range(_STEPS):  # Exponentiated gradient descent on the squared error.
        gradient = products @ mix
        mix *= np.exp((1 - gradient / (mix @ gradient)).clip(-1, 1))
        mix /= mix.sum()
    return mix
