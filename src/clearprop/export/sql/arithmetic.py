"""The engine's formulas on terms. A block of numbers is a list with a term for each."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from string.templatelib import Template
from typing import Any

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.expression import Expr, evaluate
from clearprop.export.sql.bounds import LARGEST, PRECISION, RULES, SMALLEST, Bounds
from clearprop.export.sql.dialects import DUCKDB, POSTGRES, SQLITE, Dialect
from clearprop.export.sql.terms import Term, joined, sql, tree

Terms = list[Term]

_WIDE, _BLOCK = 256, 32
"""A wide layer takes a block of inputs a stage, so that they need not all be columns at once."""


class Arithmetic:
    """For a database that overflows to infinity and underflows to zero, as NumPy does."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._templates: dict[str, Callable[..., Template]] = {
            "add": lambda a, b: t"({a} + {b})",
            "subtract": lambda a, b: t"({a} - {b})",
            "multiply": lambda a, b: t"({a} * {b})",
            "divide": lambda a, b: t"({a} / {b})",
            "negative": lambda a: t"(-{a})",
            "absolute": lambda a: t"abs({a})",
            "less": lambda a, b: t"{a} < {b}",
            "where": lambda test, a, b: t"CASE WHEN {test} THEN {a} ELSE {b} END",
            "maximum": lambda a, b: t"{dialect.greatest}({a}, {b})",
            "minimum": lambda a, b: t"{dialect.least}({a}, {b})",
            "log": lambda a: t"ln({a})",
            **{name: lambda a, f=name: t"{f}({a})" for name in ("exp", "sqrt", "tanh", "floor")},
        }
        self._operations: dict[str, Callable[..., Term]] = {
            "constant": self.constant,
            **{name: partial(self.operate, name) for name in self._templates},
        }

    def constant(self, value: float) -> Term:
        return Term([self.dialect.constant(value)], Bounds.exactly(value))

    def operate(self, name: str, *operands: Term) -> Term:
        return sql(self._templates[name](*operands))

    def apply(self, formula: Expr, **values: Terms | Sequence[float]) -> Terms:
        results = []
        for at in range(max(map(len, values.values()))):
            row: dict[str, Any] = {k: values[k][at % len(values[k])] for k in formula.variables}
            row = {k: v if isinstance(v, Term) else self.constant(v) for k, v in row.items()}
            results += evaluate([formula], self._operations, row)
        return results

    def join(self, blocks: Sequence[Terms]) -> Terms:
        return [term for block in blocks for term in block]

    def total(self, block: Terms) -> Terms:
        return [tree("(", " + ", block)]

    def largest(self, block: Terms) -> Terms:
        return [tree(f"{self.dialect.greatest}(", ", ", block)]

    def dense(self, inputs: Terms, weights: Array, biases: Array) -> Terms:
        neurons, block = [], _BLOCK if len(inputs) > _WIDE else _WIDE
        product = _hidden_product if self.dialect is SQLITE and weights.size > 2000 else _product
        for row, bias in zip(_literals(weights), biases, strict=True):
            z = Term([self.dialect.constant(bias)])
            for first in range(0, len(row), block):
                z.named = True
                pairs = zip(row[first : first + block], inputs[first : first + block], strict=True)
                z = tree("(", " + ", [z, *(product(*pair) for pair in pairs)])
            neurons.append(z)
        return neurons


def _product(weight: str, x: Term) -> Term:
    return Term((weight, " * ", x))


def _hidden_product(weight: str, x: Term) -> Term:
    """SQLite compares each bare constant with all those before it, which takes quadratic time."""
    return Term(("CASE WHEN ", x, f" THEN {weight} ELSE 0 END * ", x))


def _literals(weights: Array) -> list[list[str]]:
    """With only the digits of their own type, and an exponent, which marks them as floats."""
    rows = weights.astype(str).tolist()
    return [[text if "e" in text else text + "e0" for text in row] for row in rows]


class ListArithmetic(Arithmetic):
    """For DuckDB, whose own inner product is planned and run sooner than a written-out sum."""

    def operate(self, name: str, *operands: Term) -> Term:
        # Its greatest() and least() branch on every row, and a ReLU's branch is a coin toss.
        if name in ("maximum", "minimum") and operands[1].bounds.most == 0:
            half = sql(t"({operands[0]} * 0.5e0)")
            return sql(t"({half} {'+' if name == 'maximum' else '-'} abs({half}))")
        return super().operate(name, *operands)

    def dense(self, inputs: Terms, weights: Array, biases: Array) -> Terms:
        x = joined("[", ", ", [sql(t"coalesce({each}, 0)") for each in inputs], "]")
        return [
            sql(
                t"(list_inner_product({x}, '[{', '.join(row)}]'::DOUBLE[]) + {self.constant(bias)})"
            )
            for row, bias in zip(weights.astype(str).tolist(), biases, strict=True)
        ]


