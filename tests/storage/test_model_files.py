import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from safetensors import safe_open

import clearprop as cp
from clearprop.storage.atomic import replacing, require_writable
from clearprop.storage.values import from_json, to_json

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(70, 5))
Y = np.tanh(X[:, :2] * X[:, 2:4])
LABELS = np.array(["low", "mid", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def round_trip(model, path):
    cp.save(model, path)
    return cp.load(path)


def rewrite(path, change):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    tensors, header = safetensors.numpy.load_file(path), json.loads(metadata["model"])
    change(header, tensors, metadata)
    safetensors.numpy.save_file(tensors, path, metadata | {"model": json.dumps(header)})


@pytest.mark.parametrize("optimizer", [cp.Adam(0.01), cp.SGD(0.1, 0.9), cp.SGD(0.1), cp.RPROP()])
def test_a_network_carries_on_as_if_never_saved(path, optimizer):
    net = cp.Network(5, 17, 2, activation="tanh", output="identity", seed=3)
    settings = {"optimizer": optimizer, "epochs": 3, "batch_size": 8, "dropout": 0.2}
    net.train(X, Y, **settings)
    loaded = round_trip(net, path)
    assert repr(loaded) == repr(net)
    assert loaded.train(X, Y, **settings).loss == net.train(X, Y, **settings).loss
    np.testing.assert_array_equal(loaded(X), net(X))


@pytest.mark.parametrize(
    "parameters",
    [
        {"random_state": 0, "dropout": 0.1, "class_weight": {"low": 2, "mid": 1, "high": 1}},
        {"random_state": np.random.RandomState(1), "hidden_layer_sizes": [4, 3]},
        {"random_state": None, "early_stopping": True, "n_iter_no_change": np.inf},
        {"solver": "sgd", "learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 1},
    ],
)
def test_an_mlp_carries_on_as_if_never_saved(path, parameters):
    defaults = {"hidden_layer_sizes": (6,), "max_iter": 5, "batch_size": 16, "warm_start": True}
    mlp = cp.MLPClassifier(**defaults | parameters).fit(X, LABELS)
    loaded = round_trip(mlp, path)
    assert loaded.hidden_layer_sizes == mlp.hidden_layer_sizes
    assert loaded.fit(X, LABELS).loss_curve_ == mlp.fit(X, LABELS).loss_curve_
    assert (loaded.t_, loaded.validation_scores_) == (mlp.t_, mlp.validation_scores_)
    np.testing.assert_array_equal(loaded.predict_proba(X), mlp.predict_proba(X))


@pytest.mark.parametrize(
    "y",
    [
        LABELS,
        LABELS.astype(object),
        X[:, 0] > 0,
        (X[:, 0] > 0).astype(np.uint8),
        (X[:, :3] > 0).astype(int),
    ],
)
@pytest.mark.parametrize("estimator", [cp.MLPClassifier(max_iter=2), cp.TableClassifier(epochs=1)])
def test_labels_keep_their_values_and_type(path, estimator, y):
    frame = pl.DataFrame(X, schema=list("abcde"))
    expected = estimator.fit(frame, y).predict(frame)
    loaded = round_trip(estimator, path)
    np.testing.assert_array_equal(loaded.predict(frame), expected, strict=True)
    assert loaded.get_params() == estimator.get_params()
    assert list(loaded.feature_names_in_) == list("abcde")


@pytest.mark.parametrize("y", [Y, Y[:, 0]])
@pytest.mark.parametrize("estimator", [cp.MLPRegressor(max_iter=2), cp.TableRegressor(epochs=1)])
def test_regressors(path, estimator, y):
    expected = estimator.fit(X, y).predict(X)
    np.testing.assert_array_equal(round_trip(estimator, path).predict(X), expected, strict=True)


def test_an_mlp_and_its_plain_model_agree():
    for y in LABELS, X[:, 0] > 0, (X[:, :3] > 0).astype(int):
        mlp = cp.MLPClassifier(max_iter=2).fit(X, y)
        np.testing.assert_allclose(mlp.to_model().outputs(X), mlp.predict_proba(X), atol=1e-12)


def test_code_is_not_saved(path):
    mlp = cp.MLPRegressor(max_iter=2, callback=lambda _: False).fit(X, Y)
    with pytest.warns(UserWarning, match="callback is code"):
        assert round_trip(mlp, path).callback is None


def test_values_survive_strict_json():
    value = {"$odd": (1, [float("inf")], {2: None}), "days": np.array(["2024-01-31"], "M8[D]")}
    assert repr(from_json(json.loads(json.dumps(to_json(value), allow_nan=False)))) == repr(value)


def test_tensors_have_their_logical_shapes(path):
    net = cp.Network(5, 17, 2)
    cp.save(net, path)
    tensors = safetensors.numpy.load_file(path)
    assert len(tensors) == 4
    for layer in range(2):
        np.testing.assert_array_equal(tensors[f"networks.0.weights.{layer}"], net.weights[layer])


def test_a_network_loads_without_heavy_libraries(path):
    cp.save(cp.Network(2, 1), path)
    code = "import clearprop, sys; clearprop.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"sklearn", "polars"} & set(loaded)


def test_a_file_cut_off_anywhere_is_refused(path):
    cp.save(cp.Network(2, 2, 1), path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"cut off|not a clearprop model"):
            cp.load(path)


def test_foreign_files_are_refused(path):
    for content in b"a,b\n1,2\n3,4\n", safetensors.numpy.save({"w": X}):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a clearprop model"):
            cp.load(path)


BIASES = "networks.0.biases.0"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h, t, m: m.update(version="3"), "version 3.*upgrade"),
        (lambda h, t, m: t.pop(BIASES), "no tensor"),
        (lambda h, t, m: t.update({BIASES: t[BIASES].astype(float)}), "no tensor"),
        (lambda h, t, m: t.update({BIASES: t[BIASES] * np.nan}), "NaN"),
        (lambda h, t, m: h["networks"][0]["sizes"].__setitem__(0, 10**12), "no tensor"),
        (lambda h, t, m: h["networks"][0].update(loss="other"), "loss must be"),
        (lambda h, t, m: h["networks"][0].update(share=7), "shares"),
        (lambda h, t, m: h.update(networks=[]), "networks"),
        (lambda h, t, m: h.pop("target"), "target"),
        (lambda h, t, m: h["target"]["labels"].append("more"), "labels"),
        (lambda h, t, m: h["encoder"]["signals"].pop(), "encoder"),
        (lambda h, t, m: h["encoder"]["signals"][0].update(column=99), "no column"),
        (lambda h, t, m: h["encoder"]["signals"][0].update(part="__class__"), "part"),
        (lambda h, t, m: h["encoder"]["signals"][0].update(part="month"), "invalid"),
        (lambda h, t, m: h["encoder"]["signals"][0]["features"][0].update(formula="?"), "unknown"),
        (lambda h, t, m: h["estimator"]["parameters"].update(other=1), "invalid"),
        (lambda h, t, m: h.update(kind="load"), "does not know"),
    ],
)
def test_parts_that_do_not_fit_are_refused(path, change, message):
    cp.save(cp.TableClassifier(epochs=1, layers=[3], effort="low").fit(X, LABELS), path)
    rewrite(path, lambda h, t, m: m.update(version="1") or m.pop("sha256"))  # It has no checksum.
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        cp.load(path)


