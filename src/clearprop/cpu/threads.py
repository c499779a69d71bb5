"""Helper threads, and how many of them a call may use."""

import atexit
import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache

import numpy as np

from clearprop.core.arrays import aligned_zeros
from clearprop.cpu import native
from clearprop.cpu.records import CLOSED, Mailbox
from clearprop.cpu.target import CpuTarget

_CONFINED = ContextVar("confined", default=False)
is_confined = _CONFINED.get


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Confine the caller to its own thread, whatever number of threads it asks for."""
    token = _CONFINED.set(True)
    try:
        yield
    finally:
        _CONFINED.reset(token)


@cache
def _granted_cores() -> int:
    """The machine's cores, less what a container's quota or joblib's setting withholds."""
    import joblib

    return int(joblib.cpu_count())


def allowed_cores() -> int:
    """The cores that this process should use. joblib's workers get OMP_NUM_THREADS from it."""
    cores = 1 if is_confined() else _granted_cores()
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores


@cache
def yield_core() -> int:
    """The address of the system's function that offers a thread's core to others, or 0."""
    with contextlib.suppress(OSError, AttributeError):
        if sys.platform == "win32":
            function = ctypes.windll.kernel32.SwitchToThread
        else:
            function = ctypes.CDLL(None).sched_yield
        return ctypes.cast(function, ctypes.c_void_p).value or 0
    return 0


class HelperThread:
    """A thread that watches its mailbox while leased, and sleeps soon after."""

    def __init__(self, target: CpuTarget) -> None:
        self.mailbox = Mailbox.from_buffer(aligned_zeros(ctypes.sizeof(Mailbox), np.uint8).data)
        self.address = ctypes.addressof(self.mailbox)
        self._serve = native.function("driver.serve", target, 2)
        self._bell = threading.Lock()
        self._thread = threading.Thread(target=self._live, name="clearprop", daemon=True)
        self._thread.start()

    def _live(self) -> None:
        while self._bell.acquire() and self._serve(self.address, yield_core()):
            pass

    def wake(self) -> None:
        if self._bell.locked():
            self._bell.release()

    def close(self) -> None:
        self.mailbox.state = CLOSED
        self.wake()
        self._thread.join()


class HelperPool:
    """The process's helpers. Trainings that run at once divide the cores between them."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget every helper, as a forked child must: it has none of its parent's threads."""
        self._lock = threading.Lock()
        self._idle: list[HelperThread] = []
        self._trainings: set[object] = set()

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        """Count the caller as keeping a core busy."""
        token = object()
        try:
            self._trainings.add(token)
            yield
        finally:
            self._trainings.discard(token)

    def lease(self, threads: int, target: CpuTarget) -> list[HelperThread]:
        """Helpers for a caller that may use `threads` threads, its own included."""
        count = 0 if is_confined() else threads // max(len(self._trainings), 1) - 1
        with self._lock:
            helpers = [
                self._idle.pop() if self._idle else HelperThread(target) for _ in range(count)
            ]
        for helper in helpers:
            helper.mailbox.leased = True
            helper.wake()
        return helpers

    def release(self, helpers: list[HelperThread]) -> None:
        for helper in helpers:
            helper.mailbox.leased = False
        self._idle.extend(reversed(helpers))  # The same ones come back in the same order.

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


helper_pool = HelperPool()
atexit.register(helper_pool.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=helper_pool.reset)
