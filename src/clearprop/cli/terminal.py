"""Printing. Names and labels come from files, so none is obeyed as markup or a control code."""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer

from clearprop.core.messages import Option
from clearprop.explain.text import table

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_PASSWORD = re.compile(r"(:/+[^/:@\s]*:)\S*(?=@)|(\bpassword *= *)(?:'[^']*'|\S+)", re.I)
"""A database's address may be given in the wrong place, and then quoted in the error."""
_SCORE_NAMES = {"log_loss": "log loss", "auc": "AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}


def training_option(text: str, *flags: str, **keywords: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Training", **keywords)


def printable(text: str) -> str:
    """The text with its control characters spelt out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def as_flag(option: Option) -> str:
    """An option in a message, as the command line has it."""
    flag = f"--{option.name.replace('_', '-')}"
    if option.name == "day_first":
        return "--day-first or --month-first"
    if isinstance(option.value, bool):
        return flag if option.value else f"--no-{flag[2:]}"
    return flag if option.value is None else f"{flag} {shlex.quote(str(option.value))}"


def say(line: str) -> None:
    """Print on standard error, which keeps standard output for results."""
    print(printable(_PASSWORD.sub(r"\1\2***", line)), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(table([[*map(printable, row)] for row in (header, *rows)], justify="left"))


def print_scores(
    scores: Mapping[str, float | None], baseline: Mapping[str, float | None], task: str
) -> None:
    def shown(name: str, value: float | None) -> str:
        if value is None:
            return "-"
        if name in ("rmse", "mae"):
            return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
        return f"{value:.1%}" if name == "accuracy" else f"{value:z.3f}"

    trivial = "the mean" if task == "regression" else "the commonest answer"
    print_grid(
        ["", "model", f"baseline ({trivial})"],
        [
            [_SCORE_NAMES.get(name, name), shown(name, value), shown(name, baseline[name])]
            for name, value in scores.items()
        ],
    )
