"""What the networks are trained to do: their output layer, their loss, and the targets' scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array
from clearprop.core.messages import InputError, Option
from clearprop.io.names import listed
from clearprop.model import Label, Target
from clearprop.tabular.options import ClassWeight
from clearprop.tabular.rows import Rows
from clearprop.tabular.split import TrainingSet
from clearprop.tabular.statistics import TargetStatistics

_TINY = 1e-6
_HEADROOM = 1.5
"""A skewed target is predicted up to this many times its largest value."""


@dataclass(frozen=True)
class Objective:
    target: Target
    output: str
    loss: str
    mean_z: Array
    """(outputs,): the z that predicts the targets' mean."""
    smoothing: float = 0.0
    class_factors: Array | None = None
    """(labels,) factors on the rows' weights."""
    unit_weight: float = 1.0

    @classmethod
    def of(cls, data: TrainingSet, class_weight: ClassWeight) -> Objective:
        target, means = data.target, data.statistics.means
        if target.task == "classification":
            factors = _class_factors(class_weight, target.labels, means)
            shares = means if factors is None else means * factors / (means @ factors)
            # Smoothing is kept well below the rarer classes' share, which it would swamp.
            smoothing, z = min(0.04, (1 - shares.max()) / 2), np.log(shares + _TINY)
            objective = cls(target, "softmax", "cross_entropy", z, smoothing, factors)
        elif class_weight is not None:
            raise InputError(t"{Option('class_weight')} needs a target of one label a row")
        elif target.task == "multilabel":
            shares = means.clip(_TINY, 1 - _TINY)
            objective = cls(target, "sigmoid", "cross_entropy", np.log(shares / (1 - shares)))
        else:
            objective = _regression(target, data.statistics)
        weights = objective._unscaled_weights(data.rows)
        return objective if weights is None else replace(objective, unit_weight=weights.max() or 1)

    @property
    def is_regression(self) -> bool:
        return self.target.task == "regression"

    def targets(self, y: Array) -> Array:
        """(rows,) int64 labels, or (rows, outputs) float32 of about unit size."""
        if self.is_regression:
            y = y / self.target.scales - np.divide(self.target.centres, self.target.scales)
        return np.ascontiguousarray(y, np.int64 if y.ndim == 1 else np.float32)

    def weights(self, rows: Rows) -> Array | None:
        """(rows,) float32 of at most about 1, or None where every row counts the same."""
        weights = self._unscaled_weights(rows)
        return None if weights is None else (weights / self.unit_weight).astype(np.float32)

    def architecture(self, inputs: int, layers: tuple[int, ...], activation: str) -> Architecture:
        sizes = inputs, *layers, len(self.mean_z)
        return Architecture(sizes, (*[activation] * len(layers), self.output), self.loss)

    def _unscaled_weights(self, rows: Rows) -> Array | None:
        if self.class_factors is None:
            return rows.weights
        return np.asarray(
            self.class_factors[rows.y] * (1 if rows.weights is None else rows.weights)
        )


def _regression(target: Target, statistics: TargetStatistics) -> Objective:
    (centres, variances, thirds), largest = statistics.moments, statistics.largest
    scales = np.sqrt(variances)
    scales[scales == 0] = np.finfo(float).eps
    skews = thirds / scales**3
    output, loss, z = "identity", "squared_error", 0 * centres
    floors = (statistics.extremes[0] / largest).clip(max=0)  # Prices may include a rare refund.
    if (floors > -centres / 20).all() and skews.min() > 1 and (scales > 0.4 * centres).all():
        # Prices and counts multiply. A sigmoid is exponential at its low end and never goes below
        # zero, yet cannot run away. Unlike a logarithm of the target, it predicts means.
        output, loss = "sigmoid", "cross_entropy"
        z = np.log((centres - floors) / (_HEADROOM - centres))
        centres, scales = floors, _HEADROOM - floors
    centres, scales = (tuple((each * largest).tolist()) for each in (centres, scales))
    return Objective(replace(target, centres=centres, scales=scales), output, loss, z)


def _class_factors(chosen: ClassWeight, labels: Sequence[Label], shares: Array) -> Array | None:
    if not isinstance(chosen, Mapping):
        return None if chosen is None else np.divide(1, shares, 0 * shares, where=shares > 0)
    by_text = {str(label): factor for label, factor in chosen.items()}  # As a command gives them.
    found = [chosen.get(label, by_text.get(str(label))) for label in labels]
    # A dict may name a class that these rows lack, unless that looks like a slip for another.
    if None in found and len(found) - found.count(None) < len(chosen):
        raise InputError(
            t"{Option('class_weight')} names a label that is not among {listed(labels)}"
        )
    factors = np.array([1 if factor is None else factor for factor in found], float)
    if not shares @ factors:
        raise ValueError("the weights are all zero")
    return factors
