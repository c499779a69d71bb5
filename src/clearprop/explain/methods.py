"""The methods through which a network or a fitted estimator is opened."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from clearprop.explain.curve import Curve
from clearprop.explain.diagnosis import Diagnosis, diagnose
from clearprop.explain.page import Page
from clearprop.explain.subject import Subject
from clearprop.explain.trace import Trace
from clearprop.explain.walkthrough import walkthrough
from clearprop.model import Model, as_model
from clearprop.training.history import History


class Explainable:
    """For anything with `to_model`. Rows and targets are given as they are for training.

    `member` chooses one network of an ensemble.
    """

    def trace(
        self, x: Any, target: Any, *, reduction: Literal["mean", "sum"] = "mean", member: int = 0
    ) -> Trace:
        """Every z, activation, delta and gradient, for one row (inputs,) or for a batch.

        The loss is the plain one: it has no penalty, dropout or row weights.
        """
        model = as_model(self)
        width = model.networks[0].architecture.sizes[0]
        alone = model.encoder is None and np.ndim(x) < 2 and (width > 1 or np.size(x) == 1)
        if alone:
            x, target = np.reshape(x, (1, -1)), np.asarray(target)[None]
        subject = self._subject(model, x, target, member)
        return Trace.of(subject, reduction, np.arange(subject.count), alone)

    def diagnose(
        self, X: Any, Y: Any, history: History | None = None, *, member: int = 0
    ) -> Diagnosis:
        """What went wrong in training on these rows, if anything, in plain words."""
        model = as_model(self)
        return diagnose(self._subject(model, X, Y, member), Curve.of(model, member, history))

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
        return walkthrough(subject, row, history, title)

    def _subject(self, model: Model, X: Any, Y: Any, member: int) -> Subject:
        if Y is not None and model.target.task == "classification":
            Y = _indices(np.ravel(Y).tolist(), model.target.labels)
        return Subject.of_matrix(model, X, Y, member).named(getattr(X, "columns", None), None)


def _indices(given: Sequence[Any], labels: Sequence[Any]) -> list[int]:
    known = {label: at for at, label in enumerate(labels)}
    try:
        return [known[label] for label in given]
    except KeyError as error:
        raise ValueError(f"The model has no class {error}.") from None
