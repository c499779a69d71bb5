"""Rows to learn from, checked against an architecture so that kernels can trust them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array, as_numbers, require_finite
from clearprop.core.lookup import LookupLayout, LookupRows

MAX_ROWS = 2**31 - 1
"""Row numbers and sparse column numbers are 32-bit."""


class _Aligned:
    def __setstate__(self, state: dict[str, Any]) -> None:
        """An array that came over a socket may start at any byte, which kernels cannot read."""
        for name, value in state.items():
            is_array = isinstance(value, np.ndarray)
            vars(self)[name] = np.require(value, None, ["C", "A"]) if is_array else value


@dataclass(frozen=True)
class SparseRows(_Aligned):
    """Compressed sparse rows: row r has `values[starts[r]:starts[r + 1]]` in those `columns`."""

    values: Array
    columns: Array
    starts: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Any, dtype: str) -> SparseRows:
        matrix = matrix.tocsr()
        rows, width = matrix.shape
        values = as_numbers(matrix.data, "X.data", dtype)
        columns, starts = matrix.indices, as_numbers(matrix.indptr, "X.indptr", np.int64)
        if (
            len(starts) != rows + 1
            or (np.diff(starts, prepend=0) < 0).any()
            or starts[-1] > min(len(values), len(columns))
            or (len(columns) and not 0 <= columns.min() <= columns.max() < min(width, MAX_ROWS))
        ):
            raise ValueError("X is a damaged sparse matrix: its indices are out of range.")
        require_finite(values, "X.data")
        return cls(values, as_numbers(columns, "X.indices", np.int32), starts, (rows, width))


Inputs = Array | SparseRows | LookupRows
type InputForm = Literal["dense", "sparse"] | LookupLayout


def is_records(X: object) -> bool:
    """Whether it is a list of rows, each a dict from names to cells."""
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)


def form_of(inputs: Inputs) -> InputForm:
    if isinstance(inputs, LookupRows):
        return inputs.layout
    return "sparse" if isinstance(inputs, SparseRows) else "dense"


def as_inputs(X: Any, architecture: Architecture) -> Array | SparseRows:
    """X as (rows, inputs) of the network's dtype. A dense X is not yet known to be finite."""
    width = architecture.sizes[0]
    inputs: Array | SparseRows
    if hasattr(X, "tocsr"):
        inputs = SparseRows.of(X.reshape(1, -1) if X.ndim == 1 else X, architecture.dtype)
    else:
        inputs = as_numbers(X, "X", architecture.dtype)
        if inputs.ndim == 1 and (width == 1 or not inputs.size):
            inputs = inputs.reshape(-1, width)
    if len(inputs.shape) != 2 or inputs.shape[1] != width:
        raise ValueError(
            f"The network has {width} inputs, so X must have shape (rows, {width}), "
            f"not {inputs.shape}."
        )
    if not 0 < inputs.shape[0] <= MAX_ROWS:
        raise ValueError(f"X has {inputs.shape[0] or 'no'} rows; it needs 1 to {MAX_ROWS:,}.")
    return inputs


def as_targets(Y: ArrayLike, architecture: Architecture, rows: int) -> Array:
    """Y as (rows, outputs) of the network's dtype, or as (rows,) int64 class labels."""
    outputs = architecture.sizes[-1]
    targets = as_numbers(Y.toarray() if hasattr(Y, "toarray") else Y, "Y")
    if targets.shape[:1] != (rows,):
        raise ValueError(f"X has {rows} rows, but Y has shape {targets.shape}.")
    if targets.ndim == 1 and outputs > 1:
        return _as_indices(targets, outputs, "Y", f"With {outputs} outputs, labels").astype(
            np.int64, copy=False
        )
    targets = as_numbers(targets, "Y", architecture.dtype)
    if targets.shape not in ((rows,), (rows, outputs)):
        raise ValueError(
            f"The network has {outputs} outputs, so Y must have shape ({rows}, {outputs}) or "
            f"({rows},), not {targets.shape}."
        )
    require_finite(targets, "Y")
    if architecture.loss == "cross_entropy" and not 0 <= targets.min() <= targets.max() <= 1:
        raise ValueError(
            f"Cross-entropy needs targets from 0 to 1, but Y runs from {targets.min():g} to "
            f"{targets.max():g}."
        )
    if architecture.loss == "poisson" and targets.min() < 0:
        raise ValueError(f"Poisson loss needs targets of at least 0, not {targets.min():g}.")
    return targets.reshape(rows, outputs)


