"""Takes some of a batch of networks through their epochs, all in the same launches."""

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
from clearprop.gpu.device import Gpu, GpuStream, fetch, put
from clearprop.gpu.kernels.random import make_orders
from clearprop.gpu.kernels.records import Counts, Reals
from clearprop.gpu.networks import GpuNetwork, NetworkBatch
from clearprop.gpu.plan import steps_in, tile

_SLICE = 0.1
"""Seconds of work to submit at once, so that Ctrl-C is heard and no watchdog barks."""
_ORDER_BLOCK = 1024
_MEASURED_ROWS, _MEASURED_NUMBERS = 4096, 2**26
"""Losses are measured in batches of at most so many rows, and so many activations in all."""


class RequestKind(NamedTuple):
    """What, besides their batch of networks, requests must share to share a program."""

    learning: bool
    labelled: bool
    weighted: bool


class DeviceDataset:
    """A dataset on the GPU."""

    def __init__(self, data: Dataset, gpu: Gpu) -> None:
        if not isinstance(data.inputs, np.ndarray):
            raise ValueError("Sparse X does not run on a GPU. Use X.toarray(), or device='cpu'.")
        others = data.targets, data.weights, data.chosen
        self._held = [gpu.shared_copy(data.inputs, ROW_GROUP)]
        self._held += [gpu.shared_copy(array) for array in others if array is not None]
        found = (each.tensor.data_ptr() for each in self._held)
        self.inputs, self.targets, self.weights, self.chosen = (
            0 if array is None else next(found) for array in (data.inputs, *others)
        )
        """Their addresses."""
        self.data, self.mean_weight = data, data.total_weight / len(data)


@dataclass
class Request:
    """The arguments of `Trainer.run`, and a place for its result."""

    network: GpuNetwork
    rows: DeviceDataset
    orders: Array | Epochs
    rates: Array | None = None
    """None measures the loss."""
    seed: int = 0
    bound: float = -np.inf
    sums: Array | None = None

    @property
    def form(self) -> RequestKind:
        data = self.rows.data
        return RequestKind(self.rates is not None, data.targets.ndim == 1, data.weights is not None)

    @property
    def epochs(self) -> int:
        return len(self.orders.numbers if isinstance(self.orders, Epochs) else self.orders)


class Program:
    def __init__(self, batch: NetworkBatch, form: RequestKind, rows: int) -> None:
        """For requests of this `form`, with about so many rows."""
        self._batch, self._stream, gpu = batch, GpuStream(batch.gpu), batch.gpu
        plan = batch.plan._replace(labelled=form.labelled, weighted=form.weighted)
        count = len(batch.clocks)
        if not form.learning:
            most = _MEASURED_NUMBERS // (count * sum(each.neuron_bound for each in batch.layers))
            size = min(1 << max(most.bit_length() - 1, 0), tile(rows), _MEASURED_ROWS)
            plan = plan._replace(batch=size, rule="", reduction="sum", l2=False, dropout=False)
        # An even width keeps each field aligned, or Triton would compile again for odd counts.
        self._counts = gpu.zeros((len(Counts._fields), count + count % 2), np.int64, "The jobs")
        self._reals = gpu.zeros((len(Reals._fields), count + count % 2), np.float64, "The jobs")
        self._records = Counts(*self._counts), Reals(*self._reals)
        self._plan, self._slice = plan, steps_in(_SLICE, batch.layers, plan.batch, count)
        parts = self._records, batch.arrays, batch.layers, plan
        self._persistent = False
        if form.learning and launches.is_small(batch.layers, plan, batch.arrays):
            with suppress(OutOfResources):  # Some GPUs have less shared memory than it needs.
                self._load([launches.many_steps(*parts, self._slice)])
                self._persistent = True
        if not self._persistent:
            self._load(launches.one_step(*parts, self._scratch))

    def _load(self, planned: list[launches.Launch]) -> None:
        """No network has steps yet, so this only compiles the kernels, and loads them."""
        self._stream.submit(planned)
        self._stream.wait()
        self._launches = planned

    def _scratch(self, *shape: int) -> Any:
        batch = self._batch
        return batch.gpu.zeros((len(batch.clocks), *shape), batch.dtype, "The batches")

    def begin(self, requests: Sequence[Request]) -> None:
        gpu = self._batch.gpu
        self._batch.send_edits([request.network for request in requests])
        rates = [np.zeros(1) if each.rates is None else each.rates for each in requests]
        orders = [each.epochs * len(each.rows.data) for each in requests]
        most = max(each.epochs for each in requests)
        self._orders = gpu.zeros([sum(orders)], np.int32, "The orders of the rows")
        self._rates = gpu.copy_of(np.concatenate(rates), "The rates")
        self._losses = gpu.zeros((len(requests), most, 2), np.float64, "The losses")

        counts = np.zeros(self._counts.shape, np.int64)
        reals = np.zeros(self._reals.shape)
        addresses = [each.data_ptr() for each in (self._orders, self._rates, self._losses)]
        order_at = rate_at = 0
        for at, request in enumerate(requests):
            offsets = 4 * order_at, 8 * rate_at, 16 * most * at
            own = [address + offset for address, offset in zip(addresses, offsets, strict=True)]
            counts[:, request.network.index] = self._counts_of(request, own)
            reals[:, request.network.index] = self._reals_of(request)
            if not isinstance(request.orders, Epochs):
                put(self._orders[order_at : order_at + orders[at]], request.orders.ravel())
            order_at, rate_at = order_at + orders[at], rate_at + len(rates[at])
        put(self._counts, counts)
        put(self._reals, reals)
        self._known = Counts(*counts)
        if blocks := int((self._known.ordered_epochs * -(-self._known.rows // _ORDER_BLOCK)).max()):
            grid, arguments = (blocks, len(self._batch.clocks)), (self._records[0], _ORDER_BLOCK)
            self._stream.submit([launches.Launch(make_orders, grid, arguments)])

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
        step, architecture = request.network.step, request.network.parameters.architecture
        assert step.update is not None
        update, clock = step.update, self._batch.clocks[request.network.index]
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
            self._stream.submit(self._launches)
        else:
            self._stream.repeat(self._launches, min(self.steps_left, self._slice))

    def wait(self) -> None:
        self._stream.wait()
        self._known = Counts(*fetch(self._counts))

    def end(self, requests: Sequence[Request]) -> None:
        """Bring back the results, of the whole work or of as much as was done."""
        self.wait()
        batch, known, losses = self._batch, self._known, fetch(self._losses)
        epochs = known.step // np.maximum(-(-known.rows // self._plan.batch), 1)
        for request, sums in zip(requests, losses, strict=True):
            request.sums = sums[: epochs[request.network.index]]
        if self._plan.rule:
            networks, reals = [each.network for each in requests], Reals(*fetch(self._reals))
            at = [network.index for network in networks]
            batch.clocks[at] = np.transpose([reals.time, reals.beta1_power, reals.beta2_power])[at]
            batch.fetch_weights(networks)
        del self._orders, self._rates, self._losses
