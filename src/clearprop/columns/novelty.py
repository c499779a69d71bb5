"""Notices the columns of a later table that are mostly unlike those of training."""

from collections.abc import Sequence

import numpy as np

from clearprop.columns.encoder import Encoder, Signal
from clearprop.core.arrays import Array
from clearprop.core.messages import Note

MANY = 10
"""So many cells of a column cannot all be strays, gaps or new by chance."""
_SAMPLE = 2000


class Novelty:
    """Counts over all of a table's partitions, and then warns."""

    def __init__(self) -> None:
        self._counts: dict[str, tuple[Signal, Array]] = {}

    def add(self, encoder: Encoder, signals: Sequence[Array]) -> None:
        """`signals` has the (rows,) numbers of each of the encoder's signals."""
        pairs = zip(encoder.signals, signals, strict=True)
        # A category's last signal has the most keys.
        telling = {s.column: (s, each) for s, each in pairs if s.part in ("value", "lookup")}
        for at, (signal, numbers) in telling.items():
            sample, name = numbers[:: len(numbers) // _SAMPLE + 1], encoder.columns[at].name
            if not (filled := np.count_nonzero(sample == sample)):
                filled = np.count_nonzero((sample := numbers) == numbers)
            counts = np.array([len(sample), filled, np.count_nonzero(signal.unusual(sample))])
            self._counts[name] = signal, counts + self._counts.get(name, (signal, 0))[1]

    def report(self) -> None:
        for name, (signal, (rows, filled, unusual)) in self._counts.items():
            if rows >= MANY and not filled:
                Note(f"column {name!r} has no value in any row", name).warn()
            elif filled >= MANY and unusual >= filled * (1 + signal.unusual_share) / 2:
                what = "categories that the model does not know"
                if signal.part == "value":
                    what = "far outside the range of training; is it in another unit?"
                Note(f"{unusual / filled:.0%} of column {name!r} is {what}", name).warn()
