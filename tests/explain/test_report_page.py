import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, confusion_matrix, r2_score

import clearprop as cp
from clearprop.explain.importance import permutation_importance
from clearprop.explain.report import report_page

HOSTILE, DOLLARS = "</script><b>", "$a_$ 重量"
LABELS = np.array(["<i>bad", "fair", "好瓜"])

_rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {"noise": _rng.normal(size=600), DOLLARS: _rng.normal(size=600), HOSTILE: _rng.normal(size=600)}
)
AMOUNT = (3 * TABLE[HOSTILE] + TABLE[DOLLARS]).to_numpy()


def held_out(fitted):
    model = fitted.to_model()
    return model, [TABLE[400:][column.name] for column in model.encoder.columns]


def test_a_classifiers_report_has_scikit_learns_numbers_and_names_as_text(visit):
    answers = np.digitize(AMOUNT, [-1, 1])
    fitted = cp.TableClassifier().fit(TABLE[:400], LABELS[answers[:400]])
    page = visit(report_page(*held_out(fitted), answers[400:]), width=360)
    actual, predicted = LABELS[answers[400:]], fitted.predict(TABLE[400:])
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
    fitted = cp.TableRegressor().fit(TABLE[:400], AMOUNT[:400])
    (model, columns), answers = held_out(fitted), AMOUNT[400:, None]
    rises = {
        name: each.mean() for name, each in permutation_importance(model, columns, answers).items()
    }
    assert list(rises)[:2] == [HOSTILE, DOLLARS]
    assert rises[HOSTILE] == pytest.approx(3 * 2**0.5, rel=0.2)  # Two draws differ by √2 σ.
    assert rises.get("noise", 0) < 0.1
    html = report_page(model, columns, answers)
    assert "Residuals" in html
    assert f"{r2_score(answers, fitted.predict(TABLE[400:])):.4g}" in html


@pytest.mark.parametrize(
    ("estimator", "answers", "expected"),
    [
        (cp.TableClassifier, (AMOUNT > 0).astype(int), "Calibration of “1”"),
        (cp.TableClassifier, np.c_[AMOUNT > 0, AMOUNT > 2].astype(float), "wrong yes"),
        (cp.TableClassifier, np.arange(600) % 40, "commonest mistakes"),
        (cp.TableRegressor, np.c_[AMOUNT, -AMOUNT], "Residuals of y1"),
    ],
)
def test_every_task_has_a_report_even_from_one_row(estimator, answers, expected):
    model, columns = held_out(estimator(epochs=2).fit(TABLE[:400], answers[:400]))
    assert expected in report_page(model, [column[:1] for column in columns], answers[400:401])
