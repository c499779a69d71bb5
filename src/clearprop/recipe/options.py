"""What a user may choose about fitting a table, and the limits on a table's size."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from clearprop.core.arrays import Array
from clearprop.core.checks import require_choice, require_count, require_number
from clearprop.core.device import require_device

EFFORTS = ("low", "medium", "high")
MAX_CLASSES = 10_000
MAX_TARGETS = 10_000
MAX_WEIGHTS = 500_000_000
"""In all of a model's networks together."""


class Journal(Protocol):
    """Where a fit notes the work that it has done, and finds that of an interrupted one."""

    def get(self, name: str) -> dict[str, Array] | None: ...

    def put(self, name: str, arrays: Mapping[str, Array]) -> None: ...


@dataclass(frozen=True)
class FitOptions:
    effort: str = "medium"
    """Trades time for accuracy."""
    time_limit: float | None = None
    """Seconds. Training is shortened to fit, so the result then depends on the machine."""
    layers: tuple[int, ...] | None = None
    """The hidden layers' sizes, in place of the recipe's."""
    epochs: int | None = None
    max_weights: int | None = None
    """Train the best model with at most this many weights and biases in all."""
    tune: bool = False
    """Also try other settings, and keep those that do better on held-out rows."""
    seed: int = 0
    threads: int | None = None
    progress: bool | None = None
    """Show a bar. By default only on long runs at a terminal."""
    device: str = "cpu"
    precision: str = "tf32"
    journal: Journal | None = None

    def __post_init__(self) -> None:
        require_choice("effort", self.effort, EFFORTS)
        if self.tune not in (False, True):
            raise ValueError(f"tune must be True or False, not {self.tune!r}.")
        require_device(self.device, self.precision)
        require_count("seed", self.seed, least=0)
        if self.time_limit is not None:
            require_number("time_limit", self.time_limit, positive=True)
        for name in ("epochs", "max_weights", "threads"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        for size in self.layers or ():
            require_count("A layer's size", size)

    @property
    def decisive(self) -> dict[str, object]:
        """The options on which the model depends."""
        names = "effort", "time_limit", "layers", "epochs", "tune", "seed", "device", "precision"
        return {name: getattr(self, name) for name in names} | {"compact": bool(self.max_weights)}
