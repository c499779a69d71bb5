"""The `clearprop` command. Each module parses, calls the library, and prints.

A command imports heavy libraries only when it runs, and leaves its errors to `errors.run`.
"""

import io
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    import typer

    from clearprop.cli.demo import demo
    from clearprop.cli.errors import run
    from clearprop.cli.evaluate import evaluate
    from clearprop.cli.explain import explain
    from clearprop.cli.export import export
    from clearprop.cli.fit import fit
    from clearprop.cli.overview import overview
    from clearprop.cli.pg_train import pg_train
    from clearprop.cli.predict import predict

    app = typer.Typer(
        add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback()(overview)
    app.command()(fit)
    app.command()(predict)
    app.command()(evaluate)
    app.command()(explain)
    app.command()(export)
    app.command()(pg_train)
    app.command()(demo)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    if code := run(app, sys.argv[1:] if arguments is None else arguments):
        sys.exit(code)
