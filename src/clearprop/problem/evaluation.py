"""Scores any model on a table that holds both its inputs and the answers."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clearprop.core.arrays import Array
from clearprop.io.cells import Cells
from clearprop.io.names import fold_name
from clearprop.io.spool import Spool
from clearprop.io.table import Table
from clearprop.model import Model, Target, Task
from clearprop.problem.answers import read_answers
from clearprop.problem.inputs import Tally, model_outputs, named_for, tallying
from clearprop.problem.scores import Scoreboard, Scores, answer_sums, constant_scores


class Evaluation(NamedTuple):
    task: Task
    rows: int
    scores: Scores
    baseline: Scores
    """Of the best constant answer for these very rows."""


def evaluation(
    model: Model,
    parts: Iterable[Cells],
    targets: Sequence[str] = (),
    threads: int | None = None,
    table: Table | None = None,
) -> Evaluation:
    """The answers are in `targets`, or the model's target columns, or those it has no use for."""
    board = None
    with Spool[Array]() as every_answer:
        with tallying(table=table) as tally:
            for cells in parts:
                target, outputs, answers = _answered(model, cells, targets, threads, tally)
                board = board or Scoreboard(target)
                if len(answers):
                    board.add(outputs, answers)
                    every_answer.append(answers)
        assert board
        sums = sum(answer_sums(target, answers) for answers in every_answer)
        if target.labels and (unknown := board.rows - int(np.sum(sums))):
            if unknown == board.rows:
                raise ValueError(f"column {target.names[0]!r} holds none of the model's labels")
            message = f"rows with a label that the model never met, counted as wrong: {unknown:,}"
            warnings.warn(message, stacklevel=2)
        baseline = constant_scores(target, np.asarray(sums) / board.rows, every_answer)
    return Evaluation(target.task, board.rows, board.scores(), baseline)


def _answered(
    model: Model, cells: Cells, targets: Sequence[str], threads: int | None, tally: Tally
) -> tuple[Target, Array, Array]:
    """The target, and the outputs and answers of the rows that have one."""
    if not targets:
        cells = named_for(model, cells)
        targets = model.target.names or cells.targets or spare_columns(model, cells)
    targets = [cells.series(name).name for name in targets]
    inputs = replace(cells, frame=cells.frame.drop(targets), targets=())
    outputs = model_outputs(model, inputs, threads, tally)
    target = scored_target(model, tuple(targets), outputs.shape[1])
    if outputs.shape[1] < len(target.labels):
        outputs = np.hstack([1 - outputs, outputs])
    known, answers = read_answers(cells, target, tally)
    return target, outputs[known], answers


def spare_columns(model: Model, cells: Cells) -> list[str]:
    if inputs := set(map(fold_name, model.input_names)):
        return [name for name in cells.frame.columns if fold_name(name) not in inputs]
    return cells.frame.columns[model.networks[0].architecture.sizes[0] :]


def scored_target(model: Model, names: tuple[str, ...], outputs: int) -> Target:
    """A `Network` knows no labels, but it too learns class numbers from one column."""
    target, architecture = replace(model.target, names=names), model.networks[0].architecture
    numbered = architecture.output == "softmax" or architecture.loss == "cross_entropy"
    if target.task == "regression" and not model.encoder:
        numbered |= architecture.output == "sigmoid" and outputs > 1
        if numbered and (len(names) == 1 or architecture.output == "softmax"):
            target = Target("classification", names, tuple(range(max(outputs, 2))))
    if len(names) != outputs and not (target.labels and len(names) == 1):
        raise ValueError(
            f"cannot tell which columns hold the answers: the model has {outputs} outputs, and "
            f"the table {len(names)} columns for them; set the option target"
        )
    return target
