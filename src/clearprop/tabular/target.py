"""Chooses the task from the target columns, and parses them, in training and in scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from clearprop.columns.inference import infer_column, infer_columns
from clearprop.columns.reader import ColumnReader
from clearprop.columns.schema import Column, convert_column, spellings
from clearprop.core.arrays import Array
from clearprop.core.messages import InputError, Note, Option
from clearprop.io.cells import Cells
from clearprop.io.coded import Coded
from clearprop.io.spellings import words
from clearprop.model import Label, Target, Task
from clearprop.tabular.options import MAX_CLASSES, TargetOptions

MOST_NUMBERED_CLASSES = 10
"""Whole numbers with more distinct values than this are taken for amounts."""
UNKNOWN = -1
"""The y of a row whose label the model has never seen."""
NO_TARGETS = "no row has a target: all are missing or NaN"


@dataclass(frozen=True)
class TargetParser:
    target: Target
    columns: Sequence[Column]
    classes: pl.Series | None = None
    """The cell for each label, if only exactly these match."""
    reason: str = "as asked"
    """Why the task was chosen."""

    @classmethod
    def of(cls, target: Target, cells: Cells, names: Sequence[str]) -> TargetParser:
        """For a target whose task and labels are known."""
        if target.task != "regression":
            return cls(target, [Column(name, "category") for name in names])
        for column in infer_columns(cells, names):
            if column.kind == "date":
                raise ValueError(
                    f"the target {column.name!r} holds dates; give a number, such as of days"
                )
        return cls(target, infer_columns(cells, names, dict.fromkeys(names, "number")))

    def parse(self, cells: Cells, reader: ColumnReader) -> tuple[Array, Array]:
        """The (rows,) mask of the rows that have every target, and the y of those rows.

        y is (rows,) indices of labels, or (rows, targets) numbers or yeses.
        """
        task, columns = self.target.task, self.columns
        if task == "classification" and len(columns) == 1:
            indices = self._indices(cells.series(columns[0].name))
            return indices.is_not_null().to_numpy(), indices.drop_nulls().to_numpy()
        if task == "regression":
            y = np.column_stack([reader.read(cells, column) for column in columns])
        else:
            y = np.column_stack([_yeses(cells.series(each.name)).cast(float) for each in columns])
        known = np.asarray(~np.isnan(y).any(axis=1))
        if task != "classification":
            return known, y[known]
        if (y[known].sum(axis=1) != 1).any():
            raise ValueError("to be one classification, the targets need exactly one yes a row")
        return known, y[known].argmax(axis=1)

    def _indices(self, cells: pl.Series) -> pl.Series:
        """Each cell's index among the labels, or UNKNOWN, or null if it is missing."""
        if self.classes is not None:
            keys = _comparable(cells).cast(self.classes.dtype)
            found = _look_up(keys, self.classes)
            return found.set(found.is_null() & keys.is_not_null(), UNKNOWN)
        labels = pl.Series(cells.name, [str(label) for label in self.target.labels])
        never_missing = tuple(words.trim(label).lower() for label in labels)
        column = replace(infer_column(labels, "category"), labels=never_missing)
        keys, label_keys = (convert_column(each, column).values for each in (cells, labels))
        found = _look_up(keys, label_keys)
        if label_keys.n_unique() < len(labels):  # An exact spelling comes before a like one.
            found = _look_up(cells.cast(pl.String), labels).fill_null(found)
        if (truths := _booleans(label_keys)).drop_nulls().n_unique() == len(labels) == 2:
            found = found.fill_null(_look_up(_booleans(keys), truths))
        return found.set(found.is_null() & keys.is_not_null(), UNKNOWN)


def choose_target(cells: Cells, options: TargetOptions) -> TargetParser:
    """Choose the task, unless it is given, and find the labels."""
    names = tuple(options.columns)
    task, reason = (options.task, "as asked") if options.task else _choose_task(cells, names)
    labels: tuple[Label, ...] = names if task == "classification" else ()
    classes = None
    if labels and len(names) == 1:
        if options.exact:
            classes = _comparable(cells.series(names[0])).drop_nulls().unique().sort()
            labels = options.labels or tuple(x if isinstance(x, Label) else str(x) for x in classes)
        else:
            labels = _spelt_labels(cells, names[0])
        if not options.task:
            _refuse_doubtful_labels(names[0], labels, cells.frame.height)
        _check_count(len(labels))
    target = Target(task, names if options.names is None else options.names, labels)
    return replace(TargetParser.of(target, cells, names), classes=classes, reason=reason)


def report_missing_targets(missing: int, rows: int) -> None:
    if missing == rows:
        raise ValueError(NO_TARGETS)
    if missing:
        Note(f"rows without a target, left out: {missing:,}").warn()


