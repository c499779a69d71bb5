"""Explicit vector instructions, emitted as LLVM IR at whatever width the target has."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from clearprop.cpu.target import CpuTarget

I1, I32, I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)


def _arithmetic(
    integer: str, real: str = "", reflected: bool = False
) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        operands = (self.ir, self.like(other).ir)[:: -1 if reflected else 1]
        if self.is_real:  # "contract" lets a product and a sum fuse. NaN and infinity stay honest.
            return self.new(getattr(self.builder, real)(*operands, flags=["contract"]))
        return self.new(getattr(self.builder, integer)(*operands))

    return method


def _comparison(symbol: str) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        compare = self.builder.fcmp_ordered if self.is_real else self.builder.icmp_signed
        return self.new(compare(symbol, self.ir, self.like(other).ir))

    return method


class Value:
    """An LLVM integer, float or vector, with Python's operators."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.ir = builder, value

    def new(self, value: Any) -> Value:
        return Value(self.builder, value)

    def like(self, other: Any) -> Value:
        """`other`, made a constant of this type if it is a Python number."""
        if isinstance(other, Value):
            return other
        kind = self.ir.type
        number = float(other) if self.is_real else int(other)
        return self.new(kind([number] * kind.count if isinstance(kind, ir.VectorType) else number))

    @property
    def is_real(self) -> bool:
        return not isinstance(getattr(self.ir.type, "element", self.ir.type), ir.IntType)

    def to(self, conversion: str, kind: Any) -> Value:
        """Apply one of LLVM's conversions, such as "bitcast" or "sitofp"."""
        return self.new(getattr(self.builder, conversion)(self.ir, kind))

    def __neg__(self) -> Value:
        return self.new(self.builder.fneg(self.ir))

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", reflected=True)
    __floordiv__, __xor__ = _arithmetic("udiv"), _arithmetic("xor")
    __and__ = _arithmetic("and_")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __gt__, __ge__ = _comparison("<"), _comparison(">"), _comparison(">=")


