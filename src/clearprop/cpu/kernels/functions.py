"""Formulas on vectors, with the exp, log and tanh that LLVM has no vector form of."""

import math
import operator
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from llvmlite import ir

from clearprop.core.expression import Expr, evaluate
from clearprop.cpu.kernels.emitter import Emitter, Value

# ln 2 in two parts, the first short enough that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06


def compute(v: Emitter, formulas: list[Expr], values: Mapping[str, Value]) -> list[Value]:
    """Emit `formulas` for these `values` of their variables."""
    operations = {
        "constant": v.splat,
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "divide": operator.truediv,
        "negative": operator.neg,
        "less": operator.lt,
        "where": v.where,
        "maximum": v.maximum,
        "minimum": v.minimum,
        "absolute": partial(v.unary, "fabs"),
        "sqrt": partial(v.unary, "sqrt"),
        "exp": partial(exp, v),
        "log": partial(log, v),
        "tanh": partial(tanh, v),
    }
    return evaluate(formulas, operations, values)  # type: ignore[arg-type]


def _polynomial(v: Emitter, x: Value, coefficients: Sequence[float]) -> Value:
    result = v.splat(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = v.fma(result, x, v.splat(coefficient))
    return result


def _integers(v: Emitter) -> ir.VectorType:
    return ir.VectorType(ir.IntType(v.bits), v.lanes)


def _split_exp(v: Emitter, x: Value) -> tuple[Value, Value, Value]:
    """(2ⁿ⁻¹, r, q) such that eˣ = 2ⁿ⁻¹ (2 + r q). Halving the power keeps the largest in range."""
    info = np.finfo(v.target.dtype)
    bias = info.maxexp - 1
    x = v.minimum(v.maximum(x, info.minexp * math.log(2)), (info.maxexp + 0.4) * math.log(2))
    # Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
    rounder = 1.5 * 2**info.nmant + bias - 1
    shifted = v.fma(x, v.splat(1 / math.log(2)), v.splat(rounder))
    n = shifted - rounder
    r = v.fma(n, v.splat(-_LN2_LOW), v.fma(n, v.splat(-_LN2_HIGH), x))
    power = (shifted.to("bitcast", _integers(v)) << info.nmant).to("bitcast", v.vector)
    terms = 6 if v.bits == 32 else 12
    return power, r, _polynomial(v, r, [2 / math.factorial(k + 1) for k in range(terms)])


def exp(v: Emitter, x: Value) -> Value:
    power, r, q = _split_exp(v, x)
    return power * v.fma(r, q, v.splat(2))


def tanh(v: Emitter, x: Value) -> Value:
    """By way of e²ˣ − 1, which is computed without cancellation near 0."""
    power, r, q = _split_exp(v, v.minimum(x + x, 40))
    less_one = v.fma(power * r, q, 2 * power - 1)
    return less_one / (less_one + 2)


def log(v: Emitter, x: Value) -> Value:
    """For positive x. It is 2ⁿ m with m near 1, and log m = 2 atanh((m − 1) / (m + 1))."""
    info = np.finfo(v.target.dtype)
    bias = info.maxexp - 1
    one, root = np.array([1, 0.5**0.5], v.target.dtype).view(f"i{v.bits // 8}").tolist()
    bits = x.to("bitcast", _integers(v))
    n = ((bits + (one - root)) >> info.nmant) - bias
    m = (bits - (n << info.nmant)).to("bitcast", v.vector)
    s = (m - 1) / (m + 1)
    series = _polynomial(v, s * s, [2 / (2 * k + 1) for k in range(5 if v.bits == 32 else 10)])
    not_finite = x - x
    return v.fma(n.to("sitofp", v.vector), v.splat(math.log(2)), v.fma(s, series, not_finite))
