"""Formulas as small graphs, so that each is written once and runs on every target.

A formula is ordinary arithmetic on `variable`s. A target supplies the meaning of each operation
in `NUMPY`'s keys, and `evaluate` walks the graph with it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clearprop.core.arrays import Array

Operations = Mapping[str, Callable[..., Any]]


def _operator(name: str, reflected: bool = False) -> Callable[[Expr, Expr | float], Expr]:
    if reflected:
        return lambda self, other: _apply(name, other, self)
    return lambda self, other: _apply(name, self, other)


@dataclass(frozen=True)
class Expr:
    """An operation on other expressions, or a leaf: a "variable" or "constant" with a `value`."""

    operation: str
    operands: tuple[Expr, ...] = ()
    value: str | float | None = None

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __lt__, __gt__ = _operator("less"), _operator("less", reflected=True)

    def __neg__(self) -> Expr:
        return _apply("negative", self)

    def __abs__(self) -> Expr:
        return _apply("absolute", self)

    @cached_property
    def variables(self) -> frozenset[str]:
        if isinstance(self.value, str):
            return frozenset([self.value])
        return frozenset().union(*(operand.variables for operand in self.operands))

    def __call__(self, **values: Any) -> Array:
        """The formula's value in NumPy."""
        with np.errstate(all="ignore"):  # 1 / (1 + exp(800)) is 0, as it should be.
            return np.asarray(evaluate([self], NUMPY, values)[0])


def variable(name: str) -> Expr:
    return Expr("variable", value=name)


def expression(value: Expr | float) -> Expr:
    return value if isinstance(value, Expr) else Expr("constant", value=float(value))


def _apply(operation: str, *operands: Expr | float) -> Expr:
    return Expr(operation, tuple(map(expression, operands)))


def _function(name: str) -> Callable[..., Expr]:
    return lambda *operands: _apply(name, *operands)


exp, log, sqrt, tanh = map(_function, ["exp", "log", "sqrt", "tanh"])
where = _function("where")
# On every target these two pass on a NaN in their first operand, so that divergence shows.
maximum, minimum = _function("maximum"), _function("minimum")


def sign(x: Expr) -> Expr:
    return where(x > 0, 1, where(x < 0, -1, 0))


NUMPY: Operations = {
    "constant": float,
    **{
        name: getattr(np, name)
        for name in (
            *("add", "subtract", "multiply", "divide", "negative", "absolute", "less", "where"),
            *("maximum", "minimum", "exp", "log", "sqrt", "tanh"),
        )
    },
}


def evaluate(formulas: list[Expr], operations: Operations, values: Mapping[str, Any]) -> list[Any]:
    """Compute `formulas` with a target's `operations`. A shared subexpression is computed once."""
    known: dict[Expr, Any] = {}
    return [_visit(formula, operations, values, known) for formula in formulas]


def _visit(
    node: Expr, operations: Operations, values: Mapping[str, Any], known: dict[Expr, Any]
) -> Any:
    if isinstance(node.value, str):
        return values[node.value]
    if node.operation == "constant":
        return operations["constant"](node.value)
    if node not in known:
        operands = [_visit(operand, operations, values, known) for operand in node.operands]
        known[node] = operations[node.operation](*operands)
    return known[node]
