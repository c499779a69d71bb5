"""`clearprop explain`: a page that steps through a saved model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from clearprop.cli.reading import (
    TABLE_HELP,
    ModelFile,
    Reading,
    TargetOption,
    find_columns,
    open_input,
    read_model,
    with_reading,
)
from clearprop.cli.terminal import printable
from clearprop.cli.writing import check_outputs
from clearprop.explain.subject import Subject, require_index
from clearprop.explain.walkthrough import walkthrough
from clearprop.model import Model

if TYPE_CHECKING:
    from clearprop.io.cells import Cells


@with_reading
def explain(
    model_file: ModelFile,
    file: Annotated[str | None, typer.Argument(metavar="FILE", help=TABLE_HELP)] = None,
    *,
    row: Annotated[
        int | None,
        typer.Option(min=0, help="Show only this row of FILE, from 0. By default, several."),
    ] = None,
    member: Annotated[int, typer.Option(min=0, help="Which network of an ensemble, from 0.")] = 0,
    target: TargetOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default MODEL-explained.html.")
    ] = None,
    reading: Reading,
) -> None:
    """Write a page that follows a row forward, and if it has its target, backward."""
    if file is None and (row is not None or target):
        raise ValueError("--row and --target need a FILE")
    alone, row = row is not None, row or 0
    output = output or Path(f"{model_file.stem}-explained.html")
    check_outputs([output], [model_file, file] if file else [model_file])
    model, note = read_model(model_file), ""
    if file is None:
        zeros = np.zeros((1, model.networks[0].architecture.sizes[0]))
        subject, note = Subject.of_matrix(model, zeros, member), "With no table, every input is 0."
    else:
        for skipped in (cells := open_input(file, reading, model).whole()).notes:
            skipped.warn()
        subject = _rows(model, cells, find_columns(cells, target or ()), row, member)
    place = int(subject.numbers.searchsorted(row))
    walkthrough(subject, place, None, f"Inside {model_file.name}", note, alone).save(output)
    print(printable(f"Wrote {output}. Open it in a browser."))


def _rows(model: Model, cells: Cells, targets: list[str], row: int, member: int) -> Subject:
    """The rows that have an answer, if `row` is one of them, and otherwise all, without answers."""
    from clearprop.columns.reader import ColumnReader
    from clearprop.io.names import fold_name
    from clearprop.io.table import Table
    from clearprop.tabular.evaluation import find_targets, scored_target, without
    from clearprop.tabular.prediction import model_columns
    from clearprop.tabular.target import UNKNOWN, TargetParser

    require_index("row", row, cells.frame.height)
    with ColumnReader(Table.of(cells)) as reader:
        if not targets:
            cells, wanted = find_targets(model, cells)
            if set(map(fold_name, wanted)) <= set(map(fold_name, cells.frame.columns)):
                targets = [cells.series(name).name for name in wanted]
        columns = model_columns(model, without(cells, targets), reader)
        subject = Subject.of_columns(model, columns, member)
        if not targets:
            return subject
        parser = TargetParser.of(scored_target(model, targets), cells, targets)
        known, y = parser.parse(cells, reader)
    if parser.target.labels:
        known = known.copy()
        known[known] = met = y != UNKNOWN
        y = y[met]
    return subject.answered(y, known) if known[row] else subject
