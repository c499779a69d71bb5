"""What every use of a Dask cluster shares. Dask is imported only once the user has a client."""

import io
import logging
import os
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from clearprop.core.messages import InputError, Note, Option
from clearprop.cpu.threads import is_confined, one_thread
from clearprop.extras import require_extra

Client = Any
Future = Any

_WORTH_SHARING = 2**15
"""The bytes from which an array or a table is sent once, however many runs use it."""
_PATIENCE = 30
"""The seconds that a cluster may be without workers, unless Dask's `no-workers-timeout` is set."""
_had_workers: weakref.WeakSet[Client] = weakref.WeakSet()


def current_client(device: str = "cpu") -> Client | None:
    """The client that Dask itself would compute with, if work for `device` should go to it.

    A GPU is this machine's own. And a task that waited for other tasks could block the cluster.
    """
    if "distributed" not in sys.modules or device != "cpu" or is_confined():
        return None
    import distributed
    from dask.base import get_scheduler

    with suppress(ValueError):
        distributed.get_worker()
        return None
    client = getattr(get_scheduler(), "__self__", None)
    if not isinstance(client, distributed.Client):
        return None
    if client.run(_confine_polars, on_error="return"):  # A worker may be dying.
        _had_workers.add(client)
    return client


@contextmanager
def connected(scheduler: str, device: str) -> Iterator[None]:
    """Within the block, training is on the cluster at this address."""
    if device != "cpu":
        flags = Option("scheduler"), Option("device")
        raise InputError(t"{flags[0]} trains on the workers' CPUs, so it takes no {flags[1]}")
    require_extra("dask", "distributed")
    import distributed

    # These log tracebacks of what is then raised, and of Ctrl-C.
    for name in "asyncio", "distributed", "distributed.client":
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with distributed.Client(scheduler) as client:
        if not client.nthreads():
            Note("the cluster has no workers yet; waiting for one").warn()
            client.wait_for_workers(1)
        try:
            yield
        except Exception as error:
            if client.status == "running":
                raise
            raise ConnectionError(f"lost the scheduler at {scheduler}") from error


@contextmanager
def watching(client: Client, futures: Collection[Future]) -> Iterator[None]:
    """End a wait for these futures once all the workers are gone, as Dask would wait for ever."""
    import dask.config
    from dask.utils import parse_timedelta

    limit = dask.config.get("distributed.scheduler.no-workers-timeout", None) or _PATIENCE
    patience, ended, lost = parse_timedelta(limit), threading.Event(), threading.Event()

    def watch() -> None:
        empty = 0
        with suppress(Exception):  # If the scheduler is lost, the wait ends by itself.
            while empty < patience and not ended.wait(1):
                if workers := client.nthreads():
                    _had_workers.add(client)
                empty = 0 if workers else empty + (client in _had_workers)
            if not ended.is_set():
                lost.set()
                client.cancel(list(futures))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except Exception as error:
        if not lost.is_set():
            raise
        raise ConnectionError(f"the cluster has had no workers for {patience:g} s") from error
    finally:
        ended.set()


def share(client: Client, value: object) -> Future:
    """Put a value on the cluster. Unlike `scatter`'s, it outlives the worker that holds it."""
    with sending():
        return client.submit(_unwrap, Opaque(value), pure=False)


class Opaque:
    """Keeps Dask from searching a value for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


@contextmanager
def sending() -> Iterator[None]:
    """Data in a graph is meant, as the scheduler can then replace what a worker loses."""
    import dask.config

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        yield


def in_slot[Result](task: Callable[..., Result], *arguments: Any) -> Result:
    """A worker gives a task one thread, so that is all that it takes."""
    with one_thread():
        return task(*arguments)


def spread[Result](
    client: Client,
    runs: Sequence[Callable[[Callable[..., None]], Result]],
    finished: Callable[[int, Result], None],
) -> None:
    """Call each run on a worker, and tell of it as it ends. An error or Ctrl-C stops them all."""
    import distributed

    shared: dict[int, tuple[object, Future]] = {}
    futures: dict[Future, int] = {}
    try:
        for index, run in enumerate(runs):
            pickled, large = _pickled(run)
            for value in large:
                if id(value) not in shared:
                    shared[id(value)] = value, share(client, value)
            needed = [shared[id(value)][1] for value in large]
            with sending():
                future = client.submit(in_slot, _call, pickled, needed, pure=False, priority=-index)
            futures[future] = index
        with watching(client, futures):
            for future in distributed.as_completed(futures):
                finished(futures[future], future.result())
                del futures[future]
    finally:
        client.cancel(list(futures))


def _pickled(run: object) -> tuple[bytes, list[object]]:
    """The run without its large arrays and tables, and those."""
    import cloudpickle

    large: list[object] = []

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> int | None:
            if _bytes_in(value) < _WORTH_SHARING:
                return None
            large.append(value)
            return len(large) - 1

    Pickler(file := io.BytesIO()).dump(run)
    return file.getvalue(), large


def _bytes_in(value: Any) -> float:
    polars = sys.modules.get("polars")
    if polars and isinstance(value, polars.DataFrame | polars.Series):
        return float(value.estimated_size())
    return value.nbytes if type(value) is np.ndarray else 0


def _call(pickled: bytes, large: list[Any]) -> Any:
    import distributed

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, at: int) -> Any:
            return large[at]

    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def report(share: float, loss: float | None = None) -> None:
        if task.state == "cancelled":  # Dask cannot stop a task that has begun.
            raise CancelledError

    return Unpickler(io.BytesIO(pickled)).load()(report)


def _unwrap(wrapped: Opaque) -> Any:
    return wrapped.value


def _confine_polars(dask_worker: Any) -> None:
    """Polars reads this when it first computes, and would otherwise take every core."""
    os.environ.setdefault("POLARS_MAX_THREADS", str(dask_worker.state.nthreads))