def _choose_task(cells: Cells, names: Sequence[str]) -> tuple[Task, str]:
    if len(names) > 1:
        try:
            yeses = pl.DataFrame([_yeses(cells.series(name)) for name in names]).drop_nulls()
        except InputError:
            return "regression", "as they hold amounts"
        if (yeses.sum_horizontal() == 1).all():
            return "classification", "as each row has one yes among them"
        return "multilabel", "as they hold yeses and noes"
    [column] = infer_columns(cells, names)
    if column.kind == "date":
        return "regression", "as it holds dates"
    if column.kind != "number":
        return "classification", "as it holds labels"
    values = convert_column(cells.series(column.name), column).values.drop_nulls()
    distinct = values.unique()
    few = len(distinct) <= min(MOST_NUMBERED_CLASSES, max(len(values) / 2, 2))
    numbers = sorted(distinct) if few else []
    # Classes are numbered from 0 or 1. A run such as 3 to 9 is a scale.
    scale = len(numbers) > 2 and numbers[0] > 1 and numbers[-1] - numbers[0] < len(numbers)
    if few and not scale and all(number.is_integer() for number in numbers):
        return "classification", f"as it holds only {len(distinct)} different whole numbers"
    return "regression", "as it holds amounts"


def _spelt_labels(cells: Cells, name: str) -> tuple[Label, ...]:
    """Sorted, in their commonest spellings. Whole numbers and booleans keep their types."""
    series = cells.series(name)
    if series.dtype == pl.Boolean:
        return tuple(series.drop_nulls().unique().sort())
    spelt = spellings(series, _as_labels(cells, name).key)
    keys = pl.Series(list(spelt), dtype=pl.String)
    whole = keys.cast(pl.Int64, strict=False)
    if whole.cast(pl.String).equals(keys) and infer_columns(cells, [name])[0].kind == "number":
        return tuple(whole.sort())
    return tuple(sorted(spelt.values()))


def _as_labels(cells: Cells, name: str) -> Column:
    """1 and 1.0 are one label, though they would be two values of a declared category."""
    [column] = infer_columns(cells, [name], {name: "category"})
    return replace(column, verbatim=column.verbatim and infer_columns(cells, [name])[0].verbatim)


def _booleans(keys: pl.Series) -> pl.Series:
    return Coded.of(keys).map(words.boolean).series(keys.name, pl.Boolean)


def _refuse_doubtful_labels(name: str, labels: Sequence[Label], rows: int) -> None:
    numbers = pl.Series(list(map(str, labels)), dtype=pl.String).cast(pl.Float64, strict=False)
    if numbers.has_nulls() and numbers.count() > max(2 * MOST_NUMBERED_CLASSES, 0.7 * len(labels)):
        text = labels[numbers.is_null().arg_max() or 0]
        raise InputError(
            t"the target {name!r} mixes {numbers.count():,} different numbers with text such as "
            t"{text!r}; mend those cells, or set {Option('task')}"
        )
    if len(labels) > max(rows / 2, 20):
        raise InputError(
            t"the target {name!r} is text with {len(labels):,} different values, like an id; "
            t"if it is right, set {Option('task')}"
        )


def _check_count(classes: int) -> None:
    if not classes:
        raise ValueError(NO_TARGETS)
    if classes == 1:
        raise ValueError("the target has only one class, so there is nothing to tell apart")
    if classes > MAX_CLASSES:
        raise ValueError(f"the target has {classes:,} classes; the limit is {MAX_CLASSES:,}")


def _yeses(series: pl.Series) -> pl.Series:
    """The cells as booleans. FANN's files may write no as −1."""
    if series.dtype == pl.Boolean:
        return series
    if (
        series.dtype.is_numeric()
        and (numbers := series.cast(float).fill_nan(None)).is_in([0.0, 1.0]).all()
    ):
        return numbers == 1
    keys = convert_column(series, Column(series.name, "category")).values.replace("-1", "0")
    values, _, stray = convert_column(keys, Column(name := series.name, "boolean"))
    if stray is not None:
        raise InputError(f"the target {name!r} holds {stray!r}, which is neither yes nor no", name)
    return values


def _comparable(cells: pl.Series) -> pl.Series:
    """Cells that can be compared across partitions, and are null where they are missing."""
    if cells.dtype in (pl.Categorical, pl.Enum):
        return cells.cast(pl.String)
    return cells.fill_nan(None) if cells.dtype.is_float() else cells


def _look_up(cells: pl.Series, keys: pl.Series) -> pl.Series:
    """Each cell's last index in `keys`, or null."""
    last = (keys.is_last_distinct() & keys.is_not_null()).arg_true()
    return cells.replace_strict(keys[last], last, default=None, return_dtype=pl.Int64)
