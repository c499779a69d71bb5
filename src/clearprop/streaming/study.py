"""From a table's parts to a `Study`, whose tables are samples that stand for all the rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from clearprop.columns.profile import agree_by_chance
from clearprop.columns.schema import Kind
from clearprop.core.arrays import Array
from clearprop.model import Target, Task
from clearprop.problem.answers import amounts_column, choose_target
from clearprop.problem.holdout import default_share, split
from clearprop.problem.inputs import Tally, infer, training_columns
from clearprop.problem.study import Roles, Study, time_column
from clearprop.problem.table import Table
from clearprop.recipe.extent import Extent
from clearprop.streaming.census import census
from clearprop.streaming.rows import Reader, Rows
from clearprop.streaming.survey import Survey
from clearprop.streaming.table import StreamedTable


def plan_streamed_study(
    survey: Survey,
    roles: Roles,
    task: Task | None,
    kinds: Mapping[str | int, Kind],
    share: float | None,
) -> Study:
    """As `plan_study`."""
    if roles.time and roles.group:
        raise ValueError(
            "a table this large is streamed, and then takes the option time or the option group, "
            "but not both"
        )
    target, reason = choose_target(survey.targets, roles.targets, task)
    reader = reader_for(survey, roles, target, kinds)
    sample, cut, rate = _sample(survey, reader), None, 1.0
    share = default_share(round(len(sample) / survey.rate)) if share is None else share
    if share and (roles.time or roles.group):  # Rows that share a place stay together.
        parts = split(sample.table.answers, share, survey.seed, None, sample.places)
        cut, share = sample.places[parts.order[-parts.held :]].min(), parts.held / len(sample)
    elif share:
        cut = 1 - share
    if share:  # No more are scored than the sample has.
        rate = survey.rate / share
    found = census(survey, reader, cut, rate)
    found.tally.report()
    if share and not len(found.held_out):
        raise ValueError(
            "no row is held out; set the option holdout to a greater share, or to 0 for no score"
        )
    table = _table(survey, reader, sample, None, found.usable)
    learnt = _table(survey, reader, sample, cut, found.learnt)
    by_time = roles.time is not None
    return Study(table, learnt, found.held_out, found.held, reason, by_time, found.digest)


def streamed_table(
    survey: Survey, reader: Reader, weigh: Callable[[Array], Array] | None
) -> tuple[Table, str]:
    """All the rows, and their digest. `weigh` turns each class's weight into a factor on it."""
    found = census(survey, reader, None, 0.0)
    found.tally.report()
    if weigh:
        whole = _whole(found.usable)
        totals = whole.weight * whole.moments[0] if reader.target.labels else np.zeros(0)
        reader = replace(reader, class_weights=weigh(totals))
        found = census(survey, reader, None, 0.0)
    return _table(survey, reader, _sample(survey, reader), None, found.usable), found.digest


def reader_for(
    survey: Survey, roles: Roles, target: Target, kinds: Mapping[str | int, Kind]
) -> Reader:
    """Type the columns by the sample. What is amiss in them is told once all rows are read."""
    cells, without = survey.cells, {*roles.targets, *roles.dropped, roles.group}
    columns, values = training_columns(cells, without, kinds, Tally())
    if not columns:
        raise ValueError("no column to learn from: the table has only the target")
    numeric = roles.targets if target.task == "regression" else ()
    return Reader(
        tuple(cells.frame.columns),
        columns,
        target,
        tuple(roles.targets),
        survey.seed,
        amounts=[amounts_column(survey.targets, name) for name in numeric],
        group=None if roles.group is None else infer(cells, roles.group, "category"),
        time=None if roles.time is None else time_column(cells, roles.time, kinds),
        has_copies=not agree_by_chance(values, survey.rows),
    )


def _sample(survey: Survey, reader: Reader) -> Rows:
    sample = reader.rows(survey.cells, survey.draws)
    if len(sample) < 2:
        raise ValueError(
            f"of {survey.cells.frame.height:,} rows drawn from the table, {len(sample)} have a "
            "target and a weight; leave out those that do not"
        )
    return sample


def _whole(parts: list[Extent | None]) -> Extent:
    if not any(parts):
        raise ValueError("there is no row to learn from")
    return Extent.joined(list(filter(None, parts)))


def _table(
    survey: Survey, reader: Reader, sample: Rows, cut: float | None, parts: list[Extent | None]
) -> Table:
    counts, whole = np.array([part.rows if part else 0 for part in parts]), _whole(parts)
    if reader.target.task == "classification" and np.ptp(whole.extremes) == 0:
        raise ValueError("the rows to learn from have only one class")
    sample = sample[sample.below(cut)]
    return replace(sample.table, stream=StreamedTable(survey, reader, sample, cut, counts, whole))
