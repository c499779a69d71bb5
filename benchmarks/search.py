"""SearchCV over clearprop's MLP, beside GridSearchCV over scikit-learn's, on all cores."""

import argparse
import json
import os
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn import neural_network
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import clearprop as cp
from benchmarks.mlp import DTYPES, encoded
from benchmarks.workloads import geometric_mean, print_row
from clearprop.cpu.threads import allowed_cores

GRIDS = {
    "penalty": {"alpha": [1e-4, 1e-3, 1e-2, 0.1]},
    "shape": {"hidden_layer_sizes": [(32,), (100,), (64, 64)], "learning_rate_init": [1e-3, 1e-2]},
    "solver": {"solver": ["adam", "sgd"], "activation": ["relu", "tanh"], "batch_size": [64]},
    "pipeline": {"alpha": [1e-4, 1e-2], "early_stopping": [False, True]},
}
"""The last is searched behind a StandardScaler."""
TABLES = "titanic", "concrete", "german_credit", "segment", "spambase", "kin8nm"
FOLDS, EPOCHS = 5, 100


def searcher(library: object, kind: str, grid: str, epochs: int = EPOCHS):
    model, candidates = getattr(library, kind)(max_iter=epochs, random_state=0), GRIDS[grid]
    if grid == "pipeline":
        model = Pipeline([("scale", StandardScaler()), ("mlp", model)])
        candidates = {f"mlp__{name}": values for name, values in candidates.items()}
    search = cp.SearchCV if library is cp else GridSearchCV
    return search(model, candidates, cv=FOLDS, n_jobs=allowed_cores(), error_score="raise")


def measure(library: object, kind: str, grid: str, X: np.ndarray, y: np.ndarray):
    """The best time of up to three searches, and the best candidate's score."""
    searcher(library, kind, grid, epochs=1).fit(X, y)  # Starts workers, or loads kernels.
    search, times = searcher(library, kind, grid), []
    while len(times) < 3 and sum(times) < 2:
        time.sleep(0.15)  # Until the last search's threads have stopped spinning.
        start = time.perf_counter()
        search.fit(X, y)
        times.append(time.perf_counter() - start)
    return min(times), search.best_score_


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds tables/index.json")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--grids", nargs="+", choices=GRIDS, default=GRIDS)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    options = parser.parse_args()
    folder = options.shared / "tables"
    if not folder.is_dir():
        print(f"There are no tables in {options.shared}.")
        return
    index = {each["name"]: each for each in json.loads((folder / "index.json").read_text())}
    os.environ["PYTHONWARNINGS"] = "ignore"  # Fits end at max_iter, in the workers too.
    warnings.simplefilter("ignore")

    print(f"{__doc__}\n{FOLDS} folds, up to {EPOCHS} epochs, and the refit. Times are seconds.\n")
    columns = "Table", "Grid", "Type", "scikit-learn", "clearprop", "Ratio", "Best scores"
    print_row(*columns, header=True)
    for dtype in options.dtypes:
        ratios = []
        for name in options.tables:
            kind, X, y = encoded(folder, index[name], dtype)
            for grid in options.grids:
                (theirs, their_score), (ours, score) = (
                    measure(library, kind, grid, X, y) for library in (neural_network, cp)
                )
                ratios.append(theirs / ours)
                scores = f"{their_score:.4f}, {score:.4f}"
                print_row(name, grid, dtype, theirs, ours, f"{ratios[-1]:.1f}×", scores)
        print_row("Geometric mean", "", dtype, "", "", f"{geometric_mean(ratios):.1f}×", "")


if __name__ == "__main__":
    main()
