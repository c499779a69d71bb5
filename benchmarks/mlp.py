"""clearprop's MLPClassifier and MLPRegressor beside scikit-learn's, input checks included."""

import argparse
import json
import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import neural_network
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from threadpoolctl import ThreadpoolController

import clearprop as cp
from benchmarks.workloads import MAIN, Workload, geometric_mean, print_row, product_rate

DTYPES = ("float32", "float64")
BLAS = ThreadpoolController()

Job = Callable[[object], Callable[[], object]]
"""Given a library, it prepares the call to time."""
Cases = Iterator[tuple[str, Job] | tuple[str, Job, Job]]
"""Titles, each with the arguments of `compare`."""


def seconds(call: Callable[[], object]) -> float:
    """The best time: of many short calls, of three longer ones, or of as many as a second holds."""
    time.sleep(0.15)  # Until the last library's threads have stopped spinning.
    times = []
    while sum(times) < (1 if len(times) < 3 else 0.1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(job: Job, trial: Job | None = None) -> tuple[float, float]:
    """scikit-learn's seconds, with the better of one thread and all, and then clearprop's.

    For a long job, a shorter `trial` finds out which is better.
    """

    def theirs(job: Job, threads: int) -> float:
        with BLAS.limit(limits=threads):
            return seconds(job(neural_network))

    counts = {1, os.cpu_count()}
    if trial:
        counts = {min(counts, key=partial(theirs, trial))}
    best = min(theirs(job, threads) for threads in counts)
    job(cp)()  # Loads the kernels, or compiles them.
    return best, seconds(job(cp))


def fitting(kind: str, X, y, **parameters) -> Job:
    return lambda library: partial(getattr(library, kind)(random_state=0, **parameters).fit, X, y)


def shape_of(workload: Workload) -> dict[str, object]:
    online = {"activation": "logistic", "solver": "sgd", "momentum": 0, "learning_rate_init": 0.01}
    return {"hidden_layer_sizes": workload.sizes[1:-1], **(online if workload.online else {})}


def encoded(folder: Path, table: dict, dtype: str) -> tuple[str, np.ndarray, np.ndarray]:
    """The estimator's name, and the table's training rows as X and y."""
    frame = pd.read_csv(folder / table["file"])
    frame = frame.iloc[np.random.RandomState(0).permutation(len(frame))[: len(frame) * 3 // 4]]
    y, numbers = frame.pop(table["target"]).to_numpy(), frame.select_dtypes("number")
    frame[numbers.columns] = scale(numbers.fillna(numbers.median()))
    X = np.ascontiguousarray(pd.get_dummies(frame), dtype)
    kind = "MLPClassifier" if table["task"] == "classification" else "MLPRegressor"
    y = y if kind == "MLPClassifier" else scale(y).astype(dtype)
    return kind, X, y


def tables(options: argparse.Namespace, dtype: str) -> Cases:
    """`fit` with default settings on each table's training rows, scaled and one-hot encoded."""
    folder = options.shared / "tables"
    for table in json.loads((folder / "index.json").read_text()):
        if options.only and table["name"] not in options.only:
            continue
        kind, X, y = encoded(folder, table, dtype)
        yield table["name"], fitting(kind, X, y), fitting(kind, X[:2000], y[:2000], max_iter=8)


def workloads(options: argparse.Namespace, dtype: str) -> Cases:
    """`fit` for two epochs on the engine's workloads, and on sparse rows."""
    for workload in options.workloads:
        X, y = workload.data(workload.batch * min(workload.steps // 4, 2000))
        parameters = {**shape_of(workload), "batch_size": workload.batch, "max_iter": 2}
        yield str(workload), fitting("MLPClassifier", X.astype(dtype), y, **parameters)
    if not options.only or "sparse" in options.only:
        for rows, columns in (10_000, 1000), (2000, 20_000), (600, 100_000):
            X, y = sparse_rows(rows, columns, dtype)
            yield f"`sparse` {columns}-100-2", fitting("MLPClassifier", X, y, max_iter=2)


def sparse_rows(rows: int, columns: int, dtype: str) -> tuple[object, np.ndarray]:
    """50 values a row, on average."""
    X = scipy.sparse.random_array((rows, columns), density=50 / columns, dtype=dtype, rng=0)
    return X.tocsr(), X @ np.random.default_rng(0).standard_normal(columns) > 0


def lbfgs(options: argparse.Namespace, dtype: str) -> Cases:
    """`fit` for ten iterations of L-BFGS."""
    fit = partial(fitting, "MLPClassifier", solver="lbfgs", max_iter=10)
    for workload in options.workloads:
        for rows in (200, 2000):
            X, y = workload.data(rows)
            yield (
                f"{workload}, {rows} rows",
                fit(X.astype(dtype), y, hidden_layer_sizes=workload.sizes[1:-1]),
            )
    if not options.only or "sparse" in options.only:
        yield "`sparse` 5000-100-2, 2000 rows", fit(*sparse_rows(2000, 5000, dtype))


def one_row(options: argparse.Namespace, dtype: str) -> Cases:
    """`partial_fit` and `predict` on one row, a hundred times, with default settings."""
    X, labels = Workload("", (20, 3), 100, 1).data()
    X = X.astype(dtype)

    def job(kind: str, y: np.ndarray, method: str, library: object) -> Callable[[], object]:
        call = getattr(getattr(library, kind)(max_iter=1, random_state=0).fit(X, y), method)
        calls = (
            zip(X[:, None], y[:, None], strict=True) if method == "partial_fit" else zip(X[:, None])
        )
        calls = list(calls)
        return lambda: [call(*arguments) for arguments in calls]

    for kind, y in ("MLPClassifier", labels), ("MLPRegressor", X[:, 0]):
        for method in "partial_fit", "predict":
            yield f"`{kind}.{method}`", partial(job, kind, y, method)


def batches(options: argparse.Namespace, dtype: str) -> Cases:
    """`predict` on 10,000 rows."""

    def job(workload: Workload, library: object) -> Callable[[], object]:
        X, y = workload.data(10_000)
        X, model = X.astype(dtype), library.MLPClassifier(**shape_of(workload), max_iter=1)
        return partial(model.fit(X[:500], y[:500]).predict, X)

    for workload in options.workloads:
        flops = 20_000 * sum(inputs * neurons for inputs, neurons in pairwise(workload.sizes))
        yield f"{workload}, {flops / 1e9:.3g} GFLOP", partial(job, workload)


def search(options: argparse.Namespace, dtype: str) -> Cases:
    """`GridSearchCV` over four values of `alpha`, with three folds and 50 epochs."""
    X, y = Workload("", (20, 3), 200, 30).data()

    def job(jobs: int, library: object) -> Callable[[], object]:
        model = library.MLPClassifier(max_iter=50, random_state=0)
        grid = GridSearchCV(model, {"alpha": [1e-4, 1e-3, 1e-2, 0.1]}, cv=3, n_jobs=jobs)
        grid.fit(X[:60].astype(dtype), y[:60])  # Starts the workers, which import the library.
        return partial(grid.fit, X.astype(dtype), y)

    for jobs in 1, 2:
        yield f"`n_jobs={jobs}`", partial(job, jobs)


PARTS = {each.__name__: each for each in (tables, workloads, lbfgs, one_row, batches, search)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder of public data")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="only these tables and workloads")
    options = parser.parse_args()
    options.workloads = [each for each in MAIN if not options.only or each.name in options.only]
    os.environ["PYTHONWARNINGS"] = "ignore"  # Fits end at max_iter, in the search's workers too.
    warnings.simplefilter("ignore")
    print(f"{__doc__} Times are milliseconds.\n")
    for name in options.parts:
        part = PARTS[name]
        if part is tables and not (options.shared / "tables").is_dir():
            print(f"There are no tables in {options.shared}.\n")
            continue
        print(f"{part.__doc__}\n")
        if part is batches:
            print(f"A large float32 matrix product runs at {product_rate() / 1e9:.0f} GFLOP/s.\n")
        print_row("Case", "Type", "scikit-learn", "clearprop", "Ratio", header=True)
        for dtype in options.dtypes:
            ratios = []
            for title, *jobs in part(options, dtype):
                theirs, ours = compare(*jobs)
                ratios.append(theirs / ours)
                print_row(title, dtype, 1e3 * theirs, 1e3 * ours, f"{ratios[-1]:.2f}×")
            if ratios:
                print_row("Geometric mean", dtype, "", "", f"{geometric_mean(ratios):.2f}×")
        print()


if __name__ == "__main__":
    main()
