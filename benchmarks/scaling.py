"""Seconds and peak memory of whole `clearprop` processes, on a small table and on growing ones."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.workloads import print_row

COMMAND = [sys.executable, "-c", "from clearprop.cli import main; main()"]
NUMBERS, CATEGORIES, BLOCK = 44, 5, 50_000


def write_table(path: Path, rows: int) -> None:
    """50 columns: numbers with a few gaps, categories of 3 to 3,000 values, and a label."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, rows, BLOCK):
            x = rng.normal(size=(min(BLOCK, rows - first), NUMBERS)).round(4)
            codes = rng.integers(np.geomspace(3, 3000, CATEGORIES), size=(len(x), CATEGORIES))
            signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + codes[:, 1] % 2
            label = np.where(signal + 0.3 * rng.normal(size=len(x)) > 0.5, "yes", "no")
            x[:, -4:][rng.random((len(x), 4)) < 0.05] = np.nan
            words = pl.DataFrame(codes, schema=[f"c{at}" for at in range(CATEGORIES)])
            block = pl.DataFrame(x, schema=[f"x{at}" for at in range(NUMBERS)]).fill_nan(None)
            block = block.hstack(words.select(pl.all().cast(pl.String) + "k")).with_columns(y=label)
            block.write_csv(file, include_header=first == 0)


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and the most resident GB that a look every 10 ms finds."""
    started, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with psutil.Popen([*COMMAND, *map(str, arguments)], **quiet) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        if process.returncode:
            sys.exit(process.stderr.read().decode())
    return time.perf_counter() - started, peak / 1e9


def report(name: str, table: Path, target: str, folder: Path, runs: int, flags: list[str]) -> None:
    """The middle of `runs` runs."""
    model, cells = folder / "model", []
    for command in (
        ("fit", table, "--target", target, "-o", model, *flags),
        ("predict", model, table, "-o", folder / "predictions.csv"),
    ):
        seconds, memory = sorted(measure(*command) for _ in range(runs))[runs // 2]
        cells += [f"{seconds:.2f}", f"{memory:.2f}"]
    print_row(name, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to fit.")
    parser.add_argument("shared", type=Path, help="the folder of public data")
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 300_000, 1_000_000])
    options, flags = parser.parse_known_args()
    print(f"{__doc__}\n")
    print_row("Table", "fit, s", "fit, GB", "predict, s", "predict, GB", header=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        report("penguins.csv", options.shared / "tables/penguins.csv", "species", folder, 5, flags)
        for rows in options.rows:
            write_table(table := folder / "table.csv", rows)
            report(f"{rows:,} × 50", table, "y", folder, 1, flags)


if __name__ == "__main__":
    main()
