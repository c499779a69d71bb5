"""Validation splits and shuffles, drawn from the same random numbers as scikit-learn's."""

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

_CACHE_SIZE = 2**25
"""How many row numbers a `ShuffleCache` may hold."""


class Sampler:
    """One stream of random numbers, which continues from one call of `fit` to the next."""

    _cached: Callable[[int, int], Array | None] | None = None
    """While it is set, orders come from a `ShuffleCache`, and `rng` does not advance."""

    def __init__(self, random_state: int | np.random.RandomState | None) -> None:
        self.random_state = random_state
        self.rng: np.random.RandomState = check_random_state(random_state)
        self._before_split: Any = None
        # Each epoch shuffles the last one's order, so it depends on all earlier shuffles.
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

    def orders(self, rows: int, epochs: int, cache: ShuffleCache | None = None) -> Array:
        """(epochs, rows) int32: an order of range(rows) for each of the next epochs."""
        if rows != self._rows:
            self._advance_stream()
            self._rows, self._shuffles, self._order = rows, 0, np.arange(rows)
            self._before_shuffles = self.rng.get_state()
            if cache and isinstance(self.random_state, Integral):
                self._cached = cache.reader(self._before_shuffles, rows)
        if self._cached and (orders := self._cached(self._shuffles, epochs)) is not None:
            self._shuffles += epochs
            return orders
        self._advance_stream()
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

    def _advance_stream(self) -> None:
        """Redraw the orders that came from the cache, to put `rng` where it would have been."""
        if self._cached:
            epochs, self._shuffles, self._cached = self._shuffles, 0, None
            for _ in range(epochs):
                self.orders(self._rows, 1)

    def __getstate__(self) -> dict[str, Any]:
        """The order is left out, to be replayed, so that a pickle does not grow with the data."""
        self._advance_stream()
        return self.__dict__ | {"_order": None}

    def to_plain(self) -> dict[str, Any]:
        self._advance_stream()
        return {
            "stream": self.rng.get_state(),
            "before_split": self._before_split,
            "before_shuffles": self._before_shuffles,
            "rows": self._rows,
            "shuffles": self._shuffles,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], random_state: Any) -> Self:
        sampler = cls(random_state)
        if sampler.rng is not random_state:  # Otherwise it was saved with the parameters.
            sampler.rng = stream_at(plain["stream"])
        sampler._before_split = plain["before_split"]
        sampler._before_shuffles = plain["before_shuffles"]
        sampler._rows, sampler._shuffles = plain["rows"], plain["shuffles"]
        return sampler


class ShuffleCache:
    """Row orders for a search's fits, drawn once for all those whose streams are the same."""

    def __init__(self, capacity: int = _CACHE_SIZE) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._streams: dict[object, tuple[Sampler, list[Array]]] = {}

    def reader(self, state: Any, rows: int) -> Callable[[int, int], Array | None]:
        """A function from (first epoch, epochs) to their orders, or None if the cache is full."""
        key = state[1].tobytes(), state[2], rows
        with self._lock:
            if key not in self._streams:
                self._streams[key] = Sampler(stream_at(state)), []
        return partial(self._orders, *self._streams[key], rows)

    def _orders(
        self, sampler: Sampler, drawn: list[Array], rows: int, first: int, epochs: int
    ) -> Array | None:
        with self._lock:
            if (missing := first + epochs - len(drawn)) > 0:
                if missing * rows > self._capacity:
                    return None
                self._capacity -= missing * rows
                drawn.extend(sampler.orders(rows, missing))
            return np.array(drawn[first : first + epochs])

    def __reduce__(self) -> tuple[Any, ...]:
        """A fit in another process has no other fits to share with."""
        return ShuffleCache, (0,)
