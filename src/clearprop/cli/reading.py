"""The table and the model that a command reads, and the options that say how."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clearprop.cli.database import is_database, read_database
from clearprop.cli.terminal import counted

if TYPE_CHECKING:
    from clearprop.io.cells import Cells
    from clearprop.io.table import Table
    from clearprop.model import Model

TABLE_HELP = "A table, a folder of them, - for standard input, or a PostgreSQL URL."
TableFile = Annotated[str, typer.Argument(metavar="FILE", help=TABLE_HELP)]
TargetOption = Annotated[
    list[str] | None,
    typer.Option("--target", "-t", metavar="COLUMN", help="The answers, if not as in training."),
]
WeightOption = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="How much each row counts.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
ThreadsOption = Annotated[int | None, typer.Option(min=1, help="The most threads to use.")]
Reading = dict[str, Any]
"""The fields of `ReadOptions`, and what to read from a database."""

_OPTIONS: dict[str, tuple[type, str, str]] = {
    "format": (str, "--format", "csv, xlsx, parquet, jsonl, arff, libsvm or fann."),
    "encoding": (str, "--encoding", "The text encoding, such as cp1252."),
    "separator": (str, "--separator", "The character between cells, or tab."),
    "header": (bool, "--header/--no-header", "Whether the first row holds names."),
    "skip_lines": (int, "--skip-lines", "How many lines lie above the table."),
    "header_rows": (int, "--header-rows", "How many rows the header has."),
    "decimal": (str, "--decimal", "The decimal mark: a point or a comma."),
    "day_first": (bool, "--day-first/--month-first", "What 01/02/2024 means."),
    "sheet": (str, "--sheet", "The workbook's sheet."),
    "table": (str, "--table", "The table or view, if FILE is a database."),
    "query": (str, "--query", "A SELECT, in place of a table."),
    "schema": (str, "--schema", "The schema of the tables that are named."),
}
_PANEL = "Reading (worked out from the file, unless given)"


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each way to read a file. It gets them as `reading`."""

    @wraps(command)
    def gathered(**given: Any) -> None:
        reading = {name: given.pop(name) for name in _OPTIONS}
        command(**given, reading=reading)

    own = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter for name, parameter in own.items() if name != "reading"]
    for name, (kind, flag, text) in _OPTIONS.items():
        option = typer.Option(None, flag, help=text, rich_help_panel=_PANEL)
        parameters.append(
            inspect.Parameter(name, own["reading"].kind, default=option, annotation=kind | None)
        )
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered


def read_model(path: Path) -> Model:
    from clearprop.storage.file import read

    return read(path).model


def layer_sizes(typed: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, typed.replace(",", " ").split()))
    except ValueError:
        raise ValueError(f"--layers takes sizes, as in 256,128, not {typed!r}") from None


def open_input(
    file: str,
    reading: Reading,
    model: Model | None = None,
    as_text: Sequence[str] = (),
    scoring: bool = False,
) -> Table:
    """The table to fit to, or for `model` to predict. A large one stays where it is."""
    from clearprop.io.cells import ReadOptions
    from clearprop.io.opening import open_table
    from clearprop.io.table import Table
    from clearprop.tabular.prediction import options_for

    if reading["separator"] in ("tab", "\\t"):
        reading = reading | {"separator": "\t"}
    fields = dict(reading)
    source = [fields.pop(name) for name in ("table", "query", "schema")]
    exact = (name for text in as_text if text for name in (text, *text.split(",")))
    options = ReadOptions(**fields, as_text=tuple(exact))
    options = options_for(model, options, scoring) if model else options
    if is_database(file, reading):
        return Table.of(read_database(file, options, *source))
    return open_table(sys.stdin.buffer if file == "-" else file, options)


def limit_threads(threads: int | None) -> None:
    """Polars reads its limit once, when it is imported."""
    if threads:
        os.environ["POLARS_MAX_THREADS"] = str(threads)


def describe_input(table: Table, rows: int) -> str:
    found, columns = table.header.options, table.header.frame.width
    facts = [
        found.format or "PostgreSQL",
        found.encoding and f"encoding {found.encoding}",
        found.separator and f"separator {found.separator!r}",
        found.sheet and f"sheet {found.sheet!r}",
        "no header, so columns go by position" if found.header is False else None,
        f"streamed in {counted(len(table), 'partition')}" if table.streamed else None,
    ]
    how = ", ".join(filter(None, facts))
    return f"Read {counted(rows, 'row')} of {counted(columns, 'column')} ({how})."


def find_columns(cells: Cells, typed: Iterable[str]) -> list[str]:
    """The exact names of the columns that options name, singly or in lists parted by commas.

    Where the file does not name its columns, a number is a position, from 0.
    """
    names: list[str] = []
    for text in typed:
        try:
            by_position = text.isdecimal() and cells.options.format in ("libsvm", "fann")
            names.append(cells.series(int(text) if by_position else text).name)
        except ValueError:
            if "," not in text:
                raise
            names += find_columns(cells, text.split(","))
    return list(dict.fromkeys(names))
