"""`clearprop evaluate`: a saved model's score on a table that has the answers."""

from typing import Annotated

import typer

from clearprop.cli.reading import (
    ModelFile,
    Reading,
    TableFile,
    describe_input,
    find_columns,
    read_input,
    read_model,
    with_reading,
)
from clearprop.cli.terminal import JsonFlag, counted, print_json, print_scores, printable


@with_reading
def evaluate(
    model_file: ModelFile,
    file: TableFile,
    *,
    target: Annotated[
        list[str] | None,
        typer.Option("--target", "-t", metavar="COLUMN", help="If it is not as in training."),
    ] = None,
    as_json: JsonFlag = False,
    reading: Reading,
) -> None:
    """Score a model on a table that has the answers, beside a trivial baseline."""
    from clearprop.problem.evaluation import evaluation

    model = read_model(model_file)
    cells = read_input(file, reading, model)
    found = evaluation(model, cells, find_columns(cells, target or ()))
    if as_json:
        unanswered = cells.frame.height - found.rows
        print_json(found._asdict() | {"rows_without_target": unanswered})
    else:
        print(printable(describe_input(cells)))
        print(f"\nScore on {counted(found.rows, 'row')}:")
        print_scores(found.scores, found.baseline, found.task)
