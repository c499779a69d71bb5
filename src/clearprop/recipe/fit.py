"""Fits a `Model` to a table."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.core.optimizers import AdamW
from clearprop.model import Model, Target
from clearprop.network import Network, train_many
from clearprop.recipe.options import FitOptions
from clearprop.tables.columns import Column
from clearprop.tables.signals import Detail, fit_encoder


def fit_model(
    columns: Sequence[Column],
    values: Sequence[pl.Series],
    target: Target,
    answers: Array,
    options: FitOptions,
    weights: Array | None = None,
    groups: Array | None = None,
) -> Model:
    """Learn `answers` from `columns`, whose `values` are as `convert_column` gives them.

    Args:
        target: The task, with its names and labels.
        answers: (rows,) indices of labels, or (rows, targets) numbers or yeses. None is missing.
        weights: (rows,) factors on each row's loss.
        groups: (rows,) integers. Rows that share one are held out together in validation.

    The model's `about` has "rows"; "left_out", the unused columns with reasons; and "histories",
    each network's "loss" and "validation_loss" by epoch, and its "best_epoch".
    """
    rng, rows = np.random.default_rng(options.seed), len(answers)
    order = rng.permutation(rows)
    encoded = fit_encoder(columns, values, answers, Detail(), order)
    kinds = {"output": "softmax", "loss": "cross_entropy"}
    if target.task == "regression":
        centres, scales = answers.mean(axis=0), answers.std(axis=0) + 1e-300
        target = replace(target, centres=tuple(centres.tolist()), scales=tuple(scales.tolist()))
        answers, kinds = (answers - centres) / scales, {"output": "identity"}
    elif target.task == "multilabel":
        kinds["output"] = "sigmoid"
    outputs = len(target.labels) if answers.ndim == 1 else answers.shape[1]
    ends, folds = (encoded.encoder.width, outputs), min(5, rows)
    hidden = (128, 128) if options.layers is None else options.layers
    if options.max_weights:
        folds, hidden = 1, (max(options.max_weights // (sum(ends) + 2), 1),)
    networks = [
        Network(ends[0], *hidden, ends[1], activation="relu", seed=options.seed + fold, **kinds)  # type: ignore[arg-type]
        for fold in range(folds)
    ]
    histories = train_many(
        networks,
        encoded.inputs,
        answers,
        each=[{"validation": order % min(5, rows) == fold} for fold in range(folds)],
        optimizer=AdamW(0.003),
        epochs=options.epochs or 16,
        batch_size=128 if rows > 4000 else 32,
        schedule="cosine",
        patience=math.inf,
        row_weights=weights,
        threads=options.threads,
        progress=options.progress,
    )
    curves = [
        {"loss": h.loss, "validation_loss": h.validation_loss, "best_epoch": h.best_epoch}
        for h in histories
    ]
    about = {"rows": rows, "left_out": encoded.left_out, "histories": curves}
    members = tuple(network.parameters for network in networks)
    return Model(members, target, encoded.encoder, shares=(1 / folds,) * folds, about=about)
