"""What Numba has no words for: raw pointers, atomics, and the processor's modes."""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from clearprop.cpu import records
from clearprop.cpu.kernels.compiler import inlined, record_type
from clearprop.cpu.kernels.emitter import I32, I64, Emitter, Value
from clearprop.cpu.kernels.vectors import Record, emitted
from clearprop.cpu.target import CpuTarget, processor

_X86 = processor()[0].startswith("x86")
_ARM = processor()[0].startswith(("aarch64", "arm64"))
_VOID = ir.VoidType()


def _returning(result: Any) -> Callable[[Callable[..., Any]], Any]:
    return lambda emit: emitted(CpuTarget("sse", "float64"), result, emit)  # They use no vectors.


def _pointer_to(kind: Any, element: Any) -> Any:
    return _returning(kind)(lambda v, address: address.to("inttoptr", element.as_pointer()))


def _record_at(record: type[ctypes.Structure]) -> Any:
    """`f(address, index)` is that element of an array of records."""
    size = ctypes.sizeof(record)
    pointer = ir.ArrayType(ir.IntType(8), size).as_pointer()
    return _returning(record_type(record))(
        lambda v, address, index: (address + index * size).to("inttoptr", pointer)
    )


int32s = _pointer_to(types.CPointer(types.int32), I32)
int64s = _pointer_to(types.CPointer(types.int64), I64)
float64s = _pointer_to(types.CPointer(types.float64), ir.DoubleType())
op_at, task_at, phase_at = map(_record_at, (records.Op, records.Task, records.Phase))
job_at, mailbox_at = map(_record_at, (records.Job, records.Mailbox))


@_returning(types.void)
def call_op(v: Emitter, op: Record, job: Record, *block: Value) -> None:
    arguments = [op.pointer, job.pointer, *(value.ir for value in block)]
    kind = ir.FunctionType(_VOID, [argument.type for argument in arguments])
    v.builder.call(op.kernel.to("inttoptr", kind.as_pointer()).ir, arguments)


@_returning(types.void)
def call(v: Emitter, address: Value) -> None:
    v.builder.call(address.to("inttoptr", ir.FunctionType(_VOID, []).as_pointer()).ir, [])


@_returning(types.float64)
def sqrt(v: Emitter, x: Value) -> Value:
    """The instruction, where Numba's would call the C library."""
    return v.call("llvm.sqrt.f64", ir.DoubleType(), x)


@_returning(types.int64)
def divide_up(v: Emitter, count: Value, divisor: Value) -> Value:
    """For a positive divisor, where Numba's division would keep a way to raise."""
    return (count + divisor - 1) // divisor


@inlined
def even_share(count: int, most: int) -> int:
    """The first of the fewest equal parts of `count` that are no larger than `most`."""
    return int(divide_up(count, max(divide_up(count, most), 1)))


def _state(v: Emitter, mailbox: Record) -> Any:
    return v.builder.bitcast(mailbox.pointer, I64.as_pointer())


@_returning(types.int64)
def read_state(v: Emitter, mailbox: Record) -> Value:
    return v.value(v.builder.load_atomic(_state(v, mailbox), "acquire", 8))


@_returning(types.void)
def write_state(v: Emitter, mailbox: Record, state: Value) -> None:
    v.builder.store_atomic(state.ir, _state(v, mailbox), "release", 8)


@_returning(types.boolean)
def change_state(v: Emitter, mailbox: Record, old: Value, new: Value) -> Value:
    """Atomically, and only if the state is `old`. Says whether it was."""
    outcome = v.builder.cmpxchg(_state(v, mailbox), old.ir, new.ir, "acq_rel", "acquire")
    return v.value(v.builder.extract_value(outcome, 1))


@_returning(types.void)
def pause(v: Emitter) -> None:
    if _X86:
        v.call("llvm.x86.sse2.pause", _VOID)
    elif _ARM:
        v.call("llvm.aarch64.hint", _VOID, I32(1))


FLUSH_DENORMALS = 0x8040 if _X86 else 1 << 24
"""The bits of the mode that make tiny numbers zero. Arithmetic on them can be 100 times slower."""


@_returning(types.int64)
def float_mode(v: Emitter) -> Value:
    if _X86:
        slot = cgutils.alloca_once(v.builder, I32)
        v.call("llvm.x86.sse.stmxcsr", _VOID, slot)
        return v.value(v.builder.load(slot)).to("zext", I64)
    return v.call("llvm.aarch64.get.fpcr", I64) if _ARM else v.value(0)


@_returning(types.void)
def set_float_mode(v: Emitter, mode: Value) -> None:
    if _X86:
        slot = cgutils.alloca_once_value(v.builder, mode.to("trunc", I32).ir)
        v.call("llvm.x86.sse.ldmxcsr", _VOID, slot)
    elif _ARM:
        v.call("llvm.aarch64.set.fpcr", _VOID, mode)