_SAFE = 1e150
"""Numbers from its inverse up to it can be multiplied and divided safely."""
_MOST_EXPONENT = 700.0
_WRITTEN_OUT = 20_000
"""Such weights run fastest, but planning takes 25 kB for each. Any more go in arrays."""


class GuardedArithmetic(Arithmetic):
    """For PostgreSQL, where overflow and underflow are errors that end the query.

    Where the bounds allow either, operands saturate or are flushed to zero first.
    """

    def __init__(self) -> None:
        super().__init__(POSTGRES)
        self._room = _WRITTEN_OUT

    def operate(self, name: str, *operands: Term) -> Term:
        if name == "exp":
            operands = (self._clamped(operands[0], _MOST_EXPONENT),)
        elif not RULES[name](*(each.bounds for each in operands)).safe:
            operands = self._made_safe(name, *operands)
        term = super().operate(name, *operands)
        term.bounds = RULES[name](*(each.bounds for each in operands))
        if name == "multiply" and operands[0] is operands[1]:
            term.bounds = RULES["absolute"](term.bounds)
        return term

    def total(self, block: Terms) -> Terms:
        block = [self._clamped(term, LARGEST / 2 / len(block)) for term in block]
        (term,) = super().total(block)
        bounds = [each.bounds for each in block]
        floor = max(min(each.least for each in bounds) * PRECISION, SMALLEST)
        term.bounds = Bounds(sum(b.low for b in bounds), sum(b.high for b in bounds), floor)
        return [term]

    def largest(self, block: Terms) -> Terms:
        (term,) = super().largest(block)
        term.bounds = reduce(RULES["maximum"], [each.bounds for each in block])
        return [term]

    def dense(self, inputs: Terms, weights: Array, biases: Array) -> Terms:
        weights = np.where(abs(weights.astype(float)) < 1 / _SAFE, 0, weights)
        sizes = abs(np.vstack([weights.T, biases]).astype(float))
        # Twice the room, as the weights are printed with fewer digits than a float8 has.
        small, large = float(sizes[sizes > 0].min(initial=1)) / 2, 2 * float(sizes.max(initial=1))
        inputs = [self.bounded(x, 1e-300 / small, 1e300 / large) for x in inputs]
        most = large * (1 + sum(x.bounds.most for x in inputs))
        least = small * min(1, *(x.bounds.least for x in inputs)) * PRECISION
        if weights.size <= self._room:
            neurons, self._room = super().dense(inputs, weights, biases), self._room - weights.size
        else:
            x = joined("ARRAY[", ", ", inputs, "]")
            neurons = [
                sql(
                    t"((SELECT sum(w * x) FROM unnest('{{{','.join(row)}}}'::float8[], {x}) "
                    t"AS pairs (w, x)) + {self.constant(bias)})"
                )
                for row, bias in zip(weights.astype(str).tolist(), biases, strict=True)
            ]
        for z in neurons:
            z.bounds = Bounds(-most, most, max(least, SMALLEST))
        return neurons

    def bounded(self, term: Term, least: float = 1 / _SAFE, most: float = _SAFE) -> Term:
        """`term`, as zero if it is below `least` in size, and as ±`most` if it is above that."""
        return self.flushed(self._clamped(term, most), least)

    def flushed(self, term: Term, least: float) -> Term:
        if term.bounds.least >= least:
            return term
        # Adding a number rounds away all that is below its last digit.
        low, high, shift = term.bounds.low, term.bounds.high, least / PRECISION
        flushed = sql(t"({term} + {self.constant(shift)} - {self.constant(shift)})")
        flushed.bounds = Bounds(low + shift - shift, high + shift - shift, least)
        return flushed

    def _clamped(self, term: Term, most: float) -> Term:
        if term.bounds.low < -most:
            term = self.operate("maximum", term, self.constant(-most))
        if term.bounds.high > most:
            term = self.operate("minimum", term, self.constant(most))
        return term

    def _made_safe(self, name: str, a: Term, b: Term) -> tuple[Term, Term]:
        if name in ("add", "subtract"):
            return self._clamped(a, LARGEST / 2), self._clamped(b, LARGEST / 2)
        if b.bounds.low == b.bounds.high:  # A constant, such as a column's scale, stays as it is.
            factor = b.bounds.most if name == "multiply" else 1 / b.bounds.most
            return self.bounded(a, 1 / _SAFE / factor, _SAFE / factor), b
        safe = self.bounded(a)
        return safe, safe if b is a else self.bounded(b)


def arithmetic_for(dialect: Dialect) -> Arithmetic:
    if dialect is POSTGRES:
        return GuardedArithmetic()
    return ListArithmetic(dialect) if dialect is DUCKDB else Arithmetic(dialect)
