"""The formulas that turn a *signal*, one number drawn from a column, into a network's inputs."""

from dataclasses import dataclass

import numpy as np

from clearprop.core.expression import Expr, maximum, minimum, sqrt, variable, where

x, missing, start, slope = map(variable, ["x", "missing", "start", "slope"])

FARTHEST = 1e6
"""A centred signal is clipped to plus or minus this, so that no target can overflow."""

CENTRED = minimum(maximum((x - variable("centre")) / variable("scale"), -FARTHEST), FARTHEST)
"""The centred signal, where `x` is the signal itself."""

RISE = minimum(maximum((x - start) * slope, 0), 1)
"""How far up a ramp x is, from 0 to 1."""
RAMP_HEIGHT = 0.5
"""A ramp's input goes from minus half of this to plus half."""

FORMULAS: dict[str, Expr] = {
    # Nearly x in the bulk, and never beyond ±3, so outliers do no harm.
    "smooth": x / sqrt(1 + x * x * (1 / 9)),
    # What "smooth" flattens, for a column whose long tail holds real values.
    "tails": minimum(maximum(x * slope, -6), 6),
    # Steps between quantiles, with which a network can draw sharp thresholds as trees do.
    "ramps": RAMP_HEIGHT * RISE - RAMP_HEIGHT / 2,
    "one_hot": where(abs(x - start) < 0.5, 1, 0),
    "missing": missing,
}
"""`x` is the centred signal, or 0 where `missing` is 1. `start` and `slope` vary by feature."""


@dataclass(frozen=True)
class Features:
    """A group of inputs that one formula makes of one signal."""

    formula: str
    """A key of `FORMULAS`."""
    starts: tuple[float, ...] = (0.0,)
    """One for each feature."""
    slopes: tuple[float, ...] = ()

    @property
    def are_categories(self) -> bool:
        """Whether these are one-hot inputs for the numbers 1, 2, 3 and so on."""
        return self.formula == "one_hot" and self.starts == tuple(range(1, len(self.starts) + 1))

    @property
    def are_steps(self) -> bool:
        """Whether these are rising ramps, each of which is full before the next one starts."""
        if self.formula != "ramps" or min(self.slopes, default=0) <= 0:
            return False
        return bool((np.diff(self.starts) * self.slopes[:-1] > 1 - 1e-9).all())
