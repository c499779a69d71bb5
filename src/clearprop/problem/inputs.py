"""From a table's cells to the columns that a model learns from, or needs."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl

from clearprop.columns.inference import infer_columns
from clearprop.columns.reader import ColumnReader
from clearprop.columns.schema import Column, Kind
from clearprop.core.arrays import Array
from clearprop.io.cells import Cells
from clearprop.io.names import is_unnamed, listed
from clearprop.io.table import Table
from clearprop.model import Model


class Tally(ColumnReader):
    """Also counts the rows that have no target."""

    rows = answered = 0

    def note_answers(self, known: Array) -> None:
        self.rows += len(known)
        self.answered += int(known.sum())

    def add(self, other: Tally) -> None:
        super().add(other)
        self.rows, self.answered = self.rows + other.rows, self.answered + other.answered

    def report(self) -> None:
        super().report()
        if self.rows and not self.answered:
            raise ValueError("no row has a target: all are missing or NaN")
        if missing := self.rows - self.answered:
            warnings.warn(f"rows without a target, left out: {missing:,}", stacklevel=2)


@contextmanager
def tallying(tally: Tally | None = None, table: Table | None = None) -> Iterator[Tally]:
    """The caller's tally, which the caller reports, or else one that reports after the block."""
    own = tally or Tally(table)
    yield own
    if tally is None:
        own.report()


def infer(cells: Cells, name: str | int, kind: Kind | None = None) -> Column:
    return infer_columns(cells, [name], {cells.series(name).name: kind} if kind else {})[0]


def training_columns(
    cells: Cells,
    without: Collection[str | None],
    kinds: Mapping[str | int, Kind],
    tally: Tally | None = None,
) -> tuple[list[Column], list[pl.Series]]:
    """Each column that is not in `without`, and its values. `kinds` overrides their kinds."""
    chosen = {cells.series(name).name: kind for name, kind in kinds.items()}
    names = [name for name in cells.frame.columns if name not in without]
    columns = infer_columns(cells, names, chosen)
    return columns, [values_of(cells, column, tally) for column in columns]


def model_columns(model: Model, cells: Cells, tally: Tally | None = None) -> list[pl.Series]:
    """The columns that `model` takes, in its order, each read as it was in training.

    They are found by name, or by position where the table or the model has no names. Cells that
    cannot be read count as missing, with a warning.
    """
    with tallying(tally, Table.of(cells)) as tally:
        cells = named_for(model, cells)
        if encoder := model.encoder:
            return tally.read_inputs(cells, encoder)
        names = model.input_names or cells.frame.columns[: _width(model)]
        columns = [tally.read(cells, Column(name, "number")) for name in names]
    for values in columns:
        if values.has_nulls():
            row = cells.first_row + values.is_null().arg_true()[0] + 1
            raise ValueError(
                f"column {values.name!r} has no number in row {row}"
                ", and only a table model takes missing values"
            )
    return columns


def model_outputs(
    model: Model, cells: Cells, threads: int | None = None, tally: Tally | None = None
) -> Array:
    """`Model.outputs` for every row of the cells."""
    columns = model_columns(model, cells, tally)
    if model.encoder:
        return model.table_outputs(columns, threads)
    return model.outputs(np.column_stack([values.to_numpy() for values in columns]), threads)


def streamed_outputs(model: Model, table: Table, threads: int | None = None) -> Array:
    """`Model.outputs` for every row of a table that comes in parts."""
    with tallying(table=table) as tally:
        return np.concatenate([model_outputs(model, c, threads, tally) for c in table.cells()])


def named_for(model: Model, cells: Cells) -> Cells:
    """The cells under the model's names, if they can only be matched by position.

    Such a table has the columns of training in their order, with or without the targets.
    """
    names, targets, found = model.input_names, model.target.names, cells.frame.columns
    if model.encoder and not names:
        names = tuple(column.name for column in model.encoder.columns)
    if not names:
        return _with_width(model, cells)
    unnamed = is_unnamed(names) and not set(found) & set(names)
    if cells.options.header is not False and not unnamed:
        return cells
    inputs = [name for name in names if name not in targets]
    last = [name for name in targets if name not in names] if targets else found[len(inputs) :]
    whole = [*names, *last] if targets or len(last) <= _outputs(model) else inputs
    layouts = {len(whole): whole, len(inputs): inputs}
    if len(found) not in layouts:
        lacking = "the model's columns have no names" if unnamed else "the table has no header"
        raise ValueError(
            f"{lacking}, so it needs the columns of training in their order: "
            f"{len(inputs)} without the target, not {len(found)}"
        )
    if not targets:
        _report_spare(cells, found[len(inputs) :])
    return cells.renamed(layouts[len(found)])


def values_of(cells: Cells, column: Column, tally: Tally | None = None) -> pl.Series:
    with tallying(tally) as tally:
        return tally.read(cells, column)


def _width(model: Model) -> int:
    return model.networks[0].architecture.sizes[0]


def _outputs(model: Model) -> int:
    return model.networks[0].architecture.sizes[-1]


def _with_width(model: Model, cells: Cells) -> Cells:
    """For a network without names: the inputs first, then any targets."""
    inputs, targets = _width(model), list(cells.targets)
    names = [name for name in cells.frame.columns if name not in targets]
    if cells.options.format == "libsvm":  # It leaves out zeros, and so perhaps the last columns.
        names += [f"x{int(names[-1][1:]) + at + 1}" for at in range(inputs - len(names))]
    if len(names) - inputs not in ((0,) if targets else (0, 1, _outputs(model))):
        raise ValueError(f"the model takes {inputs} columns of numbers, not {len(names)}")
    _report_spare(cells, names[inputs:])
    return replace(cells, frame=pl.DataFrame([cells.series(name) for name in names + targets]))


def _report_spare(cells: Cells, spare: Sequence[str]) -> None:
    """Columns beyond the inputs are the targets, unless row numbers have pushed them there."""
    if not spare or cells.first_row:
        return
    first = cells.frame.to_series()
    counting = first.dtype.is_integer() and len(first) > 2 and (first.diff() == 1).all()
    if counting:
        raise ValueError(
            f"the table has more columns than the model takes, and its first, {first.name!r}, "
            "may be row numbers; give the inputs alone"
        )
    warnings.warn(f"columns go by position, so not an input: {listed(spare)}", stacklevel=2)
