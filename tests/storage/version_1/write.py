"""Wrote the fitted models in this folder, and their answers, with clearprop at commit 070eda7.

It is kept to show what they are. Never run it with a later commit.
"""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import clearprop as cp
from clearprop.cli import main

FOLDER, ROWS = Path(__file__).parent, 240
rng = np.random.default_rng(0)
x, shop, hours = rng.normal(size=ROWS), rng.integers(0, 60, ROWS), rng.integers(0, 9000, ROWS)
member, city = rng.random(ROWS) < 0.4, rng.choice(["Oslo", "São Paulo", "none", "北京"], ROWS)
when = [datetime(2023, 1, 1) + timedelta(hours=int(each)) for each in hours]
table = pl.DataFrame(
    {
        "x": [None if at % 17 == 3 else round(each, 3) for at, each in enumerate(x)],
        "price": [f"${each:,.2f}" for each in np.exp(7 + 2 * rng.normal(size=ROWS))],
        "share": [f"{each}%" for each in rng.integers(0, 100, ROWS)],
        "lap": [f"{each // 60}:{each % 60:02}:10" for each in rng.integers(0, 300, ROWS)],
        "city": city,
        "shop": [f"s{each}" for each in shop],
        "zip": rng.choice(["00123", "04500", "98765"], ROWS),
        "member": np.where(member, "yes", "no"),
        "seen": [f"{each:%d/%m/%Y %H:%M}" for each in when],
    }
)
amount = 50 + 10 * x + 5 * member + 8 * (city == "Oslo") + shop % 5 + hours % 24 / 3
grade = np.array(["low", "mid", "top"])[np.digitize(amount, [54, 66])]
numbers = np.column_stack([x, member, hours / 9000]).round(3)
asked = table.head(12).with_columns(city=pl.Series([*city[:10], "Rome", None]))
small = {"layers": (3,), "epochs": 8}
mlp = {"hidden_layer_sizes": (3,), "max_iter": 8, "random_state": 0}
pair, yeses = np.column_stack([amount, x]), np.column_stack([x > 0, member]).astype(int)
models = {
    "table_classifier": cp.TableClassifier(effort="low", **small).fit(table, grade),
    "table_ensemble": cp.TableRegressor(**small).fit(table.select("x", "city"), amount),
    "table_compact": cp.TableClassifier(compact=True, **small).fit(table, amount > 60),
    "table_multilabel": cp.TableClassifier(compact=True, **small).fit(table, yeses),
    "table_two_targets": cp.TableRegressor(compact=True, **small).fit(table, pair),
    "matrix_classifier": cp.TableClassifier(compact=True, **small).fit(numbers, shop % 3),
    "mlp_regressor": cp.MLPRegressor(**mlp).fit(numbers, pair),
    "mlp_multilabel": cp.MLPClassifier(**mlp).fit(numbers, yeses),
    "mlp_search": cp.SearchCV(cp.MLPClassifier(**mlp), {"alpha": [0, 1]}, cv=2).fit(numbers, grade),
}
for name, model in models.items():
    cp.save(model, FOLDER / f"{name}.safetensors")

# The command, on a file with decimal commas.
file = FOLDER / "training.csv"
table.with_columns(amount=amount).write_csv(file, separator=";", decimal_comma=True)
options = f"--target amount --compact --layers 3 --epochs 8 -o {FOLDER}/table_command.safetensors"
main(["fit", str(file), *options.split()])
file.unlink()

answers = {}
for name in [*models, "table_command"]:
    model = cp.load(FOLDER / f"{name}.safetensors")
    X = asked if name.startswith("table") else numbers[:12]
    methods = [each for each in ("predict", "predict_proba") if hasattr(model, each)]
    answers[name] = {each: getattr(model, each)(X).tolist() for each in methods}
facts = {"table": asked.to_dict(as_series=False), "matrix": numbers[:12].tolist()}
(FOLDER / "answers.json").write_text(json.dumps(facts | {"answers": answers}) + "\n")
