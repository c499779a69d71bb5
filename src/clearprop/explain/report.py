"""The page that says how good a table model is, on rows that it did not learn from."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.explain import charts
from clearprop.explain.curve import Curve
from clearprop.explain.diagnosis import diagnose
from clearprop.explain.importance import MOST_COLUMNS, permutation_importance
from clearprop.explain.page import Page, render
from clearprop.explain.subject import Subject
from clearprop.explain.text import listed
from clearprop.model import Model
from clearprop.tabular.fit import FitResult

_MOST_LINES, _MOST_BARS, _MOST_TARGETS = 26, 15, 4


class Panel(NamedTuple):
    title: str
    reading: str
    """How to read it."""
    chart: str = ""
    heads: Sequence[str] = ()
    lines: Sequence[tuple[str, Array]] = ()
    """A table of counts, in place of a chart."""


def report_page(result: FitResult) -> Page:
    model, answers = result.scored, result.held_out.y
    columns = result.held_out.columns_for(model.encoder)
    target, outputs = model.target, model.table_outputs(result.held_out.signals_for(model.encoder))
    subject = Subject.of_columns(model, columns).answered(answers)
    # A student's loss is against its teacher, so the teacher's curves say more about the table.
    key = "teacher_histories" if "teacher_histories" in model.about else "histories"
    runs = range(len(model.about.get(key, ())))
    curves = [curve for at in runs if (curve := Curve.of(model, at, key=key))]
    names = tuple(map(str, target.labels)) or subject.output_names
    if target.task == "regression":
        panels = list(islice(_regression(names, outputs, answers), 2 * _MOST_TARGETS))
    else:
        panels = [
            _confusion(names, model.decide(outputs), answers),
            _reliability(names, outputs, answers),
        ]
    panels.append(_importance(model, columns, answers))
    if curves:
        reading = (
            "The loss of each of the ensemble's networks. Where validation loss turns upward the "
            "network overfits, which does no harm after the epoch that was kept."
        )
        panels.append(Panel("Learning curves", reading, charts.learning_curves(curves)))
    html = render(
        "report.html",
        title=f"Predicting {listed(target.names, 3)}" if target.names else "Model report",
        notes=[f"Measured on {len(answers):,} rows that the model did not learn from."],
        scores=result.model.about["scores"],
        baseline=result.model.about["baseline"],
        panels=panels,
        diagnosis=diagnose(subject, Curve.of(model, 0)),
    )
    return Page(html)


def _regression(names: Sequence[str], outputs: Array, answers: Array) -> Iterator[Panel]:
    for name, predicted, actual in zip(names, outputs.T, answers.T, strict=True):
        of = f" of {name}" * (len(names) > 1)
        reading = "A point is a row. A level band around 0 means that no pattern was missed."
        yield Panel(f"Residuals{of}", reading, charts.residuals(predicted, actual))
        yield _calibration(predicted, actual, "mean prediction", "mean actual value", of)


def _reliability(names: Sequence[str], outputs: Array, answers: Array) -> Panel:
    if answers.ndim == 2:
        return _calibration(
            outputs.ravel(), answers.ravel(), "probability of a yes", "share of yeses"
        )
    if len(names) == 2:
        return _calibration(
            outputs[:, 1], answers, "probability", "share found", f" of “{names[1]}”"
        )
    right = outputs.argmax(axis=1) == answers
    return _calibration(outputs.max(axis=1), right, "probability of the answer", "share right")


def _calibration(predicted: Array, actual: Array, x: str, y: str, of: str = "") -> Panel:
    count = int(np.clip(len(actual) // 15, 1, 10))
    groups = [
        (
            predicted[rows].mean(),
            actual[rows].mean(),
            (actual[rows] - predicted[rows]).std() / len(rows) ** 0.5,
        )
        for rows in np.array_split(predicted.argsort(), count)
    ]
    reading = "Rows in equal groups. Near the dotted line, predictions can be taken at face value."
    return Panel(f"Calibration{of}", reading, charts.calibration(np.array(groups), x, y))


def _confusion(names: Sequence[str], chosen: Array, answers: Array) -> Panel:
    lines: list[tuple[str, Any]]
    if answers.ndim == 2:
        cases = 2 * answers.astype(int) + chosen
        lines = [
            (name, np.bincount(each, minlength=4))
            for name, each in zip(names, cases.T, strict=True)
        ]
        heads = ["", "right no", "wrong yes", "wrong no", "right yes"]
        return Panel("Confusion", "Rows, for each label.", "", heads, lines[:_MOST_LINES])
    pairs, counts = np.unique(np.stack([answers, chosen]), axis=1, return_counts=True)
    if len(names) > _MOST_LINES:
        wrong = [at for at in np.argsort(-counts) if pairs[0, at] != pairs[1, at]][:_MOST_BARS]
        lines = [(" → ".join(names[c] for c in pairs[:, at]), counts[[at]]) for at in wrong]
        return Panel(
            "Confusion", "The commonest mistakes.", "", ["actual → predicted", "rows"], lines
        )
    matrix = np.zeros((len(names), len(names)), int)
    matrix[*pairs] = counts
    reading = "Rows counted by their class and the model's answer. The diagonal is right."
    return Panel(
        "Confusion",
        reading,
        "",
        ["predicted →\nactual ↓", *names],
        list(zip(names, matrix, strict=True)),
    )


def _importance(model: Model, columns: Sequence[pl.Series], answers: Array) -> Panel:
    rises = permutation_importance(model, columns, answers)
    reading = "How much worse the model gets when a column is shuffled."
    if len(columns) > _MOST_BARS:
        reading += f" These are the first {_MOST_BARS} of {len(columns):,}."
    if len(columns) > MOST_COLUMNS:
        reading += f" Only the {MOST_COLUMNS} with the largest weights were measured."
    measure = "RMSE" if model.target.task == "regression" else "log loss"
    chart = charts.importance(dict(islice(rises.items(), _MOST_BARS)), measure)
    return Panel("Which columns matter", reading, chart)
