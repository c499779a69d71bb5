"""What happened in a training run."""

from dataclasses import dataclass, field
from typing import Literal

from clearprop.training.replay import Replay

Stop = Literal["epochs", "until", "patience", "callback", "time_limit", "converged"]


class DivergenceError(ValueError):
    """The loss or the weights stopped being finite."""


@dataclass
class History:
    """What `train` returns: the losses by epoch, and how the run ended."""

    loss: list[float] = field(default_factory=list)
    """The loss met during each epoch, each batch taken before its update. It has no penalty."""
    penalty: list[float] = field(default_factory=list)
    """The L2 penalty met during each epoch."""
    validation_loss: list[float] = field(default_factory=list)
    """The loss on the validation rows after each epoch."""
    best_epoch: int | None = None
    """The index of the lowest validation loss."""
    stopped: Stop | None = None
    """Why training ended: the setting that ended it, or "converged". None while it runs."""
    seconds: float = 0.0
    stalled: bool = False
    """Whether L-BFGS counts as converged only because its line search found no lower loss."""
    kept_epochs: int = 0
    """The epochs behind the weights that the run left: fewer than `epochs` if it went back."""
    replay: Replay | None = None
    """Snapshots of the weights, if the run was recorded."""

    @property
    def epochs(self) -> int:
        return len(self.loss)

    def __repr__(self) -> str:
        last = f", loss={self.loss[-1]:.6g}" if self.loss else ""
        return f"History(epochs={self.epochs}{last}, stopped={self.stopped!r})"
