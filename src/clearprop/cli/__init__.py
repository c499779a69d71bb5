"""The `clearprop` command. Each module parses, calls the library, and prints.

A command imports heavy libraries only when it runs, and leaves its errors to `errors.run`.
"""

import io
import sys
from collections.abc import Sequence

import typer

from clearprop.cli import demo, errors, evaluate, explain, export, fit, overview, pg_train, predict


def main(arguments: Sequence[str] | None = None) -> None:
    app = typer.Typer(
        add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback()(overview.overview)
    tables = fit.fit, predict.predict, evaluate.evaluate, explain.explain, export.export
    for command in (*tables, pg_train.pg_train, demo.demo):
        app.command()(command)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    if code := errors.run(app, sys.argv[1:] if arguments is None else arguments):
        sys.exit(code)
