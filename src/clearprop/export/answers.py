"""The columns in which predictions are given, the same in a file and in a database."""

import numpy as np

from clearprop.core.arrays import Array
from clearprop.model import Target


def label_array(target: Target) -> Array:
    """The labels in one type, as a column needs: numbers among text become text."""
    array = np.array(target.labels)
    return array.astype(object) if array.dtype.kind == "U" else array


def titles(target: Target, outputs: int) -> tuple[list[str], list[str]]:
    """The names of the columns of predictions, and of those of probabilities."""
    names = target.labels or target.names or range(outputs)
    single = target.task == "classification" or outputs == 1
    predictions = ["prediction"] if single else [f"prediction_{name}" for name in names]
    return predictions, [f"probability_{name}" for name in names if target.task != "regression"]
