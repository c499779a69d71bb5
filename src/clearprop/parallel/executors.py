"""Executors of a streamed fit's tasks: this process, or the workers of a Dask cluster.

Every task is a pure function. So both give the same result, and Dask can redo what a worker loses.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol

import numpy as np

from clearprop.core.arrays import Array
from clearprop.cpu.threads import allowed_cores, is_confined
from clearprop.io.cells import Cells
from clearprop.io.partitions.lazy import WorkerPartition
from clearprop.io.partitions.partition import Partition, naming
from clearprop.io.table import Table
from clearprop.parallel.cluster import Client, current_client, in_slot, sending, share, watching
from clearprop.parallel.shard_file import ShardFile

type Job[Result] = Callable[[Cells, int], Result]
"""What to do with a partition's cells, given the partition's number."""
Handle = Any
"""Stands for a value as an argument of `submit`, alone or in a list."""

_MOST_THREADS = 4
"""Each holds a partition in memory."""


class Executor(Protocol):
    def slots(self) -> int:
        """How many tasks it runs at once."""

    def map[Result](self, job: Job[Result], table: Table) -> Iterator[Result]:
        """The job's result for each partition, in order."""

    def shuffle(
        self, job: Job[Array], table: Table, depths: Sequence[int], last: Array, lanes: int
    ) -> Sequence[Handle]:
        """Shards. Each is one slice of every partition's block and of the `last` block.

        A block is (shards, depth, fields) float32. Shard s is kept where lane `s % lanes` runs.
        """

    def share(self, value: object) -> Handle: ...

    def submit(self, lane: int, task: Callable[..., Any], *arguments: Any) -> Handle: ...

    def gather(self, handles: list[Handle]) -> list[Any]: ...


def executor_for(device: str, threads: int | None) -> Executor:
    client = current_client(device)
    return LocalExecutor(threads) if client is None else DaskExecutor(client)


class LocalExecutor:
    def __init__(self, threads: int | None) -> None:
        self._threads = 1 if is_confined() else min(threads or allowed_cores(), _MOST_THREADS)

    def slots(self) -> int:
        return 1

    def map[Result](self, job: Job[Result], table: Table) -> Iterator[Result]:
        with ThreadPoolExecutor(self._threads, "clearprop") as pool:
            ahead: deque[Future[Result]] = deque()
            for at, partition in enumerate(
                table
            ):  # Reading takes the most memory, so one at a time.
                ahead.append(pool.submit(_run, job, partition.name, partition.read(), at))
                if len(ahead) >= self._threads:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def shuffle(
        self, job: Job[Array], table: Table, depths: Sequence[int], last: Array, lanes: int
    ) -> Sequence[Handle]:
        shards = ShardFile(len(last), sum(depths) + last.shape[1], last.shape[2])
        for block in self.map(job, table):
            shards.add(block)
        shards.add(last)
        return shards

    def share(self, value: object) -> Handle:
        return value

    def submit(self, lane: int, task: Callable[..., Any], *arguments: Any) -> Handle:
        return task(*arguments)

    def gather(self, handles: list[Handle]) -> list[Any]:
        return handles


class DaskExecutor:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._workers: list[str] = []
        """Each lane's worker."""
        self._slots = 1
        self.slots()

    def slots(self) -> int:
        """The most that it has had, since the model depends on them and not on a worker's death."""
        self._slots = max(sum(self._client.nthreads().values()), self._slots)
        return self._slots

    def map[Result](self, job: Job[Result], table: Table) -> Iterator[Result]:
        with sending():
            futures = deque(self._client.compute(self._tasks(job, table)))
        try:
            while futures:  # A few at a time, as the caller keeps little of each.
                yield from self.gather([futures.popleft() for _ in range(min(len(futures), 16))])
        except FileNotFoundError as error:
            raise ValueError(
                f"a worker cannot find {error.filename}; all must see the table at the same path, "
                "as Parquet or as plain CSV, or else hold it as a Dask DataFrame"
            ) from error
        finally:
            self._client.cancel(list(futures))

    def shuffle(
        self, job: Job[Array], table: Table, depths: Sequence[int], last: Array, lanes: int
    ) -> Sequence[Handle]:
        import dask.array as da
        import distributed
        from dask.delayed import delayed

        shards, _, fields = last.shape
        tasks = [*self._tasks(job, table), delayed(self.share(last))]
        blocks = [
            da.from_delayed(task, (shards, depth, fields), np.float32)
            for task, depth in zip(tasks, [*depths, last.shape[1]], strict=True)
            if depth
        ]
        # The one shuffle is a transposition, which Dask has its own ways to do.
        stacked = da.concatenate(blocks, axis=1)
        with sending():
            shuffled = self._client.persist(stacked.rechunk((1, -1, -1), block_size_limit=1))
        futures = sorted(distributed.futures_of(shuffled), key=lambda future: future.key)
        self._workers = [""] * lanes
        self._assign_lanes()
        return [self.submit(at % lanes, _only, future) for at, future in enumerate(futures)]

    def share(self, value: object) -> Handle:
        return share(self._client, value)

    def submit(self, lane: int, task: Callable[..., Any], *arguments: Any) -> Handle:
        worker = {"workers": [self._workers[lane]], "allow_other_workers": True}
        return self._client.submit(in_slot, task, *arguments, pure=False, **worker)

    def gather(self, handles: list[Handle]) -> list[Any]:
        with watching(self._client, handles):
            results: list[Any] = self._client.gather(handles)
        self._assign_lanes()
        return results

    def _assign_lanes(self) -> None:
        """Give each lane without a living worker the one with the most threads to spare."""
        threads = self._client.nthreads()
        lanes = Counter(self._workers)
        for lane, worker in enumerate(self._workers):
            if threads and worker not in threads:
                self._workers[lane] = min(threads, key=lambda at: (lanes[at] + 1) / threads[at])
                lanes[self._workers[lane]] += 1

    def _tasks(self, job: Job[Any], table: Iterable[Partition]) -> list[Any]:
        from dask.delayed import delayed

        shared, run = self.share(job), delayed(in_slot)
        return [
            run(_run, shared, partition.name, partition.task(), at)
            if isinstance(partition, WorkerPartition)
            # In one task, or Dask would move cells from the worker that read them to another.
            else run(partial(_read_and_run, partition, at), shared)
            for at, partition in enumerate(table)
        ]


def _read_and_run[Result](partition: Partition, at: int, job: Job[Result]) -> Result:
    return _run(job, partition.name, partition.read(), at)


def _run[Result](job: Job[Result], name: str, cells: Cells, at: int) -> Result:
    with naming(name):
        return job(cells, at)


def _only(block: Array) -> Array:
    return np.asarray(block[0])
