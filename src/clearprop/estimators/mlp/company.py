"""What a fit shares with the other fits of a search, whatever estimators are wrapped around it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from clearprop.estimators.mlp.draws import Shuffles
from clearprop.training.loop import Report


class Company(NamedTuple):
    report: Report
    """Follows the fit, and may cancel it."""
    shuffles: Shuffles
    once: Callable[[object, Callable[[], Any]], Any] | None
    """Given a key and a way to make a value, the value that the fold's first fit made."""


COMPANY: ContextVar[Company | None] = ContextVar("company", default=None)
