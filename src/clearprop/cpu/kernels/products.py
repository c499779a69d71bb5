"""Matrix products that keep a tile of sums in registers, and end in an epilogue."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from clearprop.core.parameters import ROW_GROUP
from clearprop.cpu.kernels.compiler import Kernel, op_kernel
from clearprop.cpu.kernels.emitter import I64, Emitter, Value
from clearprop.cpu.kernels.epilogues import EPILOGUES, Store
from clearprop.cpu.kernels.vectors import Record, emitted
from clearprop.cpu.records import BLOCK
from clearprop.cpu.target import Target

Epilogue = Callable[[Emitter, Record, Record], Store]

ROW_WIDTH = 8
"""Vectors across a tile of one row: enough independent sums to hide the latency of each."""


def _epilogue(name: str, options: tuple[Any, ...]) -> Epilogue:
    return lambda v, op, job: EPILOGUES[name](v, op, job, *options)


def _operands(v: Emitter, op: Record, rows: Value, fresh: Value) -> tuple[Value, Value, Value]:
    """(depth, start, start's stride). A sum over rows carries on from c in later blocks."""
    over_rows = op.k < 0
    resume = v.where(over_rows, fresh < 1, 0)
    start, start_row = v.where(resume, op.c, op.start), v.where(resume, op.c_row, op.start_row)
    return v.where(over_rows, rows, op.k), start, start_row


def _tiles(
    height: int,
    width: int,
    epilogue: Epilogue,
    v: Emitter,
    op: Record,
    job: Record,
    *extent: Value,
) -> Value:
    """Cover columns [left, right) from row `top` down with whole tiles. Returns the next row."""
    rows, fresh, top, bottom, left, right = extent
    depth, start, start_row = _operands(v, op, rows, fresh)
    a, a_row, a_step, b, b_row, c_row, n = op.a, op.a_row, op.a_step, op.b, op.b_row, op.c_row, op.n
    ending = epilogue(v, op, job)
    cells = [(i, j * v.lanes) for i in range(height) for j in range(width)]
    tiles = (bottom - top) // height

    def tile(row: Value, column: Value) -> list[Value]:
        def step(k: Value, *sums: Value) -> list[Value]:
            across = {j: v.load(b, k * b_row + column + j) for _, j in cells[:width]}
            down = [v.broadcast(a, k * a_step + (row + i) * a_row) for i in range(height)]
            return [v.fma(down[i], across[j], s) for (i, j), s in zip(cells, sums, strict=True)]

        first = [v.load(start, (row + i) * start_row + column + j) for i, j in cells]
        for (i, j), total in zip(cells, v.loop(depth, step, first), strict=True):
            valid = n - column - j if j == cells[-1][1] else None
            ending.finish(total, (row + i) * c_row + column + j, valid)
        return []

    def panel(index: Value) -> list[Value]:
        column = left + index * (width * v.lanes)
        return v.loop(tiles, lambda i: tile(top + i * height, column))

    v.loop((right - left) // (width * v.lanes), panel)
    ending.close()
    return top + tiles * height


def _apart(
    v: Emitter, name: str, emit: Callable[..., Value], op: Record, job: Record, *integers: Value
) -> Value:
    """Emit code as a function of its own, so that only the variant that runs sets itself up."""
    kinds = [op.pointer.type, job.pointer.type, *[I64] * len(integers)]
    module = v.builder.module
    function = ir.Function(module, ir.FunctionType(I64, kinds), module.get_unique_name(name))
    function.linkage = "internal"
    function.attributes.add("noinline")
    inner = Emitter(ir.IRBuilder(function.append_basic_block()), v.target)
    records = Record(inner, op.kind, function.args[0]), Record(inner, job.kind, function.args[1])
    inner.builder.ret(emit(inner, *records, *map(inner.value, function.args[2:])).ir)
    return v.value(v.builder.call(function, [op.pointer, job.pointer, *(i.ir for i in integers)]))


def _first_that_holds(v: Emitter, cases: list[tuple[Value, Callable[[], Value]]]) -> Value:
    """Emit if / elif / else. The last case's condition is taken for granted."""
    (condition, emit), *others = cases
    if not others:
        return emit()
    outcomes = []
    with v.builder.if_else(condition.ir) as branches:
        rest: Callable[[], Value] = partial(_first_that_holds, v, others)
        for branch, body in zip(branches, (emit, rest), strict=True):
            with branch:
                outcomes.append((body().ir, v.builder.block))
    result = v.builder.phi(I64)
    for outcome in outcomes:
        result.add_incoming(*outcome)
    return v.value(result)


def product(target: Target, ending: str, *options: Any) -> Kernel:
    """c[i, :] = ending(start[i, :] + Σₖ a[i·a_row + k·a_step] · b[k, :]).

    a is broadcast through two strides, so it may be transposed, or all one number. That lets one
    kernel go forward, go backward, take gradients, and add up the gradients of several shards.
    """
    lanes, widest, epilogue = target.lanes, target.tile_width, _epilogue(ending, options)
    shapes = [(1, ROW_WIDTH)] + [
        (height, width)
        for width in range(widest, 0, -1)
        for height in (6 if width == widest else 8, 4, 2, 1)
    ]

    def choose(v: Emitter, op: Record, job: Record, vectors: Value, *extent: Value) -> Value:
        """The tallest tiles of that many vectors that fit."""
        rows_left = extent[3] - extent[2]
        cases: list[tuple[Value, Callable[[], Value]]] = []
        for height, width in shapes:
            emit = partial(_tiles, height, width, epilogue)
            call = partial(_apart, v, f"tiles_{height}x{width}", emit, op, job, *extent)
            cases.append((v.where(vectors >= width, rows_left >= height, 0), call))
        return _first_that_holds(v, cases)

    tiles, may_drop = emitted(target, types.int64, choose), ending == "activate"

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        m = rows if op.m == BLOCK else op.m
        if may_drop:
            op.row = first - job.first
        done, count = 0, (op.n + lanes - 1) // lanes
        while done < count:
            left = count - done
            if m == 1 and left >= ROW_WIDTH:
                width, stop = ROW_WIDTH, count - left % ROW_WIDTH
            elif left >= widest:
                width, stop = widest, count - left % widest
            else:
                width, stop = left, count
            row = 0
            while row < m:
                row = tiles(op, job, width, rows, fresh, row, m, done * lanes, stop * lanes)
            done = stop

    return op_kernel(kernel)


def _dots(
    height: int, epilogue: Epilogue, v: Emitter, op: Record, job: Record, *extent: Value
) -> Value:
    """Compute rows of c from `top` down, `height` at a time. Returns the next row."""
    rows, fresh, top, n = extent
    depth, start, start_row = _operands(v, op, rows, fresh)
    steps = (depth + (v.lanes - 1)) // v.lanes
    a, a_row, b, b_row, c_row = op.a, op.a_row, op.b, op.b_row, op.c_row
    ending = epilogue(v, op, job)
    group = min(ROW_GROUP, v.lanes)
    tiles = (op.m - top) // height

    def merge(parts: list[list[Value]], size: int) -> list[Value]:
        """Fold neighbouring parts together, until lane j holds the whole sum for row j of b."""
        if len(parts) == 1:
            return parts[0]
        pairs = [zip(x, y, strict=True) for x, y in zip(parts[::2], parts[1::2], strict=True)]
        halves = [[v.interleave(x, y, size) for x, y in pair] for pair in pairs]
        return merge([[low + high for low, high in half] for half in halves], 2 * size)

    def group_sums(row: Value, column: Value) -> list[Value]:
        def step(k: Value, *sums: Value) -> list[Value]:
            mine = [v.load(a, (row + i) * a_row + k * v.lanes) for i in range(height)]
            theirs = [v.load(b, (column + j) * b_row + k * v.lanes) for j in range(group)]
            return [v.fma(mine[i % height], theirs[i // height], s) for i, s in enumerate(sums)]

        sums = v.loop(v.where(column < n, steps, 0), step, [v.splat(0)] * (group * height))
        return merge([sums[j * height : (j + 1) * height] for j in range(group)], 1)

    def tile(row: Value, column: Value) -> list[Value]:
        groups = [group_sums(row, column + j) for j in range(0, v.lanes, group)]
        for i, total in enumerate(merge(groups, group)):
            total = v.keep_first(total, n - column) + v.load(start, (row + i) * start_row + column)
            ending.finish(total, (row + i) * c_row + column, None)
        return []

    def panel(index: Value) -> list[Value]:
        return v.loop(tiles, lambda i: tile(top + i * height, index * v.lanes))

    v.loop((n + (v.lanes - 1)) // v.lanes, panel)
    return top + tiles * height


def dot(target: Target, ending: str, *options: Any) -> Kernel:
    """c[i, j] = ending(start[i, j] + a[i, :] · b[j, :]), with vectors along the depth.

    It serves where `product` would leave lanes empty or need b transposed: narrow output layers,
    and going backward with one row. One of a and b must be padded with zeros.
    """
    epilogue = _epilogue(ending, options)

    def choose(v: Emitter, op: Record, job: Record, *extent: Value) -> Value:
        cases: list[tuple[Value, Callable[[], Value]]] = []
        for height in range(target.tile_width, 0, -1):
            emit = partial(_dots, height, epilogue)
            call = partial(_apart, v, f"dots_{height}", emit, op, job, *extent)
            cases.append((op.m - extent[2] >= height, call))
        return _first_that_holds(v, cases)

    tiles = emitted(target, types.int64, choose)

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        row = 0
        while row < op.m:
            row = tiles(op, job, rows, fresh, row, rows if op.n == BLOCK else op.n)

    return op_kernel(kernel)


def transpose(target: Target) -> Kernel:
    """c[j, i] = a[i, j] for an m × n matrix a. c's rows are padded with zeros."""
    lanes = target.lanes

    def emit(v: Emitter, op: Record, row: Value, column: Value) -> None:
        a, a_row, c, c_row, m = op.a, op.a_row, op.c, op.c_row, op.m
        sources = [(row + i < m, (row + i) * a_row + column) for i in range(lanes)]
        square = [v.where(real, v.load(a, v.where(real, at, 0)), 0) for real, at in sources]
        for bit in range(lanes.bit_length() - 1):
            size = 1 << bit
            for i in (i for i in range(lanes) if not i & size):
                square[i], square[i + size] = v.interleave(square[i], square[i + size], size)
        for j, vector in enumerate(square):
            v.store(c, (column + j) * c_row + row, vector)

    square = emitted(target, types.void, emit)

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        for row in range(0, op.m, lanes):
            for column in range(0, op.n, lanes):
                square(op, row, column)

    return op_kernel(kernel)
