"""The time and size of the walkthrough page, and what recording a replay adds to training."""

import tempfile
import time
from pathlib import Path

import numpy as np

import clearprop as cp
from benchmarks.workloads import print_row

RUNS = [  # Sizes, rows, batch size and epochs.
    ((7, 10), 10, 1, 1000),
    ((7, 10), 10, 1, 100_000),
    ((2, 8, 8, 2), 300, 32, 1000),
    ((64, 128, 10), 1400, 32, 60),
    ((784, 256, 10), 1000, 128, 20),
    ((784, 256, 10), 20_000, 128, 10),
    ((784, 256, 10), 16, 16, 5000),
]


def measure(sizes: tuple[int, ...], rows: int, batch_size: int, epochs: int) -> list[object]:
    rng = np.random.default_rng(0)
    X, labels = rng.random((rows, sizes[0]), np.float32), rng.integers(sizes[-1], size=rows)
    best = {False: np.inf, True: np.inf}
    for record in (False, True) * 5:
        net = cp.Network(*sizes, output="softmax", loss="cross_entropy", seed=0)
        started = time.perf_counter()
        history = net.train(X, labels, batch_size=batch_size, epochs=epochs, record=record)
        best[record] = min(best[record], time.perf_counter() - started)
    with tempfile.TemporaryDirectory() as folder:
        path, started = Path(folder, "page.html"), time.perf_counter()
        net.explain(X, labels, history).save(path)
        page = [f"{time.perf_counter() - started:.2f}", f"{path.stat().st_size / 1e6:.1f}"]
    added = f"{best[True] / best[False] - 1:+.1%}"
    return [f"{1e3 * best[False]:,.1f}", added, len(history.replay.epochs), *page]


def main() -> None:
    print(f"{__doc__}\n")
    heads = "Training, ms", "Recording", "Snapshots", "Page, s", "Page, MB"
    print_row("Network", "Rows", "Epochs", *heads, header=True)
    for run in RUNS:
        sizes, rows, _, epochs = run
        print_row("-".join(map(str, sizes)), rows, epochs, *measure(*run))


if __name__ == "__main__":
    main()
