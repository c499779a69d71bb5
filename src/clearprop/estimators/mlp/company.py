"""What a fit shares with the other fits of a search, whatever estimators are wrapped around it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from clearprop.core.arrays import Array
from clearprop.estimators.mlp.draws import Shuffles
from clearprop.training.loop import Report


class Company(NamedTuple):
    report: Report
    """Follows the fit, and may cancel it."""
    shuffles: Shuffles
    inputs: Callable[[Any, Array], Array] | None
    """Given an MLP and its checked X, an equal array that other fits may also be reading."""


COMPANY: ContextVar[Company | None] = ContextVar("company", default=None)
