"""Real runs, each spoilt in one way or left healthy, over several seeds."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_diabetes, load_digits, load_wine, make_moons
from sklearn.preprocessing import scale

import clearprop as cp
from clearprop.cli import examples
from clearprop.core.activations import ACTIVATIONS, HIDDEN, Activation, z

SOFTMAX = {"output": "softmax", "loss": "cross_entropy"}
RELU, LINEAR = {"activation": "relu"}, {"output": "identity"}
NORMAL = {"init": "normal"}

_pixels, _labels = load_digits(return_X_y=True)
DIGITS, MOONS = (_pixels[:600] / 16, _labels[:600]), make_moons(300, noise=0.3, random_state=0)
WINE, DIABETES = load_wine(return_X_y=True), load_diabetes(return_X_y=True)
SCALED = scale(DIABETES[0]), scale(DIABETES[1])


def kinds_by_seed(data, sizes, kinds, training):
    for seed in range(5):
        net = cp.Network(*sizes, **kinds, seed=seed)
        yield net.diagnose(*data, net.train(*data, **{"epochs": 40, **training})).kinds


@pytest.mark.parametrize(
    "run",
    [
        (MOONS, (2, 8, 1), {}, {"epochs": None}),
        (MOONS, (2, 16, 16, 2), RELU | SOFTMAX, {"epochs": 200}),
        (DIGITS, (64, 64, 10), RELU | SOFTMAX, {"validation": 0.2}),
        (DIGITS, (64, 64, 10), RELU | SOFTMAX, {"epochs": 8}),
        (SCALED, (10, 1), LINEAR, {}),
        (SCALED, (10, 64, 64, 1), RELU | LINEAR, {"validation": 0.3, "patience": 20}),
    ],
)
def test_a_healthy_run_is_left_in_peace(run):
    assert list(kinds_by_seed(*run)) == [set()] * 5


@pytest.mark.parametrize(
    ("kind", "run"),
    [
        ("unscaled_inputs", (WINE, (13, 8, 3), SOFTMAX, {})),
        ("unscaled_inputs", ((scale(WINE[0]) / 1e4, WINE[1]), (13, 8, 3), SOFTMAX, {})),
        ("unscaled_targets", (DIABETES, (10, 8, 1), {}, {})),
        ("unscaled_targets", ((SCALED[0], 1000 * DIABETES[1]), (10, 8, 1), LINEAR, {})),
        ("dead", (DIGITS, (64, 32, 10), RELU | SOFTMAX, {"optimizer": cp.Adam(1)})),
        ("saturated", (DIGITS, (64, 32, 10), SOFTMAX, {"optimizer": cp.Adam(1)})),
        ("vanishing_deltas", (DIGITS, (64, *[16] * 8, 10), SOFTMAX, {"optimizer": cp.SGD(0.1)})),
        (
            "exploding_deltas",
            (DIGITS, (*[64] * 7, 10), RELU | SOFTMAX | NORMAL, {"optimizer": cp.SGD(1e-12)}),
        ),
        ("rate_too_high", (MOONS, (2, 8, 2), SOFTMAX, {"optimizer": cp.SGD(30)})),
        ("rate_too_low", (DIGITS, (64, 32, 10), RELU | SOFTMAX, {"optimizer": cp.SGD(1e-4)})),
        (
            "overfitting",
            (SCALED, (10, 64, 64, 1), RELU | LINEAR, {"epochs": 150, "validation": 0.3}),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_spoilt_run_is_told_why(kind, run):
    assert [kind in kinds for kinds in kinds_by_seed(*run)] == [True] * 5


@pytest.mark.filterwarnings("error")
def test_an_overflow_is_no_clean_bill_of_health():
    net = cp.Network.from_weights([[[500.0]]], [[0.0]], output="exp", loss="poisson")
    assert "overflow" in str(net.diagnose([1, 2], [1, 2]))
    assert "overflow" in net.explain(1, 1).html.partition('id="diagnosis"')[2][:200]


def test_rows_of_one_class_do_not_make_a_healthy_run_look_bad():
    (X, y), net = MOONS, cp.Network(2, 16, 16, 2, **RELU, **SOFTMAX, seed=0)
    history = net.train(X, y, epochs=200)
    assert net.diagnose(X[y == 1], y[y == 1], history).findings == ()


def test_the_stalled_neurons_of_the_seven_segment_runs_are_named():
    X, Y = examples.seven_segment()
    stalled = healthy = 0
    for seed in range(60):
        net = cp.Network(7, 10, init="normal", dtype="float64", seed=seed)
        history = net.train(X, Y, optimizer=cp.SGD(10), batch_size=1, epochs=1000, shuffle=False)
        errors, findings = abs(net(X) - Y), net.diagnose(X, Y, history).findings
        if errors.sum() < 1:
            healthy += 1
            assert findings == ()
        elif errors.max() > 0.97:
            stalled += 1
            assert findings[0].neurons == tuple(np.flatnonzero(errors.max(axis=0) > 0.96))
            assert f"neuron {findings[0].neurons[0]} has stalled" in findings[0].message
    assert min(stalled, healthy) >= 10
    assert stalled + healthy >= 57


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_mlp_is_diagnosed_from_its_own_curve():
    mlp = cp.MLPClassifier(learning_rate_init=1e-6, tol=0, max_iter=20, random_state=0)
    assert mlp.fit(*DIGITS).diagnose(*DIGITS).kinds == {"rate_too_low"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["titanic", "vehicle", "concrete", "wine_quality_white"])
def test_the_default_models_of_public_tables_are_healthy(shared, name):
    index = json.loads((shared / "tables/index.json").read_text())
    (about,) = (each for each in index if each["name"] == name)
    table = cp.read_table(shared / "tables" / about["file"]).head(1000)
    X, y = table.drop(about["target"]), table[about["target"]].to_numpy()
    numbers = scale(X.select(pl.selectors.numeric()).fill_null(0).to_numpy())
    if about["task"] == "classification":
        fitted, mlp = cp.TableClassifier(), cp.MLPClassifier(random_state=0)
    else:
        fitted, mlp, y = cp.TableRegressor(), cp.MLPRegressor(random_state=0), scale(y)
    assert fitted.fit(X, y).diagnose(X, y).findings == ()
    assert mlp.fit(numbers, y).diagnose(numbers, y).findings == ()


def test_a_new_activation_is_judged_by_its_formulas(monkeypatch):
    softsign = Activation(z / (1 + abs(z)), 1 / ((1 + abs(z)) * (1 + abs(z))))
    for known in HIDDEN, ACTIVATIONS:
        monkeypatch.setitem(known, "softsign", softsign)
    net = cp.Network(2, 8, 1, activation="softsign", output="softsign", seed=0)
    net.biases[0][:] = 50
    found = net.diagnose(MOONS[0], 3.0 * MOONS[1][:, None])
    assert {"saturated", "unscaled_targets"} <= found.kinds
    assert "stays between -1 and 1" in str(found)
