"""Checks of X, y and sample weights.

Plain arrays skip scikit-learn's checks, which take longer than a prediction.
The engine still checks everything that the kernels rely on.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from clearprop.core.arrays import Array, as_numbers

_FLOATS = np.float64, np.float32
# Whether the values are finite is left to the engine, which finds out sooner.
X_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "dtype": _FLOATS, "ensure_all_finite": False}


class Samples(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any


def take_rows(values: Any, rows: Array) -> Any:
    """A copy of these rows of an array, a sparse matrix, a data frame or a list. None stays."""
    if isinstance(values, np.ndarray) or scipy.sparse.issparse(values):
        return values[rows]
    if hasattr(values, "take"):  # pandas and Arrow.
        return values.take(rows)
    if hasattr(values, "shape"):
        return values[rows]
    return None if values is None else [values[row] for row in rows]


def _is_plain(model: Any, X: Any) -> bool:
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.shape[1] == model.n_features_in_
        and X.size > 0
        and X.dtype.kind in "fiub"
        and not hasattr(model, "feature_names_in_")
    )


def _needs_no_check(X: Any, y: Any) -> bool:
    """Whether scikit-learn would hand these back as they are, in a first fit."""
    floats = type(X) is np.ndarray and X.dtype in _FLOATS
    sound = y.dtype.kind in "iubU" or (y.dtype.kind == "f" and bool(np.isfinite(y).all()))
    return floats and X.ndim == 2 and X.size > 0 and y.ndim == 1 and sound


def check_inputs(model: Any, X: Any) -> Any:
    return X if _is_plain(model, X) else validate_data(model, X, reset=False, **X_CHECKS)


def check_samples(model: Any, rows: Samples, first: bool = False) -> Samples:
    X, y, sample_weight = rows
    y = np.asarray(y) if type(y) is list else y
    plain = type(y) is np.ndarray and (_needs_no_check(X, y) if first else _is_plain(model, X))
    if not (plain and y.shape[:1] == X.shape[:1] and y.shape[1:] != (1,)):
        X, y = validate_data(model, X, y, reset=first, multi_output=True, **X_CHECKS)
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
    if sample_weight is not None:
        if type(sample_weight) is not np.ndarray or sample_weight.shape != X.shape[:1]:
            given = [sample_weight] * X.shape[0] if np.isscalar(sample_weight) else sample_weight
            sample_weight = check_array(given, ensure_2d=False, input_name="sample_weight")
            if (shape := sample_weight.shape) != X.shape[:1]:
                raise ValueError(f"sample_weight must have the shape {X.shape[:1]}, not {shape}.")
        sample_weight = as_numbers(sample_weight, "sample_weight")
        if not sample_weight.min() >= 0:
            raise ValueError("Negative values or NaN in `sample_weight` have no meaning.")
    return Samples(X, y, sample_weight)
