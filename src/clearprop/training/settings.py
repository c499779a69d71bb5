"""The keywords of `train`, checked, and turned into the step that a device runs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, get_args

import numpy as np

from clearprop.core.architecture import Architecture
from clearprop.core.checks import require_choice, require_count, require_number
from clearprop.core.device import require_device
from clearprop.core.optimizers import LBFGS, RPROP, Adam, AdamW, Optimizer
from clearprop.core.step import Block, Reduction, Step
from clearprop.training.history import History
from clearprop.training.schedules import SCHEDULES, Schedule

_IMMUTABLE = frozenset([type(None), bool, int, float, str, AdamW, *get_args(Optimizer)])


@dataclass(frozen=True)
class Settings:
    """See `Network.train`, which documents all but `loss_ceiling`, which `Step` does."""

    optimizer: Optimizer | None = None
    epochs: int | None = None
    batch_size: int | None = None
    reduction: Reduction = "mean"
    shuffle: bool = True
    until: float | None = None
    patience: float | None = None
    time_limit: float | None = None
    schedule: str | Schedule = "constant"
    l2: float = 0.0
    dropout: float | Sequence[float] = 0.0
    label_smoothing: float = 0.0
    input_scale: bool = False
    rate_factors: Mapping[str, float] | None = None
    decay_factors: Mapping[str, float] | None = None
    callback: Callable[[History], object] | None = None
    record: bool = False
    progress: bool | None = None
    threads: int | None = None
    device: str = "cpu"
    precision: str = "tf32"
    loss_ceiling: float = math.inf
    _latest: list[tuple[object, Step] | None] = field(
        default_factory=lambda: [None], init=False, repr=False, compare=False
    )

    @staticmethod
    def of(**keywords: Any) -> Settings:
        """The same object for the same plain values, as checking takes longer than a short run."""
        plain = _IMMUTABLE.issuperset(map(type, keywords.values()))
        return _remembered(**keywords) if plain else Settings(**keywords)

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, Optimizer | None):
            raise ValueError(
                f"optimizer must be an optimiser such as Adam(0.001), not {self.optimizer!r}."
            )
        for name in ("epochs", "batch_size", "threads"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
                object.__setattr__(self, name, int(getattr(self, name)))  # NumPy's may overflow.
        for name in ("until", "time_limit"):
            if getattr(self, name) not in (None, math.inf):
                require_number(name, getattr(self, name))
        if self.patience not in (None, math.inf):
            require_count("patience", self.patience)
        if self.reduction != "batch_mean":  # That one is for the scikit-learn estimators alone.
            require_choice("reduction", self.reduction, ("mean", "sum"))
        for name in ("rate_factors", "decay_factors"):
            if not isinstance(getattr(self, name), Mapping | None):
                raise ValueError(f"{name} must be a dict, such as {{'biases': 0.1}}.")
        require_number("l2", self.l2)
        require_number("label_smoothing", self.label_smoothing, below=1)
        if not callable(self.schedule):
            require_choice("schedule", self.schedule, SCHEDULES)
        if not (self.callback is None or callable(self.callback)):
            raise ValueError(f"callback must be a function, not {self.callback!r}.")
        if isinstance(self.optimizer, RPROP | LBFGS) and self.schedule != "constant":
            raise ValueError(f"{type(self.optimizer).__name__} has no rate to schedule.")
        require_device(self.device, self.precision)
        if isinstance(self.optimizer, RPROP | LBFGS) and self.device != "cpu":
            raise ValueError(
                f"{type(self.optimizer).__name__} does not run on a GPU. Use SGD or Adam, or "
                "device='cpu'."
            )

    def optimizer_for(self, architecture: Architecture) -> Optimizer:
        """By default Adam, at a rate that falls with width: its steps add up along a row."""
        return self.optimizer or Adam(min(max(0.3 / max(architecture.sizes), 0.001), 0.03))

    def epochs_for(self, rows: int) -> int:
        """By default small tables get many epochs, and a bound to reach gets many more."""
        usual = min(max(300_000 // rows, 20), 3000)
        return self.epochs or (usual if self.until is None else 30 * usual)

    def step_for(self, architecture: Architecture, rows: int) -> Step:
        """The last step is remembered, for callers who bring the same settings again and again."""
        key, latest = (architecture, rows), self._latest[0]
        if latest is None or latest[0] != key:
            self._latest[0] = latest = key, self._step_for(architecture, rows)
        return latest[1]

    def _step_for(self, architecture: Architecture, rows: int) -> Step:
        optimizer, hidden = self.optimizer_for(architecture), architecture.depth - 1
        batch_size = self.batch_size or (rows if isinstance(optimizer, RPROP | LBFGS) else 32)
        dropout: Any = self.dropout
        rates = tuple(np.ravel(dropout).tolist()) * (1 if np.ndim(dropout) else max(hidden, 1))
        for rate in rates:
            require_number("dropout", rate, below=1)
        if len(rates) != hidden and any(rates):
            raise ValueError(f"dropout={dropout!r} does not suit {hidden} hidden layers.")
        if self.label_smoothing and architecture.loss != "cross_entropy":
            raise ValueError("label_smoothing needs loss='cross_entropy'.")
        if isinstance(optimizer, LBFGS) and (
            batch_size < rows or any(rates) or self.input_scale or self.rate_factors
        ):
            raise ValueError(
                "LBFGS needs one fixed objective: it takes no batch_size, dropout, input_scale "
                "or rate_factors."
            )
        blocks = self._blocks(architecture.depth)
        return Step(
            # Rounded up, so that a stream of short batches of any lengths needs few plans.
            batch_size=min(batch_size, 1 << (rows - 1).bit_length()),
            update=None if isinstance(optimizer, LBFGS) else optimizer.update,
            weights=tuple(blocks[f"weights[{layer}]"] for layer in range(architecture.depth)),
            biases=tuple(blocks[f"biases[{layer}]"] for layer in range(architecture.depth)),
            input_scale=blocks["input_scale"] if self.input_scale else None,
            reduction=self.reduction,
            l2=self.l2,
            dropout=rates if any(rates) else (0.0,) * hidden,
            label_smoothing=self.label_smoothing,
            loss_ceiling=self.loss_ceiling,
        )

    def _blocks(self, depth: int) -> dict[str, Block]:
        """A layer's own factor comes before its kind's. Biases do not decay unless asked to."""
        kinds = {f"{kind}[{i}]": kind for kind in ("weights", "biases") for i in range(depth)}
        kinds["input_scale"] = "input_scale"
        rates, decays = self.rate_factors or {}, {"biases": 0.0, **(self.decay_factors or {})}
        for name, factors in (("rate_factors", rates), ("decay_factors", self.decay_factors or {})):
            for key, factor in factors.items():
                require_choice(f"A key of {name}", key, ["weights", "biases", *kinds])
                require_number(f"{name}[{key!r}]", factor)
        return {
            key: Block(*(each.get(key, each.get(kind, 1.0)) for each in (rates, decays)))
            for key, kind in kinds.items()
        }


_remembered = lru_cache(maxsize=16, typed=True)(Settings)
