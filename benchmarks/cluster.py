"""`clearprop fit --scheduler` on local clusters of one-thread workers, against one process.

Times are of the whole command. With fewer cores than workers, only the loss means anything.
The last table has the costs on which docs/scaling.md builds its estimates.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster, wait

from benchmarks.streaming import fit, write_table
from benchmarks.workloads import print_row

SNAPSHOT_BYTES, SHARD_BYTES = 2**18, 2**23
"""About those of one of the recipe's networks with its optimiser's memory, and of a shard."""


def local_cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def compare(path: Path, order: str, counts: list[int], options: list[str]) -> None:
    alone = fit(path, *options, "--threads", "1")
    print_row(order, "none, one thread", alone.seconds, "", f"{alone.loss:.4f}", "")
    one = None
    for workers in counts:
        with local_cluster(workers) as cluster:
            run = fit(path, *options, "--scheduler", cluster.scheduler_address)
        assert run.facts["streamed"]
        one = run.seconds if workers == 1 else one
        gain, change = f"{one / run.seconds:.2f}×" if one else "", run.loss / alone.loss - 1
        print_row(order, workers, run.seconds, gain, f"{run.loss:.4f}", f"{change:+.2%}")


def hop_seconds(client: Client, size: int, hops: int = 100) -> float:
    """Of a task that needs the last one's result, of this size, from another worker."""
    workers, started = list(client.nthreads()), time.perf_counter()
    value = client.submit(np.random.bytes, size, pure=False)
    for hop in range(hops):
        value = client.submit(bytes, value, workers=[workers[hop % 2]], pure=False)
    wait(value)
    return (time.perf_counter() - started) / hops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 8])
    parser.add_argument("--orders", nargs="*", default=["shuffled", "sorted"])
    parser.add_argument("--fit", default="--epochs 4", help="Options for clearprop fit.")
    options = parser.parse_args()
    names = "Rows", "Workers", "Seconds", "Against one worker", "Log loss", "Against one process"
    print_row(*names, header=True)
    with tempfile.TemporaryDirectory() as folder:
        fit(write_table(Path(folder, "table.parquet"), 300_000), "--epochs", "1")  # It may compile.
        for order in options.orders:
            path = write_table(Path(folder, "table.parquet"), options.rows, order == "sorted")
            compare(path, order, options.workers, options.fit.split())

    print()
    print_row("A hop between two workers", "Milliseconds", header=True)
    with local_cluster(2) as cluster, Client(cluster) as client:
        hop_seconds(client, 1)
        for size in 1, SNAPSHOT_BYTES, SHARD_BYTES:
            print_row(f"{size:,} bytes", 1000 * hop_seconds(client, size))


if __name__ == "__main__":
    main()
