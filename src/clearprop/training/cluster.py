"""What every use of a Dask cluster shares. Dask is imported only once the user has a client."""

import io
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from clearprop.cpu.threads import is_confined, one_thread
from clearprop.training.loop import Report

Client = Any
Future = Any

_WORTH_SHARING = 2**15
"""The bytes from which an array or a table is sent once, however many runs use it."""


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
    client.run(_confine_polars, on_error="ignore")  # A worker may be dying.
    return client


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
    runs: Sequence[Callable[[Report], Result]],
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
        for future in distributed.as_completed(futures):
            finished(futures.pop(future), future.result())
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
