"""Builds an ONNX graph's nodes. A block of numbers is a (rows, width) tensor."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from clearprop.columns.schema import Column
from clearprop.core.arrays import Array
from clearprop.core.expression import Expr, evaluate
from clearprop.export.onnx.patterns import any_of, key_pattern
from clearprop.export.spellings import missing_words, plain_keys

MATRIX = "X"
"""The input of a model that has no encoder."""

_OPERATORS = {
    **{name: name[:3].title() for name in ("add", "subtract", "multiply", "divide", "negative")},
    **{name: name[:3].title() for name in ("absolute", "maximum", "minimum")},
    **{name: name.title() for name in ("less", "where", "exp", "log", "sqrt", "tanh", "floor")},
}
_KEYS_A_PATTERN = 255
"""RE2 limits the size of a pattern."""
_FLOAT64 = np.dtype(np.float64)


class Tensor(NamedTuple):
    name: str
    dtype: np.dtype[Any] = _FLOAT64


class Graph:
    """A `computation.Backend`. Columns are encoded in float64, and networks run in their dtype."""

    def __init__(self, dtype: str, taken: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._dtype, self._prefix = np.dtype(dtype), "_"
        self._known: dict[object, str] = {}
        self._key_numbers: dict[tuple[Column, tuple[str, ...]], str] = {}
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"

    def node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        """The name of the node's output. An equal node is made only once."""
        key = operator, inputs, name, *attributes.items()
        if key not in self._known:
            self._known[key] = output = name or f"{self._prefix}{len(self._known)}"
            self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return self._known[key]

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        array = np.asarray(values, dtype)
        key = (array.dtype, array.shape, array.tobytes()) if array.size < 100 else object()
        if key not in self._known:
            self._known[key] = name = f"{self._prefix}{len(self._known)}"
            self.constants.append(numpy_helper.from_array(array, name))
        return self._known[key]

    def cast(self, tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
        if tensor.dtype == dtype:
            return tensor
        return Tensor(
            self.node("Cast", tensor.name, to=helper.np_dtype_to_tensor_dtype(dtype)), dtype
        )

    def apply(self, formula: Expr, **values: Tensor | Sequence[float]) -> Tensor:
        # Constants that vary along the width are centres and scales, which need float64.
        used = {name: values[name] for name in formula.variables}
        dtype = np.result_type(*(getattr(value, "dtype", _FLOAT64) for value in used.values()))
        names = {
            name: self.cast(v, dtype).name if isinstance(v, Tensor) else self.constant(v, dtype)
            for name, v in sorted(used.items())
        }
        operations: dict[str, Callable[..., str]] = {
            "constant": partial(self.constant, dtype=dtype),
            **{name: partial(self.node, operator) for name, operator in _OPERATORS.items()},
        }
        return Tensor(evaluate([formula], operations, names)[0], dtype)

    def matrix(self) -> Tensor:
        return Tensor(MATRIX, self._dtype)

    def read(self, column: Column) -> Tensor:
        return Tensor(self._as_column(column.name))

    def look_up(self, column: Column, values: Mapping[str, float], otherwise: float) -> Tensor:
        if (key := (column, tuple(values))) not in self._key_numbers:
            self._key_numbers[key] = self._number_keys(column, list(values))
        table = self.constant([otherwise, *values.values(), np.nan], float)
        return Tensor(self.node("Gather", table, self._key_numbers[key]))

    def _number_keys(self, column: Column, keys: list[str]) -> str:
        """(rows, 1): the number of each cell's key from 1, or 0, or one past the last if missing.

        Matching is slow. So each distinct cell is matched once to each group of keys, and within
        its own group to one pattern for each bit of its place there.
        """
        integers, flat = partial(self.constant, dtype=np.int64), self.constant([-1], np.int64)
        distinct, rows = self._distinct(column.name)
        numbers = plain_keys({key: number for number, key in enumerate(keys, 1)})
        spelt = [(key_pattern(k, column.digits, column.verbatim), n) for k, n in numbers.items()]
        absent = any_of(key_pattern(word, 0) for word in missing_words(column))
        absent = self.node("RegexFullMatch", distinct, pattern=absent)
        found = self.node("Expand", integers([0]), self.node("Shape", distinct))
        for first in range(0, len(spelt), _KEYS_A_PATTERN):
            patterns, table = zip(*spelt[first : first + _KEYS_A_PATTERN], strict=True)
            inside = self.node("RegexFullMatch", distinct, pattern=any_of(patterns))
            members = self.node("Reshape", self.node("NonZero", inside), flat)
            cells, bits = self.node("Gather", distinct, members), []
            for bit in (1 << place for place in range(len(table).bit_length())):
                pattern = any_of(each for n, each in enumerate(patterns, 1) if n & bit)
                matches = self.node("RegexFullMatch", cells, pattern=pattern)
                bits.append(self.node("Where", matches, integers(bit), integers(0)))
            own = self.node(
                "Gather", integers([0, *table]), reduce(partial(self.node, "Add"), bits)
            )
            found = self.node("ScatterElements", found, members, own)
        found = self.node("Where", absent, integers(len(keys) + 1), found)
        return self._as_column(self.node("Gather", found, rows))

    def _distinct(self, name: str) -> tuple[str, str]:
        """A column's distinct cells, and each row's index among them."""
        cells = f"{self._prefix}distinct {name}"
        outputs = cells, f"{self._prefix}first {name}", f"{self._prefix}index {name}"
        if cells not in self._known:
            self._known[cells] = cells
            self.nodes.append(helper.make_node("Unique", [name], outputs))
        return cells, outputs[2]

    def missing(self, numbers: Tensor) -> Tensor:
        finite = self.node("Less", self.node("Abs", numbers.name), self.constant(np.inf))
        return Tensor(self.node("Where", finite, self.constant(0.0), self.constant(1.0)))

    def join(self, blocks: Sequence[Tensor]) -> Tensor:
        names = [self.cast(block, self._dtype).name for block in blocks]
        return Tensor(self.node("Concat", *names, axis=1), self._dtype)

    def dense(self, inputs: Tensor, weights: Array, biases: Array) -> Tensor:
        operands = self.cast(inputs, weights.dtype).name, *map(self.constant, (weights.T, biases))
        return Tensor(self.node("Gemm", *operands), weights.dtype)

    def total(self, block: Tensor) -> Tensor:
        return Tensor(self.node("ReduceSum", block.name, self.constant([1])), block.dtype)

    def largest(self, block: Tensor) -> Tensor:
        return Tensor(self.node("ReduceMax", block.name, self.constant([1])), block.dtype)

    def _as_column(self, name: str) -> str:
        return self.node("Unsqueeze", name, self.constant([1]))
