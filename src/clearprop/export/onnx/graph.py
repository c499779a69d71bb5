"""Builds an ONNX graph's nodes. A block of numbers is a (rows, width) tensor."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from clearprop.core.arrays import Array
from clearprop.core.expression import Expr, evaluate
from clearprop.export.onnx.patterns import any_of
from clearprop.export.spellings import missing_words, plain_keys
from clearprop.tables.columns import Column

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
        return Tensor(self._upright(column.name))

    def look_up(self, column: Column, values: Mapping[str, float], otherwise: float) -> Tensor:
        """Keys are numbered from 1, and each bit of a number is one pattern: log₂ n matches."""
        values = plain_keys(values)
        cells, keys = self._upright(column.name), list(values)
        found = self.constant(otherwise, float)
        for first in range(0, len(keys), _KEYS_A_PATTERN):
            group, zero = keys[first : first + _KEYS_A_PATTERN], self.constant(0, np.int64)
            bits = []
            for bit in (1 << place for place in range(len(group).bit_length())):
                pattern = any_of((k for n, k in enumerate(group, 1) if n & bit), column.digits)
                matches = self.node("RegexFullMatch", cells, pattern=pattern)
                bits.append(self.node("Where", matches, self.constant(bit, np.int64), zero))
            number = reduce(partial(self.node, "Add"), bits)
            table = self.constant([0, *(values[key] for key in group)], float)
            value = self.node("Gather", table, number)
            found = self.node("Where", self.node("Equal", number, zero), found, value)
        absent = self.node("RegexFullMatch", cells, pattern=any_of(missing_words(column), 0))
        return Tensor(self.node("Where", absent, self.constant(np.nan), found))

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

    def _upright(self, name: str) -> str:
        return self.node("Unsqueeze", name, self.constant([1]))
