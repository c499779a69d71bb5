"""Tries other settings around the recipe's, and keeps those that do better on out-of-fold rows.

The single best of many candidates is mostly the luckiest, and does worse than the recipe. So a few
that complement each other are averaged, and they replace the recipe's own choice only if their gain
stands out from the noise. docs/recipe.md has the method.
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from clearprop.tabular.ensemble import Blend, Candidate, Ensemble
from clearprop.tabular.options import FitOptions
from clearprop.tabular.styles import Style

_ROUNDS = {"low": (8,), "medium": (12, 6), "high": (24, 12)}
"""The candidates in each round."""
_WIDTHS = {"low": (64, 96), "medium": (128, 192), "high": (160, 256)}
"""Few, as networks of one shape share their launches on a GPU."""
_MOST_STYLES = 4
"""A tuned blend has no more than the recipe's may."""
_SURENESS = 2.0
"""The standard errors by which a gain must stand out."""


def tune(
    ensemble: Ensemble, usual: Blend, options: FitOptions, deadline: float | None
) -> tuple[Blend, dict[str, Any]]:
    """The blend to keep in place of the recipe's `usual` one, and JSON-able facts about it."""
    rng, best, own = np.random.default_rng([options.seed, 1]), usual, len(ensemble.candidates)
    for round_, count in enumerate(_ROUNDS[options.effort]):
        # The first round keeps every kind of network in play, as a blend gains from variety.
        parents = [each.style for each in best]
        parents += [] if round_ else [each.style for each in ensemble.candidates]
        vary = _near if round_ else _far
        styles = [vary(parents[at % len(parents)], options, rng) for at in range(count)]
        if styles := _in_time(ensemble, styles, deadline):
            ensemble.add(styles, deadline=deadline)
            best = ensemble.blend(_MOST_STYLES)

    before = ensemble.losses(usual)
    gains = before - ensemble.losses(best)
    if gains.mean() <= _SURENESS * gains.std() / len(gains) ** 0.5:
        best = usual
    return best, {
        "recipe_loss": float(before.mean()),
        "loss": float(ensemble.losses(best).mean()),
        "candidates": [
            _settings(each)
            | {"recipe": at < own, "loss": float(ensemble.losses({each: 1}).mean())}
            | {"share": float(best.get(each, 0))}
            for at, each in enumerate(ensemble.candidates)
        ],
    }


def _far(style: Style, options: FitOptions, rng: np.random.Generator) -> Style:
    """Anywhere in the ranges that proved useful, and mostly trained for longer."""
    if options.layers is None and not style.screened:
        width = int(rng.choice(_WIDTHS[options.effort]))
        style = replace(style, layers=(width,) * int(rng.choice([2, 3])))
    return replace(
        style,
        activation=str(rng.choice(["relu", "mish"])),
        epochs=min(_between(rng, style.epochs, 3 * style.epochs), max(style.epochs * 1.5, 80)),
        rate=_between(rng, 0.007, 0.035),
        decay=_between(rng, 0.001, 0.03),
        dropout=float(rng.choice([0, 0, 0.05, 0.15, 0.3])),
        scale_rate=_between(rng, 4, 24),
        first_rate=_between(rng, 0.5, 2.5),
    )


def _near(style: Style, options: FitOptions, rng: np.random.Generator) -> Style:
    """A winner's shape, with its other settings shifted a little."""
    return replace(
        style,
        epochs=_between(rng, style.epochs / 1.5, style.epochs * 2),
        rate=_between(rng, style.rate / 1.6, style.rate * 1.6),
        decay=_between(rng, style.decay / 3, style.decay * 3),
    )


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    """Evenly on a logarithmic scale, and to two digits."""
    return float(f"{low * (high / low) ** rng.random():.2g}")


def _in_time(ensemble: Ensemble, styles: list[Style], deadline: float | None) -> list[Style]:
    """As many as can be trained in full. One that was cut short would only lose."""
    if deadline is None:
        return styles
    fitting, needed = [], 0.0
    for style in styles:
        if time.monotonic() + needed >= deadline:
            break
        if needed + (seconds := ensemble.seconds([style]) / 0.85) < deadline - time.monotonic():
            fitting.append(style)
            needed += seconds
    return fitting


def _settings(candidate: Candidate) -> dict[str, Any]:
    style = candidate.style
    return {
        "style": "screened" if style.screened else "sharp" if style.sharp else "smooth",
        "activation": style.activation,
        "layers": list(style.layers),
        "epochs": max(run.epochs for run in candidate.histories),
        "rate": style.rate,
        "decay": style.decay,
        "dropout": style.dropout,
    }
