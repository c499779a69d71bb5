"""Turns signals into `LookupRows`, in compiled code."""

from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from clearprop.core.arrays import Array, as_numbers, require_memory
from clearprop.core.features import Features
from clearprop.core.lookup import LookupLayout, LookupRows
from clearprop.cpu import native
from clearprop.cpu.program import address, packed
from clearprop.cpu.records import NUMBER_KINDS, Number
from clearprop.cpu.target import current_target

type Signals = Array | Sequence[Array]
"""(signals, rows) numbers, or a (rows,) array for each signal. NaN is missing."""

_CELLS_A_CALL = 2**22
"""A few milliseconds' worth, after which Ctrl-C is heard."""


class Encoding:
    """How each number of a row is made, given each signal's (centre, scale, groups of features)."""

    def __init__(self, signals: Iterable[tuple[float, float, Sequence[Features]]]) -> None:
        self._given = list(signals)
        plain, categories, ramps, width = [], [], [], 0
        for signal, (centre, scale, groups) in enumerate(self._given):
            for group in groups:
                pairs = list(zip(group.starts, group.slopes or repeat(0.0), strict=False))
                if group.are_categories:
                    categories.append((width, signal, "category", [(centre, scale), *pairs]))
                elif group.are_steps:
                    ramps.append((width, signal, "position", [(centre, scale), *pairs]))
                else:
                    for at, pair in enumerate(pairs, width):
                        plain.append((at, signal, group.formula, [(centre, scale), pair]))
                width += len(pairs)
        firsts, sources, kinds, constants = zip(*plain, *categories, *ramps, strict=True)
        counts = tuple(len(each) - 1 for each in constants)
        ends = len(plain), len(plain) + len(categories)
        self.layout = LookupLayout(ends[0], counts[ends[0] : ends[1]], counts[ends[1] :])
        self.order = np.r_[*(first + np.arange(n) for first, n in zip(firsts, counts, strict=True))]
        """(inputs,): for each of the layout's inputs, its place among the signals' features."""
        self._constants = [np.array(each, np.float64) for each in constants]
        fields = sources, map(NUMBER_KINDS.index, kinds), counts, map(address, self._constants)
        self._numbers = packed(map(Number, *fields, strict=True))
        self._encode = native.function("encoding.encode", current_target("float64"), 6)

    def __reduce__(self) -> tuple[object, ...]:
        return Encoding, (self._given,)

    def rows(self, signals: Signals, start: int = 0, stop: int | None = None) -> LookupRows:
        """In float32, for the signals' rows from `start` to `stop`."""
        arrays = [as_numbers(each, "A signal", np.float64) for each in signals]
        if len(arrays) != len(self._given) or {each.shape for each in arrays} != {
            (arrays[0].size,)
        }:
            raise ValueError(f"Expected {len(self._given)} signals, each of shape (rows,).")
        rows, count = range(len(arrays[0]))[start:stop], self.layout.numbers
        require_memory(4 * len(rows) * count, "The encoded table")
        numbers, step = np.empty((len(rows), count), np.float32), _CELLS_A_CALL // count + 1
        addresses = np.array([address(each) for each in arrays], np.int64)
        for done in range(0, len(rows), step):
            into = numbers[done : done + step]
            places = address(self._numbers), address(addresses), address(into)
            self._encode(*places, count, rows.start + done, len(into))
        return LookupRows(numbers, self.layout)


class RowEncoding:
    """Fills `numbers`, (1, layout.numbers), from `signals`, (signals,), with the least Python."""

    def __init__(self, encoding: Encoding) -> None:
        self.signals, count = np.zeros(len(encoding._given)), encoding.layout.numbers
        self.numbers = np.zeros((1, count), np.float32)
        self._addresses = address(self.signals) + 8 * np.arange(len(self.signals))
        places = map(address, (encoding._numbers, self._addresses, self.numbers))
        self._encoding, self._arguments = encoding, (*places, count, 0, 1)

    def __call__(self) -> None:
        self._encoding._encode(*self._arguments)
