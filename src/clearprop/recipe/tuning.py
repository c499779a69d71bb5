"""Tries other settings around the recipe's, and keeps those that out-of-fold rows vouch for.

The single best of many candidates is mostly the luckiest, and does worse than the recipe. So a few
that complement each other are averaged, and they replace the recipe's own choice only if their gain
stands out from the noise. docs/recipe.md has the method.
"""

import time
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from clearprop.core.arrays import Array
from clearprop.recipe.ensemble import Blend, Ensemble, Group
from clearprop.recipe.options import FitOptions
from clearprop.recipe.styles import Style

_ROUNDS = {"low": (8,), "medium": (12, 6), "high": (24, 12)}
"""The candidates in each round."""
_WIDTHS = {"low": (64, 96), "medium": (128, 192), "high": (160, 256)}
"""Few, as networks of one shape share their launches on a GPU."""
_VOTES = 4
"""A blend is this many equal votes, so it has no more styles than the recipe's may."""
_SURENESS = 2.0
"""The standard errors by which a gain must stand out."""


def tune(
    ensemble: Ensemble, usual: Blend, options: FitOptions, deadline: float | None
) -> tuple[Blend, dict[str, Any]]:
    """The blend to keep in place of the recipe's `usual` one, and JSON-able facts about it."""
    rng, best, own = np.random.default_rng([options.seed, 1]), usual, len(ensemble.groups)
    for round_, count in enumerate(_ROUNDS[options.effort]):
        # The first round keeps every kind of network in play, as a blend gains from variety.
        parents = [group.style for group, _ in best]
        parents += [] if round_ else [group.style for group in ensemble.groups]
        vary = _near if round_ else _far
        styles = [vary(parents[at % len(parents)], options, rng) for at in range(count)]
        if styles := _in_time(ensemble, styles, deadline):
            ensemble.add(styles, deadline=deadline)
            best = _elect(ensemble, 1 if options.max_weights else _VOTES)

    before = _losses(ensemble, usual)
    gains = before - _losses(ensemble, best)
    if gains.mean() <= _SURENESS * gains.std() / len(gains) ** 0.5:
        best = usual
    shares = {id(group): share / sum(share for _, share in best) for group, share in best}
    return best, {
        "recipe_loss": float(before.mean()),
        "loss": float(_losses(ensemble, best).mean()),
        "candidates": [
            _settings(group)
            | {"recipe": at < own, "loss": float(ensemble.losses(group.outputs).mean())}
            | {"share": float(shares.get(id(group), 0))}
            for at, group in enumerate(ensemble.groups)
        ],
    }


def _far(style: Style, options: FitOptions, rng: np.random.Generator) -> Style:
    """Anywhere in the ranges that proved useful, and mostly trained for longer."""
    if options.layers is None and not (options.max_weights or style.screened):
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


def _elect(ensemble: Ensemble, votes: int) -> Blend:
    """Each vote goes to the group that most lowers the loss of the average so far."""
    groups, elected = ensemble.groups, Counter[int]()
    total = np.zeros_like(groups[0].outputs)
    for count in range(1, votes + 1):
        losses = [ensemble.losses((total + group.outputs) / count).mean() for group in groups]
        elected[winner := int(np.argmin(losses))] += 1
        total += groups[winner].outputs
    return [(groups[at], count / votes) for at, count in elected.most_common()]


def _losses(ensemble: Ensemble, blend: Blend) -> Array:
    outputs, shares = zip(*((group.outputs, share) for group, share in blend), strict=True)
    return ensemble.losses(np.average(outputs, axis=0, weights=shares))


def _settings(group: Group) -> dict[str, Any]:
    style = group.style
    return {
        "style": "screened" if style.screened else "sharp" if style.sharp else "smooth",
        "activation": style.activation,
        "layers": list(style.layers),
        "epochs": max(run.epochs for run in group.histories),
        "rate": style.rate,
        "decay": style.decay,
        "dropout": style.dropout,
    }
