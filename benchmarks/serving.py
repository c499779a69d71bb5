"""Predicting with a default table model, beside CatBoost, LightGBM and ONNX Runtime.

Each is given its fastest form of input, made beforehand. ONNX Runtime runs clearprop's own export.
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import clearprop as cp
from benchmarks.tables import catboost, text_columns
from benchmarks.workloads import best_seconds, geometric_mean, print_row
from clearprop.cpu.threads import allowed_cores

MANY_ROWS, REPEATS = 200_000, 100
JOBS = "one row", "a frame of one row", f"{MANY_ROWS:,} rows"
type Calls = tuple[Callable, Callable, Callable]
"""One for each of the jobs."""


def tables(shared: Path) -> Iterator[tuple[str, pd.DataFrame, np.ndarray, bool]]:
    for folder in shared / "tables", shared / "jobs":
        for table in json.loads((folder / "index.json").read_text(encoding="utf-8")):
            frame = pd.read_csv(folder / table["file"], keep_default_na=False, na_values=[""])
            if table.get("kind") == "text":
                continue
            classify, y = table["task"] == "classification", frame.pop(table["target"]).to_numpy()
            y = np.unique(y, return_inverse=True)[1] if classify else y.astype(float)
            yield table["name"], frame, y, classify


def many(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.astype(dict.fromkeys(text_columns(frame), "category"))
    return frame.sample(MANY_ROWS, replace=True, random_state=0).reset_index(drop=True)


def calls(predict: Callable, *inputs) -> Calls:
    return tuple(lambda each=each: predict(each) for each in inputs)


def with_clearprop(model, frame: pd.DataFrame) -> Calls:
    predict = getattr(model, "predict_proba", model.predict)
    return calls(predict, frame[:1].to_dict("records")[0], frame[:1], many(frame))


def with_catboost(frame: pd.DataFrame, y: np.ndarray, classify: bool) -> Calls:
    model, frame = catboost(frame, classify)
    model.fit(frame, y)
    predict = model.predict_proba if classify else model.predict
    return calls(predict, frame.iloc[0].tolist(), frame[:1], many(frame))


def with_lightgbm(frame: pd.DataFrame, y: np.ndarray, classify: bool) -> Calls:
    """It is fastest on a matrix, with the categories already numbered."""
    import lightgbm

    text = text_columns(frame)
    coded = frame.assign(
        **{name: frame[name].astype(str).factorize(use_na_sentinel=False)[0] for name in text}
    )
    coded = coded.set_axis([f"x{at}" for at in range(frame.shape[1])], axis=1)
    kind = lightgbm.LGBMClassifier if classify else lightgbm.LGBMRegressor
    places = [frame.columns.get_loc(name) for name in text]
    model = kind(verbose=-1, n_jobs=allowed_cores()).fit(coded, y, categorical_feature=places)
    row, rows = coded[:1].to_numpy(float), many(coded).to_numpy(float)
    return calls(model.booster_.predict, row, coded[:1], rows)


def with_onnx(model, frame: pd.DataFrame) -> Calls:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = allowed_cores()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or it slows the next.
    session = onnxruntime.InferenceSession(cp.to_onnx(model).SerializeToString(), options)

    def feed(rows: pd.DataFrame) -> dict:
        def cells(column) -> np.ndarray:
            values = rows[column.name]
            if column.kind == "date":
                moments = pd.to_datetime(values.astype(object), utc=True)
                return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
            if column.kind == "number":
                return pd.to_numeric(values.astype(object), errors="coerce").astype(float)
            return values.astype(object).fillna("").map(str).astype(object)

        return {each.name: np.asarray(cells(each)) for each in model.model_.encoder.columns}

    def run(inputs: dict) -> object:
        return session.run(None, inputs)

    first = frame[:1]
    one, rows = calls(run, feed(first), feed(many(frame)))
    return one, lambda: run(feed(first)), rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds tables/ and jobs/")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    names, results, single = ["clearprop", "CatBoost", "LightGBM", "ONNX Runtime"], [], 0
    print(f"{__doc__}\nA cell has µs for {JOBS[0]} and {JOBS[1]}, and ms for {JOBS[2]}.\n")
    print_row("Table", "Networks", *names, header=True)
    for name, frame, y, classify in tables(options.shared):
        if options.only and name not in options.only:
            continue
        model = (cp.TableClassifier if classify else cp.TableRegressor)().fit(frame, y)
        contestants = [with_clearprop(model, frame), with_catboost(frame, y, classify)]
        contestants += [with_lightgbm(frame, y, classify), with_onnx(model, frame)]
        times = []
        for job, repeats in enumerate([REPEATS, REPEATS // 10, 1]):
            runs = {
                each: lambda call=own[job], repeats=repeats: [call() for _ in range(repeats)]
                for each, own in zip(names, contestants, strict=True)
            }
            times.append([seconds / repeats for seconds in best_seconds(runs, 2).values()])
        results.append(times := np.transpose(times) * [1e6, 1e6, 1e3])
        single += (networks := len(model.model_.networks)) == 1
        print_row(name, networks, *(", ".join(f"{t:,.0f}" for t in each) for each in times))

    print(f"\nOne network on {single} of {len(results)} tables. Geometric means:\n")
    means = np.apply_along_axis(geometric_mean, 0, results)
    print_row("Job", *names, "Against CatBoost", header=True)
    for job, unit, times in zip(JOBS, ("µs", "µs", "ms"), means.T, strict=True):
        print_row(job, *(f"{t:,.1f} {unit}" for t in times), f"{times[1] / times[0]:.1f}×")


if __name__ == "__main__":
    main()
