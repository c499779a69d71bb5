"""The records that Python fills in and kernels read. Addresses are plain integers."""

from ctypes import Structure, c_double, c_int64
from typing import Any

from clearprop.core.features import FORMULAS

BLOCK = -1
"""As a size in an `Op`: the number of rows in the block being worked on."""

IDLE, POSTED, TAKEN, CLOSED = range(4)
"""The states of a `Mailbox`."""

SUM, MEAN, BATCH_MEAN = range(3)
"""The values of `Job.reduction`."""

SKIPPING_ROWS, SKIPPING_DEPTH, SKIPPING_WIDTHS = 256, 64, range(4, 11)
"""A block of the zero-skipping product: its most rows and depth, and its numbers of vectors across.

The search for zeros may read up to a depth's worth of numbers past the end of a matrix.
"""

NUMBER_KINDS = ("category", "position", *FORMULAS)
"""The values of `Number.kind`, by their places here."""

WHOLE = 1024
"""The whole, where a `Task` gives a share of something."""


def _ints(*names: str) -> list[tuple[str, Any]]:
    return [(name, c_int64) for name in names]


def _floats(*names: str) -> list[tuple[str, Any]]:
    return [(name, c_double) for name in names]


def _gap(name: str) -> list[tuple[str, Any]]:
    """Keeps what one core writes out of the cache lines that others are reading."""
    return _ints(*(f"{name}_gap{index}" for index in range(8)))


class Op(Structure):
    """One call of a kernel, which computes an m × n matrix c from a and b over a depth of k.

    Each kernel says what it makes of the fields. Strides count numbers, not bytes.
    """

    _fields_ = (
        *_ints("kernel", "m", "n", "k"),
        *_ints("a", "a_row", "b", "b_row", "c", "c_row"),
        *_ints("start", "start_row"),  # What the sums start from: biases, zeros, or c itself.
        *_ints("d", "e"),  # Two more matrices, laid out like c.
        *_ints("down", "along"),  # Tables of a's indices, for each row of c and each k.
        *_ints("distant"),  # Whether c is likely to be outside the nearest caches.
        *_ints("transposed"),  # Whether it is a's columns that are contiguous, not its rows.
        *_ints("marks", "sums", "copy"),  # Scratch.
        *_ints("memo", "token"),  # For a setup op: where a thread notes that it has run it.
        *_ints("total"),  # The address of a running sum of losses or penalties.
        *_ints("cell", "row"),  # c's place among all neurons, for dropout, and its first row.
        *_floats("rate", "decay", "dropout"),
    )


class Task(Structure):
    """Ops for one thread: [setup, body) on the whole pass, then [body, end) block by block.

    Setup ops fill the thread's own scratch memory, so it skips those that it has just run.
    """

    _fields_ = (
        *_ints("setup", "body", "end"),
        *_ints("first", "last", "block"),  # Its rows [first, last) of a pass, and a block's size.
        *_ints("proportional"),  # Whether first and last count shares of the pass, not rows.
        *_ints("position"),  # The middle of its share of the phase's work.
    )


class Phase(Structure):
    """Tasks [first, end), which are independent of each other."""

    _fields_ = tuple(_ints("first", "end"))


class Job(Structure):
    """A plan, the data to run it on, and how far it has got."""

    _fields_ = (
        # The plan. Each thread has its own table of ops, which points to its own scratch memory.
        *_ints("ops", "ops_size", "tasks", "phases", "pass_phases", "all_phases", "span"),
        *_ints("totals", "total_count", "clock", "reduction"),
        *_floats("beta1", "beta2", "epsilon", "weight_decay", "l2"),
        *_floats("keep", "floor", "huber_delta", "ceiling"),
        # The data. Absent arrays are 0.
        *_ints("x", "columns", "starts", "labels", "targets", "weights", "order", "out"),
        *_floats("mean_weight"),
        # What to run: `epochs` × `rows` entries of `order`, until an epoch's loss is in `bound`.
        *_ints("epochs", "rows", "batch", "rates", "rate_step", "losses", "seed", "budget"),
        *_floats("bound"),
        *_ints("mailboxes", "helpers", "yield_core"),
        *_gap("step"),
        # The current step: factors on deltas, on weights in the gradient, and on the two totals.
        *_floats("rate", "correction", "scale", "penalty", "loss_share", "penalty_share"),
        *_ints("key", "first", "stamp"),  # Dropout's key; the pass's first entry, and its number.
        *_gap("cursor"),
        # Where the next call carries on: the epoch, the batch's start in it, the batch's rows done.
        *_ints("epoch", "start", "done", "step"),
    )


class Number(Structure):
    """How one number of `LookupRows` is made from a signal.

    `constants` points to the signal's centre and scale, and then to `count` starts and slopes.
    """

    _fields_ = tuple(_ints("signal", "kind", "count", "constants"))


class Mailbox(Structure):
    """Through which a helper thread gets its share of a phase."""

    _fields_ = (
        *_ints("state", "job", "phase", "member", "first", "rows", "fresh", "leased"),
        *_gap("end"),
    )
