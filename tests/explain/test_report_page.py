from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, confusion_matrix, r2_score

from clearprop.explain.importance import permutation_importance
from clearprop.explain.report import report_page
from clearprop.io.opening import open_table
from clearprop.tabular.fit import fit_table
from clearprop.tabular.options import FitOptions, Roles, TargetOptions

HOSTILE, DOLLARS = "</script><b>", "$a_$ 重量"
LABELS = np.array(["<i>bad", "fair", "好瓜"])

_rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {"noise": _rng.normal(size=600), DOLLARS: _rng.normal(size=600), HOSTILE: _rng.normal(size=600)}
)
AMOUNT = (3 * TABLE[HOSTILE] + TABLE[DOLLARS]).to_numpy()


def fit(answers, task, holdout=1 / 3, **options):
    targets = pl.DataFrame(answers.reshape(600, -1)).rename(lambda name: f"y{name[-1]}")
    roles = Roles(TargetOptions(targets.columns, task))
    return fit_table(
        open_table(TABLE.hstack(targets)), roles, FitOptions(holdout=holdout, **options)
    )


def predictions(result):
    return result.scored.table_outputs(result.held_out.signals_for(result.scored.encoder))


def test_a_classifiers_report_has_scikit_learns_numbers_and_names_as_text(visit):
    result = fit(LABELS[np.digitize(AMOUNT, [-1, 1])], "classification")
    page = visit(report_page(result).html, width=360)
    actual, predicted = result.held_out.y, predictions(result).argmax(axis=1)
    counts = [int(text) for text in page.locator("td").all_inner_texts()]
    assert counts == confusion_matrix(actual, predicted).ravel().tolist()
    assert f"{accuracy_score(actual, predicted):.1%}" in page.inner_text("#scores")
    assert page.locator("tbody th").all_inner_texts() == LABELS.tolist()
    assert {HOSTILE, DOLLARS} <= set(page.locator("svg text").all_text_contents())
    assert page.locator("h2").all_inner_texts() == [
        *("Confusion", "Calibration", "Which columns matter", "Learning curves", "Diagnosis")
    ]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_regressors_report_ranks_the_columns_as_they_were_used():
    result = fit(AMOUNT, "regression")
    model, answers = result.scored, result.held_out.y
    columns = result.held_out.columns_for(model.encoder)
    rises = {
        name: each.mean() for name, each in permutation_importance(model, columns, answers).items()
    }
    assert list(rises)[:2] == [HOSTILE, DOLLARS]
    assert rises[HOSTILE] == pytest.approx(3 * 2**0.5, rel=0.2)  # Two draws differ by √2 σ.
    assert rises.get("noise", 0) < 0.1
    html = report_page(result).html
    assert "Residuals" in html
    assert f"{r2_score(answers, predictions(result)):.4g}" in html


@pytest.mark.parametrize(
    ("task", "answers", "expected"),
    [
        ("classification", (AMOUNT > 0).astype(int), "Calibration of “1”"),
        ("multilabel", np.c_[AMOUNT > 0, AMOUNT > 2].astype(float), "wrong yes"),
        ("classification", np.arange(600) % 40, "commonest mistakes"),
        ("regression", np.c_[AMOUNT, -AMOUNT], "Residuals of y1"),
    ],
)
def test_every_task_has_a_report_even_from_one_row(task, answers, expected):
    result = fit(answers, task, epochs=2)
    first = result.held_out[np.arange(len(result.held_out)) == 0]
    assert expected in report_page(replace(result, held_out=first)).html
