"""From signals to the numbers of `LookupRows`. It works in float64, with vectors along the rows."""

import ctypes
from functools import partial

from llvmlite import ir
from numba import types

from clearprop.core.features import CENTRED, FORMULAS, RISE
from clearprop.cpu.kernels.compiler import Kernel, entry_kernel
from clearprop.cpu.kernels.emitter import I32, Emitter, Value
from clearprop.cpu.kernels.functions import compute
from clearprop.cpu.kernels.vectors import emitted
from clearprop.cpu.records import NUMBER_KINDS, Number
from clearprop.cpu.target import CpuTarget

_ROUNDER = 1.5 * 2**52
"""Adding this and taking it away again rounds a float64 to a whole number."""
_BLOCK = 64
"""Rows whose numbers stay in the nearest cache while they are filled in, column by column."""
_VECTORS = 4
"""Taken together, so that they share each ramp's constants."""


def _field(v: Emitter, number: Value, name: str) -> Value:
    return v.entry(number, v.value(getattr(Number, name).offset // 8))


def _values(v: Emitter, kind: str, number: Value, signals: list[Value]) -> list[Value]:
    constants, count = _field(v, number, "constants"), _field(v, number, "count")

    def pair(index: Value | int, *names: str) -> dict[str, Value]:
        return {name: v.broadcast(constants, 2 * index + at) for at, name in enumerate(names)}

    def variables(signal: Value) -> dict[str, Value]:
        [x] = compute(v, [CENTRED], {"x": signal} | pair(0, "centre", "scale"))
        absent = v.value(v.builder.fcmp_unordered("uno", x.ir, x.ir))
        return {"x": v.where(absent, v.splat(0), x), "missing": v.where(absent, v.splat(1), 0)}

    def climb(index: Value, *positions: Value) -> list[Value]:
        ramp = pair(index + 1, "start", "slope")
        rises = (compute(v, [RISE], each | ramp)[0] for each in given)
        return [position + rise for position, rise in zip(positions, rises, strict=True)]

    def category(each: dict[str, Value]) -> Value:
        """Only the nearest category's input can be 1."""
        last = v.splat(count.to("sitofp", v.scalar))
        nearest = v.minimum(v.maximum(each["x"], 0), last) + _ROUNDER - _ROUNDER
        return nearest * compute(v, [FORMULAS["one_hot"]], each | {"start": nearest})[0]

    given = list(map(variables, signals))
    if kind == "position":
        return v.loop(count, climb, [v.splat(0)] * len(given))
    if kind == "category":
        return list(map(category, given))
    return [compute(v, [FORMULAS[kind]], each | pair(1, "start", "slope"))[0] for each in given]


def _column(
    kind: str, v: Emitter, number: Value, signal: Value, into: Value, stride: Value, rows: Value
) -> None:
    def store(row: Value, vector: Value, lane: Value) -> list[Value]:
        value = v.builder.extract_element(vector.ir, lane.to("trunc", I32).ir)
        place = (into + (row + lane) * stride * 4).to("inttoptr", ir.FloatType().as_pointer())
        v.builder.store(v.builder.fptrunc(value, ir.FloatType()), place.ir)
        return []

    def whole(index: Value) -> list[Value]:
        starts = [(index * _VECTORS + at) * v.lanes for at in range(_VECTORS)]
        for row in starts:
            v.prefetch(signal, row + _BLOCK, level=2)
        values = _values(v, kind, number, [v.load(signal, row) for row in starts])
        for row, vector in zip(starts, values, strict=True):
            for lane in range(v.lanes):
                store(row, vector, v.value(lane))
        return []

    def rest(index: Value) -> list[Value]:
        row = done + index * v.lanes
        [vector] = _values(v, kind, number, [v.load_first(signal, row, rows - row)])
        return v.loop(v.minimum(rows - row, v.lanes), partial(store, row, vector))

    wholes = rows // (_VECTORS * v.lanes)
    done = wholes * (_VECTORS * v.lanes)
    v.loop(wholes, whole)
    v.loop((rows - done + (v.lanes - 1)) // v.lanes, rest)


def encode(target: CpuTarget) -> Kernel:
    """`out`, (rows, count) float32 ← what the `records.Number`s make of the rows from `first` on.

    `signals` lists each signal's address.
    """
    record = ctypes.sizeof(Number)

    def emit(v: Emitter, number: Value, signals: Value, first: Value, *rest: Value) -> None:
        found = _field(v, number, "kind")
        signal = v.entry(signals, _field(v, number, "signal")) + 8 * first
        for index, kind in enumerate(NUMBER_KINDS):
            with v.builder.if_then(((found ^ index) < 1).ir):
                _column(kind, v, number, signal, *rest)

    column = emitted(target, types.void, emit)

    def kernel(numbers: int, signals: int, out: int, count: int, first: int, rows: int) -> int:
        done = 0
        while done < rows:
            block = min(rows - done, _BLOCK)
            for place in range(count):
                into = out + 4 * (done * count + place)
                column(numbers + place * record, signals, first + done, into, count, block)
            done += block
        return 0

    return entry_kernel(kernel)
