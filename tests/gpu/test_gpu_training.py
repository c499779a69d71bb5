"""`device="cuda"` through each interface. The CPU's results are the truth."""

import copy
import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest
import scipy.sparse
import sklearn.neural_network

import clearprop as cp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 3)), RNG.random((12, 2))


def network(*hidden, seed=0):
    return cp.Network(3, *hidden, 2, activation="tanh", dtype="float64", seed=seed)


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def on_both(train, *networks):
    """Train copies on each device, and require the same weights and histories."""
    results = {}
    for device in ("cpu", "cuda"):
        copies = copy.deepcopy(networks)
        results[device] = copies, train(*copies, device=device)
    for nets in zip(results["cuda"][0], results["cpu"][0], strict=True):
        assert_same(*(net.parameters.buffer for net in nets))
    for ours, theirs in zip(results["cuda"][1], results["cpu"][1], strict=True):
        assert (ours.stopped, ours.best_epoch) == (theirs.stopped, theirs.best_epoch)
        for name in ("loss", "penalty", "validation_loss"):
            assert_same(getattr(ours, name), getattr(theirs, name))
    return results["cuda"][1]


def test_each_of_many_networks_has_its_own_settings_and_end(path):
    each = [
        {"optimizer": cp.AdamW(0.01, decay=0.3), "rows": range(9), "schedule": "cosine"},
        {"optimizer": cp.Adam(0.05, 0.5), "l2": 0.1, "epochs": 1},
        {"optimizer": cp.Adam(0.05), "validation": (X, 1 - Y), "patience": 1, "epochs": 9},
        {"optimizer": cp.Adam(0.05), "until": 0.5, "epochs": 500},
        {"optimizer": cp.SGD(0.1), "epochs": 1},
    ]
    shared = {"epochs": 2, "batch_size": 8, "shuffle": False}
    histories = on_both(
        lambda *nets, device: cp.train_many(nets, X, Y, each=each, device=device, **shared),
        *(network(seed=seed) for seed in range(5)),
    )
    assert [each.stopped for each in histories[1:4]] == ["epochs", "patience", "until"]


def test_company_does_not_change_a_networks_orders_or_dropout():
    keywords = {"epochs": 1, "batch_size": 6, "device": "cuda"}
    alone, nets = network(4, seed=1), [network(4, seed=seed) for seed in (0, 1, 1)]
    alone.train(X, Y, dropout=0.5, **keywords)
    cp.train_many(nets, X, Y, each=[{}, {"dropout": 0.5}, {}], **keywords)
    assert_same(nets[1].parameters.buffer, alone.parameters.buffer)
    assert not np.allclose(nets[2].parameters.buffer, alone.parameters.buffer)


def test_the_data_is_copied_once_and_freed_at_once(monkeypatch):
    from clearprop.gpu.device import Gpu

    copies, zeros = [], Gpu.zeros

    def noted(gpu, shape, dtype, what):
        copies.append((what, weakref.ref(tensor := zeros(gpu, shape, dtype, what))))
        return tensor

    monkeypatch.setattr(Gpu, "zeros", noted)
    gc.disable()
    try:
        cp.train_many([network(), network(), network(2)], X, Y, epochs=1, device="cuda")
        alive = [what for what, tensor in copies if tensor() is not None]
    finally:
        gc.enable()
    assert [what for what, _ in copies].count("The data") == 2  # X and Y.
    assert not alive


def test_a_failure_on_the_way_frees_the_memory(monkeypatch):
    from clearprop.gpu.device import Gpu

    made, zeros = [], Gpu.zeros

    def short_of_memory(gpu, shape, dtype, what):
        if what == "The losses":
            raise ValueError(what)
        made.append(weakref.ref(tensor := zeros(gpu, shape, dtype, what)))
        return tensor

    monkeypatch.setattr(Gpu, "zeros", short_of_memory)
    with pytest.raises(ValueError, match="The losses"):
        network().train(X, Y, device="cuda")
    gc.collect()
    assert made
    assert all(tensor() is None for tensor in made)


def test_training_carries_on_across_devices():
    def in_turn(net, device):
        keywords = {"optimizer": cp.Adam(0.05), "epochs": 1, "shuffle": False}
        return [net.train(X, Y, device=each, **keywords) for each in ("cpu", device, "cpu")]

    on_both(in_turn, network(4))


def test_the_inputs_scales_carry_on():
    def twice(net, device):
        keywords = {"epochs": 1, "batch_size": 6, "shuffle": False, "input_scale": True}
        return [net.train(X, Y, device=device, **keywords) for _ in "ab"]

    on_both(twice, network(4))


def test_long_work_is_sliced_without_changing_it(path, monkeypatch):
    monkeypatch.setattr("clearprop.gpu.program.steps_in", lambda *_: 2)
    keywords = {"epochs": 2, "batch_size": 4, "shuffle": False, "l2": 0.1}
    on_both(lambda net, device: [net.train(X, Y, device=device, **keywords)], network())


