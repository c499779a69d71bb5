"""Vectors as values in Numba, so that kernels can be written as ordinary loops."""

import operator
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from clearprop.core.expression import Expr
from clearprop.cpu.kernels import functions
from clearprop.cpu.kernels.emitter import I64, Emitter, Value
from clearprop.cpu.target import CpuTarget


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, target: CpuTarget) -> None:
        self.target = target
        super().__init__(f"{target.simd}_{target.dtype}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, Emitter(None, vector.target).vector)


def _overload(operation: Callable[[Value, Value], Value], *aliases: Any) -> None:
    def typer(x: Any, y: Any) -> Any:
        return x if isinstance(x, Vector) and x == y else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return operation(*(Value(builder, argument) for argument in arguments)).ir

    for key in (operation, *aliases):
        type_callable(key)(lambda context: typer)
        lower_builtin(key, Vector, Vector)(lower)


_overload(operator.add, operator.iadd)
_overload(operator.sub, operator.isub)
_overload(operator.mul, operator.imul)
_overload(operator.truediv)


class Record:
    """A record's fields, for emitting code: reading an attribute emits its load."""

    def __init__(self, v: Emitter, kind: Any, pointer: Any) -> None:
        self.v, self.kind, self.pointer = v, kind, pointer

    def __getattr__(self, name: str) -> Value:
        builder, field = self.v.builder, self.kind.fields[name]
        kind = ir.DoubleType() if field.type == types.float64 else I64
        member = cgutils.get_record_member(builder, self.pointer, field.offset, kind)
        return self.v.value(builder.load(member))


def emitted(target: CpuTarget, result: Any, emit: Callable[..., Any]) -> Any:
    """A function for kernels to call, whose code `emit(emitter, *arguments)` writes in place."""

    def typer(typing_context: Any, *kinds: Any) -> Any:
        packed = types.StarArgTuple.from_types([types.unliteral(kind) for kind in kinds])

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            v = Emitter(builder, target)
            values = [builder.extract_value(arguments[0], i) for i in range(len(packed))]
            value = emit(
                v,
                *(
                    Record(v, kind, value) if isinstance(kind, types.Record) else v.value(value)
                    for kind, value in zip(packed, values, strict=True)
                ),
            )
            return context.get_dummy_value() if value is None else value.ir

        return result(packed), generate

    return intrinsic(typer)


def formula(target: CpuTarget, expression: Expr, *variables: str) -> Any:
    """A formula as a function of vectors, which are given in the order of `variables`."""

    def emit(v: Emitter, *values: Value) -> Value:
        return functions.compute(v, [expression], dict(zip(variables, values, strict=True)))[0]

    return emitted(target, Vector(target), emit)


@cache
def vectors(target: CpuTarget) -> Any:
    """The `Emitter`'s operations, under the same names, for kernels to call."""
    module = ModuleType(f"vectors_{target.simd}_{target.dtype}")  # Numba resolves only modules.
    vector, scalar = Vector(target), getattr(types, target.dtype)

    def numbers(v: Emitter, address: Value) -> Value:
        return address.to("inttoptr", v.scalar.as_pointer())

    operations: dict[str, tuple[Any, Callable[..., Any]]] = {
        "numbers": (types.CPointer(scalar), numbers),
        "sum": (scalar, Emitter.sum),
        "prefetch_far": (types.void, lambda v, address, index: v.prefetch(address, index, 2)),
        "log": (vector, functions.log),
        "largest": (vector, lambda v, x: v.across(x, v.maximum)),
    }
    for name in ("load", "load_first", "broadcast", "splat", "keep_first", "across"):
        operations[name] = vector, getattr(Emitter, name)
    for name in ("maximum", "minimum"):
        operations[name] = vector, getattr(Emitter, name)
    for name in ("store", "prefetch", "add_total"):
        operations[name] = types.void, getattr(Emitter, name)
    for name, (result, emit) in operations.items():
        setattr(module, name, emitted(target, result, emit))
    return module
