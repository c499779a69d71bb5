"""Files of format version 1 must load, and answer as they did, in every later release.

Those of `NAMES` in version_1/ were written by running this module, and the others by write.py.
Never write them again.
"""

import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import polars as pl
import pytest
from safetensors import safe_open

import clearprop as cp
from clearprop.cli.examples import pixel_digits
from clearprop.columns.encoder import Encoder, Signal
from clearprop.columns.schema import Column
from clearprop.core.features import Features
from clearprop.model import Model, Target
from clearprop.storage.file import Saved, read, write

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FOLDER = Path(__file__).with_name("version_1")
NAMES = ["network", "mlp", "table"]
FITTED = json.loads((FOLDER / "answers.json").read_bytes())
PIXELS, ONE_HOT = pixel_digits()
DIGITS = np.array(["zero", "one"])[ONE_HOT.argmax(axis=1)]
TRAINING = {"optimizer": cp.Adam(0.05), "epochs": 3, "batch_size": 8}
FRAME = pl.DataFrame(
    {
        "size": ["1,5 GB", None, "12 GB"],
        "city": ["Oslo", "none", "Rome"],
        "seen": [datetime(2024, 1, 31, 9), datetime(2023, 7, 2), None],
        "member": ["yes", "no", None],
    }
)


def table_model():
    """Built by hand, so that it has every part of the format whatever the recipe uses."""
    smooth = (Features("smooth"),)
    columns = (
        Column("size", "number", decimal=",", unit="gb"),
        Column("city", "category", labels=("none",)),
        Column("seen", "date", day_first=True),
        Column("member", "boolean"),
    )
    ramps, one_hot = Features("ramps", (-1.0, 0.5), (0.5, 2.0)), Features("one_hot", (1.0, 2.0))
    signals = (
        Signal(0, "value", (*smooth, ramps, Features("missing")), centre=2.0, scale=4.0),
        Signal(1, "lookup", (one_hot,), keys=("oslo", "none"), values=(1.0, 2.0)),
        Signal(1, "lookup", smooth, keys=("oslo",), values=(0.7,), otherwise=-0.2),
        Signal(2, "value", smooth, centre=1.7e9, scale=1e7),
        *(Signal(2, part, smooth, scale=5.0) for part in ("month", "weekday", "hour")),
        Signal(3, "value", smooth),
    )
    encoder = Encoder(columns, signals)
    networks = tuple(
        cp.Network(encoder.width, width, 1, activation="relu", output="identity", seed=0).parameters
        for width in (3, 5)
    )
    target = Target("regression", ("spent",), centres=(100.0,), scales=(20.0,))
    return Model(networks, target, encoder, tuple(FRAME.columns), (0.25, 0.75), {"rows": 3})


def behaviour(name):
    """What a file's model predicts, and for those that can, after it has trained on."""
    model = cp.load(FOLDER / f"{name}.safetensors")
    if name == "table":
        return model.predict(FRAME).tolist()
    predict = model if name == "network" else model.predict_proba
    before = predict(PIXELS[::8])
    model.train(PIXELS, ONE_HOT, **TRAINING) if name == "network" else model.fit(PIXELS, DIGITS)
    return np.stack([before, predict(PIXELS[::8])]).tolist()


def contents(path):
    with safe_open(path, "numpy") as file:
        tensors = {name: file.get_tensor(name).tolist() for name in file.offset_keys()}
        return file.metadata() | {"model": json.loads(file.metadata()["model"])}, tensors


@pytest.mark.parametrize("name", NAMES)
def test_it_answers_and_trains_as_it_did(name):
    expected = json.loads((FOLDER / "behaviour.json").read_bytes())[name]
    np.testing.assert_allclose(behaviour(name), expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::clearprop.core.messages.Note")
@pytest.mark.parametrize("name", FITTED["answers"])
def test_each_kind_of_fitted_model_answers_as_it_did(name, tmp_path):
    X = pl.DataFrame(FITTED["table"]) if name.startswith("table") else np.array(FITTED["matrix"])
    cp.save(old := cp.load(FOLDER / f"{name}.safetensors"), tmp_path / "again")
    for model in old, cp.load(tmp_path / "again"):
        for method, expected in FITTED["answers"][name].items():
            found = getattr(model, method)(X)
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
            else:
                assert found.tolist() == expected


@pytest.mark.parametrize("name", NAMES)
def test_version_2_adds_only_these_fields(name, tmp_path):
    """A field that is added to a dataclass, or renamed, must not slip into the format."""
    old, new = FOLDER / f"{name}.safetensors", tmp_path / "new"
    if name == "table":
        saved = read(old)
        write(replace(saved, model=replace(table_model(), networks=saved.model.networks)), new)
    else:
        cp.save(cp.load(old), new)
    expected, tensors = contents(old)
    expected |= {"version": "2", "sha256": ANY}
    expected["model"]["header_rows"] = 1
    encoder = expected["model"]["encoder"] or {}
    for column in encoder.get("columns", ()):
        column |= dict.fromkeys(["multiples", "minutes", "verbatim"], False)
        column |= {"first_year": 1969, "zone": ""}
    for signal in encoder.get("signals", ()):
        signal |= {"bounds": [], "unusual_share": 1}
    assert contents(new) == (expected, tensors)


if __name__ == "__main__":
    network = cp.Network(12, 3, 2, dtype="float64", seed=0)
    network.train(PIXELS, ONE_HOT, **TRAINING)
    cp.save(network, FOLDER / "network.safetensors")
    mlp = cp.MLPClassifier((3,), max_iter=3, batch_size=8, warm_start=True, random_state=0)
    cp.save(mlp.fit(PIXELS, DIGITS), FOLDER / "mlp.safetensors")
    write(Saved(table_model(), "TableRegressor"), FOLDER / "table.safetensors")
    text = json.dumps({name: behaviour(name) for name in NAMES})
    (FOLDER / "behaviour.json").write_text(text + "\n")
