"""A run's losses by epoch, from its `History` or from a saved model."""

from dataclasses import dataclass

import numpy as np

from clearprop.core.arrays import Array
from clearprop.model import Model
from clearprop.training.history import History


@dataclass(frozen=True)
class Curve:
    loss: Array
    validation_loss: Array
    """Empty if no rows were held out."""
    kept_epochs: int
    """The epoch whose weights the run kept, counted from 1."""

    @property
    def restored_best(self) -> bool:
        return self.kept_epochs < len(self.loss)

    @classmethod
    def of(
        cls, model: Model, member: int, history: History | None = None, key: str = "histories"
    ) -> Curve | None:
        """From `history`, or else from the histories stored in the model."""
        if history is not None:
            if not isinstance(history, History) or not history.loss:
                raise ValueError("history must be what `train` returned.")
            kept = history.kept_epochs or history.epochs
            return cls(np.array(history.loss), np.array(history.validation_loss), kept)
        runs = model.about.get(key, ())
        if member >= len(runs) or not (run := runs[member])["loss"]:
            return None
        kept = len(run["loss"]) if run.get("best_epoch") is None else run["best_epoch"] + 1
        return cls(np.array(run["loss"]), np.array(run.get("validation_loss") or ()), kept)
