"""From a file's cells to a scored model: what `clearprop fit` does between reading and saving."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from clearprop.columns.profile import copied_rows
from clearprop.columns.schema import Column, Kind
from clearprop.core.arrays import Array
from clearprop.io.cells import Cells
from clearprop.model import Model, Task
from clearprop.problem.answers import choose_target, read_answers
from clearprop.problem.holdout import default_share, split
from clearprop.problem.inputs import infer, training_columns, values_of
from clearprop.problem.scores import Scores, baseline_scores, scores
from clearprop.problem.table import Table, group_numbers
from clearprop.recipe.options import FitOptions

_WORTH_REFITTING = 0.1
"""Leaving out a smaller share of the rows costs too little accuracy to pay for a second fit."""


@dataclass(frozen=True)
class Roles:
    """The columns that are not plain inputs, by their exact names."""

    targets: Sequence[str]
    dropped: Sequence[str] = ()
    group: str | None = None
    """It is no input either: the score is for groups that the model never met."""
    time: str | None = None


@dataclass(frozen=True)
class Outcome:
    model: Model
    """The one to keep."""
    rows: int
    """How many it learnt from."""
    scored: Model
    """The one that never saw the held-out rows."""
    scores: Scores | None = None
    baseline: Scores | None = None


@dataclass(frozen=True)
class Study:
    table: Table
    learnt: Table
    """The rows to learn from before scoring."""
    held_out: Table
    """The rows to score on: all those held out, unless the table is streamed and they are many."""
    held: int
    reason: str
    """Why the task was chosen."""
    by_time: bool
    digest: str

    def run(self, options: FitOptions, refit: bool | None) -> Outcome:
        """Fit and score. With `refit`, or by default where it pays, fit again to all the rows."""
        table, learnt, held = self.table, self.learnt, self.held_out
        if not len(held):
            return Outcome(model := table.fit(options), table.rows, model)
        if refit is None:
            refit = self.by_time or self.held > _WORTH_REFITTING * table.rows
        if refit and options.time_limit:
            options = replace(options, time_limit=options.time_limit / 2)
        scored = learnt.fit(options)
        outputs = scored.table_outputs(held.columns_for(scored.encoder), options.threads)
        return Outcome(
            table.fit(options) if refit else scored,
            (table if refit else learnt).rows,
            scored,
            scores(table.target, outputs, held.answers),
            baseline_scores(table.target, learnt.answers, held.answers),
        )


def plan_study(
    cells: Cells,
    roles: Roles,
    task: Task | None,
    kinds: Mapping[str | int, Kind],
    share: float | None,
    seed: int,
) -> Study:
    """Type the columns and split the rows. This empties `cells`, to hold the table only once."""
    target, reason = choose_target(cells, roles.targets, task)
    known, answers = read_answers(cells, target)
    groups = None if roles.group is None else group_numbers(cells, roles.group)[known]
    times = None if roles.time is None else _times(cells, roles.time, kinds)[known]
    share = default_share(len(answers)) if share is None else share

    names = tuple(cells.frame.columns)
    columns, values = training_columns(cells, {*roles.targets, *roles.dropped, roles.group}, kinds)
    for name in names:
        cells.frame.drop_in_place(name)
    originals = copied_rows(values if known.all() else [each.filter(known) for each in values])
    parts = split(answers, share, seed, groups, times, originals)
    rows = pl.Series(known.nonzero()[0][parts.order])
    for at in range(len(values)):
        values[at] = values[at].gather(rows)
    groups = None if groups is None else groups[parts.order]
    table = Table(names, columns, values, target, answers[parts.order], groups=groups)
    learnt, held_out = table[: parts.learnt], table[len(table) - parts.held :]
    return Study(table, learnt, held_out, parts.held, reason, times is not None, table.digest())


def time_column(cells: Cells, name: str, kinds: Mapping[str | int, Kind]) -> Column:
    column = infer(cells, name, kinds.get(name))
    if column.kind not in ("date", "number"):
        raise ValueError(f"column {name!r} holds neither dates nor numbers, so it has no order")
    return column


def _times(cells: Cells, name: str, kinds: Mapping[str | int, Kind]) -> Array:
    values = values_of(cells, time_column(cells, name, kinds))
    return values.to_physical().cast(pl.Float64).to_numpy()
