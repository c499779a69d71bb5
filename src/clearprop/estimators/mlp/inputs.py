"""Checks of what a caller passes.

Plain arrays skip scikit-learn's checks, which take longer than a prediction.
They still meet the engine's, which are all that the kernels rely on.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.validation import _check_sample_weight, validate_data

from clearprop.core.arrays import as_numbers

_FLOATS = np.float64, np.float32
# Whether the values are finite is left to the engine, which finds out sooner.
_X_CHECKS = {"accept_sparse": "csr", "dtype": _FLOATS, "ensure_all_finite": False}


class Rows(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any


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
    return X if _is_plain(model, X) else validate_data(model, X, reset=False, **_X_CHECKS)


def check_rows(model: Any, rows: Rows, first: bool = False) -> Rows:
    X, y, sample_weight = rows
    y = np.asarray(y) if type(y) is list else y
    plain = type(y) is np.ndarray and (_needs_no_check(X, y) if first else _is_plain(model, X))
    if not (plain and y.shape[:1] == X.shape[:1] and y.shape[1:] != (1,)):
        X, y = validate_data(model, X, y, reset=first, multi_output=True, **_X_CHECKS)
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
    if sample_weight is not None:
        if type(sample_weight) is not np.ndarray or sample_weight.shape != X.shape[:1]:
            sample_weight = _check_sample_weight(sample_weight, X, allow_all_zero_weights=True)
        sample_weight = as_numbers(sample_weight, "sample_weight")
        if not sample_weight.min() >= 0:
            raise ValueError("Negative values or NaN in `sample_weight` have no meaning.")
    return Rows(X, y, sample_weight)
