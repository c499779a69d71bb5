"""`clearprop fit` on Parquet tables of 2 to 20 million rows, streamed and in memory.

Every figure is of the whole process: starting, reading, shuffling, training, scoring and saving.
The largest table takes 5 GB of the temporary folder, its shuffled rows 3 GB, and in memory 12 GB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.workloads import print_row

COLUMNS, CLASSES, ROW_GROUP = 30, 4, 2**20
COMMAND = [sys.executable, "-c", "from clearprop.cli import main; main()", "fit", "--json"]


class Fit(NamedTuple):
    seconds: float
    peak_gb: float
    facts: dict

    @property
    def loss(self) -> float:
        return self.facts["scores"]["log_loss"]


def write_table(path: Path, rows: int, by_class: bool = False) -> Path:
    """In another process, since a child's peak of memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(_write_table, path, rows, by_class).result()
    return path


def _write_table(path: Path, rows: int, by_class: bool) -> None:
    """Noisy labels from a random network of 20 of the columns, in pyarrow's usual row groups."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    first, biases, last = (rng.normal(size=shape) for shape in [(20, 24), 24, (24, CLASSES)])

    def group(count: int) -> pa.Table:
        x = rng.standard_normal((COLUMNS, count))
        z = np.tanh(x[:20].T @ first / 3 + biases / 2) @ last
        z[:, 0] += 3 * x[0] * x[1]
        labels = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
        return pa.table({f"x{at}": column for at, column in enumerate(x)} | {"y": labels})

    groups = (group(min(ROW_GROUP, rows - done)) for done in range(0, rows, ROW_GROUP))
    if by_class:
        pq.write_table(pa.concat_tables(groups).sort_by("y"), path)
        return
    with pq.ParquetWriter(path, (head := next(groups)).schema) as writer:
        writer.write_table(head)
        for each in groups:
            writer.write_table(each)


def fit(path: Path, *options: str, stream_bytes: int | None = None) -> Fit:
    variables = {} if stream_bytes is None else {"CLEARPROP_STREAM_BYTES": str(stream_bytes)}
    output = str(path.with_suffix(".safetensors"))
    command = [*COMMAND, str(path), "--target", "y", "--output", output, *options]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as child:
        facts = json.loads(child.stdout.read())
        peak = os.wait4(child.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Fit(time.perf_counter() - started, peak / 1e9, facts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, nargs="+", default=[2, 6, 20])
    parser.add_argument("--epochs", default="4", help="The recipe's own number at these sizes.")
    options = parser.parse_args()
    names = "Rows", "Table", "Seconds", "Rows a second", "Of in memory", "Peak, GB", "Log loss"
    print_row(*names, header=True)
    with tempfile.TemporaryDirectory() as folder:
        fit(write_table(Path(folder, "table.parquet"), 300_000), "--epochs", "1")  # It may compile.
        for rows in (int(millions * 1e6) for millions in options.millions):
            path = write_table(Path(folder, "table.parquet"), rows)
            held = fit(path, "--epochs", options.epochs, stream_bytes=2**62)
            for run in held, fit(path, "--epochs", options.epochs):
                print_row(
                    f"{rows:,}",
                    "streamed" if run.facts["streamed"] else "in memory",
                    run.seconds,
                    rows * int(options.epochs) / run.seconds,
                    f"{held.seconds / run.seconds:.0%}",
                    run.peak_gb,
                    f"{run.loss:.4f}",
                )


if __name__ == "__main__":
    main()
