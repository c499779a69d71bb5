"""`clearprop explain`: a page that steps through a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clearprop.cli.reading import (
    TABLE_HELP,
    ModelFile,
    Reading,
    TargetOption,
    find_columns,
    read_input,
    read_model,
    with_reading,
)
from clearprop.cli.terminal import printable

if TYPE_CHECKING:
    from clearprop.explain.subject import Subject
    from clearprop.io.cells import Cells
    from clearprop.model import Model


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
    import numpy as np

    from clearprop.cli.writing import check_outputs
    from clearprop.explain.subject import Subject
    from clearprop.explain.walkthrough import walkthrough

    if file is None and (row is not None or target):
        raise ValueError("--row and --target need a FILE")
    alone, row = row is not None, row or 0
    output = output or Path(f"{model_file.stem}-explained.html")
    check_outputs([output], filter(None, [model_file, file]))
    model, note = read_model(model_file), ""
    if file is None:
        zeros = np.zeros((1, model.networks[0].architecture.sizes[0]))
        subject, note = Subject.of_matrix(model, zeros, member), "With no table, every input is 0."
    else:
        cells = read_input(file, reading, model)
        subject = _rows(model, cells, find_columns(cells, target or ()), row, member)
    place = int(subject.numbers.searchsorted(row))
    walkthrough(subject, place, None, f"Inside {model_file.name}", note, alone).save(output)
    print(printable(f"Wrote {output}. Open it in a browser."))


def _rows(model: Model, cells: Cells, targets: list[str], row: int, member: int) -> Subject:
    """The rows that have an answer, if `row` is one of them, and otherwise all, without answers."""
    from clearprop.explain.subject import Subject, require_index
    from clearprop.io.names import fold_name
    from clearprop.problem.answers import UNKNOWN, read_answers
    from clearprop.problem.evaluation import scored_target, spare_columns
    from clearprop.problem.inputs import model_columns, named_for

    require_index("row", row, cells.frame.height)
    if not targets:
        cells = named_for(model, cells)
        wanted = model.target.names or cells.targets or spare_columns(model, cells)
        if set(map(fold_name, wanted)) <= set(map(fold_name, cells.frame.columns)):
            targets = [cells.series(name).name for name in wanted]
    inputs = replace(cells, frame=cells.frame.drop(targets), targets=())
    subject = Subject.of_columns(model, model_columns(model, inputs), member)
    if not targets:
        return subject
    target = scored_target(model, tuple(targets), len(subject.output_names))
    known, answers = read_answers(cells, target)
    if target.labels:
        known = known.copy()
        known[known] = met = answers != UNKNOWN
        answers = answers[met]
    return subject.answered(answers, known) if known[row] else subject
