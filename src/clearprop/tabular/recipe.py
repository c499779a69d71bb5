"""Trains a `Model`: encode, train an ensemble in two rounds, and distil it into one network."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clearprop.columns.fitting import FeatureLimits, fit_encoder
from clearprop.columns.profile import Unused
from clearprop.core.arrays import Array
from clearprop.model import Model
from clearprop.tabular.distillation import TOLERANCE, Teacher, distil
from clearprop.tabular.ensemble import Ensemble, OutOfFold
from clearprop.tabular.holdout import stratified_ranks
from clearprop.tabular.objective import Objective
from clearprop.tabular.options import FitOptions
from clearprop.tabular.split import TrainingSet
from clearprop.tabular.styles import FIRST_ROUND, SCREENED, THOROUGH, Style, compact_layers
from clearprop.tabular.tuning import tune

_MOST_DENSE_CELLS = 150_000_000
"""A GPU takes the matrix of all inputs, so features are thinned until it is no larger."""
_MOST_FOR_FOUR = {"low": 200_000, "medium": 1_000_000, "high": math.inf}
"""With more rows, a style has only two networks."""
_TEACHERS_TIME = 0.75
"""Its share of a time limit."""


class Fitted(NamedTuple):
    model: Model
    """Its `about` has "rows"; "left_out", the unused columns with reasons; "histories", each
    network's "loss" and "validation_loss" by epoch and its "best_epoch"; and, if they took place,
    "tuning", and "distillation" with "teacher_histories".
    """
    unused: list[Unused]
    out_of_fold: OutOfFold


def train_model(data: TrainingSet, options: FitOptions) -> Fitted:
    started, limit = time.monotonic(), options.time_limit
    share = 1 if options.ensemble else _TEACHERS_TIME
    teacher = _train_ensemble(data, options, limit and started + share * limit)
    model = teacher.model
    if not (options.ensemble or teacher.teaches or options.max_weights):
        model.about["distillation"] = {"layers": None, "excess_loss": None, "kept": False}
    elif not options.ensemble:
        network, losses, excess = distil(teacher, options, limit and started + limit)
        kept = excess <= TOLERANCE or bool(options.max_weights)
        facts = {"layers": list(network.architecture.sizes[1:-1]), "excess_loss": excess}
        model.about["distillation"] = facts | {"kept": kept}
        if kept:
            about = {"histories": [{"loss": losses}], "teacher_histories": model.about["histories"]}
            model = replace(model, networks=(network,), shares=(1.0,), about=model.about | about)
    return Fitted(model, teacher.encoded.unused, teacher.out_of_fold)


def _train_ensemble(data: TrainingSet, options: FitOptions, deadline: float | None) -> Teacher:
    objective, rows, values = Objective.of(data, options.class_weight), data.rows, data.rows.values
    count, keys = data.statistics.rows, fold_keys(data, options.seed)

    # More rows can support more ramps, but past a million they cost too much time.
    ramps = 240 if options.effort == "low" else 1200 if 100_000 < count <= 1_000_000 else 480
    limits = FeatureLimits.for_table(data.columns, values, ramps)
    if options.max_weights:  # Leave room for a first layer of about 24 neurons.
        limits = replace(limits, inputs=options.max_weights // 32)
    if options.device != "cpu":
        limits = replace(limits, inputs=min(limits.inputs, _MOST_DENSE_CELLS // len(rows)))
    targets, weights = objective.targets(rows.y), objective.weights(rows)
    encoded = fit_encoder(data.columns, values, targets, weights, keys, data.useless, limits)
    if options.max_weights:  # It raises now if there is no room.
        ends = encoded.encoder.width, len(objective.mean_z)
        compact_layers(ends, options.max_weights, options.layers)

    styles = list(FIRST_ROUND[options.effort])
    if (width := len(encoded.encoder.columns)) >= 40 and count < 20 * width:
        styles.append(SCREENED)
    if options.layers is not None:
        styles = [replace(style, layers=options.layers) for style in styles]
    # With many rows, a network gains little from others and loses little to its validation.
    folds, members = (5, 5) if count <= 2000 or options.effort == "high" else (8, 4)
    if count > 200_000:
        folds, members = 20, 4 if count <= _MOST_FOR_FOUR[options.effort] else 2
    folds = min(folds, int(keys.max()) + 1)
    ensemble = Ensemble(data, encoded, objective, keys % folds, min(members, folds), options)
    _add_in_time(ensemble, styles, deadline, least=0)
    if options.layers is None and not options.epochs:
        _add_in_time(ensemble, _second_round(ensemble, options.effort, count), deadline, least=0.5)

    blend = ensemble.blend()
    about = {"rows": count, "left_out": {each.column: each.reason for each in encoded.unused}}
    if options.tune:
        blend, about["tuning"] = tune(ensemble, blend, options, deadline)
    about["histories"] = [
        {"loss": run.loss, "validation_loss": run.validation_loss, "best_epoch": run.best_epoch}
        for candidate in blend
        for run in candidate.histories
    ]
    networks = tuple(network for candidate in blend for network in candidate.networks)
    shares = np.array([share for candidate, share in blend.items() for _ in candidate.networks])
    model = Model(networks, objective.target, encoded.encoder, about=about)
    model = replace(model, shares=tuple((shares / shares.sum()).tolist()))
    seen = count * sum(run.epochs for each in ensemble.candidates for run in each.histories)
    out_of_fold = ensemble.out_of_fold(blend)
    return Teacher(
        model, encoded, objective, targets, weights, out_of_fold, seen, ensemble.validated
    )


def fold_keys(data: TrainingSet, seed: int) -> Array:
    """(rows,) numbers whose remainders are folds. Groups stay together, or classes are spread."""
    rows, rng = data.rows, np.random.default_rng(seed)
    if rows.groups is not None:
        _, firsts, inverse = np.unique(rows.groups, return_index=True, return_inverse=True)
        # A few copies are part of the data, and new rows will have them too.
        if len(firsts) > 1 and (data.has_groups or len(firsts) < 0.75 * len(rows)):
            return np.asarray(rng.permutation(len(firsts))[firsts.argsort().argsort()][inverse])
    return stratified_ranks(rows.y, rng)


def _second_round(ensemble: Ensemble, effort: str, rows: int) -> list[Style]:
    if effort != "medium":
        return [replace(style, epochs=2 * style.epochs) for style in THOROUGH] * (effort == "high")
    better = next(iter(ensemble.blend()))
    if better.style.screened:
        return []
    if rows > 100_000 and ensemble.explained() < 0.5:  # Larger networks would only learn noise.
        return []
    if better.peak > (0.55 if rows <= 5000 else 0.7):  # On many rows it must be clearly worth it.
        return [THOROUGH[better.style.sharp]]
    # The table is noisy. More networks, which settle before they overfit, help while it is small.
    briefer = [replace(each.style, epochs=each.style.epochs / 2) for each in ensemble.candidates]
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
