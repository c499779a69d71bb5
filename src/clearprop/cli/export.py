"""`clearprop export`: a saved model as an ONNX file, or as SQL."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from clearprop.cli.database import SchemaOption, columns_option, split_names
from clearprop.cli.reading import ModelFile, read_model
from clearprop.cli.terminal import say
from clearprop.cli.writing import check_outputs, write_text
from clearprop.export.onnx import to_onnx


def export(
    model_file: ModelFile,
    *,
    to: Annotated[Literal["onnx", "sql"], typer.Option(help="The format.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="By default MODEL's stem + .onnx; SQL is printed."),
    ] = None,
    dialect: Annotated[
        Literal["postgres", "duckdb", "sqlite"] | None,
        typer.Option(help="The database. By default postgres."),
    ] = None,
    table: Annotated[
        str | None, typer.Option(help="The table to predict for. By default MODEL's stem.")
    ] = None,
    keep: Annotated[list[str] | None, columns_option("Columns to copy, such as an id.")] = None,
    inputs: Annotated[
        list[str] | None, columns_option("The table's names for the model's columns, in order.")
    ] = None,
    view: Annotated[str | None, typer.Option(help="Make a view of this name.")] = None,
    schema: SchemaOption = None,
) -> None:
    """Write a model as an ONNX file, or as a SQL query that predicts from a table's columns."""
    from clearprop.export.sql.prediction import to_sql

    if to == "onnx" and any([dialect, table, keep, inputs, view, schema]):
        raise ValueError(
            "--dialect, --table, --keep, --inputs, --view and --schema are for --to sql"
        )
    if to == "onnx" and output is None:
        output = Path(f"{model_file.stem}.onnx")
        if output.exists():
            raise ValueError(f"{output} exists; to replace it, name it with --output")
    check_outputs([output], [model_file])
    model = read_model(model_file)
    if to == "onnx":
        to_onnx(model, output)
    else:
        query = to_sql(
            model,
            table or model_file.stem,
            dialect or "postgres",
            keep=split_names(keep),
            inputs=split_names(inputs) or None,
            view=view,
            schema=schema,
        )
        write_text(f"{query};\n", output)
    if output:
        say(f"Wrote {output}.")
