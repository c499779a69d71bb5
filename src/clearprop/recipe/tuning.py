"""Tries other settings around the recipe's, and keeps those that held-out rows vouch for.

Picking the single best of many candidates would mostly pick luck. So the winners join the recipe's
own styles in a small blend, which replaces the recipe's only if its gain stands out from the noise.
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from clearprop.core.arrays import Array
from clearprop.recipe.ensemble import Blend, Ensemble, Group
from clearprop.recipe.options import FitOptions
from clearprop.recipe.styles import Style

_ROUNDS = {"low": (8,), "medium": (12, 6), "high": (24, 12)}
"""The candidates in each round."""
_MOST_STYLES = 4
"""As many as the recipe itself may keep."""
_SURENESS = 1.0
"""The standard errors by which a gain must stand out."""


def tune(
    ensemble: Ensemble, usual: Blend, options: FitOptions, deadline: float | None
) -> tuple[Blend, dict[str, Any]]:
    """The blend to keep in place of the recipe's `usual` one, and JSON-able facts about it."""
    rng, best = np.random.default_rng([options.seed, 1]), usual
    own = len(ensemble.groups)
    for count in _ROUNDS[options.effort]:
        parents = rng.choice(len(best), count, p=_unit([share for _, share in best]))
        styles = [_varied(best[at][0].style, options, rng) for at in parents]
        while styles and deadline and time.monotonic() + 1.2 * ensemble.seconds(styles) > deadline:
            del styles[len(styles) // 2 :]
        if styles:
            ensemble.add(styles, deadline=deadline)
            best = _select(ensemble, 1 if options.max_weights else _MOST_STYLES)

    gains = _losses(ensemble, usual) - _losses(ensemble, best)
    if gains.mean() <= _SURENESS * gains.std() / len(gains) ** 0.5:
        best = usual
    shares = {id(group): share / sum(share for _, share in best) for group, share in best}
    return best, {
        "recipe_loss": float(_losses(ensemble, usual).mean()),
        "loss": float(_losses(ensemble, best).mean()),
        "candidates": [
            _settings(group)
            | {"recipe": at < own, "loss": float(ensemble.losses(group.outputs).mean())}
            | {"share": float(shares.get(id(group), 0))}
            for at, group in enumerate(ensemble.groups)
        ],
    }


def _varied(style: Style, options: FitOptions, rng: np.random.Generator) -> Style:
    def scaled(value: float, most: float) -> float:
        return float(f"{value * most ** rng.uniform(-1, 1):.2g}")

    style = replace(
        style,
        rate=scaled(style.rate, 2.5),
        decay=scaled(style.decay, 5),
        dropout=float(rng.choice([0, 0.05, 0.15])),
        epochs=scaled(style.epochs, 2),
    )
    if options.layers is None and not options.max_weights:
        style = replace(style, layers=(int(rng.choice([96, 192])),) * 3)
    return style


def _select(ensemble: Ensemble, most: int) -> Blend:
    best: Blend = []
    for _ in range(most):
        kept = [group for group, _ in best]
        blends = [
            list(zip([*kept, group], ensemble.shares([*kept, group]), strict=True))
            for group in ensemble.groups
            if not any(group is each for each in kept)
        ]
        best = min(blends, key=lambda blend: _losses(ensemble, blend).mean(), default=best)
    return best


def _unit(shares: list[float]) -> Array:
    return np.asarray(np.divide(shares, sum(shares)))


def _losses(ensemble: Ensemble, blend: Blend) -> Array:
    shares = _unit([share for _, share in blend])
    return ensemble.losses(np.einsum("s,sro->ro", shares, [group.outputs for group, _ in blend]))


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
