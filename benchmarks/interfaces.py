"""Milliseconds for each public function and command, small and large, beside a peer or a floor.

The ratio is the peer's time over clearprop's. A floor, such as a bare import, does less work.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
from sklearn import neural_network
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV

import clearprop as cp
from benchmarks.workloads import print_row
from clearprop.postgres import training_script

SMALL, LARGE = 1000, 300_000


def table(rows: int, numbers: int = 14, words: int = 5) -> pl.DataFrame:
    """Skewed numbers with gaps, categories of 3 to 240 values, and a last column of labels."""
    rng = np.random.default_rng(rows)
    x = rng.lognormal(size=(numbers, rows)).round(3)
    columns = {f"n{at}": np.where(each > 8, np.nan, each) for at, each in enumerate(x)}
    for at in range(words):
        names = pl.Series([f"Kind {code}" for code in range(3 ** (at % 5 + 1))])
        columns[f"w{at}"] = names.gather(rng.integers(len(names), size=rows))
    labels = pl.Series(["no", "yes"]).gather((x[0] > x[1]).astype(int))
    return pl.DataFrame(columns | {"y": labels}, nan_to_null=True)


def for_boosting(frame: pl.DataFrame) -> pd.DataFrame:
    return frame.drop("y").with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()


@cache
def fitted(numbers: int = 14, words: int = 5, **options):
    """A table model, and gradient boosting on the same rows."""
    frame = table(2000 if numbers < 100 else 200, numbers, words)
    model = cp.TableClassifier(epochs=2, progress=False, **options).fit(frame, "y")
    peer = HistGradientBoostingClassifier(max_iter=100 if numbers < 100 else 10)
    return model, peer.fit(for_boosting(frame), frame["y"])


def matrix(rows: int, width: int = 45) -> tuple[np.ndarray, np.ndarray]:
    X = np.random.default_rng(0).standard_normal((rows, width), np.float32)
    return X, X[:, :3].argmax(axis=1)


def network(*sizes: int) -> cp.Network:
    return cp.Network(*sizes, activation="tanh", output="identity", seed=0)


def reading(folder):
    formats = {
        "csv": (pl.DataFrame.write_csv, pl.read_csv),
        "parquet": (pl.DataFrame.write_parquet, pl.read_parquet),
        "jsonl": (pl.DataFrame.write_ndjson, pl.read_ndjson),
        "xlsx": (pl.DataFrame.write_excel, partial(pd.read_excel, engine="calamine")),
    }
    for ending, (write, read) in formats.items():
        shapes = [(100, 14, 5), (10_000 if ending == "xlsx" else LARGE, 14, 5)]
        for shape in shapes + [(500, 1800, 200)] * (ending == "csv"):
            write(frame := table(*shape), path := folder / f"read.{ending}")
            peer = "pandas" if ending == "xlsx" else "Polars, which cleans nothing"
            job = "`read_table`, {}, {:,} × {:,}".format(ending, *frame.shape)
            yield job, partial(cp.read_table, path), peer, partial(read, path)


def tables(_):
    for shape, counts in {(14, 5): (1, SMALL, 10**6), (1800, 200): (1, SMALL)}.items():
        model, peer = fitted(*shape)
        for rows in counts:
            X = for_boosting(table(rows, *shape))
            job = "`TableClassifier.predict`, {:,} × {:,}".format(*X.shape)
            yield job, partial(model.predict, X), "HistGradientBoosting", partial(peer.predict, X)


def fitting(_):
    for shape in (200, 14, 5), (30_000, 14, 5), (300, 1800, 200):
        frame, model = table(*shape), cp.TableClassifier(effort="low", epochs=1, progress=False)
        job = "`TableClassifier.fit`, one epoch, {:,} × {:,}".format(*frame.shape)
        yield job, partial(model.fit, frame, "y")


def mlp(_):
    X, y = matrix(LARGE)
    pair = [each.MLPClassifier((70, 30)) for each in (cp, neural_network)]
    own, peer = (each.partial_fit(X[:99], y[:99], classes=[0, 1, 2]) for each in pair)
    for name in ("partial_fit", "predict", "score"):
        for rows in (1, SMALL, LARGE):
            data = (X[:rows],) if name == "predict" else (X[:rows], y[:rows])
            ours, theirs = (partial(getattr(each, name), *data) for each in (own, peer))
            yield f"`MLPClassifier.{name}`, {rows:,} × 45", ours, "scikit-learn", theirs
    ours, theirs = (lambda each=each: pickle.loads(pickle.dumps(each)) for each in (own, peer))
    yield "Pickle and unpickle it", ours, "scikit-learn", theirs
    grid, data = {"alpha": [1e-4, 1e-2], "max_iter": [10]}, (X[:SMALL], y[:SMALL])
    ours, theirs = cp.SearchCV(own, grid), GridSearchCV(peer, grid)
    yield "`SearchCV.fit`", partial(ours.fit, *data), "scikit-learn", partial(theirs.fit, *data)


def plain_backpropagation(net: cp.Network, X: np.ndarray, Y: np.ndarray) -> list[np.ndarray]:
    a, gradients = [X], []
    for weights, biases in zip(net.weights, net.biases, strict=True):
        a.append(np.tanh(a[-1] @ weights.T + biases))
    delta = a.pop() - Y
    for weights in reversed(net.weights):
        gradients += [delta.T @ a[-1], delta.sum(axis=0)]
        delta = delta @ weights * (1 - a.pop() ** 2)
    return gradients


def inspecting(_):
    for sizes, rows in ((5, 4, 3), 1), ((300, 400, 200, 3), 2000):
        net, (X, _) = network(*sizes), matrix(rows, sizes[0])
        trace, shape = (
            net.trace(X, Y := X[:, :3]),
            f"{'-'.join(map(str, sizes))}, batch of {rows:,}",
        )
        floor = partial(plain_backpropagation, net, X, Y)
        yield f"`trace`, {shape}", partial(net.trace, X, Y), "Bare NumPy", floor
        yield "`Trace.check`", partial(trace.check, [layer.dw for layer in trace.layers])
        yield "`Trace.to_frame`", trace.to_frame
        yield "`Trace.arithmetic`", partial(trace.arithmetic, 0, 1, 2)
        yield "`stepped`", partial(net.stepped, trace, 0.1)
        yield "`dump`", net.dump
        yield "`diagnose`", partial(net.diagnose, X, Y)
        yield "`explain`", partial(net.explain, X, Y)


def saving(folder):
    own, peer = folder / "model.safetensors", folder / "model.joblib"
    models = {"5-4-3": network(5, 4, 3), "2000-3000-9": network(2000, 3000, 9)}
    for name, model in (models | {"a table model": fitted()[0]}).items():
        dump, load = partial(joblib.dump, model, peer), partial(joblib.load, peer)
        yield f"`save`, {name}", partial(cp.save, model, own), "joblib, without fsync", dump
        yield f"`load`, {name}", partial(cp.load, own), "joblib", load
        yield f"`to_onnx`, {name}", partial(cp.to_onnx, model)
    yield "`to_sql`, a table model", partial(cp.to_sql, fitted(compact=True)[0], "rows")
    for net in network(5, 4, 1), network(60, 120, 1):
        inputs = [f"x{at}" for at in range(net.sizes[0])]
        script = partial(training_script, net, "rows", inputs, "y", name="net")
        yield f"`training_script`, {'-'.join(map(str, net.sizes))}", script


def exported(_):
    codes = np.random.default_rng(0).integers(20_000, size=100_000)
    items = pl.DataFrame({"item": [f"Item {code}" for code in codes]})
    many = cp.TableClassifier(effort="low", epochs=1, progress=False).fit(items, codes % 3)
    cases = {"19": (fitted()[0], table(20_000)), "1, of 20,000 categories": (many, items)}
    for name, (model, X) in cases.items():
        session = onnxruntime.InferenceSession(cp.to_onnx(model).SerializeToString())
        for rows in (X.head(1), X.head(20_000)):
            feed = {each.name: rows[each.name].to_numpy() for each in session.get_inputs()}
            job, run = f"`predict` on Polars, {len(rows):,} × {name}", session.run
            yield job, partial(model.predict, rows), "ONNX Runtime", partial(run, None, feed)


def commands(folder):
    def process(*arguments):
        return partial(subprocess.run, arguments, cwd=folder, check=True, capture_output=True)

    program = Path(sys.executable).with_name("clearprop")
    lines = ["--help", "demo seven-segment"]
    for rows in (200, LARGE):
        table(rows).write_csv(folder / f"{rows}.csv")
        lines += [
            f"fit {rows}.csv -t y -o model --epochs 1 --compact",
            f"predict model {rows}.csv -o out.csv",
            f"evaluate model {rows}.csv",
            f"explain model {rows}.csv",
        ]
    lines += ["export model --to onnx -o out", "export model --to sql"]
    for line in [*lines, "pg-train --table rows --inputs a,b --target y"]:
        floor = process(sys.executable, "-c", "import numpy, polars")
        yield f"`clearprop {line}`", process(program, *line.split()), "Two imports", floor


GROUPS = {
    each.__name__: each
    for each in (reading, tables, fitting, mlp, inspecting, saving, exported, commands)
}


def milliseconds(run) -> float:
    """The best of at least two calls, and of as many as fit in a fifth of a second."""
    times = []
    while len(times) < 2 or sum(times) < 0.2:
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return 1000 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"only these of: {', '.join(GROUPS)}")
    names = parser.parse_args().names or GROUPS
    warnings.simplefilter("ignore")  # The fits are cut short.
    print(f"{__doc__}")
    print_row("Job", "clearprop", "Peer", "Peer's", "Ratio", header=True)
    with tempfile.TemporaryDirectory() as folder:
        for job, run, *peer in (row for name in names for row in GROUPS[name](Path(folder))):
            own, beside = milliseconds(run), ["", "", ""]
            if peer:
                beside = [peer[0], theirs := milliseconds(peer[1]), f"{theirs / own:.2f}×"]
            print_row(job, own, *beside)
    print()


if __name__ == "__main__":
    main()
