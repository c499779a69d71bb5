"""One GPU: its memory, and its queues of launches. PyTorch serves for these and nothing else."""

import gc
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import prod
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
import triton
from numpy.typing import DTypeLike

from clearprop.core.arrays import Array, round_up

_OLDEST = (8, 0)
"""Ampere, the first with TF32 and the oldest that Triton supports."""
_STEPS_IN_A_GRAPH = 8
_turn = threading.Lock()
"""PyTorch may give two threads the same stream, and one of them may be recording."""


@dataclass
class DeviceArray:
    """An array, and its copy on the GPU. Holding the array keeps its `id` from being reused."""

    array: Array
    tensor: Any


class Gpu:
    """Under TRITON_INTERPRET=1 the host's memory stands in for it, and NumPy runs the kernels."""

    def __init__(self, name: str) -> None:
        self.interpreted = bool(triton.knobs.runtime.interpret)
        self.device = torch.device("cpu") if self.interpreted else _found(name)
        self._residents: WeakValueDictionary[object, DeviceArray] = WeakValueDictionary()

    def zeros(self, shape: Sequence[int], dtype: DTypeLike, what: str) -> Any:
        dtype = np.dtype(dtype)
        try:
            return torch.zeros(tuple(shape), dtype=getattr(torch, dtype.name), device=self.device)
        except torch.OutOfMemoryError:
            needed, (free, _) = prod(shape) * dtype.itemsize, torch.cuda.mem_get_info(self.device)
        raise ValueError(
            f"{what} would take {needed / 2**30:,.1f} GiB of the GPU's memory, and "
            f"{free / 2**30:,.1f} GiB is free. Use fewer networks or rows, a smaller batch, or "
            "device='cpu'."
        )

    def copy_of(self, array: Array, what: str, multiple: int = 1) -> Any:
        """With the last axis padded with zeros to a `multiple`."""
        *others, last = array.shape
        tensor = self.zeros((*others, round_up(last, multiple)), array.dtype, what)
        rows = max(2**24 * len(array) // max(array.nbytes, 1), 1)  # Padding takes a second copy.
        for start in range(0, len(array), rows):
            put(tensor[..., :last][start : start + rows], array[start : start + rows])
        return tensor

    def shared_copy(self, array: Array, multiple: int = 1) -> DeviceArray:
        """Data that is copied once, however many networks learn from it."""
        if not (found := self._residents.get(key := (id(array), multiple))):
            found = DeviceArray(array, self.copy_of(array, "The data", multiple))
            self._residents[key] = found
        return found


def put(tensor: Any, array: Array) -> None:
    tensor.copy_(torch.from_numpy(np.require(array, requirements=("C", "W"))))


def fetch(tensor: Any) -> Array:
    return np.asarray(tensor.to("cpu", copy=True).numpy())


def _found(name: str) -> Any:
    count = torch.cuda.device_count() if torch.version.cuda and torch.cuda.is_available() else 0
    if not count:
        cause = "no NVIDIA GPU was found" if torch.version.cuda else "this PyTorch has no CUDA"
        raise ValueError(f"device={name!r} cannot be used: {cause}. Use device='cpu'.")
    index = int(name.partition(":")[2] or torch.cuda.current_device())
    if index >= count:
        raise ValueError(f"device={name!r} cannot be used: the last GPU is 'cuda:{count - 1}'.")
    if torch.cuda.get_device_capability(index) < _OLDEST:
        raise ValueError(
            f"device={name!r} cannot be used: {torch.cuda.get_device_name(index)} is too old. "
            "It takes compute capability 8.0 (Ampere) or later."
        )
    return torch.device("cuda", index)


class GpuStream:
    """Launches that run in order, beside those of other queues."""

    def __init__(self, gpu: Gpu) -> None:
        self._stream = None if gpu.interpreted else torch.cuda.Stream(gpu.device)
        self._graph: Any = None

    def submit(self, launches: Sequence[Callable[[], None]]) -> None:
        """They run after the copies that were asked for so far."""
        with _turn, self._current():
            for launch in launches:
                launch()

    def repeat(self, step: Sequence[Callable[[], None]], times: int) -> None:
        """Submit a step at least `times` times. It is always the same one, and has run before."""
        if self._stream is None or times == 1:
            self.submit([*step] * times)
            return
        with _turn, self._current():
            self._graph = self._graph or _recorded([*step] * _STEPS_IN_A_GRAPH)
            for _ in range(0, times, _STEPS_IN_A_GRAPH):
                self._graph.replay()

    def wait(self) -> None:
        if self._stream is not None:
            with _turn:
                done = self._stream.record_event()
            done.synchronize()

    def _current(self) -> Any:
        if self._stream is None:
            return np.errstate(all="ignore")  # A GPU has no warnings either.
        self._stream.wait_stream(torch.cuda.current_stream(self._stream.device))
        return torch.cuda.stream(self._stream)


def _recorded(launches: Sequence[Callable[[], None]]) -> Any:
    graph = torch.cuda.CUDAGraph()
    with ExitStack() as undo:
        if gc.isenabled():  # Collecting an old graph would spoil the recording.
            gc.disable()
            undo.callback(gc.enable)
        graph.capture_begin(capture_error_mode="thread_local")
        undo.callback(graph.capture_end)
        for launch in launches:
            launch()
    return graph