def test_any_flipped_bit_is_noticed(path):
    cp.save(net := cp.Network(2, 1, seed=0), path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        with pytest.raises(ValueError, match=r"damaged|not a clearprop model|version"):
            cp.load(path)
    assert path.stat().st_size > net.weights[0].nbytes


def test_a_file_that_cannot_be_replaced_does_not_cost_the_new_one(path, monkeypatch):
    cp.save(cp.Network(2, 1), path)
    rename = type(path).replace

    def held_open(self, target):
        if target == path:
            raise PermissionError(13, "Access is denied")
        return rename(self, target)

    monkeypatch.setattr(type(path), "replace", held_open)
    with pytest.raises(PermissionError, match="kept as") as caught:
        cp.save(cp.Network(3, 1), path)
    assert cp.load(caught.value.strerror.partition("kept as ")[2]).weights[0].shape == (1, 3)
    assert cp.load(path).weights[0].shape == (1, 2)


def test_a_failed_save_leaves_the_old_file(path):
    cp.save(net := cp.Network(2, 1), path)
    before = path.read_bytes()
    net.weights[0][0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        cp.save(net, path)

    def interrupted():
        with replacing(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.skipif(os.name == "nt", reason="needs links and permission bits")
def test_replacing_follows_links_and_keeps_permissions(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_bytes()) == (True, b"new")
    assert path.stat().st_mode & 0o777 == 0o600


def test_unwritable_paths_are_named(tmp_path):
    for path in tmp_path, tmp_path / "absent" / "model":
        with pytest.raises(OSError, match=path.name):
            require_writable(path)
