"""The first layer's two products, for rows that hold a number for each group of inputs.

Going forward, `tabulate` makes a table of what a group adds to the sums at each whole number, and
`add` reads it: one row for a category, and a point between two rows for a position. Going back,
`scatter` and `gradient` are the transposes of those two.

Each kernel takes a panel of `width` vectors. `along` has the sizes of m one-hot groups and then of
k groups of ramps, whose height is `rate`. In the table, d, a group has a row of zeros and then a
row for each input. Ramps are centred on 0, so a last row, e, is added whatever the numbers are.
The rows' numbers are read in place: a is the first group's offset, and `down` locates the rows.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from numba import types

from clearprop.cpu.kernels.compiler import Kernel, op_kernel
from clearprop.cpu.kernels.emitter import I64, Emitter, Value
from clearprop.cpu.kernels.vectors import Record, emitted
from clearprop.cpu.target import CpuTarget

type Vectors = Sequence[Value]
"""One row of a panel."""


class _Group:
    def __init__(self, ramps: bool, index: Value, count: Value, before: Value, top: Value) -> None:
        self.ramps, self.index, self.count = ramps, index, count
        self.before, self.top = before, top
        """How many inputs the groups before it have, and the address of its row of zeros."""


class _Panel:
    def __init__(self, width: int, v: Emitter, op: Record, rows: Value, fresh: Value) -> None:
        self.v, self.rows, self.fresh, size = v, rows, fresh, v.bits // 8
        self.columns, self.zeros = range(0, width * v.lanes, v.lanes), [v.splat(0)] * width
        self.a, self.down, self.start, self.height = op.a, op.down, op.start, v.splat(op.rate)
        self.b, self.b_row, self.c, self.c_row = op.b, op.b_row * size, op.c, op.c_row * size
        self.table, self.table_row, self.last = op.d, width * v.lanes * size, op.e
        self.counts, self.categories, self.ramps = op.along, op.m, op.k

    def tabulate(self) -> None:
        """The table ← the running sums of the weights in b. Its last row has the biases too."""

        def group(each: _Group, constant: Vectors) -> Vectors:
            def one(i: Value, *below: Value) -> Vectors:
                sums = self._load(self.b + (each.before + i) * self.b_row)
                sums = self._plus(below, sums, self.height) if each.ramps else sums
                self._store(each.top + (i + 1) * self.table_row, sums)
                return sums

            full = self.v.loop(each.count, one, self.zeros)
            return self._plus(constant, full, self.v.splat(-0.5)) if each.ramps else constant

        self._store(self.last, self._each_group(group, self._load(self.start)))

    def add(self) -> None:
        """c ← what the table gives for the block's numbers."""

        def one(row: Value) -> Vectors:
            def group(each: _Group, sums: Vectors) -> Vectors:
                for address, share in self._reads(numbers, each):
                    sums = self._plus(sums, self._load(address), share)
                return sums

            numbers = self.v.entry(self.down, row)
            self._store(self.c + row * self.c_row, self._each_group(group, self._load(self.last)))
            return []

        self.v.loop(self.rows, one)

    def scatter(self) -> None:
        """Add the block's deltas in b to the rows of the table that its numbers read."""

        def one(row: Value, *total: Value) -> Vectors:
            def group(each: _Group, _: Vectors) -> Vectors:
                for address, share in self._reads(numbers, each):
                    self._store(address, self._plus(self._load(address), deltas, share))
                return []

            numbers, deltas = self.v.entry(self.down, row), self._load(self.b + row * self.b_row)
            self._each_group(group)
            return self._plus(total, deltas)

        self._store(self.last, self.v.loop(self.rows, one, self.zeros))

    def gradient(self) -> None:
        """Add to c the weights' gradient, from the table's, which is left as zeros.

        A fresh block adds to the row of zeros in `start`, and not to c.
        """
        v, centring = self.v, [-0.5 * total for total in self._load(self.last)]

        def group(each: _Group, _: Vectors) -> Vectors:
            def one(done: Value, *above: Value) -> Vectors:
                source = each.top + (each.count - done) * self.table_row
                into = self.c + (each.before + each.count - 1 - done) * self.c_row
                sums = self._plus(above, self._load(source)) if each.ramps else self._load(source)
                so_far = self._load(v.where(self.fresh > 0, self.start, into))
                self._store(source, self.zeros)
                self._store(into, self._plus(so_far, sums, self.height if each.ramps else None))
                return sums

            v.loop(each.count, one, centring)
            self._store(each.top, self.zeros)
            return []

        self._each_group(group)

    def _each_group(
        self, body: Callable[[_Group, Vectors], Vectors], carried: Vectors = ()
    ) -> list[Value]:
        v = self.v

        def step(ramps: bool, first: Value, at: Value, before: Value, *carried: Value) -> Vectors:
            count, top = v.entry(self.counts, first + at), (before + first + at) * self.table_row
            group = _Group(ramps, first + at, count, before, self.table + top)
            return [before + count, *body(group, carried)]

        carried = v.loop(self.categories, partial(step, False, v.value(0)), [v.value(0), *carried])
        return v.loop(self.ramps, partial(step, True, self.categories), carried)[1:]

    def _reads(self, numbers: Value, group: _Group) -> list[tuple[Value, Value | None]]:
        """The addresses of the table's rows for a group's number, each with its share."""
        v = self.v
        number = v.value(v.builder.load(v.pointer(self.a, numbers + group.index, v.scalar)))
        whole = number.to("fptosi", I64)
        inside = v.call("llvm.umin.i64", I64, whole, group.count)  # It cannot leave the table.
        lower = group.top + inside * self.table_row
        if not group.ramps:
            return [(lower, None)]
        fraction = v.splat(number - whole.to("sitofp", v.scalar))
        return [(lower, 1 - fraction), (lower + self.table_row, fraction)]

    def _load(self, address: Value) -> list[Value]:
        return [self.v.load(address, j) for j in self.columns]

    def _store(self, address: Value, values: Vectors) -> None:
        for j, value in zip(self.columns, values, strict=True):
            self.v.store(address, j, value)

    def _plus(self, xs: Vectors, ys: Vectors, factor: Value | None = None) -> list[Value]:
        """xs + factor · ys."""
        pairs = zip(xs, ys, strict=True)
        return [x + y if factor is None else self.v.fma(factor, y, x) for x, y in pairs]


def panel(target: CpuTarget, name: str, width: int) -> Kernel:
    """The kernel that the method of `_Panel` with this `name` writes."""
    run = emitted(target, types.void, lambda *given: getattr(_Panel(width, *given), name)())

    def kernel(op: Any, job: Any, first: int, rows: int, fresh: int) -> None:
        run(op, rows, fresh)

    return op_kernel(kernel)