def _as_indices(values: Array, count: int, name: str, what: str) -> Array:
    """Require whole numbers below `count`."""
    whole = values.dtype.kind != "f" or (values == np.floor(values)).all()
    if not (whole and values.min() >= 0 and values.max() < count):
        at = np.argmin((values >= 0) & (values < count) & (values == np.floor(values)))
        raise ValueError(
            f"{what} must be whole numbers from 0 to {count - 1}, but {name}[{at}] is {values[at]}."
        )
    return values


def as_row_weights(row_weights: ArrayLike, dtype: str, rows: int) -> Array:
    weights = as_numbers(row_weights, "row_weights", dtype)
    if weights.shape != (rows,):
        raise ValueError(f"row_weights must have shape ({rows},), not {weights.shape}.")
    require_finite(weights, "row_weights")
    if weights.min() < 0:
        raise ValueError(f"row_weights[{weights.argmin()}] is negative.")
    return weights


@dataclass(frozen=True)
class Dataset(_Aligned):
    inputs: Inputs
    """(all rows, inputs)."""
    targets: Array
    """(all rows, outputs), or (all rows,) class labels."""
    weights: Array | None
    """(all rows,), or None where every row counts the same."""
    chosen: Array | None = None
    """The int32 numbers of the rows in use, or None for all. Subsets share the arrays."""

    @classmethod
    def of(
        cls,
        architecture: Architecture,
        X: Any,
        Y: ArrayLike,
        row_weights: ArrayLike | None = None,
        check_finite: Callable[[Array, str], None] = require_finite,
    ) -> Dataset:
        inputs = as_inputs(X, architecture)
        rows = inputs.shape[0]
        targets = as_targets(Y, architecture, rows)
        if isinstance(inputs, np.ndarray):
            check_finite(inputs, "X")
        if row_weights is None:
            return cls(inputs, targets, None)
        return cls(inputs, targets, as_row_weights(row_weights, architecture.dtype, rows))

    def __len__(self) -> int:
        return len(self.targets if self.chosen is None else self.chosen)

    @property
    def rows(self) -> Array:
        """The int32 numbers of the rows in use."""
        return np.arange(len(self), dtype=np.int32) if self.chosen is None else self.chosen

    @cached_property
    def total_weight(self) -> float:
        if self.weights is None:
            return float(len(self))
        weights = self.weights if self.chosen is None else self.weights[self.chosen]
        if not (total := float(weights.sum(dtype=np.float64))):
            raise ValueError("The weights of the rows in use are all zero.")
        return total

    def subset(self, rows: ArrayLike, name: str = "rows") -> Dataset:
        """The rows of the whole arrays that `rows` picks, by number or by a boolean mask."""
        chosen, count = as_numbers(rows, name), len(self.targets)
        # A mask may arrive as numbers, from pandas or from a masked array's gaps.
        if chosen.shape == (count,) and count > 2 and np.isin(np.nan_to_num(chosen), (0, 1)).all():
            chosen = chosen == 1
        if chosen.ndim != 1 or (chosen.dtype == bool and len(chosen) != count):
            raise ValueError(f"{name} must be row numbers, or a mask of length {count}.")
        if chosen.dtype == bool:
            chosen = np.flatnonzero(chosen)
        if not len(chosen):
            raise ValueError(f"{name} picks no rows.")
        return replace(self, chosen=_as_indices(chosen, count, name, name).astype(np.int32))
