"""The parts of one table, and what needs them all: a sample, a pass in order, or the whole."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from clearprop.tables.cells import Cells, NoRowsError, added_events
from clearprop.tables.formats.blocks import stack
from clearprop.tables.parts.part import Part
from clearprop.tables.parts.scratch import Scratch
from clearprop.tables.parts.sizes import large_bytes
from clearprop.tables.survey import Survey


class Sample(NamedTuple):
    cells: Cells
    """In the table's order."""
    rows: int
    """In the whole table. A text file's empty lines and repeated headers count too."""


class Parts:
    """A table's parts, in order. Any temporary files last as long as this object."""

    def __init__(self, parts: Sequence[Part], size: int, scratch: Scratch) -> None:
        self._scratch = scratch
        self.size = size
        """In bytes, as `sizes.py` counts them."""
        first = next((cells for part in parts if (cells := part.read()).frame.height), None)
        if first is None:
            raise NoRowsError("the table has no rows of data")
        self.columns = tuple(first.frame.columns)
        self.options = first.options
        self.header = replace(first, frame=first.frame.clear(), events={})
        """Cells of no rows, in which to look for columns."""
        self._parts = [replace(part, columns=self.columns) for part in parts]
        self._decimal = first.decimal

    def __len__(self) -> int:
        return len(self._parts)

    def __iter__(self) -> Iterator[Part]:
        return iter(self._parts)

    def __getitem__(self, at: int) -> Part:
        return self._parts[at]

    @property
    def large(self) -> bool:
        return self.size > large_bytes()

    def cells(self) -> Iterator[Cells]:
        """The cells of each part that has any. They `convert` as the whole table's would."""
        survey = Survey(lambda: (cells.frame for cells in self._filled()), self._decimal)
        first_row = 0
        for cells in self._filled():
            yield replace(cells, survey=survey, first_row=first_row)
            first_row += cells.frame.height

    def whole(self) -> Cells:
        return self.joined(self._filled())

    def sample(self, rows: int, seed: int = 0) -> Sample:
        """So many rows, or all if there are no more. Every row has the same chance.

        Each row has a random rank, and the lowest are kept. A part is asked only for the share of
        its rows that can still be among them, so most of a text file is never parsed.
        """
        random, share, total = np.random.default_rng(seed), 1.0, 0
        held, ranks = [], []
        for at, part in enumerate(self, 1):
            cells, among = part.draw(share, random)
            total += among
            held.append(cells)
            ranks.append(share * random.random(cells.frame.height))
            every = np.concatenate(ranks)
            if len(every) > (rows if at == len(self) else 1.25 * rows):
                share = np.partition(every, rows)[rows]
                cells = self.joined(held)
                frame = cells.frame.filter(every < share).rechunk()
                held, ranks = [replace(cells, frame=_copied(frame))], [every[every < share]]
        return Sample(self.joined(held), total)

    def _filled(self) -> Iterator[Cells]:
        """The cells of the parts that have rows. The others' events go to a neighbour."""
        parts = map(Part.read, self)
        held = next(parts)
        for cells in parts:
            if held.frame.height and cells.frame.height:
                yield held
                held = cells
            else:
                filled = held if held.frame.height else cells
                held = replace(filled, events=added_events(held.events, cells.events))
        yield held

    def joined(self, parts: Iterable[Cells]) -> Cells:
        """Some parts' cells as one table. A column that is text in any is text in all."""
        first, *others = parts
        events = first.events
        for cells in others:
            events = added_events(events, cells.events)
        try:
            frame = stack([cells.frame for cells in (first, *others)])
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"a column's type differs between the parts: {cause}") from error
        return replace(first, frame=frame, options=self.options, events=events, is_part=False)


def _copied(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with text of its own. Chosen cells would keep all their part's text in memory."""
    return frame.with_columns(pl.col(pl.String) + "")
