"""From a file's target columns to a task and its answers, in training and in scoring."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from clearprop.columns.inference import infer_column
from clearprop.columns.schema import Column, convert_column, spellings
from clearprop.core.arrays import Array
from clearprop.io.cells import Cells
from clearprop.io.spellings import words
from clearprop.model import Label, Target, Task
from clearprop.problem.inputs import Tally, infer, values_of
from clearprop.problem.table import check_classes, check_targets, warn_unanswered

MOST_NUMBERED_CLASSES = 10
"""Whole numbers with more distinct values than this are taken for amounts."""
UNKNOWN = -1
"""The answer of a row whose label the model never met."""


class Answers(NamedTuple):
    known: Array
    """(rows,): whether the row has every target."""
    values: Array
    """For those rows: (rows,) indices of labels, or (rows, targets) numbers or yeses."""


def choose_target(cells: Cells, names: Sequence[str], task: Task | None) -> tuple[Target, str]:
    """The target that these columns make, and why its task was chosen."""
    check_targets(len(names))
    found, reason = _task_of(cells, names[0]) if len(names) == 1 else _joint_task(cells, names)
    if task and task != found:
        found, reason = task, "as asked"
    if found != "classification":
        return Target(found, tuple(names)), reason
    labels = _labels(cells, names[0]) if len(names) == 1 else tuple(names)
    numbers = pl.Series(list(map(str, labels))).cast(pl.Float64, strict=False)
    if (
        task is None
        and numbers.count() > max(2 * MOST_NUMBERED_CLASSES, 0.7 * len(labels))
        and numbers.has_nulls()
    ):
        raise ValueError(
            f"the target {names[0]!r} mixes {numbers.count():,} different numbers with text such "
            f"as {labels[numbers.is_null().arg_max() or 0]!r}; mend those cells, or set the option "
            "task"
        )
    if task is None and len(labels) > max(cells.frame.height / 2, 20):
        raise ValueError(
            f"the target {names[0]!r} is text with {len(labels):,} different values, like an id; "
            "if it is right, set the option task"
        )
    return Target(found, tuple(names), labels), reason


def read_answers(
    cells: Cells, target: Target, tally: Tally | None = None, amounts: Sequence[Column] = ()
) -> Answers:
    """The answers in the target's columns. Rows without one are counted in a warning.

    `amounts` tells how a regression's targets are spelt, where these cells alone might not.
    """
    if target.task == "classification" and len(target.names) == 1:
        numbers = _label_numbers(cells.series(target.names[0]), target.labels)
        known = numbers.is_not_null().to_numpy()
        warn_unanswered(known, tally)
        return Answers(known, numbers.drop_nulls().to_numpy())
    if target.task == "regression":
        amounts = amounts or [amounts_column(cells, name) for name in target.names]
        columns = [values_of(cells, column, tally) for column in amounts]
    else:
        columns = [_yeses(cells, name).cast(pl.Float64) for name in target.names]
    table = np.column_stack(columns)
    known = np.asarray(~np.isnan(table).any(axis=1))
    warn_unanswered(known, tally)
    if target.task != "classification":
        return Answers(known, table[known])
    if (table[known].sum(axis=1) != 1).any():
        raise ValueError("to be one classification, the targets need exactly one yes in each row")
    return Answers(known, table[known].argmax(axis=1))


def _task_of(cells: Cells, name: str) -> tuple[Task, str]:
    column = infer(cells, name)
    if column.kind == "date":
        return "regression", "as it holds dates"
    if column.kind != "number":
        return "classification", "as it holds labels"
    values = Tally().read(cells, column).drop_nulls()
    distinct = values.unique()
    few = len(distinct) <= min(MOST_NUMBERED_CLASSES, max(len(values) / 2, 2))
    numbers = sorted(distinct) if few else []
    # Classes are numbered from 0 or 1. A run such as 3 to 9 is a scale.
    scale = len(numbers) > 2 and numbers[0] > 1 and numbers[-1] - numbers[0] < len(numbers)
    if few and not scale and all(number.is_integer() for number in numbers):
        return "classification", f"as it holds only {len(distinct)} different whole numbers"
    return "regression", "as it holds amounts"


def _joint_task(cells: Cells, names: Sequence[str]) -> tuple[Task, str]:
    columns = [_as_yeses(cells.series(name)) for name in names]
    if any(example is not None for _, example in columns):
        return "regression", "as they hold amounts"
    yeses = pl.DataFrame([values for values, _ in columns]).drop_nulls()
    if (yeses.sum_horizontal() == 1).all():
        return "classification", "as each row has one yes among them"
    return "multilabel", "as they hold yeses and noes"


def amounts_column(cells: Cells, name: str) -> Column:
    if infer(cells, name).kind == "date":
        raise ValueError(f"the target {name!r} holds dates; give a number, such as of days")
    return infer(cells, name, "number")


def _yeses(cells: Cells, name: str) -> pl.Series:
    values, example = _as_yeses(cells.series(name))
    if example is not None:
        raise ValueError(f"the target {name!r} holds {example!r}, which is neither yes nor no")
    return values


def _as_yeses(series: pl.Series) -> tuple[pl.Series, str | None]:
    """Booleans, and a cell that is none, if there is one. FANN's files may write no as −1."""
    keys = words.keys(words.fold(series)).replace("-1", "0")
    values, _, example = convert_column(keys, Column(series.name, "boolean"))
    return values, example


def _labels(cells: Cells, name: str) -> tuple[Label, ...]:
    """In their commonest spellings, but whole numbers and booleans as such."""
    series, column = cells.series(name), infer(cells, name, "category")
    if series.dtype == pl.Boolean:
        labels: list[Label] = series.drop_nulls().unique().sort().to_list()
    else:
        as_numbers = infer(cells, name).kind == "number"
        spelt = spellings(series, column)
        keys = pl.Series(sorted(spelt), dtype=pl.String)
        whole = keys.cast(pl.Int64, strict=False)
        if as_numbers and whole.cast(pl.String).equals(keys):
            labels = whole.sort().to_list()
        else:
            labels = [spelt[key] for key in keys]
    if not labels:
        raise ValueError(f"no row has a target: column {name!r} is empty")
    check_classes(len(labels))
    return tuple(labels)


def _label_numbers(series: pl.Series, labels: Sequence[Label]) -> pl.Series:
    """Each cell's index in `labels`, or UNKNOWN, or null. An exact spelling beats a like one."""
    known = pl.Series(series.name, [str(label) for label in labels])
    never_missing = tuple(words.trim(known).str.to_lowercase())
    column = replace(infer_column(known, "category"), labels=never_missing)

    def lookup(cells: pl.Series, keys: pl.Series) -> pl.Series:
        numbers = {key: at for at, key in enumerate(keys) if key is not None}
        return cells.replace_strict(numbers, default=None, return_dtype=pl.Int64)

    keys, known_keys = (convert_column(each, column).values for each in (series, known))
    numbers = lookup(keys, known_keys)
    if known_keys.n_unique() < len(labels):
        numbers = lookup(series.cast(pl.String), known).fill_null(numbers)
    if (truths := words.booleans(known_keys)).drop_nulls().n_unique() == len(labels) == 2:
        numbers = numbers.fill_null(lookup(words.booleans(keys), truths))
    return numbers.set(numbers.is_null() & keys.is_not_null(), UNKNOWN)
