"""Networks that are alike enough to share launches, and their numbers on the GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clearprop.core.arrays import Array, round_up
from clearprop.core.parameters import Parameters
from clearprop.core.step import Block, Memory, Step
from clearprop.gpu.device import Gpu, fetch, put
from clearprop.gpu.kernels.records import Arrays
from clearprop.gpu.plan import Plan, layers_of


@dataclass(eq=False)
class GpuNetwork:
    parameters: Parameters
    step: Step
    memory: Memory
    precision: str
    gpu: Gpu
    batch: NetworkBatch | None = None
    index: int = 0

    @property
    def kind(self) -> object:
        """What a batch of networks has in common."""
        step = self.step
        shape = self.parameters.architecture, step.batch_size, bool(step.input_scale)
        return *shape, self.memory.rule, step.reduction, self.precision, self.gpu


class NetworkBatch:
    """Between runs the host's weights are the true ones, so that callers may read or edit them.

    The optimiser's memory stays on the GPU until it is asked for.
    """

    def __init__(self, networks: Sequence[GpuNetwork]) -> None:
        first, steps = networks[0], [network.step for network in networks]
        architecture, count = first.parameters.architecture, len(networks)
        self.gpu, self.layers, self.dtype = first.gpu, layers_of(architecture), architecture.dtype
        self._length = length = len(first.parameters.buffer)
        scales = round_up(architecture.sizes[0], 16) if first.step.input_scale else 0
        self.plan = Plan(
            depth=architecture.depth,
            scale=length if scales else 0,
            size=length + scales,
            loss=f"{architecture.loss}/{architecture.output}",
            precision="tf32" if (first.precision, self.dtype) == ("tf32", "float32") else "ieee",
            batch=first.step.batch_size,
            rule=first.memory.rule,
            moments=len(first.memory.moments),
            reduction=first.step.reduction,
            l2=any(step.l2 for step in steps),
            dropout=any(any(step.dropout) for step in steps),
        )
        self._inputs = architecture.sizes[0]
        self._mirror = np.zeros((count, self.plan.size), self.dtype)
        """The host's weights as they were when they last agreed with the GPU's."""
        for index, network in enumerate(networks):
            network.batch, network.index = self, index
            self._reflect(network)
        names = ["w", *first.memory.moments]
        numbers = np.zeros((len(names), *self._mirror.shape), self.dtype)
        numbers[0] = self._mirror
        for network in networks:
            for stored, own in self._remembered(network, numbers[:, network.index]):
                own[...] = stored
        self._numbers = self.gpu.copy_of(numbers, "The networks")
        planes = dict(zip(names, self._numbers, strict=True))
        self.arrays = Arrays(
            *(planes.get(name, planes["w"]) for name in "wmv"),
            *(
                self.gpu.copy_of(np.array(values, self.dtype), "The settings")
                for values in (list(map(_factors, steps)), [(*step.dropout, 0) for step in steps])
            ),
        )
        self.clocks = np.array([network.memory.clock for network in networks])

    def _reflect(self, network: GpuNetwork) -> None:
        """The scales start at 1, as the host's weights have them folded in."""
        row = self._mirror[network.index]
        row[: self._length], row[self._length :][: self._inputs] = network.parameters.buffer, 1

    def send_edits(self, networks: Sequence[GpuNetwork]) -> None:
        for network in networks:
            known = self._mirror[network.index]
            if not np.array_equal(known[: self._length], network.parameters.buffer):
                self._reflect(network)
                put(self.arrays.w[network.index], known)

    def fetch_weights(self, networks: Sequence[GpuNetwork]) -> None:
        first, last = min(each.index for each in networks), max(each.index for each in networks)
        fetched = fetch(self.arrays.w[first : last + 1])
        for network in networks:
            parameters, numbers = network.parameters, fetched[network.index - first]
            parameters.buffer[:] = numbers[: self._length]
            if self.plan.scale:
                with np.errstate(all="ignore"):  # The loop reports divergence.
                    parameters.weights[0][...] *= numbers[self._length :][: self._inputs]
            self._reflect(network)

    def fetch_memory(self, network: GpuNetwork) -> None:
        network.memory.clock[:] = self.clocks[network.index]
        for stored, own in self._remembered(network, fetch(self._numbers[:, network.index])):
            stored[...] = own

    def _remembered(self, network: GpuNetwork, numbers: Array) -> Iterator[tuple[Array, Array]]:
        """Each array of the network's memory, and its place among its (planes, size) `numbers`."""
        yield from zip(network.memory.moments.values(), numbers[1:, : self._length], strict=True)
        if self.plan.scale and (scaling := network.memory.scaling):
            yield scaling.raw, numbers[0, : len(scaling.raw)]
            scales = numbers[:, self._length :][:, : self._inputs]
            yield scaling.scales[: len(scales), : self._inputs], scales


def _factors(step: Step) -> Array:
    """(blocks, 2), in the kernels' order."""
    blocks = [block for pair in zip(step.weights, step.biases, strict=True) for block in pair]
    return np.array([(block.rate, block.decay) for block in (*blocks, step.input_scale or Block())])
