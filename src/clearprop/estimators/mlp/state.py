"""What a fit keeps for the next call, and what it gets from a search that it is part of."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from clearprop.estimators.mlp.sampling import Sampler, ShuffleCache
from clearprop.training.loop import Report


@dataclass
class SolverState:
    """With the optimiser's memory, this lets the next call continue exactly."""

    sampler: Sampler
    stale: int = 0
    """Epochs in a row that have not improved by `tol`."""
    lowered: tuple[float, float] | None = None
    """A `learning_rate_init`, and what the adaptive schedule has lowered it to."""
    converged: bool = False

    def to_plain(self) -> dict[str, Any]:
        """As model files hold it."""
        fields = {name: getattr(self, name) for name in ("stale", "lowered", "converged")}
        return {"draws": self.sampler.to_plain(), **fields}

    @classmethod
    def from_plain(cls, plain: dict[str, Any], random_state: Any) -> SolverState:
        sampler = Sampler.from_plain(plain["draws"], random_state)
        return cls(sampler, plain["stale"], plain["lowered"], plain["converged"])


class SearchContext(NamedTuple):
    report: Report | None = None
    """Is told the fit's progress, and may cancel it."""
    shuffles: ShuffleCache | None = None


SEARCH = ContextVar("search", default=SearchContext())  # noqa: B039 (It is immutable.)
"""A context variable reaches an MLP through any estimators that are wrapped around it."""