class Emitter:
    """Emits operations on a target's vectors. Memory is an address and an index, in numbers."""

    def __init__(self, builder: Any, target: CpuTarget) -> None:
        self.builder, self.target, self.lanes = builder, target, target.lanes
        self.bits = 8 * np.dtype(target.dtype).itemsize
        self.scalar = ir.FloatType() if self.bits == 32 else ir.DoubleType()
        self.vector = ir.VectorType(self.scalar, self.lanes)
        self.suffix = f"v{self.lanes}f{self.bits}"

    def value(self, value: Any) -> Value:
        """An LLVM value or a Python integer as a `Value`."""
        if isinstance(value, Value):
            return value
        return Value(self.builder, I64(value) if isinstance(value, int) else value)

    def call(self, name: str, result: Any, *arguments: Any) -> Value:
        values = [self.value(argument).ir for argument in arguments]
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.value(self.builder.call(function, values))

    def loop(
        self, count: Value, body: Callable[..., Sequence[Value]], carried: Sequence[Value] = ()
    ) -> list[Value]:
        """`for i in range(count): carried = body(i, *carried)`, with `carried` in registers."""
        builder = self.builder
        slots = [cgutils.alloca_once_value(builder, value.ir) for value in carried]
        with cgutils.for_range(builder, count.ir) as loop:
            results = body(self.value(loop.index), *(self.value(builder.load(s)) for s in slots))
            for slot, result in zip(slots, results, strict=True):
                builder.store(result.ir, slot)
            latch = builder.block
        # Tiles are unrolled by design. More of it only costs compile time and registers.
        options = builder.module.add_metadata(["llvm.loop.unroll.disable"])
        identity = ir.MDValue(builder.module, [options], name=str(len(builder.module.metadata)))
        identity.operands = (identity, options)
        latch.terminator.set_metadata("llvm.loop", identity)
        return [self.value(builder.load(slot)) for slot in slots]

    def each_bit(
        self, bits: Value, body: Callable[..., Sequence[Value]], carried: Sequence[Value]
    ) -> list[Value]:
        """`loop` over the positions of the ones in `bits`, from the lowest."""

        def step(_: Value, bits: Value, *carried: Value) -> list[Value]:
            position = self.call("llvm.cttz.i64", I64, bits, I1(1))
            return [bits & (bits - 1), *body(position, *carried)]

        return self.loop(self.call("llvm.ctpop.i64", I64, bits), step, [bits, *carried])[1:]

    # Memory

    def pointer(self, address: Value, index: Value | int, kind: Any = None) -> Any:
        base = self.builder.inttoptr(address.ir, self.scalar.as_pointer())
        pointer = self.builder.gep(base, [self.value(index).ir])
        return self.builder.bitcast(pointer, (kind or self.vector).as_pointer())

    def load(self, address: Value, index: Value | int) -> Value:
        return self.value(self.builder.load(self.pointer(address, index), align=self.bits // 8))

    def load_first(self, address: Value, index: Value, count: Value) -> Value:
        """The first `count` lanes, and zeros. The memory past them is not touched."""
        name = f"llvm.masked.load.{self.suffix}.p0"
        operands = self.pointer(address, index), I32(1), self.first_lanes(count), self.splat(0)
        return self.call(name, self.vector, *operands)

    def store(self, address: Value, index: Value | int, vector: Value) -> None:
        self.builder.store(vector.ir, self.pointer(address, index), align=self.bits // 8)

    def broadcast(self, address: Value, index: Value | int) -> Value:
        return self.splat(self.value(self.builder.load(self.pointer(address, index, self.scalar))))

    def entry(self, table: Value, index: Value) -> Value:
        return self.value(
            self.builder.load((table + index * 8).to("inttoptr", I64.as_pointer()).ir)
        )

    def set_entry(self, table: Value, index: Value, value: Value) -> None:
        pointer = (table + index * 8).to("inttoptr", value.ir.type.as_pointer())
        self.builder.store(value.ir, pointer.ir, align=8)

    def prefetch(
        self, address: Value, index: Value | int, level: int = 1, write: bool = False
    ) -> None:
        """Start moving a line into the cache of that `level`. Any address is safe."""
        byte = address + self.value(index) * (self.bits // 8)
        pointer = byte.to("inttoptr", ir.IntType(8).as_pointer())
        self.call(
            "llvm.prefetch.p0", ir.VoidType(), pointer, I32(int(write)), I32(4 - level), I32(1)
        )

    # Lanes

    def splat(self, number: Value | float) -> Value:
        """A vector with `number` in every lane."""
        if not isinstance(number, Value):
            return self.value(self.vector([float(number)] * self.lanes))
        if number.ir.type != self.scalar:
            number = number.to("fptrunc" if self.bits == 32 else "fpext", self.scalar)
        return self.repeat(number)

    def repeat(self, scalar: Value) -> Value:
        empty = ir.VectorType(scalar.ir.type, self.lanes)(ir.Undefined)
        single = self.value(self.builder.insert_element(empty, scalar.ir, I32(0)))
        return self.shuffle(single, single, [0] * self.lanes)

    def count_from(self, start: Value) -> Value:
        """The 32-bit integers start, start + 1, ..."""
        steps = ir.VectorType(I32, self.lanes)(list(range(self.lanes)))
        return self.repeat(start.to("trunc", I32)) + self.value(steps)

    def first_lanes(self, count: Value) -> Value:
        return self.count_from(self.value(0)) < self.repeat(count.to("trunc", I32))

    def keep_first(self, vector: Value, count: Value, fill: Value | float = 0) -> Value:
        return self.where(self.first_lanes(count), vector, vector.like(fill))

    def shuffle(self, x: Value, y: Value, lanes: list[int]) -> Value:
        return self.value(
            self.builder.shuffle_vector(x.ir, y.ir, ir.VectorType(I32, len(lanes))(lanes))
        )

    def interleave(self, x: Value, y: Value, size: int) -> tuple[Value, Value]:
        """Swap x's odd groups of `size` lanes with y's even ones: a step of a transposition."""
        low = [lane + self.lanes - size if lane & size else lane for lane in range(self.lanes)]
        return self.shuffle(x, y, low), self.shuffle(x, y, [lane + size for lane in low])

    def across(self, vector: Value, combine: Callable[..., Value] = operator.add) -> Value:
        """All lanes combined, in every lane."""
        for bit in range(self.lanes.bit_length() - 1):
            partners = [lane ^ (1 << bit) for lane in range(self.lanes)]
            vector = combine(vector, self.shuffle(vector, vector, partners))
        return vector

    def sum(self, vector: Value) -> Value:
        return self.value(self.builder.extract_element(self.across(vector).ir, I32(0)))

    def add_total(self, address: Value, vector: Value, factor: Value) -> None:
        """Add `factor` times the sum of the lanes to the float64 at `address`."""
        pointer = address.to("inttoptr", ir.DoubleType().as_pointer()).ir
        share = self.sum(vector).to("fpext", ir.DoubleType()) * factor
        self.builder.store((share + self.value(self.builder.load(pointer))).ir, pointer)

    # Arithmetic

    def where(self, condition: Value, x: Value, y: Value | float) -> Value:
        return self.value(self.builder.select(condition.ir, x.ir, x.like(y).ir))

    def maximum(self, x: Value, y: Value | float) -> Value:
        return self.where(x < y, x.like(y), x)

    def minimum(self, x: Value, y: Value | float) -> Value:
        return self.where(x > y, x.like(y), x)

    def unary(self, name: str, x: Value) -> Value:
        return self.call(f"llvm.{name}.{self.suffix}", self.vector, x)

    def fma(self, x: Value, y: Value, z: Value) -> Value:
        return self.call(f"llvm.fmuladd.{self.suffix}", self.vector, x, y, z)
