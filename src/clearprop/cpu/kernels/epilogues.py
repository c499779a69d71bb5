"""Where a sum starts, and what happens to it when finished, while it is still in a register."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from clearprop.core.activations import ACTIVATIONS
from clearprop.core.optimizers import RULES
from clearprop.cpu.kernels.emitter import I32, Emitter, Value
from clearprop.cpu.kernels.functions import compute
from clearprop.cpu.kernels.vectors import Record


class StoreResult:
    """c ← sum. An epilogue loads what it needs when made, ahead of the loops that use it."""

    def __init__(self, v: Emitter, op: Record, job: Record) -> None:
        self.v, self.c = v, op.c
        self.touched = [self.c]
        """The matrices that `finish` reads or writes, which are worth fetching early."""

    def finish(self, total: Value, at: Value, valid: Value | None) -> None:
        """Handle the vector at index `at` of c. Only `valid` lanes exist, if that is given."""
        self.v.store(self.c, at, total)

    def close(self) -> None:
        """Runs once, after the last vector."""


class Activate(StoreResult):
    """c ← activation(sum). With `keep_slope`, d ← its slope; with `dropout`, both are thinned."""

    def __init__(
        self, v: Emitter, op: Record, job: Record, name: str, keep_slope: bool, dropout: bool
    ) -> None:
        super().__init__(v, op, job)
        self.activation, self.slopes = ACTIVATIONS[name], op.d if keep_slope else None
        self.dropout = dropout
        if dropout:
            self.cell, self.key = op.cell + op.row * op.c_row, v.repeat(job.key.to("trunc", I32))
            self.threshold = v.repeat((op.dropout * 2**31).to("fptosi", I32))
            self.boost = v.splat(1 / (1 - op.dropout))

    def finish(self, total: Value, at: Value, valid: Value | None) -> None:
        v = self.v
        [a] = compute(v, [self.activation.value], {"z": total})
        mask = self._mask(at) if self.dropout else v.splat(1)
        if self.slopes is not None:
            [slope] = compute(v, [self.activation.slope], {"z": total, "a": a})
            v.store(self.slopes, at, slope * mask)
        a = a * mask
        # Padding has z = 0, and must stay 0 for the dot products that run over it.
        if valid is not None and self.activation.value(z=0.0) != 0:
            a = v.keep_first(a, valid)
        v.store(self.c, at, a)

    def _mask(self, at: Value) -> Value:
        """A hash of the step and the cell, so the mask is the same on any number of threads."""
        bits = self.v.count_from(self.cell + at) * 0x2C9277B5 + self.key
        for shift, factor in ((16, 0x21F0AAAD), (15, 0x735A2D97)):
            bits = (bits ^ (bits >> shift)) * factor
        return self.v.where((bits >> 1) >= self.threshold, self.boost, 0)


class Backpropagate(StoreResult):
    """c ← sum · slope, where d holds the activations of `name`, or with None the slopes."""

    def __init__(self, v: Emitter, op: Record, job: Record, name: str | None) -> None:
        super().__init__(v, op, job)
        self.name, self.d = name, op.d
        self.touched.append(self.d)

    def finish(self, total: Value, at: Value, valid: Value | None) -> None:
        slope = self.v.load(self.d, at)
        if self.name:
            [slope] = compute(self.v, [ACTIVATIONS[self.name].slope], {"a": slope})
        self.v.store(self.c, at, total * slope)


class UpdateWeights(StoreResult):
    """The sum is a gradient: apply `rule` to the parameters in c, with moments in d and e.

    With `l2`, the penalty joins the gradient, and its value is added to the op's total, if any.
    """

    def __init__(self, v: Emitter, op: Record, job: Record, rule: str, l2: bool) -> None:
        super().__init__(v, op, job)
        self.rule, self.op, self.job = RULES[rule], op, job
        self.matrices = dict(zip(self.rule, (op.c, op.d, op.e), strict=False))
        self.touched = list(self.matrices.values())
        constants = {"rate": job.rate * op.rate, "decay": job.weight_decay * op.decay}
        constants |= {name: getattr(job, name) for name in ("correction", "beta1", "beta2")}
        constants["epsilon"] = job.epsilon
        self.constants = {name: v.splat(value) for name, value in constants.items()}
        self.penalty = v.splat(job.penalty * op.decay) if l2 else None
        self.squares: ir.Value = v.builder.alloca(v.vector)
        v.builder.store(v.splat(0).ir, self.squares)

    def finish(self, total: Value, at: Value, valid: Value | None) -> None:
        v = self.v
        values = {name: v.load(address, at) for name, address in self.matrices.items()}
        if self.penalty is not None:
            w = values["w"]
            total = v.fma(self.penalty, w, total)
            v.builder.store(v.fma(w, w, v.value(v.builder.load(self.squares))).ir, self.squares)
        results = compute(v, list(self.rule.values()), values | self.constants | {"g": total})
        for address, result in zip(self.matrices.values(), results, strict=True):
            v.store(address, at, result)

    def close(self) -> None:
        if self.penalty is not None:
            squares = self.v.value(self.v.builder.load(self.squares))
            with self.v.builder.if_then((self.op.total > 0).ir):
                self.v.add_total(self.op.total, squares, self.job.penalty_share * self.op.decay)


Epilogue = Callable[[Emitter, Record, Record], StoreResult]


def epilogue_named(name: str, options: tuple[Any, ...]) -> Epilogue:
    kind = {
        "store": StoreResult,
        "activate": Activate,
        "backpropagate": Backpropagate,
        "update": UpdateWeights,
    }
    return lambda v, op, job: kind[name](v, op, job, *options)


def starting_point(v: Emitter, op: Record, rows: Value, fresh: Value) -> tuple[Value, Value, Value]:
    """(depth, start, start's stride). A sum over rows carries on from c in later blocks."""
    over_rows = op.k < 0
    resume = v.where(over_rows, fresh < 1, 0)
    start, start_row = v.where(resume, op.c, op.start), v.where(resume, op.c_row, op.start_row)
    return v.where(over_rows, rows, op.k), start, start_row
