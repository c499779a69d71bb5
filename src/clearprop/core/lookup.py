"""Rows that hold one number for each group of one-hot inputs, and for each group of ramps.

The number of a one-hot group says which of its inputs is 1, counting from 1, or is 0 for none. The
number of a group of ramps is a *position*: 2.25 means that two are full, the third is a quarter of
the way up, and the rest are empty. A first layer can look up its weights by these numbers, so the
matrix of all inputs need never exist.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clearprop.core.arrays import Array, as_numbers, require_memory
from clearprop.core.features import FORMULAS, RAMP_HEIGHT

_BLOCK_CELLS = 2**18
"""Inputs that `dense` makes at once, which stay in the cache."""


@dataclass(frozen=True)
class LookupLayout:
    """A row's numbers, and the inputs that they stand for, both come in the order of the fields."""

    plain: int
    """Numbers that are inputs as they are."""
    categories: tuple[int, ...] = ()
    ramps: tuple[int, ...] = ()
    """The inputs in each group."""
    spare: int = 0
    """Numbers that stand for no input."""
    height: float = RAMP_HEIGHT
    """A ramp's input goes from minus half of this to plus half."""

    @property
    def groups(self) -> tuple[int, ...]:
        return self.categories + self.ramps

    @property
    def numbers(self) -> int:
        return self.plain + len(self.groups) + self.spare

    @property
    def inputs(self) -> int:
        return self.plain + sum(self.groups)


@dataclass(frozen=True, eq=False)
class LookupRows:
    """Stands for the matrix that `dense` returns."""

    numbers: Array
    """(rows, layout.numbers)."""
    layout: LookupLayout

    def __post_init__(self) -> None:
        numbers, count = as_numbers(self.numbers, "numbers"), self.layout.numbers
        if numbers.shape[1:] != (count,):
            raise ValueError(f"numbers must have shape (rows, {count}), not {numbers.shape}.")
        object.__setattr__(self, "numbers", numbers)

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, inputs)."""
        return len(self.numbers), self.layout.inputs

    def __sizeof__(self) -> int:
        return int(self.numbers.nbytes)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | Array) -> LookupRows:
        return LookupRows(self.numbers[rows], self.layout)

    def __reduce__(self) -> tuple[Any, ...]:
        return LookupRows, (self.numbers, self.layout)  # An array off a socket may be unaligned.

    def dense(self, columns: Array | slice = slice(None)) -> Array:
        """The (rows, inputs) matrix, or those `columns` of it."""
        layout, dtype = self.layout, self.numbers.dtype
        counts = np.array([1] * layout.plain + [*layout.groups])
        places = np.repeat(np.arange(len(counts)), counts)
        starts = (np.arange(len(places)) - (counts.cumsum() - counts)[places]).astype(dtype)
        places, starts = places[columns], starts[columns, None]
        ramps = places >= layout.plain + len(layout.categories)
        hot, factor = (places >= layout.plain) & ~ramps, layout.height / RAMP_HEIGHT
        require_memory(len(self) * len(places) * dtype.itemsize, "The encoded table")
        out = np.empty((len(self), len(places)), dtype)
        step = max(_BLOCK_CELLS // len(places), 64) | 1  # A power of two would transpose slowly.
        for first in range(0, len(self), step):
            block = self.numbers[first : first + step].T[places]  # So that NumPy's loops are long.
            block[hot] = FORMULAS["one_hot"](x=block[hot], start=starts[hot] + 1)
            block[ramps] = factor * FORMULAS["ramps"](x=block[ramps], start=starts[ramps], slope=1)
            out[first : first + step] = block.T
        return out
