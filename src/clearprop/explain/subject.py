"""What is being looked at: one of a model's networks, and rows as that network sees them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from clearprop.core.arrays import Array, require_finite
from clearprop.core.checks import require_count
from clearprop.core.dataset import Inputs, SparseRows, as_inputs, as_targets
from clearprop.core.parameters import Parameters
from clearprop.model import Model

if TYPE_CHECKING:
    import polars as pl

_MOST_CELLS = 2**22


def require_index(name: str, index: int, count: int) -> None:
    require_count(name, index, least=0)
    if index >= count:
        raise ValueError(f"There is no {name} {index}: they are numbered 0 to {count - 1}.")


@dataclass(frozen=True)
class Subject:
    model: Model
    member: int
    count: int
    """The number of rows. They are encoded and made dense only when they are asked for."""
    inputs: Callable[[Array], Array]
    """From row numbers to their (rows, inputs)."""
    answers: Array | None
    """As `as_targets` gives them, or None where they are not known."""
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]

    @classmethod
    def of_matrix(cls, model: Model, X: Any, answers: ArrayLike | None, member: int = 0) -> Subject:
        """X is (rows, inputs). `answers` are indices of labels, or in the targets' own units."""
        inputs = as_inputs(X, model.networks[0].architecture)
        if isinstance(inputs, np.ndarray):
            require_finite(inputs, "X")
        return cls._of(model, member, inputs.shape[0], lambda rows: _dense(inputs, rows), answers)

    @classmethod
    def of_table(
        cls, model: Model, columns: Sequence[pl.Series], answers: ArrayLike | None, member: int = 0
    ) -> Subject:
        """`columns` are each of the encoder's, as `convert_column` gives it."""
        encoder = model.encoder
        assert encoder is not None

        def inputs(rows: Array) -> Array:
            return encoder.encode([column.gather(rows) for column in columns])

        return cls._of(model, member, len(columns[0]), inputs, answers)

    @classmethod
    def _of(
        cls,
        model: Model,
        member: int,
        count: int,
        inputs: Callable[[Array], Array],
        answers: ArrayLike | None,
    ) -> Subject:
        require_index("member", member, len(model.networks))
        if answers is not None:
            if model.target.scales:
                answers = np.reshape(answers, (count, -1)) - np.array(model.target.centres)
                answers = answers / np.array(model.target.scales)
            answers = as_targets(answers, model.networks[member].architecture, count)
        return cls(model, member, count, inputs, answers, *_names(model))

    @property
    def network(self) -> Parameters:
        return self.model.networks[self.member]

    def targets(self, rows: Array) -> Array:
        """(rows, outputs), with labels spelt out as a 1 among 0s."""
        if self.answers is None:
            raise ValueError("The backward pass needs the rows' targets.")
        chosen, architecture = self.answers[rows], self.network.architecture
        if chosen.ndim == 1:
            chosen = chosen[:, None] == np.arange(architecture.sizes[-1])
        return np.asarray(chosen, architecture.dtype)

    def sample(self, most: int) -> Array:
        """The numbers of up to `most` rows, drawn fairly and always the same."""
        most = min(most, self.count, max(_MOST_CELLS // max(self.network.architecture.sizes), 1))
        return np.sort(np.random.default_rng(0).choice(self.count, most, replace=False))

    def named(self, inputs: Sequence[object] | None, outputs: Sequence[object] | None) -> Subject:
        """With other names, where they are given."""
        changes: dict[str, Any] = {}
        for field, names in ("input_names", inputs), ("output_names", outputs):
            if names is not None:
                if len(names) != (needed := len(getattr(self, field))):
                    raise ValueError(f"{field} needs {needed} names, not {len(names)}.")
                changes[field] = tuple(map(str, names))
        return replace(self, **changes)


def _names(model: Model) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Of the inputs, and of the outputs. A lone output stands for the second of two labels."""
    target, sizes = model.target, model.networks[0].architecture.sizes
    inputs = model.encoder.names if model.encoder else model.input_names
    outputs = (target.labels if target.task == "classification" else target.names)[-sizes[-1] :]
    return (
        tuple(inputs or (f"x{at}" for at in range(sizes[0]))),
        tuple(map(str, outputs if len(outputs) == sizes[-1] else range(sizes[-1]))),
    )


def _dense(inputs: Inputs, rows: Array) -> Array:
    if not isinstance(inputs, SparseRows):
        return np.asarray(inputs[rows])
    from scipy.sparse import csr_array

    matrix = csr_array((inputs.values, inputs.columns, inputs.starts), inputs.shape)
    return np.asarray(matrix[rows].toarray())
