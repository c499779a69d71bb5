"""A choice, made at run time, among variants of a kernel that differ in their tile's shape."""

from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from clearprop.cpu.kernels.emitter import I64, Emitter, Value
from clearprop.cpu.kernels.vectors import Record


class Variant(NamedTuple):
    name: str
    fits: Value
    emit: Callable[..., Value]
    """Writes the code, given (emitter, op, job, *integers), and returns an integer."""


def first_that_fits(
    v: Emitter, variants: list[Variant], op: Record, job: Record, *integers: Value
) -> Value:
    """Emit if / elif / else over `variants`. The last is taken to fit."""
    if len(variants) == 1:
        return _call(v, variants[0], op, job, *integers)
    outcomes = []
    with v.builder.if_else(variants[0].fits.ir) as branches:
        for branch, chosen in zip(branches, (variants[:1], variants[1:]), strict=True):
            with branch:
                outcomes.append(
                    (first_that_fits(v, chosen, op, job, *integers).ir, v.builder.block)
                )
    result = v.builder.phi(I64)
    for outcome in outcomes:
        result.add_incoming(*outcome)
    return v.value(result)


def _call(v: Emitter, variant: Variant, op: Record, job: Record, *integers: Value) -> Value:
    """Each variant is a function of its own, so that only the one that runs sets itself up."""
    module, kinds = v.builder.module, [op.pointer.type, job.pointer.type, *[I64] * len(integers)]
    function = ir.Function(
        module, ir.FunctionType(I64, kinds), module.get_unique_name(variant.name)
    )
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("optnone")  # Left for `compile_object`: Numba would do it thrice.
    inner = Emitter(ir.IRBuilder(function.append_basic_block()), v.target)
    records = Record(inner, op.kind, function.args[0]), Record(inner, job.kind, function.args[1])
    inner.builder.ret(variant.emit(inner, *records, *map(inner.value, function.args[2:])).ir)
    return v.value(v.builder.call(function, [op.pointer, job.pointer, *(i.ir for i in integers)]))
