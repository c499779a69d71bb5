"""Training on a GPU, beside JAX and PyTorch at the same precision.

    python -m benchmarks.gpu ../shared

clearprop's time is that of a whole call of `train_many`: checks, copies to the GPU and back, and
shuffling. The losses show that all three do the same work. `--device cpu` tries out this script.
"""

import argparse
import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import clearprop as cp
from benchmarks import gpu_peers
from benchmarks.workloads import MAIN, Workload, best_seconds, print_row

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Or JAX leaves the others no memory.

# The workload, the number of networks, clearprop's epochs in a call, and the ratio to reach.
CASES = [
    ("small", 1, 100, 2.0),
    ("small", 1056, 40, 2.0),
    ("table", 1, 100, None),
    ("table", 64, 50, 1.5),
    ("wide", 1, 500, 1.0),
]


def compare(workload: Workload, count: int, epochs: int, device: str, precision: str) -> list:
    """Microseconds for a step of all the networks, the ratio, and the losses of a first epoch."""
    X, y = workload.data()
    keywords = {"optimizer": cp.Adam(workload.rate), "batch_size": workload.batch}
    keywords |= {"device": device, "precision": precision, "progress": False}
    networks, start = [workload.network(seed) for seed in range(count)], workload.network()
    for network in networks:  # Like the peers': one start, and an order of rows for each.
        network.weights, network.biases = start.weights, start.biases
    ours = partial(cp.train_many, networks, X, y, **keywords)
    peers = {
        "PyTorch": gpu_peers.pytorch(workload, count, precision, device),
        **{f"JAX {by}": gpu_peers.jax(workload, count, precision, by) for by in (1, 8)},
    }
    losses = [np.mean([run.loss[0] for run in ours(epochs=1)])]
    losses += [gpu_peers.jax(workload, count, precision, 1, losses=True)(), peers["PyTorch"]()]
    seconds = best_seconds(peers | {"ours": partial(ours, epochs=epochs)})
    times = seconds["ours"] / epochs, min(seconds["JAX 1"], seconds["JAX 8"]), seconds["PyTorch"]
    micro = [1e6 * each / workload.steps for each in times]
    return [*micro, min(micro[1:]) / micro[0], ", ".join(f"{loss:.3f}" for loss in losses)]


def adult(shared: Path, device: str, precision: str) -> None:
    """The default TableClassifier, with its kernels compiled."""
    table = cp.read_table(shared / "tables" / "adult.csv").sample(fraction=1, shuffle=True, seed=0)
    X, y, cut = table.drop(target := table.columns[-1]), table[target], len(table) * 4 // 5
    print_row("adult.csv on", "Seconds", "Held-out error", header=True)
    for name, where in (("two CPU cores", {"threads": 2}), (device, {"device": device})):
        model, seconds = cp.TableClassifier(precision=precision, progress=False, **where), []
        for _ in range(3):
            started = time.perf_counter()
            model.fit(X[:cut], y[:cut])
            seconds.append(time.perf_counter() - started)
        print_row(name, min(seconds), f"{1 - model.score(X[cut:], y[cut:]):.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--precision", choices=["tf32", "full"], default="tf32")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    where = options.device, options.precision
    if options.device == "cuda":
        import jax
        import torch

        cp.Network(1, 1).train([0], [0], epochs=1, device="cuda")  # It says what is missing.
        print(f"{torch.cuda.get_device_name()}, {options.precision}; JAX on {jax.devices('gpu')}\n")

    names = "clearprop, µs", "JAX", "PyTorch", "Ratio", "First losses"
    print_row("Workload", "Networks", *names, "Goal", header=True)
    for name, count, epochs, goal in CASES:
        [workload] = [each for each in MAIN if each.name == name]
        if options.device == "cpu":
            workload, count, epochs = replace(workload, steps=10), min(count, 2), 1
        print_row(workload, count, *compare(workload, count, epochs, *where), goal or "")
    print()
    adult(options.shared, *where)


if __name__ == "__main__":
    main()
