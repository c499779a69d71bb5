"""Checks of single settings, with messages that name the setting."""

import math
from collections.abc import Collection
from numbers import Integral, Real


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_number(
    name: str, value: object, *, positive: bool = False, below: float = math.inf
) -> None:
    """Require 0 <= value < below, or 0 < value if `positive`."""
    if not isinstance(value, Real) or not 0 <= float(value) < below or (positive and value == 0):
        low = "above 0" if positive else "of at least 0"
        high = f" and below {below:g}" if below < math.inf else ""
        raise ValueError(f"{name} must be a finite number {low}{high}, not {value!r}.")
