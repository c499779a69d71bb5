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

from clearprop.gpu.card import Card
from clearprop.gpu.fleet import Fleet, Member
from clearprop.gpu.program import Form, Program, Request

Result = TypeVar("Result")

_MOST_MEMBERS = 65_535
"""CUDA's limit on the second side of a grid."""
_programs: WeakKeyDictionary[Fleet, dict[Form, Program]] = WeakKeyDictionary()
"""They go, and their memory is freed, as soon as the last member of their fleet does."""


class Lockstep:
    def __init__(self, size: int, between: Callable[[], None]) -> None:
        """For `size` trainings. `between` is called several times a second, and may raise."""
        self.size, self._between = size, between
        self._cards: dict[str, Card] = {}

    @staticmethod
    def around_caller() -> Lockstep | None:
        return getattr(getcurrent(), "lockstep", None)

    def card(self, name: str) -> Card:
        if name not in self._cards:
            self._cards[name] = Card(name)
        return self._cards[name]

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
    """Fill in the requests' sums. Different fleets work side by side."""
    _enlist([request.member for request in requests if request.member.fleet is None])
    shares: dict[tuple[Fleet, Form], list[Request]] = defaultdict(list)
    for request in requests:
        assert request.member.fleet is not None
        shares[request.member.fleet, request.form].append(request)
    with ExitStack() as endings:
        busy = []
        for (fleet, form), share in shares.items():
            programs = _programs.setdefault(fleet, {})
            if form not in programs:
                programs[form] = Program(proxy(fleet), form, len(share[0].rows.data))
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


def _enlist(members: Sequence[Member]) -> None:
    kinds: dict[object, list[Member]] = defaultdict(list)
    for member in members:
        kinds[member.kind].append(member)
    for alike in kinds.values():
        for start in range(0, len(alike), _MOST_MEMBERS):
            Fleet(alike[start : start + _MOST_MEMBERS])
