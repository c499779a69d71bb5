"""`clearprop predict`: a saved model's answer for every row of a table."""

from typing import TYPE_CHECKING, Annotated

import typer

from clearprop.cli.database import URL, is_database
from clearprop.cli.reading import (
    ModelFile,
    Reading,
    TableFile,
    ThreadsOption,
    describe_input,
    find_columns,
    limit_threads,
    open_input,
    read_model,
    with_reading,
)
from clearprop.cli.terminal import JsonFlag, counted, say
from clearprop.cli.writing import check_outputs, opened
from clearprop.export.answers import label_array, titles

if TYPE_CHECKING:
    import polars as pl

    from clearprop.core.arrays import Array
    from clearprop.model import Model
    from clearprop.postgres.tables import Destination


@with_reading
def predict(
    model_file: ModelFile,
    file: TableFile,
    *,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", help="A .csv, .tsv, .json, .jsonl or .parquet file, or a URL."
        ),
    ] = None,
    into: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Write a new table in PostgreSQL.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace that table, if it holds predictions.")
    ] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each label's probability.")
    ] = False,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy a column, such as an id.")
    ] = None,
    threads: ThreadsOption = None,
    as_json: JsonFlag = False,
    reading: Reading,
) -> None:
    """Predict every row of a table, in order. By default, as CSV on standard output."""
    limit_threads(threads)

    import polars as pl

    from clearprop.export.computation import output_count
    from clearprop.io.names import unique_names
    from clearprop.io.spool import FrameSpool
    from clearprop.io.writing import table_format, write_table
    from clearprop.tabular.prediction import predict_table

    output = None if output == "-" else output
    if not (destination := _destination(file, output, into, replace, reading)):
        format = table_format(output, as_json)
        check_outputs([output], [model_file, file])
    model = read_model(model_file)
    if probabilities and model.target.task == "regression":
        raise ValueError("this model predicts numbers, so it has no probabilities")
    if destination:
        answers, chances = titles(model.target, output_count(model))
        destination.check(len(keep or ()) + len(answers) + probabilities * len(chances))
    table, rows = open_input(file, reading, model, keep or ()), 0
    kept = find_columns(table.header, keep or ())
    from_text = table.header.options.format in ("csv", "xlsx", "jsonl")
    with FrameSpool(kept if from_text else ()) as results:
        for cells, outputs in predict_table(model, table, threads):
            columns = [*map(cells.series, kept), *_predictions(model, outputs, probabilities)]
            names, rows = unique_names(column.name for column in columns), rows + len(outputs)
            results.append(pl.DataFrame(dict(zip(names, columns, strict=True))))
        say(describe_input(table, rows))
        if destination:
            destination.write(results, table.header, kept)
        else:
            with opened(output) as written:
                write_table(results, written, format)
    if place := destination.table if destination else output:
        say(f"Wrote {counted(rows, 'row')} to {place}.")


def _predictions(model: Model, outputs: Array, probabilities: bool) -> list[pl.Series]:
    import polars as pl

    target, decided = model.target, model.decide(outputs)
    predictions, chances = titles(target, outputs.shape[1])
    if target.task == "classification":
        columns = [pl.Series(predictions[0], label_array(target).tolist()).gather(decided)]
    else:
        decided = decided.astype(int) if target.task == "multilabel" else decided
        columns = list(map(pl.Series, predictions, decided.T, strict=True))
    if probabilities:
        columns += map(pl.Series, chances, outputs.T.astype("float32"), strict=True)
    return columns


def _destination(
    file: str, output: str | None, into: str | None, replace: bool, reading: Reading
) -> Destination | None:
    """The table that --into names, in the database of --output or else of FILE."""
    if into is None:
        if replace or URL.match(output or ""):
            raise ValueError("name the table to write with --into")
        return None
    if output is None and not is_database(file, reading):
        raise ValueError("--into needs a database: give its URL as FILE, or with --output")

    from clearprop.export.sql.dialects import POSTGRES
    from clearprop.postgres.tables import Destination

    return Destination(output or file, POSTGRES.new_identifier(into, reading["schema"]), replace)
