"""Runs many trainings as coroutines, so that the one training loop serves a thousand networks.

Each runs until it needs the GPU, and is then suspended. When all are waiting, their requests are
served together, and all carry on.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar
from weakref import WeakKeyDictionary, proxy

from greenlet import getcurrent, greenlet

from clearprop.gpu.device import Gpu
from clearprop.gpu.networks import GpuNetwork, NetworkBatch
from clearprop.gpu.program import Program, Request, RequestKind

Result = TypeVar("Result")

_MOST_NETWORKS = 65_535
"""CUDA's limit on the second side of a grid."""
_programs: WeakKeyDictionary[NetworkBatch, dict[RequestKind, Program]] = WeakKeyDictionary()
"""A batch's programs, and their memory, are freed with its last network."""


class Lockstep:
    def __init__(self, size: int, between: Callable[[], None]) -> None:
        """For `size` trainings. `between` is called several times a second, and may raise."""
        self.size, self._between = size, between
        self._gpus: dict[str, Gpu] = {}

    @staticmethod
    def around_caller() -> Lockstep | None:
        return getattr(getcurrent(), "lockstep", None)

    def gpu(self, name: str) -> Gpu:
        if name not in self._gpus:
            self._gpus[name] = Gpu(name)
        return self._gpus[name]

    def run(
        self, calls: Sequence[Callable[[], Result]], finished: Callable[[int, Result], None]
    ) -> None:
        alive = {at: greenlet(call) for at, call in enumerate(calls)}
        try:
            while alive:
                requests = []
                for at, coroutine in list(alive.items()):
                    coroutine.lockstep = self
                    answer = coroutine.switch()
                    if coroutine.dead:
                        del alive[at]
                        finished(at, answer)
                    else:
                        requests.append(answer)
                serve(requests, self._between)
        finally:
            for coroutine in alive.values():
                if coroutine:  # It was suspended, and must get to tidy up.
                    coroutine.throw()

    @staticmethod
    def wait_for(request: Request) -> None:
        """From one of the calls."""
        getcurrent().parent.switch(request)


def serve(requests: Sequence[Request], between: Callable[[], None]) -> None:
    """Fill in the requests' sums. Different batches of networks work side by side."""
    _form_batches([request.network for request in requests if request.network.batch is None])
    shares: dict[tuple[NetworkBatch, RequestKind], list[Request]] = defaultdict(list)
    for request in requests:
        assert request.network.batch is not None
        shares[request.network.batch, request.form].append(request)
    with ExitStack() as endings:
        busy = []
        for (batch, form), share in shares.items():
            programs = _programs.setdefault(batch, {})
            if form not in programs:
                programs[form] = Program(proxy(batch), form, len(share[0].rows.data))
            busy.append(program := programs[form])
            program.begin(share)
            endings.callback(program.end, share)
        while busy:
            for program in busy:
                program.submit()
            for program in busy:
                program.wait()
            busy = [program for program in busy if program.steps_left]
            between()


def _form_batches(networks: Sequence[GpuNetwork]) -> None:
    kinds: dict[object, list[GpuNetwork]] = defaultdict(list)
    for network in networks:
        kinds[network.kind].append(network)
    for alike in kinds.values():
        for start in range(0, len(alike), _MOST_NETWORKS):
            NetworkBatch(alike[start : start + _MOST_NETWORKS])
