"""The parts of one table, and what needs them all: a pass in order, or the whole."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from clearprop.io.cells import Cells, NoRowsError, added_events
from clearprop.io.formats.blocks import stack
from clearprop.io.names import listed
from clearprop.io.partitions.part import Part
from clearprop.io.partitions.scratch import Scratch
from clearprop.io.partitions.sizes import large_bytes
from clearprop.io.survey import Survey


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
        frame = _stacked([cells.frame for cells in (first, *others)])
        return replace(first, frame=frame, options=self.options, events=events, is_part=False)


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    try:
        return stack(frames)
    except pl.exceptions.PolarsError as error:
        names = frames[0].columns
        for name in names if len(names) > 1 else ():  # Polars does not say which it was.
            _stacked([frame[[name]] for frame in frames])
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"the type of {listed(names)} differs between the parts: {cause}"
        ) from None
