"""Random numbers that are a function of a seed and a counter, so runs can be split anywhere."""

import numpy as np

from clearprop.cpu.kernels.compiler import Kernel, entry_kernel, inlined
from clearprop.cpu.kernels.system import int32s
from clearprop.cpu.target import CpuTarget


@inlined
def draw(seed: int | np.uint64, counter: int) -> np.uint64:
    """64 random bits: the SplitMix64 generator's output number `counter`."""
    bits = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def shuffle(target: CpuTarget) -> Kernel:
    """Fill each of `epochs` rows of `out` with the `count` int32s of `source`, in a new order."""

    def kernel(source: int, count: int, out: int, epochs: int, seed: int, first_epoch: int) -> int:
        rows, half = int32s(source), np.uint64(32)
        for epoch in range(epochs):
            order = int32s(out + 4 * epoch * count)
            key = draw(seed, first_epoch + epoch)
            for i in range(count):
                j = np.int64(((draw(key, i) >> half) * np.uint64(i + 1)) >> half)
                order[i] = order[j]
                order[j] = rows[i]
        return 0

    return entry_kernel(kernel)
