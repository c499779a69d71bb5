"""`clearprop predict`: a saved model's answer for every row of a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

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
from clearprop.cli.terminal import JsonFlag, say
from clearprop.cli.writing import check_outputs, table_format, write_table

if TYPE_CHECKING:
    import polars as pl

    from clearprop.core.arrays import Array
    from clearprop.model import Model


@with_reading
def predict(
    model_file: ModelFile,
    file: TableFile,
    *,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", help="A .csv, .tsv, .json, .jsonl or .parquet file."),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each label's probability.")
    ] = False,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy a column, such as an id.")
    ] = None,
    as_json: JsonFlag = False,
    reading: Reading,
) -> None:
    """Predict every row of a table, in order. By default, as CSV on standard output."""
    import polars as pl

    from clearprop.problem.inputs import model_outputs
    from clearprop.tables.names import unique_names

    output = None if output == "-" else output
    format = table_format(output, as_json)
    check_outputs([output], [model_file, file])
    model = read_model(model_file)
    if probabilities and model.target.task == "regression":
        raise ValueError("this model predicts numbers, so it has no probabilities")
    cells = read_input(file, reading, model)
    columns = [cells.series(name) for name in find_columns(cells, keep or ())]
    columns += _predictions(model, model_outputs(model, cells), probabilities)
    names = unique_names(column.name for column in columns)
    say(describe_input(cells))
    write_table(pl.DataFrame(dict(zip(names, columns, strict=True))), output, format)


def _predictions(model: Model, outputs: Array, probabilities: bool) -> list[pl.Series]:
    import polars as pl

    target, decided = model.target, model.decide(outputs)
    names = target.labels or target.names or range(outputs.shape[1])
    if target.task == "classification":
        mixed = len(set(map(type, target.labels))) > 1
        labels = [str(label) if mixed else label for label in target.labels]
        columns = [pl.Series("prediction", labels).gather(decided)]
    else:
        decided = decided.astype(int) if target.task == "multilabel" else decided
        titles = [f"prediction_{name}" for name in names] if len(names) > 1 else ["prediction"]
        columns = list(map(pl.Series, titles, decided.T))
    if probabilities:
        titles = [f"probability_{name}" for name in names]
        columns += map(pl.Series, titles, outputs.T.astype("float32"))
    return columns