def test_a_callback_sees_and_edits_the_current_state():
    clocks = []

    def train(net, device):
        def halve(history):
            clocks.append(net.state.memory.clock[0])
            net.weights[0] *= 0.5

        return [net.train(X, Y, epochs=2, shuffle=False, callback=halve, device=device)]

    on_both(train, network())
    assert clocks == [1, 2, 1, 2]


def test_one_divergence_stops_all_and_leaves_finite_weights(path):
    nets = [cp.Network(3, 2, output="identity", seed=0) for _ in "ab"]
    each = [{"optimizer": cp.SGD(0.1), "validation": 0.2}, {"optimizer": cp.SGD(1e30)}]
    with pytest.raises(cp.DivergenceError, match=r"by epoch [23]"):
        cp.train_many(nets, X, Y, each=each, epochs=1000, device="cuda")
    assert all(np.isfinite(net.parameters.buffer).all() for net in nets)


def test_a_gpu_short_of_shared_memory_goes_layer_by_layer(monkeypatch):
    import triton

    def refused():
        raise triton.OutOfResources(2, 1, "shared memory")

    monkeypatch.setattr("clearprop.gpu.launches.many_steps", lambda *_: refused)
    on_both(lambda net, device: [net.train(X, Y, epochs=1, device=device)], network(4))


@pytest.mark.parametrize("kind", ["MLPClassifier", "MLPRegressor"])
def test_the_mlp_gives_scikit_learns_numbers(path, kind):
    keywords = {"batch_size": 7, "max_iter": 2, "alpha": 0.1, "random_state": 0}
    y, weights = (Y if kind == "MLPRegressor" else np.arange(12) % 2), np.arange(12) + 0.5
    theirs = getattr(sklearn.neural_network, kind)(hidden_layer_sizes=4, **keywords)
    ours = getattr(cp, kind)(hidden_layer_sizes=4, device="cuda", **keywords)
    for model in (ours, theirs):
        model.fit(X, y, sample_weight=weights)
    assert_same(ours.loss_curve_, theirs.loss_curve_)
    assert_same(ours.coefs_[0], theirs.coefs_[0])


def test_the_mlp_passes_over_a_batch_without_weight(path):
    keywords = {"hidden_layer_sizes": (), "batch_size": 4, "max_iter": 1, "shuffle": False}
    weights = np.repeat([1.0, 0.0, 2.0], 4)
    models = [cp.MLPRegressor(**keywords, random_state=0, device=at) for at in ("cuda", "cpu")]
    assert_same(*(model.fit(X, Y, weights).coefs_[0] for model in models))
    assert_same(*(model.loss_ for model in models))


def without_a_gpu(code):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "0"}
    command = [sys.executable, "-c", f"import sys, clearprop as cp\n{code}"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_table_model_from_a_gpu_is_the_cpus_and_loads_without_one(tmp_path):
    keywords = {"compact": True, "epochs": 2, "layers": (4,), "precision": "full"}
    models = [cp.TableRegressor(**keywords, device=at).fit(X, Y[:, 0]) for at in ("cuda", "cpu")]
    np.testing.assert_allclose(*(model.predict(X) for model in models), atol=1e-4)
    cp.save(models[0], file := tmp_path / "model.safetensors")
    done = without_a_gpu(
        f"model = cp.load({str(file)!r})\n"
        "print(model.predict([[1, 2, 3]])[0], model.device, 'torch' in sys.modules)"
    )
    value, *rest = done.stdout.split()
    assert (float(value), rest) == (models[0].predict([[1, 2, 3]])[0], ["cpu", "False"])


def test_a_missing_gpu_or_extra_is_named():
    train = "cp.Network(1, 1).train([0], [0], device='cuda')"
    assert "ValueError: device='cuda' cannot be used" in without_a_gpu(train).stderr
    hidden = without_a_gpu(f"sys.modules['triton'] = None\n{train}")
    assert 'pip install ".[gpu]"' in hidden.stderr


def test_too_little_memory_is_named_and_nothing_is_lost(monkeypatch):
    import torch

    def refuse(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch, "zeros", refuse)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**29, 2**30))
    net = network(4)
    with pytest.raises(ValueError, match=r"The data would take .* and 0\.5 GiB is free"):
        net.train(X, Y, device="cuda")
    assert_same(net.parameters.buffer, network(4).parameters.buffer)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"optimizer": cp.RPROP()}, "RPROP does not run on a GPU"),
        ({"optimizer": cp.LBFGS()}, "LBFGS does not run on a GPU"),
        ({"X": scipy.sparse.csr_array(X)}, "Sparse X does not run on a GPU"),
        ({"device": "gpu"}, "device must be 'cpu', 'cuda' or"),
        ({"precision": "half"}, "precision must be one of 'tf32', 'full'"),
    ],
)
def test_what_does_not_run_is_refused_by_name(keywords, message):
    with pytest.raises(ValueError, match=message):
        network().train(**{"X": X, "Y": Y, "device": "cuda"} | keywords)
