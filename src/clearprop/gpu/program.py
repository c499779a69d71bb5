"""Takes some of a fleet's networks through their epochs, all in the same launches."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from triton import OutOfResources

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.device import Epochs
from clearprop.core.parameters import ROW_GROUP
from clearprop.gpu import launches
from clearprop.gpu.card import Card, Queue, fetch, put
from clearprop.gpu.fleet import Fleet, Member
from clearprop.gpu.kernels.random import make_orders
from clearprop.gpu.kernels.records import Counts, Reals
from clearprop.gpu.plan import steps_in, tile

_SLICE = 0.1
"""Seconds of work to submit at once, so that Ctrl-C is heard and no watchdog barks."""
_ORDER_BLOCK = 1024
_MEASURED_ROWS, _MEASURED_NUMBERS = 4096, 2**26
"""Losses are measured in batches of at most so many rows, and so many activations in all."""


class Form(NamedTuple):
    """What, besides their fleet, requests must share to share a program."""

    learning: bool
    labelled: bool
    weighted: bool


class Rows:
    """A dataset on the GPU."""

    def __init__(self, data: Dataset, card: Card) -> None:
        if not isinstance(data.inputs, np.ndarray):
            raise ValueError("Sparse X does not run on a GPU. Use X.toarray(), or device='cpu'.")
        others = data.targets, data.weights, data.chosen
        self._held = [card.resident(data.inputs, ROW_GROUP)]
        self._held += [card.resident(array) for array in others if array is not None]
        found = (each.tensor.data_ptr() for each in self._held)
        self.inputs, self.targets, self.weights, self.chosen = (
            0 if array is None else next(found) for array in (data.inputs, *others)
        )
        """Their addresses."""
        self.data, self.mean_weight = data, data.total_weight / len(data)


@dataclass
class Request:
    """The arguments of `Trainer.run`, and a place for its result."""

    member: Member
    rows: Rows
    orders: Array | Epochs
    rates: Array | None = None
    """None measures the loss."""
    seed: int = 0
    bound: float = -np.inf
    sums: Array | None = None

    @property
    def form(self) -> Form:
        data = self.rows.data
        return Form(self.rates is not None, data.targets.ndim == 1, data.weights is not None)

    @property
    def epochs(self) -> int:
        return len(self.orders.numbers if isinstance(self.orders, Epochs) else self.orders)


class Program:
    def __init__(self, fleet: Fleet, form: Form, rows: int) -> None:
        """For requests of this `form`, with about so many rows."""
        self._fleet, self._queue, card = fleet, Queue(fleet.card), fleet.card
        plan = fleet.plan._replace(labelled=form.labelled, weighted=form.weighted)
        count = len(fleet.clocks)
        if not form.learning:
            most = _MEASURED_NUMBERS // (count * sum(each.neuron_bound for each in fleet.layers))
            batch = min(1 << max(most.bit_length() - 1, 0), tile(rows), _MEASURED_ROWS)
            plan = plan._replace(batch=batch, rule="", reduction="sum", l2=False, dropout=False)
        # An even width keeps each field aligned, or Triton would compile again for odd fleets.
        self._counts = card.zeros((len(Counts._fields), count + count % 2), np.int64, "The jobs")
        self._reals = card.zeros((len(Reals._fields), count + count % 2), np.float64, "The jobs")
        self._records = Counts(*self._counts), Reals(*self._reals)
        self._plan, self._slice = plan, steps_in(_SLICE, fleet.layers, plan.batch, count)
        parts = self._records, fleet.arrays, fleet.layers, plan
        self._persistent = False
        if form.learning and launches.is_small(fleet.layers, plan, fleet.arrays):
            with suppress(OutOfResources):  # Some GPUs have less shared memory than it needs.
                self._load([launches.many_steps(*parts, self._slice)])
                self._persistent = True
        if not self._persistent:
            self._load(launches.one_step(*parts, self._scratch))

    def _load(self, planned: list[launches.Launch]) -> None:
        """No network has steps yet, so this only compiles the kernels, and loads them."""
        self._queue.submit(planned)
        self._queue.wait()
        self._launches = planned

    def _scratch(self, *shape: int) -> Any:
        fleet = self._fleet
        return fleet.card.zeros((len(fleet.clocks), *shape), fleet.dtype, "The batches")

    def begin(self, requests: Sequence[Request]) -> None:
        card = self._fleet.card
        self._fleet.send_edits([request.member for request in requests])
        rates = [np.zeros(1) if each.rates is None else each.rates for each in requests]
        orders = [each.epochs * len(each.rows.data) for each in requests]
        most = max(each.epochs for each in requests)
        self._orders = card.zeros([sum(orders)], np.int32, "The orders of the rows")
        self._rates = card.copy_of(np.concatenate(rates), "The rates")
        self._losses = card.zeros((len(requests), most, 2), np.float64, "The losses")

        counts = np.zeros(self._counts.shape, np.int64)
        reals = np.zeros(self._reals.shape)
        addresses = [each.data_ptr() for each in (self._orders, self._rates, self._losses)]
        order_at = rate_at = 0
        for at, request in enumerate(requests):
            offsets = 4 * order_at, 8 * rate_at, 16 * most * at
            own = [address + offset for address, offset in zip(addresses, offsets, strict=True)]
            counts[:, request.member.index] = self._counts_of(request, own)
            reals[:, request.member.index] = self._reals_of(request)
            if not isinstance(request.orders, Epochs):
                put(self._orders[order_at : order_at + orders[at]], request.orders.ravel())
            order_at, rate_at = order_at + orders[at], rate_at + len(rates[at])
        put(self._counts, counts)
        put(self._reals, reals)
        self._known = Counts(*counts)
        if blocks := int((self._known.ordered_epochs * -(-self._known.rows // _ORDER_BLOCK)).max()):
            grid, arguments = (blocks, len(self._fleet.clocks)), (self._records[0], _ORDER_BLOCK)
            self._queue.submit([launches.Launch(make_orders, grid, arguments)])

    def _counts_of(self, request: Request, addresses: list[int]) -> Counts:
        rows, made = len(request.rows.data), isinstance(request.orders, Epochs)
        numbers, seed = request.orders if made else (range(0), None)
        return Counts(
            request.rows.inputs,
            request.rows.targets,
            request.rows.weights,
            request.rows.chosen,
            orders=addresses[0],
            rates=addresses[1],
            losses=addresses[2],
            rows=rows,
            rate_step=request.rates is not None and request.rates.size > 1,
            seed=request.seed if seed is None else seed,
            first_epoch=numbers.start,
            ordered_epochs=len(numbers),
            shuffles=seed is not None,
            step=0,
            steps=request.epochs * -(-rows // self._plan.batch),
        )

    def _reals_of(self, request: Request) -> Reals:
        step, architecture = request.member.step, request.member.parameters.architecture
        assert step.update is not None
        update, clock = step.update, self._fleet.clocks[request.member.index]
        return Reals(
            *(update.beta1, update.beta2, update.epsilon, update.decay, step.l2),
            *architecture.smoothing(step.label_smoothing),
            *(architecture.huber_delta, step.loss_ceiling, request.rows.mean_weight, request.bound),
            time=clock[0],
            beta1_power=clock[1],
            beta2_power=clock[2],
            loss=0,
            penalty=0,
        )

    @property
    def steps_left(self) -> int:
        return int((self._known.steps - self._known.step).max())

    def submit(self) -> None:
        """Start a slice of the work, and return at once."""
        if self._persistent:
            self._queue.submit(self._launches)
        else:
            self._queue.repeat(self._launches, min(self.steps_left, self._slice))

    def wait(self) -> None:
        self._queue.wait()
        self._known = Counts(*fetch(self._counts))

    def end(self, requests: Sequence[Request]) -> None:
        """Bring back the results, of the whole work or of as much as was done."""
        self.wait()
        fleet, known, losses = self._fleet, self._known, fetch(self._losses)
        epochs = known.step // np.maximum(-(-known.rows // self._plan.batch), 1)
        for request, sums in zip(requests, losses, strict=True):
            request.sums = sums[: epochs[request.member.index]]
        if self._plan.rule:
            members, reals = [each.member for each in requests], Reals(*fetch(self._reals))
            at = [member.index for member in members]
            fleet.clocks[at] = np.transpose([reals.time, reals.beta1_power, reals.beta2_power])[at]
            fleet.fetch_weights(members)
        del self._orders, self._rates, self._losses
