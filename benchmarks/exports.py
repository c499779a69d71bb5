"""How far exports are from `predict` on the public tables, and what a compact model costs.

ONNX Runtime runs the default model, and the databases the compact one, on 200 held-out rows and
on the same rows with missing, unseen and extreme cells. Gaps are in probability, or in standard
deviations of the target. Errors are on all held-out rows.
"""

import argparse
import json
import sqlite3
import warnings
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import psycopg
from databases import running_server
from runtimes import DIALECTS, largest_gap, run_onnx, run_sql, with_odd_cells

import clearprop as cp
from benchmarks.workloads import geometric_mean, print_row

TOLERANCE = 1e-4


def compare(folder, entry, connections):
    """The four gaps, and the two models' errors."""
    frame = pl.read_csv(folder / entry["file"], infer_schema_length=None)
    order = np.random.RandomState(0).permutation(len(frame))
    learnt, held = (frame[rows] for rows in np.split(order, [len(frame) * 3 // 4]))
    target, classifies = entry["target"], entry["task"] == "classification"
    X, y = held.drop(target), held[target].to_numpy()
    spread, cases = (
        1 if classifies else y.std(),
        with_odd_cells(X.sample(200, with_replacement=len(X) < 200, seed=0)),
    )

    kind = cp.TableClassifier if classifies else cp.TableRegressor
    default, compact = models = [
        kind(compact=compact, progress=False).fit(learnt.drop(target), learnt[target])
        for compact in (False, True)
    ]
    gaps = [largest_gap(default, cases, run_onnx(default, cases), spread)]
    for dialect, connection in zip(DIALECTS, connections, strict=True):
        result = run_sql(connection, dialect, compact, cases)
        gaps.append(largest_gap(compact, cases, result, spread))
    if classifies:
        return gaps, [np.mean(model.predict(X) != y) for model in models]
    return gaps, [np.sqrt(np.mean((model.predict(X) - y) ** 2)) / spread for model in models]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder of public data")
    parser.add_argument("names", nargs="*", help="only these tables")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message="column .* count as missing")  # They are meant to.
    folder, all_gaps, ratios = options.shared / "tables", [], []
    print(f"{__doc__}\n")
    print_row("Table", "ONNX", *DIALECTS, "Default's error", "Compact's", header=True)
    with running_server() as address, psycopg.connect(address, autocommit=True) as postgres:
        connections = postgres, duckdb.connect(), sqlite3.connect(":memory:")
        for entry in json.loads((folder / "index.json").read_text()):
            if entry["name"] in options.names or not options.names:
                gaps, (default, compact) = compare(folder, entry, connections)
                print_row(entry["name"], *(f"{gap:.0e}" for gap in gaps), default, compact)
                all_gaps += gaps
                ratios.append((compact + 0.01) / (default + 0.01))
    print(f"\nLargest gap: {np.max(all_gaps):.1e}.")
    print(
        f"Geometric mean of (compact's + 0.01) / (default's + 0.01): {geometric_mean(ratios):.3f}."
    )
    if not np.max(all_gaps) <= TOLERANCE:
        raise SystemExit(f"An export is further than {TOLERANCE} from predict.")


if __name__ == "__main__":
    main()
