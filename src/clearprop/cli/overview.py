"""The options that come before a command."""

__lazy_modules__ = ["importlib.metadata"]

from importlib.metadata import version
from typing import Annotated

import typer


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"clearprop {version('clearprop')}")
        raise typer.Exit


def overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train fully connected networks on tables."""
