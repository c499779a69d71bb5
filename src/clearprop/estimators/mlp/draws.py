"""The random choices after the initial weights, drawn in scikit-learn's order."""

from typing import Any, Self

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from clearprop.core.arrays import Array
from clearprop.estimators.plain import stream_at


class Draws:
    """One stream of random numbers, which carries on from call to call."""

    def __init__(self, random_state: int | np.random.RandomState | None) -> None:
        self.random_state = random_state
        self.rng: np.random.RandomState = check_random_state(random_state)
        self._before_split: Any = None
        # Each epoch shuffles the last one's order, so the order is a matter of all the shuffles.
        self._order: Array | None = None
        self._before_shuffles: Any = None
        self._rows = self._shuffles = 0

    def split(self, rows: int, share: float, strata: Array | None) -> tuple[Array, Array]:
        """The numbers of the rows to train on, and to hold out. Later calls hold out the same."""
        if self._before_split is None:
            rng, self._before_split = self.rng, self.rng.get_state()
        else:
            rng = stream_at(self._before_split)
        kept, held = train_test_split(
            np.arange(rows), test_size=share, random_state=rng, stratify=strata
        )
        if len(held) < 2:
            raise ValueError(
                f"The validation set is too small: validation_fraction={share} leaves it one of "
                f"the {rows} rows. Raise it, or give more rows."
            )
        return kept, held

    def orders(self, rows: int, epochs: int) -> Array:
        """(epochs, rows) int32: an order of range(rows) for each of the next epochs."""
        if rows != self._rows:
            self._rows, self._shuffles, self._order = rows, 0, np.arange(rows)
            self._before_shuffles = self.rng.get_state()
        elif self._order is None:
            self._order, replay = np.arange(rows), stream_at(self._before_shuffles)
            for _ in range(self._shuffles):
                replay.shuffle(self._order)
        orders = np.empty((epochs, rows), np.int32)
        for epoch in range(epochs):
            self.rng.shuffle(self._order)
            orders[epoch] = self._order
        self._shuffles += epochs
        return orders

    def __getstate__(self) -> dict[str, Any]:
        """The order is left out, to be replayed, so that a pickle does not grow with the data."""
        return self.__dict__ | {"_order": None}

    def to_plain(self) -> dict[str, Any]:
        return {
            "stream": self.rng.get_state(),
            "before_split": self._before_split,
            "before_shuffles": self._before_shuffles,
            "rows": self._rows,
            "shuffles": self._shuffles,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], random_state: Any) -> Self:
        draws = cls(random_state)
        if draws.rng is not random_state:  # A stream that is a parameter was saved as one.
            draws.rng = stream_at(plain["stream"])
        draws._before_split = plain["before_split"]
        draws._before_shuffles = plain["before_shuffles"]
        draws._rows, draws._shuffles = plain["rows"], plain["shuffles"]
        return draws
