"""The GPU's kernels against the NumPy version: on a GPU if there is one, or else interpreted."""

import json
import subprocess
import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import oracle
import pytest
import scipy.stats
from oracle import ADAMW, CASES, assert_trains_like_numpy

import clearprop as cp

ON_A_GPU = [case for case in CASES if not isinstance(case[-1], cp.RPROP)]


def classifier(*sizes, activation="tanh", dtype="float64"):
    kinds = {"output": "softmax", "loss": "cross_entropy", "dtype": dtype}
    return cp.Network(*sizes, activation=activation, **kinds, seed=0)


@pytest.mark.parametrize(("hidden", "output", "loss", "optimizer"), ON_A_GPU)
def test_every_formula_matches_numpy(path, hidden, output, loss, optimizer):
    kinds = {"output": output, "loss": loss, "dtype": "float64", "huber_delta": 0.3}
    net = cp.Network(5, 7, 3, activation=hidden, **kinds, seed=0)
    X, Y = oracle.problem(net, 13)
    keywords = {"optimizer": optimizer, "epochs": 1, "batch_size": 7}
    assert_trains_like_numpy(net, X, Y, device="cuda", **keywords)


@pytest.mark.parametrize(
    ("sizes", "rows", "batch_size", "dtype"),
    [
        ((7, 10), 3, 1, "float32"),
        ((1, 1, 2), 5, 4, "float64"),
        ((33, 17, 20, 5), 75, 70, "float32"),
        ((70, 66, 70), 67, 65, "float64"),
    ],
)
def test_shapes_across_tiles_match_numpy_with_every_extra(path, sizes, rows, batch_size, dtype):
    if path == "persistent" and max(sizes) > 64:
        sizes = (20, 17, 41)  # As much as a real GPU's shared memory is sure to hold.
    net = classifier(*sizes, activation="silu", dtype=dtype)
    X, Y = oracle.problem(net, rows, labels=True)
    extras = {
        "row_weights": np.random.default_rng(0).random(rows),
        "rate_factors": {"biases": 0.5, "input_scale": 3},
        "decay_factors": {"biases": 0.2, "weights": 2},
        "reduction": "sum" if rows % 5 else "mean",
    }
    extras |= {"l2": 0.01, "label_smoothing": 0.1, "input_scale": True, "device": "cuda"}
    assert_trains_like_numpy(net, X, Y, optimizer=ADAMW, epochs=1, batch_size=batch_size, **extras)


def test_dropout_is_backpropagation_through_a_fair_mask(path):
    oracle.assert_dropout_is_fair_backpropagation(20, 40, device="cuda")


@pytest.mark.parametrize(("sizes", "rows"), [((32, 64, 64, 4), 64), ((200, 128, 7), 128)])
def test_tf32_is_repeatable_and_near_full_precision(sizes, rows):
    """On a GPU these shapes take the widest tensor instructions, down each path."""
    start, *nets = (classifier(*sizes, dtype="float32") for _ in range(4))
    X, Y = oracle.problem(start, rows, labels=True)
    for net, device in zip(nets, ["cpu", "cuda", "cuda"], strict=True):
        net.train(
            X, Y, optimizer=cp.SGD(1), epochs=1, batch_size=rows, input_scale=True, device=device
        )
    exact, ours, again = (net.parameters.buffer - start.parameters.buffer for net in nets)
    np.testing.assert_array_equal(ours, again)
    np.testing.assert_allclose(ours, exact, atol=0.01 * np.abs(exact).max())


def made_orders(rows, epochs, chosen=None):
    """What the kernel writes for one network."""
    from clearprop.gpu.device import Gpu, fetch
    from clearprop.gpu.kernels.random import make_orders
    from clearprop.gpu.kernels.records import Counts

    gpu = Gpu("cuda")
    orders = gpu.zeros((epochs, rows), np.int32, "")
    chosen = None if chosen is None else gpu.copy_of(chosen.astype(np.int32), "")
    fields = dict.fromkeys(Counts._fields, 0) | {"rows": rows, "ordered_epochs": epochs}
    fields |= {"shuffles": 1, "seed": 2**61 + 5, "orders": orders.data_ptr()}
    fields["chosen"] = 0 if chosen is None else chosen.data_ptr()
    counts = Counts(*(gpu.copy_of(np.array([value]), "") for value in fields.values()))
    make_orders[epochs * -(-rows // 1024), 1](counts, 1024, enable_fp_fusion=True)
    return fetch(orders)


def test_shuffles_are_permutations_that_mix_distant_rows():
    chosen = np.arange(2500) * 3
    orders = made_orders(2500, 2, chosen)
    assert (np.sort(orders) == chosen).all()
    assert np.abs(np.corrcoef([chosen, *orders]) - np.eye(3)).max() < 0.07
    assert abs(np.corrcoef(orders[0, 1:], orders[0, :-1])[0, 1]) < 0.07


def test_each_order_of_three_rows_is_as_likely():
    orders = list(map(tuple, made_orders(3, 48)))
    counts = [orders.count(order) for order in permutations(range(3))]
    assert sum(counts) == 48
    assert scipy.stats.chisquare(counts).pvalue > 0.01


EVERYTHING = {"input_scale": True, "dropout": 0.1, "l2": 0.1, "reduction": "batch_mean"}


def compiled(capability, *cases):
    script = Path(__file__).parents[1] / "gpu_compiler.py"
    command = [sys.executable, script, str(capability), *map(json.dumps, cases)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_small_network_compiles_to_one_kernel_for_an_h100():
    small = {"sizes": [32, 64, 64, 4], "batch_size": 64}
    mixed = {"sizes": [9, 16, 16, 2], "network": {"activation": ["mish", "tanh"]}, "weighted": True}
    kernels = compiled(90, small, mixed | EVERYTHING | {"precision": "full", "batch_size": 16})
    assert [each["kernel"] for each in kernels] == ["train", "make_orders"] * 2
    assert [each["tf32"] for each in kernels[::2]] == [True, False]
    assert kernels[0]["spilled"] < 800  # Bytes a thread. Beyond that they overflow the L1 cache.


def test_scaled_inputs_compile_without_a_race_on_an_h100():
    kernels = compiled(90, {"sizes": [200, 256, 7], "batch_size": 256, "input_scale": True})
    assert kernels[0]["tf32"]
    assert not any(each["racy"] for each in kernels)


def test_a_wide_network_compiles_within_the_least_shared_memory():
    kinds = {"activation": "selu", "output": "exp", "loss": "poisson", "dtype": "float64"}
    odd = {"sizes": [130, 200, 3000], "network": kinds, "labels": False, "weighted": True}
    plain = {"sizes": [54, 256, 7], "optimizer": "SGD", "validation": 0.1}
    kernels = compiled(86, *({"batch_size": 300} | each for each in (odd | EVERYTHING, plain)))
    assert {each["kernel"] for each in kernels} > {"forward", "judge", "backward", "learn"}
    assert max(each["shared"] for each in kernels) <= 99 * 1024
