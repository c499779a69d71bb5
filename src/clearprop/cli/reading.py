"""The table and the model that a command reads, and the options that say how."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from itertools import chain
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
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
ThreadsOption = Annotated[int | None, typer.Option(min=1, help="The most threads to use.")]
Reading = dict[str, Any]
"""The fields of `ReadOptions`, and what to read from a database."""

_OPTIONS: dict[str, tuple[type, str, str]] = {
    "format": (str, "--format", "csv, xlsx, parquet, jsonl, arff, libsvm or fann."),
    "encoding": (str, "--encoding", "The text encoding, such as cp1252."),
    "separator": (str, "--separator", "The character between cells, or tab."),
    "header": (bool, "--header/--no-header", "Whether the first row holds names."),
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


def read_input(file: str, reading: Reading, model: Model | None = None) -> Cells:
    """All the cells of a file, to fit to or for `model`. What was skipped is told in notes."""
    cells = open_input(file, reading, model).whole()
    for note in cells.notes:
        note.warn()
    return cells


def open_input(file: str, reading: Reading, model: Model | None = None) -> Table:
    """As `read_input`, but a large table stays where it is, as partitions."""
    from clearprop.io.cells import ReadOptions
    from clearprop.io.opening import open_table
    from clearprop.io.table import Table

    if reading["separator"] in ("tab", "\\t"):
        reading = reading | {"separator": "\t"}
    fields = dict(reading)
    source = [fields.pop(name) for name in ("table", "query", "schema")]
    options = ReadOptions(**fields, expected=model.input_names if model else ())
    if is_database(file, reading):
        return Table.of(read_database(file, options, *source))
    return open_table(sys.stdin.buffer if file == "-" else file, options)


class Pass:
    """One pass over a table's cells, in parts if it is large. It tells what was skipped once."""

    def __init__(self, table: Table) -> None:
        self._parts, self._rest = len(table) * table.streamed, table.cells()
        self.table, self.first, self.rows = table, next(self._rest), 0

    def __iter__(self) -> Iterator[Cells]:
        for cells in chain([self.first], self._rest):
            self.rows += cells.frame.height
            yield cells

    def describe(self) -> str:
        return describe_input(self.first, self.rows, self._parts)


def limit_threads(threads: int | None) -> None:
    """Polars reads its limit once, when it is imported."""
    if threads:
        os.environ["POLARS_MAX_THREADS"] = str(threads)


def describe_input(cells: Cells, rows: int | None = None, parts: int = 0) -> str:
    """If `cells` are only some of the table, `rows` and `parts` count all of it."""
    found, rows, columns = cells.options, rows or cells.frame.height, cells.frame.width
    facts = [
        found.format or "PostgreSQL",
        found.encoding and f"encoding {found.encoding}",
        found.separator and f"separator {found.separator!r}",
        found.sheet and f"sheet {found.sheet!r}",
        "no header, so columns go by position" if found.header is False else None,
        f"streamed in {counted(parts, 'part')}" if parts else None,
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
