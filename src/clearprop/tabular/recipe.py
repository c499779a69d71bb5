"""Trains a `Model`: encode, train two styles, train the better one further, and blend them."""

import time
from dataclasses import replace

import numpy as np

from clearprop.columns.fitting import FeatureLimits, fit_encoder
from clearprop.columns.profile import Unused
from clearprop.core.arrays import Array
from clearprop.model import Model
from clearprop.tabular.ensemble import Ensemble
from clearprop.tabular.holdout import stratified_ranks
from clearprop.tabular.objective import Objective
from clearprop.tabular.options import FitOptions
from clearprop.tabular.split import TrainingSet
from clearprop.tabular.streaming.trainer import most_streamed_inputs
from clearprop.tabular.styles import FIRST_ROUND, SCREENED, THOROUGH, Style, compact_styles
from clearprop.tabular.tuning import tune


def train_model(data: TrainingSet, options: FitOptions) -> tuple[Model, list[Unused]]:
    """The model, and the columns that it has no use for.

    The model's `about` has "rows"; "left_out", the unused columns with reasons; and "histories",
    each network's "loss" and "validation_loss" by epoch, and its "best_epoch". A tuned model's
    also has "tuning": what was tried and chosen.
    """
    deadline = time.monotonic() + options.time_limit if options.time_limit else None
    objective, rows, values = Objective.of(data, options.class_weight), data.rows, data.rows.values
    count, keys = data.statistics.rows, fold_keys(data, options.seed)

    limits = FeatureLimits.for_table(data.columns, values, 240 if options.effort == "low" else 480)
    # With many rows, a network gains little from others and loses little to its validation.
    folds, members = (5, 5) if count <= 200_000 else (20, 2 if options.effort == "low" else 4)
    if options.max_weights:  # Leave room for a first layer of about 24 neurons.
        limits, folds, members = replace(limits, inputs=options.max_weights // 32), max(folds, 8), 1
    if data.stream:
        limits = replace(limits, inputs=min(limits.inputs, most_streamed_inputs(data)))
    targets, weights = objective.targets(rows.y), objective.weights(rows)
    encoded = fit_encoder(data.columns, values, targets, weights, keys, len(rows) / count, limits)

    styles = list(FIRST_ROUND[options.effort])
    if (width := len(encoded.encoder.columns)) >= 40 and count < 20 * width:
        styles.append(SCREENED)
    if options.layers is not None:
        styles = [replace(style, layers=options.layers) for style in styles]
    if options.max_weights:
        ends = encoded.encoder.width, len(objective.mean_z)
        styles = compact_styles(styles, ends, options.max_weights, options.layers)

    folds = min(folds, int(keys.max()) + 1)
    ensemble = Ensemble(data, encoded, objective, keys % folds, min(members, folds), options)
    _add_in_time(ensemble, styles, deadline, least=0)
    if options.layers is None and not (options.epochs or options.max_weights):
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
    return replace(model, shares=tuple((shares / shares.sum()).tolist())), encoded.unused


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
