"""From a file's cells to a scored model: what `clearprop fit` does between reading and saving."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from clearprop.core.arrays import Array
from clearprop.model import Model, Task
from clearprop.problem.answers import choose_target, read_answers
from clearprop.problem.holdout import Split, default_share, split
from clearprop.problem.inputs import training_columns, values_of
from clearprop.problem.scores import Scores, baseline_scores, scores
from clearprop.problem.table import Table, group_numbers
from clearprop.recipe.options import FitOptions
from clearprop.tables.cells import Cells
from clearprop.tables.columns import Kind
from clearprop.tables.repeats import copied_rows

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
    """In the order of the split, so that each side is a slice."""
    split: Split
    reason: str
    """Why the task was chosen."""
    by_time: bool

    @property
    def held_out(self) -> Table:
        return self.table[len(self.table) - self.split.held :]

    def run(self, options: FitOptions, refit: bool | None) -> Outcome:
        """Fit and score. With `refit`, or by default where it pays, fit again to all the rows."""
        table, learnt, held = self.table, self.table[: self.split.learnt], self.held_out
        if not len(held):
            return Outcome(model := table.fit(options), len(table), model)
        if refit is None:
            refit = self.by_time or len(held) > _WORTH_REFITTING * len(table)
        if refit and options.time_limit:
            options = replace(options, time_limit=options.time_limit / 2)
        scored = learnt.fit(options)
        outputs = scored.table_outputs(held.columns_for(scored))
        return Outcome(
            table.fit(options) if refit else scored,
            len(table if refit else learnt),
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
    times = None if roles.time is None else _times(cells, roles.time, kinds.get(roles.time))[known]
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
    return Study(table, parts, reason, by_time=times is not None)


def _times(cells: Cells, name: str, kind: Kind | None) -> Array:
    column = cells.infer(name, kind)
    if column.kind not in ("date", "number"):
        raise ValueError(f"column {name!r} holds neither dates nor numbers, so it has no order")
    return values_of(cells, column).to_physical().cast(pl.Float64).to_numpy()
