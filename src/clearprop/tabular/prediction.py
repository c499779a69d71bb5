"""From a later table's cells to a model's columns, and to its outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from clearprop.columns.encoder import Values
from clearprop.columns.reader import ColumnReader
from clearprop.columns.schema import Column
from clearprop.core.arrays import Array
from clearprop.core.messages import Note
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.names import is_unnamed, listed
from clearprop.io.opening import open_table
from clearprop.io.table import Table
from clearprop.model import Model


def options_for(model: Model, options: ReadOptions, scoring: bool = False) -> ReadOptions:
    """The options with what the model knows of the table's layout."""
    columns = model.encoder.columns if model.encoder else ()
    codes = tuple(column.name for column in columns if column.kind == "category")
    return replace(
        options,
        keep_empty_rows=bool(model.encoder) and not scoring,
        expected=model.input_names,
        expected_header_rows=model.header_rows,
        as_text=options.as_text + codes,
    )


def predict_table(model: Model, table: Table, threads: int | None) -> Iterator[tuple[Cells, Array]]:
    """Each partition's cells and outputs. The pass ends by warning of faults in the cells."""
    with ColumnReader(table) as reader:
        for cells in table.cells():
            yield cells, model_outputs(model, cells, reader, threads)


def read_columns(model: Model, source: object, day_first: bool | None) -> list[Values]:
    """`model_columns` for all of anything that `open_table` takes."""
    cells = open_table(source, options_for(model, ReadOptions(day_first=day_first))).whole()
    with ColumnReader(Table.of(cells)) as reader:
        return model_columns(model, cells, reader)


def model_columns(model: Model, cells: Cells, reader: ColumnReader) -> list[Values]:
    """The columns that `model` takes, in its order, each read as it was in training.

    They are found by name, or by position where the table or the model has no names.
    """
    cells = named_for(model, cells)
    if encoder := model.encoder:
        return reader.read_inputs(cells, encoder)
    names = model.input_names or cells.frame.columns[: _width(model)]
    columns = [reader.read(cells, Column(name, "number")) for name in names]
    for values in columns:
        if values.has_nulls():
            row = cells.first_row + values.is_null().arg_true()[0] + 1
            raise ValueError(
                f"column {values.name!r} has no number in row {row}"
                ", and only a table model takes missing values"
            )
    return list(columns)


def model_outputs(
    model: Model, cells: Cells, reader: ColumnReader, threads: int | None = None
) -> Array:
    """`Model.outputs` for every row of the cells."""
    columns = model_columns(model, cells, reader)
    if not model.encoder:
        return model.outputs(np.column_stack(list(map(np.asarray, columns))), threads)
    reader.novelty.add(model.encoder, signals := model.encoder.numbers(columns))
    return model.table_outputs(signals, threads)


def named_for(model: Model, cells: Cells) -> Cells:
    """The cells under the model's names, if they can only be matched by position.

    Such a table has the columns of training in their order, with or without the targets.
    """
    names, targets, found = model.input_names, model.target.names, cells.frame.columns
    if model.encoder and not names:
        names = tuple(column.name for column in model.encoder.columns)
    if not names:
        return _with_width(model, cells)
    if numbered := _numbered(names, found):
        return cells.renamed(numbered)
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


def _numbered(names: Sequence[str], found: Sequence[str]) -> list[str] | None:
    """`found` as the model's names, if both are numbers and just one side's were 0, 1, 2, ..."""
    if is_unnamed(names) == is_unnamed(found):
        return None
    by_number = {name.removeprefix("feature_"): name for name in names}
    numbers = {name.removeprefix("feature_"): name for name in found}
    if all(map(str.isdecimal, by_number)) and by_number.keys() <= numbers.keys():
        return [by_number.get(number, name) for number, name in numbers.items()]
    return None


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
    Note(f"columns go by position, so not an input: {listed(spare)}").warn()
