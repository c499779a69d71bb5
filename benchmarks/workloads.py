"""The networks that are timed, and the timing itself."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

import clearprop as cp


@dataclass(frozen=True)
class Workload:
    """Softmax cross-entropy in float32: ReLU with Adam, or at batch 1 sigmoid with SGD."""

    name: str
    sizes: tuple[int, ...]
    batch: int
    steps: int
    """In an epoch."""

    @property
    def online(self) -> bool:
        return self.batch == 1

    @property
    def activation(self) -> str:
        return "sigmoid" if self.online else "relu"

    @property
    def rate(self) -> float:
        return 0.01 if self.online else 0.001

    @property
    def flops(self) -> int:
        """In a step's products. The first layer sends no delta back."""
        weights = [inputs * neurons for inputs, neurons in pairwise(self.sizes)]
        return 2 * self.batch * (3 * sum(weights) - weights[0])

    def data(self, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Normal inputs, labelled by a noisy linear rule so that there is something to learn."""
        rng, rows = np.random.default_rng(0), rows or self.batch * self.steps
        X = rng.standard_normal((rows, self.sizes[0]), np.float32)
        scores = X @ rng.standard_normal((self.sizes[0], self.sizes[-1]), np.float32)
        return X, (scores / scores.std() + rng.gumbel(size=scores.shape) / 2).argmax(axis=1)

    def network(self, seed: int = 0) -> cp.Network:
        kinds = {"activation": self.activation, "output": "softmax", "loss": "cross_entropy"}
        return cp.Network(*self.sizes, **kinds, seed=seed)

    def __str__(self) -> str:
        return f"`{self.name}` {'-'.join(map(str, self.sizes))}"


MAIN = [
    Workload("segment", (7, 10), 1, 50_000),
    Workload("online", (64, 32, 10), 1, 20_000),
    Workload("tiny", (12, 16, 2), 32, 3000),
    Workload("default", (20, 100, 2), 200, 500),
    Workload("small", (32, 64, 64, 4), 64, 1000),
    Workload("table", (54, 256, 256, 7), 256, 200),
    Workload("image", (784, 128, 10), 64, 500),
    Workload("wide", (512, 1024, 1024, 10), 512, 30),
]


def drawn(count: int, seed: int) -> list[Workload]:
    """Random shapes from the same range, which nothing was tuned on."""
    rng, workloads = np.random.default_rng(seed), []

    def between(low: int, high: int) -> int:
        return int(np.exp(rng.uniform(np.log(low), np.log(high))))

    for index in range(count):
        hidden = [between(8, 900)] * int(rng.integers(1, 4))
        sizes = (between(4, 1000), *hidden, between(2, 100))
        batch = int(rng.choice([1, 8, 32, 50, 100, 128, 300, 1000]))
        flops = Workload("", sizes, batch, 1).flops * (1 + 16 / batch)
        steps = int(np.clip(1e10 / flops, 20, min(20_000, 200_000 // batch)))
        workloads.append(Workload(f"drawn{index}", sizes, batch, steps))
    return workloads


def chosen_workloads(description: str) -> list[Workload]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="only these workloads")
    parser.add_argument("--drawn", type=int, metavar="COUNT", help="random shapes instead")
    parser.add_argument("--seed", type=int, default=0, help="for the random shapes")
    options = parser.parse_args()
    workloads = drawn(options.drawn, options.seed) if options.drawn else MAIN
    return [each for each in workloads if each.name in options.names or not options.names]


def best_seconds(runs: dict[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Each run's best time, taking turns. A warm-up precedes every timed run."""
    best = dict.fromkeys(runs, np.inf)
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.15)  # Until the last library's threads have stopped spinning.
            run()
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def product_rate() -> float:
    """FLOP/s of a large float32 matrix product in NumPy's BLAS, on all cores."""
    a, out = np.ones((3072, 3072), np.float32), np.empty((3072, 3072), np.float32)
    b = a.copy()
    return 2 * len(a) ** 3 / best_seconds({"": lambda: np.matmul(a, b, out=out)})[""]


def geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def print_row(*cells: object, header: bool = False) -> None:
    """A row of a Markdown table."""
    print("|", " | ".join(map(_text, cells)), "|", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
