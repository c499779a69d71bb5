"""The contract between the training loop and a device: run these steps on these rows."""

import re
from collections.abc import Callable
from typing import NamedTuple, Protocol

from clearprop.core.arrays import Array
from clearprop.core.checks import require_choice
from clearprop.core.dataset import Dataset

PRECISIONS = ("tf32", "full")
"""Of a GPU's float32 products. TF32 keeps 10 bits of their factors, and adds in float32."""


class Epochs(NamedTuple):
    """Epochs over a dataset's rows, for which the device makes the orders."""

    numbers: range
    seed: int | None
    """With an epoch's number it fixes the order. None leaves the rows as they are."""


class Trainer(Protocol):
    """Takes one kind of `Step` on one network's parameters and memory, in place."""

    rows_per_slice: int
    """How many rows are worth a call of `run`, where epochs are short."""

    def run(
        self,
        data: Dataset,
        orders: Array | Epochs,
        rates: Array,
        seed: int,
        bound: float,
        between: Callable[[int], None],
    ) -> Array:
        """Run epochs, and return (epochs run, 2): each one's sums of losses and of penalties.

        Args:
            orders: As an array, the (epochs, rows) int32 row numbers.
            rates: float64, with one rate or one for each step.
            seed: For dropout.
            bound: It stops after an epoch whose sum of losses is at most this, or is not finite.
            between: Gets the rows done so far in a long epoch, and may raise.
        """

    def evaluator(self, data: Dataset) -> Callable[[], float]:
        """A function that measures the summed, weighted loss on `data`, without dropout."""


def require_device(device: object, precision: object) -> None:
    if device != "cpu" and not (isinstance(device, str) and re.fullmatch(r"cuda(:\d+)?", device)):
        raise ValueError(f"device must be 'cpu', 'cuda' or one like 'cuda:1', not {device!r}.")
    require_choice("precision", precision, PRECISIONS)
