"""Accuracy and time with default settings, on public tables, beside three peers."""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import compose, ensemble, impute, neural_network, pipeline, preprocessing
from sklearn.metrics import log_loss

import clearprop as cp
from benchmarks.workloads import geometric_mean, print_row
from clearprop.cpu.threads import allowed_cores


def text_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if frame[name].dtype.kind not in "iuf"]


def ours(effort: str, **options) -> Callable:
    def make(frame: pd.DataFrame, classify: bool):
        kind = cp.TableClassifier if classify else cp.TableRegressor
        return kind(effort=effort, random_state=0, **options), frame

    return make


def catboost(frame: pd.DataFrame, classify: bool):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind, text = CatBoostClassifier if classify else CatBoostRegressor, text_columns(frame)
    quiet = {"verbose": False, "allow_writing_files": False}
    frame = frame.assign(**{name: frame[name].fillna("").astype(str) for name in text})
    return kind(cat_features=text, thread_count=allowed_cores(), **quiet), frame


def histogram_boosting(frame: pd.DataFrame, classify: bool):
    kinds = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
    return kinds[classify](random_state=0), frame.astype(
        dict.fromkeys(text_columns(frame), "category")
    )


def scikit_learn_mlp(frame: pd.DataFrame, classify: bool):
    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encode = compose.make_column_transformer((one_hot, text_columns(frame)), remainder=numbers)
    model = neural_network.MLPClassifier(random_state=0)
    if not classify:
        model = compose.TransformedTargetRegressor(
            neural_network.MLPRegressor(random_state=0), transformer=preprocessing.StandardScaler()
        )
    return pipeline.make_pipeline(encode, model), frame


MODELS = {
    "catboost": catboost,
    "histogram-boosting": histogram_boosting,
    "scikit-learn-mlp": scikit_learn_mlp,
    "low": ours("low"),
    "medium": ours("medium"),
    "high": ours("high"),
    "tuned": ours("medium", tune=True),
    "ensemble": ours("medium", ensemble=True),
    "compact": ours("medium", compact=True),
}


def score(make: Callable, frame: pd.DataFrame, y: np.ndarray, classify: bool, split: int):
    """(error, log-loss, seconds to fit and predict), with the last quarter of the rows held out."""
    order = np.random.RandomState(split).permutation(len(y))
    train, test = np.split(order, [len(y) * 3 // 4])
    model, frame = make(frame, classify)
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(frame.iloc[train], y[train])
        predicted = (model.predict_proba if classify else model.predict)(frame.iloc[test])
    seconds = time.perf_counter() - started
    if not classify:
        return np.sqrt(np.mean((predicted - y[test]) ** 2)) / y[test].std(), np.nan, seconds
    wrong = model.classes_[predicted.argmax(axis=1)] != y[test]
    return wrong.mean(), log_loss(y[test], predicted, labels=model.classes_), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds tables/index.json")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS)[:5])
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--split", type=int, default=0, help="the seed of the split")
    options = parser.parse_args()
    index = json.loads((options.shared / "tables/index.json").read_text(encoding="utf-8"))

    print(f"{__doc__}\nEach cell is the error, its ratio to the first model's, and seconds.\n")
    print_row("Table", "Rows", *options.models, header=True)
    results = []
    for table in (each for each in index if not options.only or each["name"] in options.only):
        path = options.shared / "tables" / table["file"]
        frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
        classify, y = table["task"] == "classification", frame.pop(table["target"]).to_numpy()
        y = np.unique(y, return_inverse=True)[1] if classify else y.astype(float)
        scores = np.array(
            [score(MODELS[name], frame, y, classify, options.split) for name in options.models]
        )
        ratios = (scores[:, :2] + 0.01) / (scores[0, :2] + 0.01)
        results.append(np.column_stack([ratios, scores[:, 2]]))
        cells = [
            f"{error:.4f} ({ratio:.2f}) {seconds:.1f} s"
            for (error, _, seconds), ratio in zip(scores, ratios[:, 0], strict=True)
        ]
        print_row(table["name"], f"{len(y):,}", *cells)

    print()
    print_row("Model", "Error ratio", "Log-loss ratio", "Total seconds", header=True)
    for name, (errors, losses, seconds) in zip(
        options.models, np.transpose(results, (1, 2, 0)), strict=True
    ):
        ratios = geometric_mean(errors), geometric_mean(losses[~np.isnan(losses)])
        print_row(name, *(f"{ratio:.3f}" for ratio in ratios), seconds.sum())


if __name__ == "__main__":
    main()
