"""The permutation importance of a table's original columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from clearprop.core.arrays import Array
from clearprop.model import Model
from clearprop.tabular.scores import scores

MOST_COLUMNS = 100
"""Each costs a pass over the rows, so in a wider table only the likeliest are measured."""
_WORK, _FEWEST_ROWS, _MOST_ROWS, _REPEATS = 6e10, 100, 3000, 3


def permutation_importance(
    model: Model, columns: Sequence[pl.Series], answers: Array
) -> dict[str, Array]:
    """By column, largest first: the (repeats,) rises in log loss or RMSE on shuffling it."""
    encoder, rng = model.encoder, np.random.default_rng(0)
    assert encoder is not None
    passes = min(len(columns), MOST_COLUMNS) * _REPEATS
    affordable = int(_WORK / passes / sum(len(network.buffer) for network in model.networks))
    rows = rng.permutation(len(answers))[: np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS)]
    chosen = [column.gather(rows) for column in columns]
    signals, sources = np.array(encoder.numbers(chosen)), [each.column for each in encoder.signals]

    def error(signals: Array) -> float:
        found = scores(model.target, model.table_outputs(list(signals)), answers[rows])
        return found.get("log_loss", found.get("rmse")) or 0.0

    def error_without(column: int) -> float:
        shuffled, own = signals.copy(), np.equal(sources, column)
        shuffled[own] = rng.permutation(signals[own], axis=1)
        return error(shuffled)

    reach = encoder.encode(chosen).var(axis=0) * np.square(model.networks[0].weights[0]).sum(axis=0)
    likeliest = np.argsort(-np.bincount(encoder.sources, reach))[:MOST_COLUMNS]
    base = error(signals)
    rises = {
        encoder.columns[column].name: np.array(
            [error_without(column) - base for _ in range(_REPEATS)]
        )
        for column in likeliest
    }
    return dict(sorted(rises.items(), key=lambda item: -item[1].mean()))
