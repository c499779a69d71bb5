"""Who does a streamed fit's work: this process, or the workers of a Dask cluster.

Every task is a pure function. So both give the same result, and Dask can redo what a worker loses.
"""

import errno
import shutil
import tempfile
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

import numpy as np

from clearprop.core.arrays import Array
from clearprop.cpu.threads import allowed_cores, is_confined
from clearprop.io.cells import Cells
from clearprop.io.partitions.lazy import WorkerPartition
from clearprop.io.partitions.partition import Partition, naming
from clearprop.io.table import Table
from clearprop.training.cluster import Client, current_client, in_slot, sending, share

type Job[Result] = Callable[[Cells, int], Result]
"""What to do with a part's cells, given the part's number."""
Handle = Any
"""Stands for a value as an argument of `submit`, alone or in a list."""

_MOST_THREADS = 4
"""Each holds a part in memory."""


class Crew(Protocol):
    def slots(self) -> int:
        """How many tasks it runs at once."""

    def map[Result](self, job: Job[Result], parts: Table) -> Iterator[Result]:
        """The job's result for each part, in order."""

    def deal(
        self, job: Job[Array], parts: Table, depths: Sequence[int], last: Array, lanes: int
    ) -> Sequence[Handle]:
        """Shards, of which each is its own slice of every part's pile and of the `last` pile.

        A pile is (shards, depth, fields) float32. Shard s is kept where lane `s % lanes` runs.
        """

    def share(self, value: object) -> Handle: ...

    def submit(self, lane: int, task: Callable[..., Any], *arguments: Any) -> Handle: ...

    def gather(self, handles: list[Handle]) -> list[Any]: ...


def crew_for(device: str, threads: int | None) -> Crew:
    client = current_client(device)
    return InProcess(threads) if client is None else OnCluster(client)


class InProcess:
    def __init__(self, threads: int | None) -> None:
        self._threads = 1 if is_confined() else min(threads or allowed_cores(), _MOST_THREADS)

    def slots(self) -> int:
        return 1

    def map[Result](self, job: Job[Result], parts: Table) -> Iterator[Result]:
        with ThreadPoolExecutor(self._threads, "clearprop") as pool:
            ahead: deque[Future[Result]] = deque()
            for at, part in enumerate(parts):  # Reading takes the most memory, so one at a time.
                ahead.append(pool.submit(_do, job, part.name, part.read(), at))
                if len(ahead) >= self._threads:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def deal(
        self, job: Job[Array], parts: Table, depths: Sequence[int], last: Array, lanes: int
    ) -> Sequence[Handle]:
        spill = _Spill(len(last), sum(depths) + last.shape[1], last.shape[2])
        for pile in self.map(job, parts):
            spill.add(pile)
        spill.add(last)
        return spill

    def share(self, value: object) -> Handle:
        return value

    def submit(self, lane: int, task: Callable[..., Any], *arguments: Any) -> Handle:
        return task(*arguments)

    def gather(self, handles: list[Handle]) -> list[Any]:
        return handles


class _Spill(Sequence[Array]):
    """Shards in a file without a name, which nobody else can open and even SIGKILL removes."""

    def __init__(self, shards: int, depth: int, fields: int) -> None:
        self._shards, self._shape, self._filled = shards, (depth, fields), 0
        self._stride = 4 * depth * fields
        folder = tempfile.gettempdir()
        if (needed := shards * self._stride) > (free := shutil.disk_usage(folder).free):
            raise OSError(
                errno.ENOSPC,
                f"the shuffled rows need {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is "
                "free; set TMPDIR to a folder with more room",
                folder,
            )
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, pile: Array) -> None:
        for shard, piece in enumerate(pile):
            self._file.seek(shard * self._stride + self._filled)
            self._file.write(piece.ravel().data)
        self._filled += pile[0].nbytes

    def __len__(self) -> int:
        return self._shards

    def __getitem__(self, shard: Any) -> Any:
        self._file.seek(range(self._shards)[shard] * self._stride)
        return np.frombuffer(self._file.read(self._stride), np.float32).reshape(self._shape)


class OnCluster:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._homes: list[str] = []
        """Each lane's worker."""
        self._slots = 1
        self.slots()

    def slots(self) -> int:
        """The most that it has had, since the model depends on them and not on a worker's death."""
        self._slots = max(sum(self._client.nthreads().values()), self._slots)
        return self._slots

    def map[Result](self, job: Job[Result], parts: Table) -> Iterator[Result]:
        with sending():
            futures = deque(self._client.compute(self._tasks(job, parts)))
        try:
            while futures:  # A few at a time, as the caller keeps little of each.
                with _reaching_files():
                    few = [futures.popleft() for _ in range(min(len(futures), 16))]
                    yield from self._client.gather(few)
        finally:
            self._client.cancel(list(futures))

    def deal(
        self, job: Job[Array], parts: Table, depths: Sequence[int], last: Array, lanes: int
    ) -> Sequence[Handle]:
        import dask.array as da
        import distributed
        from dask.delayed import delayed

        shards, _, fields = last.shape
        tasks = [*self._tasks(job, parts), delayed(self.share(last))]
        piles = [
            da.from_delayed(task, (shards, depth, fields), np.float32)
            for task, depth in zip(tasks, [*depths, last.shape[1]], strict=True)
            if depth
        ]
        # The one shuffle is a transposition, which Dask has its own ways to do.
        stacked = da.concatenate(piles, axis=1)
        with sending():
            dealt = self._client.persist(stacked.rechunk((1, -1, -1), block_size_limit=1))
        futures = sorted(distributed.futures_of(dealt), key=lambda future: future.key)
        self._homes = [""] * lanes
        self._rehouse()
        return [self.submit(at % lanes, _only, future) for at, future in enumerate(futures)]

    def share(self, value: object) -> Handle:
        return share(self._client, value)

    def submit(self, lane: int, task: Callable[..., Any], *arguments: Any) -> Handle:
        home = {"workers": [self._homes[lane]], "allow_other_workers": True}
        return self._client.submit(in_slot, task, *arguments, pure=False, **home)

    def gather(self, handles: list[Handle]) -> list[Any]:
        results: list[Any] = self._client.gather(handles)
        self._rehouse()
        return results

    def _rehouse(self) -> None:
        """Give each lane without a living worker the one with the most threads to spare."""
        threads = self._client.nthreads()
        lanes = Counter(self._homes)
        for lane, home in enumerate(self._homes):
            if threads and home not in threads:
                self._homes[lane] = min(threads, key=lambda at: (lanes[at] + 1) / threads[at])
                lanes[self._homes[lane]] += 1

    def _tasks(self, job: Job[Any], parts: Iterable[Partition]) -> list[Any]:
        from dask.delayed import delayed

        shared, do = self.share(job), delayed(in_slot)
        return [
            do(_do, shared, part.name, part.task(), at)
            if isinstance(part, WorkerPartition)
            # In one task, or Dask would move cells from the worker that read them to another.
            else do(partial(_read_and_do, part, at), shared)
            for at, part in enumerate(parts)
        ]


@contextmanager
def _reaching_files() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ValueError(
            f"a worker cannot find {error.filename}; all must see the table at the same path, as "
            "Parquet or as plain CSV, or else hold it as a Dask DataFrame"
        ) from error


def _read_and_do[Result](part: Partition, at: int, job: Job[Result]) -> Result:
    return _do(job, part.name, part.read(), at)


def _do[Result](job: Job[Result], name: str, cells: Cells, at: int) -> Result:
    with naming(name):
        return job(cells, at)


def _only(block: Array) -> Array:
    return np.asarray(block[0])
