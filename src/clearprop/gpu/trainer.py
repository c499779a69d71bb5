"""The GPU's `core.device.Trainer`: it turns the loop's calls into requests."""

from collections.abc import Callable
from typing import Self

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.device import Epochs
from clearprop.core.parameters import Parameters
from clearprop.core.step import Memory, Step
from clearprop.gpu.device import Gpu
from clearprop.gpu.lockstep import Lockstep, serve
from clearprop.gpu.networks import GpuNetwork
from clearprop.gpu.plan import MAX_NUMBERS, MAX_OUTPUTS, layers_of, steps_in
from clearprop.gpu.program import DeviceDataset, Request

_ROUND, _ROUND_EACH = 0.25, 0.001
"""Seconds of GPU work between returns to the loop, and more for each network's turn in Python."""
_MOST_ORDER_ENTRIES = 2**28


class GpuTrainer:
    def __init__(
        self,
        parameters: Parameters,
        step: Step,
        memory: Memory,
        device: str,
        precision: str,
        watched: bool,
    ) -> None:
        architecture = parameters.architecture
        if architecture.sizes[-1] > MAX_OUTPUTS or len(parameters.buffer) > MAX_NUMBERS:
            raise ValueError(
                f"On a GPU a network may have {MAX_OUTPUTS:,} outputs and {MAX_NUMBERS:,} weights, "
                f"and sizes {architecture.sizes} have more. Use device='cpu'."
            )
        self._lockstep = lockstep = Lockstep.around_caller()
        gpu, count = (lockstep.gpu(device), lockstep.size) if lockstep else (Gpu(device), 1)
        self._network, self._watched = GpuNetwork(parameters, step, memory, precision, gpu), watched
        self._rows: DeviceDataset | None = None
        seconds, batch = _ROUND + _ROUND_EACH * count, step.batch_size
        steps = steps_in(seconds, layers_of(architecture), batch, count)
        self.rows_per_slice = min(steps * batch, _MOST_ORDER_ENTRIES // count)

    def run(
        self,
        data: Dataset,
        orders: Array | Epochs,
        rates: Array,
        seed: int,
        bound: float,
        between: Callable[[int], None],
    ) -> Array:
        if self._rows is None or self._rows.data is not data:
            self._rows = DeviceDataset(data, self._network.gpu)
        request = Request(self._network, self._rows, orders, rates, seed, bound)
        sums = self._answer(request, lambda: between(0))
        if self._watched:
            self._fetch_memory()
        return sums

    def evaluator(self, data: Dataset) -> Callable[[], float]:
        request = Request(
            self._network, DeviceDataset(data, self._network.gpu), Epochs(range(1), None)
        )
        return lambda: float(self._answer(request, lambda: None)[0, 0])

    def _answer(self, request: Request, between: Callable[[], None]) -> Array:
        if self._lockstep:
            self._lockstep.wait_for(request)
        else:
            serve([request], between)
        assert request.sums is not None
        return request.sums

    def _fetch_memory(self) -> None:
        if self._network.batch:
            self._network.batch.fetch_memory(self._network)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._fetch_memory()
