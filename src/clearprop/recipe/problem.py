"""A table's targets as networks learn them, and the rows that each network holds out."""

from dataclasses import dataclass, replace

import numpy as np

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array
from clearprop.model import Target
from clearprop.recipe.extent import Extent

_TINY = 1e-6
_HEADROOM = 1.5
"""A skewed target is predicted up to this many times its largest value."""


@dataclass(frozen=True)
class Problem:
    target: Target
    answers: Array
    """(rows,) labels, or (rows, outputs) float32 of about unit size."""
    weights: Array | None
    output: str
    loss: str
    mean_z: Array
    """(outputs,): the z that predicts the targets' mean."""
    rows: int
    """To learn from: more than the `answers`, if those are a sample."""
    smoothing: float = 0.0

    @classmethod
    def of(
        cls, target: Target, answers: Array, weights: Array | None, extent: Extent | None = None
    ) -> Problem:
        extent = extent or Extent.of(answers, weights, len(target.labels))
        rows, largest = extent.rows, extent.largest
        if target.task == "classification":
            [shares] = extent.moments
            # Smoothing is kept well below the rarer classes' share, which it would swamp.
            smoothing = min(0.04, (1 - shares.max()) / 2)
            z = np.log(shares + _TINY)
            labels = np.ascontiguousarray(answers, np.int64)
            return cls(target, labels, weights, "softmax", "cross_entropy", z, rows, smoothing)
        if target.task == "multilabel":
            shares = (extent.moments[0] * largest).clip(_TINY, 1 - _TINY)
            z = np.log(shares / (1 - shares))
            yeses = np.ascontiguousarray(answers, np.float32)
            return cls(target, yeses, weights, "sigmoid", "cross_entropy", z, rows)

        centres, variances, thirds = extent.moments
        scales = np.sqrt(variances)
        scales[scales == 0] = np.finfo(float).eps
        skews = thirds / scales**3
        output, loss, z = "identity", "squared_error", 0 * centres
        # A rare refund leaves prices as skewed as ever.
        floors = (extent.extremes[0] / largest).clip(max=0)
        if (floors > -centres / 20).all() and skews.min() > 1 and (scales > 0.4 * centres).all():
            # Prices and counts multiply. A sigmoid is exponential at its low end and never goes
            # below zero, yet cannot run away. Unlike a logarithm of the target, it predicts means.
            output, loss, z = (
                "sigmoid",
                "cross_entropy",
                np.log((centres - floors) / (_HEADROOM - centres)),
            )
            centres, scales = floors, _HEADROOM - floors
        target = replace(
            target,
            centres=tuple((centres * largest).tolist()),
            scales=tuple((scales * largest).tolist()),
        )
        scaled = np.ascontiguousarray((answers / largest - centres) / scales, np.float32)
        return cls(target, scaled, weights, output, loss, z, rows)

    @property
    def is_regression(self) -> bool:
        return self.target.task == "regression"

    def architecture(self, inputs: int, layers: tuple[int, ...], activation: str) -> Architecture:
        sizes = inputs, *layers, len(self.mean_z)
        return Architecture(sizes, (*[activation] * len(layers), self.output), self.loss)


def deal(answers: Array, groups: Array | None, rng: np.random.Generator) -> Array:
    """(rows,) numbers whose remainders make folds: a group's rows together, or classes spread."""
    if groups is not None and len((found := np.unique(groups, return_inverse=True))[0]) > 1:
        return np.asarray(rng.permutation(len(found[0]))[found[1]])
    order = rng.permutation(len(answers))
    if answers.ndim == 1:
        order = order[np.argsort(answers[order], kind="stable")]
    return np.argsort(order)
