"""The random choices after the initial weights, drawn in scikit-learn's order."""

import threading
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from clearprop.core.arrays import Array
from clearprop.estimators.plain import stream_at

_MOST_SHARED = 2**25
"""The row numbers that a search keeps for its fits to share."""


class Draws:
    """One stream of random numbers, which carries on from call to call."""

    _borrowed: Callable[[int, int], Array | None] | None = None
    """While set, the orders come from a search's `Shuffles`, and the stream stands still."""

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

    def orders(self, rows: int, epochs: int, shared: Shuffles | None = None) -> Array:
        """(epochs, rows) int32: an order of range(rows) for each of the next epochs."""
        if rows != self._rows:
            self._catch_up()
            self._rows, self._shuffles, self._order = rows, 0, np.arange(rows)
            self._before_shuffles = self.rng.get_state()
            if shared and isinstance(self.random_state, Integral):
                self._borrowed = shared.following(self._before_shuffles, rows)
        if self._borrowed and (orders := self._borrowed(self._shuffles, epochs)) is not None:
            self._shuffles += epochs
            return orders
        self._catch_up()
        if self._order is None:
            self._order, replay = np.arange(rows), stream_at(self._before_shuffles)
            for _ in range(self._shuffles):
                replay.shuffle(self._order)
        orders = np.empty((epochs, rows), np.int32)
        for epoch in range(epochs):
            self.rng.shuffle(self._order)
            orders[epoch] = self._order
        self._shuffles += epochs
        return orders

    def _catch_up(self) -> None:
        """Draw the orders that were borrowed, which leaves the stream where it would have been."""
        if self._borrowed:
            epochs, self._shuffles, self._borrowed = self._shuffles, 0, None
            for _ in range(epochs):
                self.orders(self._rows, 1)

    def __getstate__(self) -> dict[str, Any]:
        """The order is left out, to be replayed, so that a pickle does not grow with the data."""
        self._catch_up()
        return self.__dict__ | {"_order": None}

    def to_plain(self) -> dict[str, Any]:
        self._catch_up()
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


class Shuffles:
    """The orders of a search's fits. Those whose streams agree would all draw the same ones."""

    def __init__(self, room: int = _MOST_SHARED) -> None:
        self._room, self._lock = room, threading.Lock()
        self._lines: dict[object, tuple[Draws, list[Array]]] = {}

    def following(self, state: Any, rows: int) -> Callable[[int, int], Array | None]:
        """Gives the orders from a stream at `state`, by first epoch and count, while room lasts."""
        key = state[1].tobytes(), state[2], rows
        with self._lock:
            if key not in self._lines:
                self._lines[key] = Draws(stream_at(state)), []
        return partial(self._orders, *self._lines[key], rows)

    def _orders(
        self, draws: Draws, drawn: list[Array], rows: int, first: int, epochs: int
    ) -> Array | None:
        with self._lock:
            if (missing := first + epochs - len(drawn)) > 0:
                if missing * rows > self._room:
                    return None
                self._room -= missing * rows
                drawn.extend(draws.orders(rows, missing))
            return np.array(drawn[first : first + epochs])

    def __reduce__(self) -> tuple[Any, ...]:
        """A fit in another process has nobody to share with."""
        return Shuffles, (0,)
