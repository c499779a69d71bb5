"""`trace`, `diagnose` and `explain`, as methods of a network or a fitted estimator."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from clearprop.core.dataset import is_records
from clearprop.explain.curve import Curve
from clearprop.explain.diagnosis import Diagnosis, diagnose
from clearprop.explain.page import Page
from clearprop.explain.subject import Subject
from clearprop.explain.text import listed
from clearprop.explain.trace import Trace
from clearprop.explain.walkthrough import walkthrough
from clearprop.model import Model, as_model
from clearprop.training.history import History


class Explainable:
    """A mixin for any class with `to_model`. Rows and targets are given as they are for training.

    `member` chooses one network of an ensemble.
    """

    def trace(
        self, x: Any, target: Any, *, reduction: Literal["mean", "sum"] = "mean", member: int = 0
    ) -> Trace:
        """Every z, activation, delta and gradient, for a batch or one row: a vector or a dict.

        The loss is the plain one: it has no penalty, dropout or row weights.
        """
        model = as_model(self)
        subject = self._subject(model, x, target, member)
        return Trace.of(subject, reduction, np.arange(subject.count), _is_one_row(model, x))

    def diagnose(
        self, X: Any, Y: Any, history: History | None = None, *, member: int = 0
    ) -> Diagnosis:
        """What went wrong in training on these rows, if anything, in plain words."""
        model = as_model(self)
        return diagnose(
            self._subject(model, X, Y, member), Curve.of(model, member, history or self._history())
        )

    def explain(
        self,
        X: Any,
        Y: Any = None,
        history: History | None = None,
        *,
        row: int = 0,
        member: int = 0,
        title: str | None = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
    ) -> Page:
        """A page that steps through `row` of X, and replays a `history` that was recorded."""
        subject = self._subject(as_model(self), X, Y, member).named(input_names, output_names)
        return walkthrough(subject, row, history or self._history(), title)

    def _subject(self, model: Model, X: Any, Y: Any, member: int) -> Subject:
        if _is_one_row(model, X):
            X, Y = _as_batch(X), None if Y is None else np.asarray(Y)[None]
        if model.encoder or (model.input_names and (hasattr(X, "columns") or is_records(X))):
            from clearprop.tabular.prediction import read_columns

            columns = read_columns(model, X, getattr(self, "day_first", None))
            subject = Subject.of_columns(model, columns, member)
        else:
            subject = Subject.of_matrix(model, X, member).named(getattr(X, "columns", None), None)
        if Y is None:
            return subject
        Y = Y.toarray() if hasattr(Y, "toarray") else Y
        if model.target.task == "classification":
            Y = _indices(np.asarray(Y, object).ravel(), model.target.labels)
        return subject.answered(np.atleast_1d(Y))

    def _history(self) -> History | None:
        """The history in an estimator's scikit-learn attributes, if it has them."""
        loss, held_out, scores = (
            getattr(self, name, None) or []
            for name in ("loss_curve_", "validation_loss_curve_", "validation_scores_")
        )
        kept = int(np.argmax(scores)) + 1 if scores else len(loss)
        held_out = held_out if len(held_out) == len(loss) else []
        return History(loss, validation_loss=held_out, kept_epochs=kept) if loss else None


def _is_one_row(model: Model, x: Any) -> bool:
    """A vector is one row, unless the network has one input and the vector is longer."""
    if isinstance(x, str | os.PathLike) or is_records(x):
        return False
    shape = x.shape if hasattr(x, "shape") else np.shape(x)
    one_input = model.encoder is None and model.networks[0].architecture.sizes[0] == 1
    return len(shape) < 2 and not (one_input and shape > (1,))


def _as_batch(row: Any) -> Any:
    if hasattr(row, "items") and all(isinstance(name, str) for name, _ in row.items()):
        return [dict(row.items())]  # Of a dict or a Series.
    return [row] if isinstance(row, list | tuple) else np.reshape(row, (1, -1))


def _indices(given: Iterable[Any], labels: Sequence[Any]) -> list[int]:
    known = {label: at for at, label in enumerate(labels)}
    try:
        return [known[label] for label in given]
    except KeyError as error:
        raise ValueError(f"The model has no class {error}. It has {listed(labels)}.") from None
