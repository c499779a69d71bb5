"""Scores any model on a table that holds both its inputs and its targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clearprop.columns.reader import ColumnReader
from clearprop.core.messages import InputError, Note, Option
from clearprop.io.cells import Cells
from clearprop.io.names import fold_name
from clearprop.io.spool import Spool
from clearprop.io.table import Table
from clearprop.model import Model, Target, Task
from clearprop.tabular.prediction import model_outputs, named_for
from clearprop.tabular.rows import read_weights
from clearprop.tabular.scores import Scoreboard, Scores, Truth, constant_scores
from clearprop.tabular.target import UNKNOWN, TargetParser, report_missing_targets


class Evaluation(NamedTuple):
    task: Task
    rows: int
    scores: Scores
    baseline: Scores
    """The scores of the best constant prediction for these same rows."""
    rows_without_target: int


def evaluate_table(
    model: Model,
    table: Table,
    targets: Sequence[str] = (),
    weight: str | None = None,
    threads: int | None = None,
) -> Evaluation:
    """By default the `targets` are the model's, or else the columns that it has no use for."""
    parser, missing, unknown = None, 0, 0
    with Spool[Truth]() as truths:
        with ColumnReader(table) as reader:
            for cells in table.cells():
                cells, names = (cells, targets) if targets else find_targets(model, cells)
                names = [cells.series(name).name for name in names]
                outputs = model_outputs(model, without(cells, names), reader, threads)
                if parser is None:
                    parser = TargetParser.of(scored_target(model, names), cells, names)
                    board = Scoreboard(target := parser.target)
                if outputs.shape[1] < len(target.labels):
                    outputs = np.hstack([1 - outputs, outputs])
                known, y = parser.parse(cells, reader)
                missing += len(known) - len(y)
                unknown += int(np.sum(y == UNKNOWN)) if target.labels else 0
                if len(y):
                    weights = read_weights(cells, weight, known) if weight else None
                    board.add(outputs[known], y, weights)
                    truths.append((y, weights))
        report_missing_targets(missing, board.rows + missing)
        if unknown == board.rows:
            raise ValueError(f"column {target.names[0]!r} holds none of the model's labels")
        if unknown:
            Note(
                f"rows with a label that the model never met, counted as wrong: {unknown:,}"
            ).warn()
        baseline = constant_scores(target, board.mean_y, truths)
    return Evaluation(target.task, board.rows, board.scores(), baseline, missing)


def find_targets(model: Model, cells: Cells) -> tuple[Cells, Sequence[str]]:
    """The cells under the model's names, and the columns that should hold its targets."""
    cells = named_for(model, cells)
    return cells, model.target.names or cells.targets or _spare_columns(model, cells)


def without(cells: Cells, targets: Sequence[str]) -> Cells:
    return replace(cells, frame=cells.frame.drop(targets), targets=())


def _spare_columns(model: Model, cells: Cells) -> list[str]:
    if inputs := set(map(fold_name, model.input_names)):
        return [name for name in cells.frame.columns if fold_name(name) not in inputs]
    return cells.frame.columns[model.networks[0].architecture.sizes[0] :]


def scored_target(model: Model, names: Sequence[str]) -> Target:
    """A `Network` knows no labels, but it too learns class numbers from one column."""
    target, architecture = replace(model.target, names=tuple(names)), model.networks[0].architecture
    outputs = architecture.sizes[-1]
    numbered = architecture.output == "softmax" or architecture.loss == "cross_entropy"
    if target.task == "regression" and not model.encoder:
        numbered |= architecture.output == "sigmoid" and outputs > 1
        if numbered and (len(names) == 1 or architecture.output == "softmax"):
            target = Target("classification", target.names, tuple(range(max(outputs, 2))))
    if len(names) != outputs and not (target.labels and len(names) == 1):
        raise InputError(
            t"cannot tell which columns hold the answers: the model has {outputs} outputs, and "
            t"the table {len(names)} columns for them; set {Option('target')}"
        )
    return target
