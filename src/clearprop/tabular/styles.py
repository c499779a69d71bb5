"""The kinds of network in an ensemble, and how each is trained.

No one network suits every table. Some targets change smoothly with their columns, and others jump
at thresholds. So a smooth and a sharp style are both trained, and held-out rows weigh them.
The constants were chosen on other splits of the benchmark's tables; docs/recipe.md has the method.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array
from clearprop.core.optimizers import AdamW
from clearprop.core.parameters import Parameters
from clearprop.tabular.objective import Objective
from clearprop.training.settings import Settings


@dataclass(frozen=True)
class Style:
    sharp: bool
    """Whether it sees the ramps."""
    activation: str
    layers: tuple[int, ...]
    epochs: float
    """On 4,000 rows. Smaller tables get more, and larger ones fewer."""
    rate: float
    """For classification, before the division by √inputs. Regression takes 1.6 times as much."""
    decay: float = 0.005
    dropout: float = 0.0
    scale_rate: float = 6.0
    first_rate: float = 1.0
    """Factors on the rate, for the learnt scale of each input and for the first layer."""
    epoch_power: float = 0.3
    """The power of the rows by which epochs fall."""
    screened: bool = False
    """Whether each network sees only the inputs that go with the target in its own rows."""

    def epochs_on(self, rows: int) -> int:
        return max(round(self.epochs * min((4000 / rows) ** self.epoch_power, 1.5)), 4)

    def start(self, architecture: Architecture, last_biases: Array, seed: int) -> Parameters:
        """Random hidden layers, under an output layer that predicts the targets' mean."""
        parameters, rng = Parameters(architecture), np.random.default_rng(seed)
        for weights, biases in zip(parameters.weights[:-1], parameters.biases, strict=False):
            weights[...] = rng.standard_normal(weights.shape, np.float32) / weights.shape[1] ** 0.5
            biases[...] = rng.standard_normal(biases.shape, np.float32)
        parameters.biases[-1] = last_biases
        return parameters

    def settings(self, architecture: Architecture, objective: Objective, rows: int) -> Settings:
        # Dividing each layer's rate by √inputs makes one rate suit every width.
        rates = {f"weights[{at}]": size**-0.5 for at, size in enumerate(architecture.sizes[:-1])}
        rates["weights[0]"] *= self.first_rate
        rate = self.rate * (1.6 if objective.is_regression else 1)
        return Settings(
            optimizer=AdamW(rate, beta2=0.95, decay=self.decay),
            epochs=self.epochs_on(rows),
            batch_size=32 if rows <= 4000 else 128 if rows <= 100_000 else 256,
            schedule=_rise_and_fall,
            patience=math.inf,
            dropout=self.dropout if architecture.depth > 1 else 0,
            label_smoothing=objective.smoothing,
            input_scale=True,
            rate_factors=rates | {"biases": 0.1, "input_scale": self.scale_rate},
            decay_factors={block: 1 / factor for block, factor in rates.items()},
        )


def _rise_and_fall(progress: Array) -> Array:
    return np.asarray(2 * np.minimum(0.02 + 10 * progress, (1 - progress) / 0.9))


SHARP_EMPHASIS = {"smooth": 0.3, "tails": 0.3, "ramps": 0.5}
"""Factors on the sharp style's inputs, as a column's many ramps would drown out a category."""

SMOOTH = Style(False, "mish", (96, 96, 96), 22, 0.02, scale_rate=12)
SHARP = Style(True, "relu", (96, 96), 22, 0.025, 0.003, scale_rate=12, first_rate=2)

SCREENED = replace(SMOOTH, layers=(32, 32), screened=True)
"""For tables with so many columns for their rows that most may be noise."""

FIRST_ROUND = {
    "low": (
        Style(False, "relu", (64, 64, 64), 16, 0.03, scale_rate=8),
        replace(SHARP, layers=(48, 48), epochs=14),
    ),
    "medium": (SMOOTH, SHARP),
    "high": (replace(SMOOTH, layers=(160, 160, 160)), replace(SHARP, layers=(160, 160, 160))),
}

THOROUGH = (
    Style(False, "relu", (192, 192, 192), 48, 0.03, 0.01, scale_rate=8, epoch_power=0.4),
    Style(
        True, "relu", (160, 160, 160), 42, 0.02, 0.002, dropout=0.05, scale_rate=12, epoch_power=0.5
    ),
)
"""The smooth and the sharp style, for tables that still had more to teach."""


STUDENT = Style(True, "silu", (96, 64), 0, 0.05, 0.001)
"""It has no noise to overfit, so it takes large steps. Distillation sets its epochs."""


def compact_layers(
    ends: tuple[int, int], budget: int, layers: tuple[int, ...] | None
) -> tuple[int, ...]:
    """The widest two hidden layers that fit between the (inputs, outputs), or else `layers`."""
    for hidden in [*((n, n) for n in range(64, 3, -1)), ()] if layers is None else [layers]:
        needed = sum((a + 1) * b for a, b in pairwise((ends[0], *hidden, ends[1])))
        if needed <= budget:
            return hidden
    raise ValueError(
        f"a compact model has at most {budget:,} weights, but this one needs {needed:,}; "
        "use fewer columns or smaller layers"
    )
