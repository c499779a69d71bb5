"""What a user may choose about fitting a table, and the limits on a table's size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, Protocol

from clearprop.core.arrays import Array
from clearprop.core.checks import require_choice, require_count, require_number
from clearprop.core.device import require_device
from clearprop.core.messages import InputError, Option
from clearprop.model import Label, Task

if TYPE_CHECKING:
    from clearprop.columns.schema import Kind

EFFORTS = ("low", "medium", "high")
MAX_CLASSES = 10_000
MAX_TARGETS = 10_000
MAX_WEIGHTS = 500_000_000
"""In all of a model's networks together."""

type ClassWeight = str | Mapping[Any, float] | None


class Checkpointer(Protocol):
    """Stores a fit's finished work, and returns that of an interrupted fit."""

    def require(self, facts: Mapping[str, object]) -> None: ...

    def get(self, name: str) -> dict[str, Array] | None: ...

    def put(self, name: str, arrays: Mapping[str, Array]) -> None: ...


@dataclass(frozen=True)
class TargetOptions:
    columns: Sequence[str]
    task: Task | None = None
    """By default it is chosen from the cells."""
    exact: bool = False
    """Whether labels are the cells just as they are. Otherwise, "Yes" and " yes" are one label."""
    labels: tuple[Label, ...] = ()
    """If given, the cells are exact indices into these."""
    names: tuple[str, ...] | None = None
    """What the model calls its targets, if not by the columns' names."""

    def __post_init__(self) -> None:
        if (count := len(self.columns)) > MAX_TARGETS:
            raise ValueError(f"there are {count:,} targets; the limit is {MAX_TARGETS:,}")


@dataclass(frozen=True)
class Roles:
    """What the columns are for, by their exact names. All the others are inputs."""

    target: TargetOptions
    weight: str | None = None
    group: str | None = None
    """It is not an input, because the score is for groups that the model has never seen."""
    time: str | None = None
    """It is an input too, unless it is dropped."""
    drop: Sequence[str] = ()
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    hidden: Sequence[str] = ()
    """Columns that later tables will not have, so they are not among the model's `input_names`."""

    @property
    def not_inputs(self) -> set[str | None]:
        return {*self.target.columns, self.weight, self.group, *self.drop, *self.hidden}


@dataclass(frozen=True)
class FitOptions:
    """`TableClassifier` describes them."""

    effort: str = "medium"
    time_limit: float | None = None
    layers: tuple[int, ...] | None = None
    epochs: int | None = None
    max_weights: int | None = None
    """The most weights and biases that the student may have."""
    ensemble: bool = False
    tune: bool = False
    holdout: float | Literal["auto"] = 0
    needs_score: bool = False
    """Whether to refuse a table of which no row is held out, as a report must."""
    refit: bool | None = None
    class_weight: ClassWeight = None
    seed: int = 0
    device: str = "cpu"
    precision: str = "tf32"
    threads: int | None = None
    progress: bool | None = None
    checkpoint: Checkpointer | None = None

    def __post_init__(self) -> None:
        require_choice("effort", self.effort, EFFORTS)
        for name in "tune", "ensemble":
            if getattr(self, name) not in (False, True):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if self.ensemble and self.max_weights:
            one, many = Option("compact"), Option("ensemble")
            raise InputError(t"{one} gives one small network and {many} many; choose one of them")
        require_device(self.device, self.precision)
        require_count("seed", self.seed, least=0)
        if self.holdout != "auto":
            require_number("holdout", self.holdout, below=1)
        if self.time_limit is not None:
            require_number("time_limit", self.time_limit, positive=True)
        for name in ("epochs", "max_weights", "threads"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        for size in self.layers or ():
            require_count("A layer's size", size)
        if isinstance(self.class_weight, Mapping):
            for factor in self.class_weight.values():
                require_number("Each class_weight", factor)
        elif self.class_weight is not None:
            require_choice("class_weight, unless it is a dict,", self.class_weight, ["balanced"])

    def shaping_the_model(self) -> dict[str, object]:
        """The options that the model depends on, by the names that users know."""
        others = "max_weights", "needs_score", "threads", "progress", "checkpoint"
        names = [each.name for each in fields(self) if each.name not in others]
        return {name: getattr(self, name) for name in names} | {"compact": bool(self.max_weights)}
