"""The subject of an explanation: one of a model's networks, and its inputs for some rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from clearprop.core.arrays import Array, as_numbers, require_finite
from clearprop.core.checks import require_count
from clearprop.core.dataset import SparseRows, as_inputs, as_targets
from clearprop.core.parameters import Parameters
from clearprop.model import Model

if TYPE_CHECKING:
    from clearprop.columns.encoder import Values

_MOST_CELLS = 2**22


def require_index(name: str, index: int, count: int) -> None:
    require_count(name, index, least=0)
    if index >= count:
        raise ValueError(f"There is no {name} {index}: they are numbered 0 to {count - 1}.")


@dataclass(frozen=True)
class Subject:
    model: Model
    member: int
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    numbers: Array
    """(rows,): each row's index in the caller's table."""
    encode: Callable[[Array], Array]
    """From row indices to (rows, inputs). Rows are encoded or made dense only when needed."""
    answers: Array | None = None
    """As `as_targets` gives them, or None where they are not known."""

    @classmethod
    def of_matrix(cls, model: Model, X: Any, member: int = 0) -> Subject:
        """X is (rows, inputs), dense or sparse."""
        inputs = as_inputs(X, model.networks[0].architecture)
        if isinstance(inputs, np.ndarray):
            require_finite(inputs, "X")
        numbers = np.arange(inputs.shape[0])
        return cls(model, member, *_names(model), numbers, partial(_dense, inputs))

    @classmethod
    def of_columns(cls, model: Model, columns: Sequence[Values], member: int = 0) -> Subject:
        """`columns` are those that the model takes, as `convert_column` gives them."""
        if (encoder := model.encoder) is None:
            return cls.of_matrix(model, np.column_stack(list(map(np.asarray, columns))), member)
        if not len(columns[0]):
            raise ValueError("The table has no rows.")

        def encode(numbers: Array) -> Array:
            return encoder.encode([column.gather(numbers) for column in columns])

        return cls(model, member, *_names(model), np.arange(len(columns[0])), encode)

    def __post_init__(self) -> None:
        require_index("member", self.member, len(self.model.networks))

    def answered(self, answers: ArrayLike, known: Array | slice = slice(None)) -> Subject:
        """The `known` rows with their answers: indices of labels, or in the targets' own units."""
        numbers, target = self.numbers[known], self.model.target
        given = as_numbers(answers, "Y")
        if target.scales and given.size == len(numbers) * len(target.scales):
            given = (given.reshape(len(numbers), -1) - target.centres) / target.scales
        checked = as_targets(given, self.network.architecture, len(numbers))
        return replace(self, numbers=numbers, answers=checked)

    @property
    def count(self) -> int:
        return len(self.numbers)

    def inputs(self, rows: Array) -> Array:
        """(rows, inputs)."""
        return self.encode(self.numbers[rows])

    @property
    def network(self) -> Parameters:
        return self.model.networks[self.member]

    def targets(self, rows: Array) -> Array:
        """(rows, outputs), with labels one-hot encoded."""
        if self.answers is None:
            raise ValueError("The backward pass needs the rows' targets.")
        chosen, architecture = self.answers[rows], self.network.architecture
        if chosen.ndim == 1:
            chosen = chosen[:, None] == np.arange(architecture.sizes[-1])
        return np.asarray(chosen, architecture.dtype)

    def sample(self, most: int) -> Array:
        """The numbers of up to `most` rows, drawn at random with a fixed seed."""
        most = min(most, self.count, max(_MOST_CELLS // max(self.network.architecture.sizes), 1))
        return np.sort(np.random.default_rng(0).choice(self.count, most, replace=False))

    def named(self, inputs: Sequence[object] | None, outputs: Sequence[object] | None) -> Subject:
        """A copy with these names, where they are given."""
        changes: dict[str, Any] = {}
        for field, names in ("input_names", inputs), ("output_names", outputs):
            if names is not None:
                if len(names) != (needed := len(getattr(self, field))):
                    raise ValueError(f"{field} needs {needed} names, not {len(names)}.")
                changes[field] = tuple(map(str, names))
        return replace(self, **changes)


def _names(model: Model) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The inputs' names and the outputs'. A single output stands for the second of two labels."""
    target, sizes = model.target, model.networks[0].architecture.sizes
    inputs = model.encoder.names if model.encoder else model.input_names
    labels = tuple(each if isinstance(each, str) else f"class {each}" for each in target.labels)
    outputs = (labels or target.names)[-sizes[-1] :]
    if len(outputs) != sizes[-1]:
        outputs = tuple(f"y{at}" for at in range(sizes[-1]))
    return tuple(inputs or (f"x{at}" for at in range(sizes[0]))), outputs


def _dense(inputs: Array | SparseRows, rows: Array) -> Array:
    if not isinstance(inputs, SparseRows):
        return np.asarray(inputs[rows])
    from scipy.sparse import csr_array

    matrix = csr_array((inputs.values, inputs.columns, inputs.starts), inputs.shape)
    return np.asarray(matrix[rows].toarray())
