"""`fit_table`, which `clearprop fit` and the table estimators both call."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from clearprop.columns.profile import Unused
from clearprop.core.messages import Note
from clearprop.io.table import Table
from clearprop.model import Model
from clearprop.parallel.executors import executor_for
from clearprop.tabular.ensemble import OutOfFold
from clearprop.tabular.options import FitOptions, Roles
from clearprop.tabular.parsing import ParsedTable, parse_table
from clearprop.tabular.recipe import train_model
from clearprop.tabular.rows import Rows
from clearprop.tabular.sample import draw_sample
from clearprop.tabular.scores import constant_scores, scores
from clearprop.tabular.split import split_table

_WORTH_REFITTING = 0.1
"""Leaving out a smaller share of the rows costs too little accuracy to pay for a second fit."""


@dataclass(frozen=True)
class FitResult:
    model: Model
    """Its `about` has what `train_model` puts there, and "rows_held_out", "scores", "baseline"."""
    unused: list[Unused]
    classes: pl.Series | None
    """The labels as the table has them, if they are exact."""
    usable_rows: int
    """How many rows have a target and a weight."""
    scored: Model
    """The model that never saw the held-out rows. It differs from `model` after a refit."""
    held_out: Rows
    """The rows that it was scored on."""
    out_of_fold: OutOfFold
    """The predictions of the ensemble behind `model`."""


def fit_table(
    table: Table,
    roles: Roles,
    options: FitOptions,
    on_parsed: Callable[[ParsedTable], None] | None = None,
) -> FitResult:
    """Learn a table's target, and score the model on held-out rows.

    A table in memory is emptied, so that its cells are held only once. `on_parsed` is called
    before training starts.
    """
    names = tuple(name for name in table.header.frame.columns if name not in roles.hidden)
    header_rows = table.header.options.header_rows or 1
    if checkpoint := options.checkpoint:
        columns = {name: getattr(roles, name) for name in ("weight", "group", "time", "drop")}
        checkpoint.require(options.shaping_the_model() | columns | {"target": roles.target.columns})

    executor = executor_for(options.device, options.threads)
    sample = draw_sample(table, roles.target.columns, executor, options.seed)
    parsed = parse_table(table, sample, roles, executor, options.seed)
    whole, training, held_out, held, digest = split_table(parsed, options)
    if options.needs_score and not held:
        raise ValueError("a report is about held-out rows, and there are none")
    if checkpoint:
        checkpoint.require({"table": digest})
    if on_parsed:
        on_parsed(parsed)

    rows, classes, refit = whole.statistics.rows, parsed.parser.target.classes, options.refit
    if refit is None:
        refit = roles.time is not None or held > _WORTH_REFITTING * rows
    second = whole if held and refit else None
    del sample, parsed, whole  # Training needs the memory.
    if second and options.time_limit:
        options = replace(options, time_limit=options.time_limit / 2)

    scored = (fitted := train_model(training, options)).model
    about: dict[str, object] = {"rows_held_out": held, "scores": None, "baseline": None}
    if held:
        outputs = scored.table_outputs(held_out.signals_for(scored.encoder), options.threads)
        truth = held_out.y, held_out.weights
        about["scores"] = scores(training.target, outputs, *truth)
        about["baseline"] = constant_scores(training.target, training.statistics.means, [truth])

    model, unused, out_of_fold = train_model(second, options) if second else fitted
    model = replace(model, input_names=names, header_rows=header_rows, about=model.about | about)
    if not (facts := model.about.get("distillation", {})).get("kept", True):
        why = "the sample has too few of the rare answers to teach one network"
        if excess := facts["excess_loss"]:
            why = f"one network would be about {excess:.0%} worse than the ensemble"
        Note(f"{why}, so the model keeps all {len(model.networks)} networks").warn()
    return FitResult(model, unused, classes, rows, scored, held_out, out_of_fold)
