"""How good a model's outputs are, beside those of a model that ignores every column."""

import numpy as np

from clearprop.core.arrays import Array
from clearprop.model import Target
from clearprop.problem.answers import UNKNOWN

_LEAST_PROBABILITY = 1e-15

Scores = dict[str, float | None]
"""None where a score has no meaning, such as R² of a constant."""


def scores(target: Target, outputs: Array, answers: Array) -> Scores:
    """`outputs` is as `Model.outputs` gives it. Several targets' scores are averaged."""
    if target.task == "regression":
        errors, spread = outputs - answers, answers.var(axis=0)
        squares = (errors**2).mean(axis=0)
        return {
            "rmse": float(np.sqrt(squares).mean()),
            "mae": float(abs(errors).mean()),
            "r2": float(1 - (squares / spread).mean()) if spread.all() else None,
        }
    if target.task == "multilabel":
        right, likelihood = (outputs > 0.5) == answers, np.where(answers, outputs, 1 - outputs)
    else:
        right = outputs.argmax(axis=1) == answers
        likelihood = outputs[np.arange(len(answers)), answers] * (answers != UNKNOWN)
    found: Scores = {
        "accuracy": float(right.mean()),
        "log_loss": float(0 - np.log(likelihood.clip(_LEAST_PROBABILITY, 1)).mean()),
    }
    if len(target.labels) == 2:
        found["auc"] = _auc(outputs[answers == 0, 1], outputs[answers == 1, 1])
    return found


def baseline_scores(target: Target, learnt: Array, answers: Array) -> Scores:
    """Of always giving the mean of the `learnt` answers, or each label's share of them."""
    if target.task == "classification":
        constant = np.bincount(learnt[learnt != UNKNOWN], minlength=len(target.labels)) / len(
            learnt
        )
    else:
        constant = learnt.mean(axis=0)
    return scores(target, np.broadcast_to(constant, (len(answers), len(constant))), answers)


def _auc(noes: Array, yeses: Array) -> float | None:
    """The chance that a yes is ranked above a no. A tie counts as half."""
    if not (len(noes) and len(yeses)):
        return None
    noes = np.sort(noes)
    beaten = noes.searchsorted(yeses, "left") + noes.searchsorted(yeses, "right")
    return float(beaten.mean() / 2 / len(noes))
