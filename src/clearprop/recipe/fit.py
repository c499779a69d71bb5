"""Fits a `Model` to a table: encode, train two styles, train the better one further, blend."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import polars as pl

from clearprop.columns.fitting import Encoded, FeatureLimits, fit_encoder
from clearprop.columns.profile import copied_rows
from clearprop.columns.schema import Column
from clearprop.core.arrays import Array
from clearprop.model import Model, Target
from clearprop.recipe import compact
from clearprop.recipe.ensemble import Ensemble
from clearprop.recipe.extent import Extent
from clearprop.recipe.options import FitOptions
from clearprop.recipe.problem import Problem, deal
from clearprop.recipe.styles import FIRST_ROUND, SCREENED, THOROUGH, Style
from clearprop.recipe.tuning import tune

_LEAST_SHARE = 0.04
"""A style with less say than this is not worth its size."""


class Stream(Protocol):
    """A table that is too large to hold, of which the recipe is given a sample."""

    @property
    def extent(self) -> Extent: ...

    def thinned(self, detail: FeatureLimits) -> FeatureLimits: ...

    def ensemble(
        self, encoded: Encoded, problem: Problem, folds: Array, members: int, options: FitOptions
    ) -> Ensemble:
        """One that is judged on the sample, but learns from every row."""


def fit_model(
    columns: Sequence[Column],
    values: Sequence[pl.Series],
    target: Target,
    answers: Array,
    options: FitOptions,
    weights: Array | None = None,
    groups: Array | None = None,
    stream: Stream | None = None,
) -> Model:
    """Learn `answers` from `columns`, whose `values` are as `convert_column` gives them.

    Args:
        target: The task, with its names and labels.
        answers: (rows,) indices of labels, or (rows, targets) numbers or yeses. None is missing.
        weights: (rows,) factors on each row's loss.
        groups: (rows,) integers. Rows that share one are held out together in validation.
        stream: The whole table, if these rows are a sample of it. None of them has weight 0.

    The model's `about` has "rows"; "left_out", the unused columns with reasons; and "histories",
    each network's "loss" and "validation_loss" by epoch, and its "best_epoch". A tuned
    model's also has "tuning": what was tried and chosen.
    """
    deadline = time.monotonic() + options.time_limit if options.time_limit else None
    if weights is not None:
        if not (counted := weights > 0).all():  # The others would shape the encoding.
            values = [cells.filter(counted) for cells in values]
            answers, weights = answers[counted], weights[counted]
            groups = None if groups is None else groups[counted]
        weights = (weights / weights.max(initial=0)).astype(np.float32)
    if (rows := len(answers)) < 2:
        raise ValueError(f"learning needs at least 2 rows; there is {rows} sample to learn from")

    if groups is None and (copies := copied_rows(values)) is not None:
        # A few repeats are part of the data, and new rows will have them too.
        groups = copies if len(np.unique(copies)) < 0.75 * rows else None

    problem = Problem.of(target, answers, weights, stream.extent if stream else None)
    rows = problem.rows
    dealt = deal(problem.answers, groups, np.random.default_rng(options.seed))
    detail = FeatureLimits.for_table(columns, values, ramps=240 if options.effort == "low" else 480)
    styles = list(FIRST_ROUND[options.effort])
    # With many rows, a network gains little from company and loses little to its validation.
    folds, members = (5, 5) if rows <= 200_000 else (20, 2 if options.effort == "low" else 4)
    if options.max_weights:
        detail = replace(detail, inputs=compact.most_inputs(options.max_weights))
        folds, members = max(folds, 8), 1
    detail = stream.thinned(detail) if stream else detail
    encoded = fit_encoder(
        columns, values, problem.answers, weights, dealt, len(answers) / rows, detail
    )
    if (width := len(encoded.encoder.columns)) >= 40 and rows < 20 * width:
        styles.append(SCREENED)
    if options.layers is not None:
        styles = [replace(style, layers=tuple(options.layers)) for style in styles]
    if options.max_weights:
        ends = encoded.encoder.width, len(problem.mean_z)
        styles = compact.styles(styles, ends, options.max_weights, options.layers)

    folds = min(folds, int(dealt.max()) + 1)
    gather = stream.ensemble if stream else Ensemble
    ensemble = gather(encoded, problem, dealt % folds, min(members, folds), options)
    _add_in_time(ensemble, styles, deadline, least=0)
    if options.layers is None and not (options.epochs or options.max_weights):
        _add_in_time(ensemble, _second_round(ensemble, options.effort, rows), deadline, least=0.5)

    shares = ensemble.shares()
    best, *others = np.argsort(-shares, kind="stable")
    kept = [best, *(at for at in others if shares[at] >= _LEAST_SHARE and not options.max_weights)]
    chosen = [(ensemble.groups[at], shares[at]) for at in kept]
    about = {"rows": rows, "left_out": {each.column: each.reason for each in encoded.unused}}
    if options.tune:
        chosen, about["tuning"] = tune(ensemble, chosen, options, deadline)
    votes = np.array([share for group, share in chosen for _ in group.networks])
    curves = [
        {"loss": run.loss, "validation_loss": run.validation_loss, "best_epoch": run.best_epoch}
        for group, _ in chosen
        for run in group.histories
    ]
    return Model(
        tuple(network for group, _ in chosen for network in group.networks),
        problem.target,
        encoded.encoder,
        shares=tuple((votes / votes.sum()).tolist()),
        about=about | {"histories": curves},
    )


def _second_round(ensemble: Ensemble, effort: str, rows: int) -> list[Style]:
    if effort != "medium":
        return [replace(style, epochs=2 * style.epochs) for style in THOROUGH] * (effort == "high")
    better = ensemble.groups[int(ensemble.shares().argmax())]
    if better.style.screened:
        return []
    if better.peak > (0.55 if rows <= 5000 else 0.7):  # On many rows it must be clearly worth it.
        return [THOROUGH[better.style.sharp]]
    # The table is noisy. More networks, which settle before they overfit, help while it is small.
    briefer = [replace(group.style, epochs=group.style.epochs / 2) for group in ensemble.groups]
    return briefer * (rows <= 10_000)


def _add_in_time(
    ensemble: Ensemble, styles: list[Style], deadline: float | None, least: float
) -> None:
    """Shorten the styles' training to meet the deadline, or skip it if under `least` would fit."""
    if styles and deadline is None:
        ensemble.add(styles)
    elif styles and deadline is not None and (least == 0 or time.monotonic() < deadline):
        needed = ensemble.seconds(styles)
        effort = 0.85 * max(deadline - time.monotonic(), 0) / needed
        if effort >= least:
            ensemble.add(styles, min(effort, 1), deadline)
