"""A default fit of a large made-up table in memory, beside CatBoost's on the same cores.

Each runs in a process of its own, whose peak memory includes the table.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from benchmarks.tables import MODELS
from benchmarks.workloads import print_row

TEST_ROWS = 50_000


def table(rows: int, columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A noisy yes or no, from slopes, curves, steps, products and two categories."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{at}": rng.normal(size=rows) for at in range(columns - 2)})
    x = [frame[name].to_numpy() for name in frame.columns[:14]]
    z = sum(x[:6]) / 3 + np.sin(2 * x[6]) + x[7] * x[8] + 1.5 * (x[9] > 0.7) * (x[10] < 0)
    z += abs(x[11]) - (x[12] > -1) * x[13] / 2 - 1
    for name, count in ("kind", 8), ("place", 200):
        codes = rng.integers(count, size=rows)
        frame[name] = pd.Categorical.from_codes(codes, [f"{name} {at}" for at in range(count)])
        z += rng.normal(size=count)[codes] / 2
    return frame, (z + rng.logistic(size=rows) > 0).astype(int)


def run(name: str, rows: int, columns: int) -> tuple[float, float, float]:
    frame, y = table(rows + TEST_ROWS, columns)
    model, _ = MODELS[name](frame[:9].astype(dict.fromkeys(["kind", "place"], str)), True)
    if name != "catboost":
        model.fit(frame[:3000], y[:3000])  # So that its kernels are compiled.
    started = time.perf_counter()
    model.fit(frame[:rows], y[:rows])
    seconds, peak = (
        time.perf_counter() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    return seconds, log_loss(y[rows:], model.predict_proba(frame[rows:])), peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["150000x40", "1000000x50"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["catboost", "medium"])
    options = parser.parse_args()
    print_row("Table", "Model", "Seconds", "Log loss", "Peak, GB", header=True)
    for rows, columns in (map(int, shape.split("x")) for shape in options.shapes):
        for name in options.models:
            with ProcessPoolExecutor(1) as pool:
                seconds, loss, peak = pool.submit(run, name, rows, columns).result()
            print_row(f"{rows:,} × {columns}", name, seconds, f"{loss:.4f}", peak)


if __name__ == "__main__":
    main()
