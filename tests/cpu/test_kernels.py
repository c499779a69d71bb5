"""The tuned path against the NumPy version."""

import numpy as np
import oracle
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import ADAMW, CASES, assert_trains_like_numpy

import clearprop as cp
from clearprop.core.activations import ACTIVATIONS, HIDDEN
from clearprop.core.backprop import forward
from clearprop.core.losses import LOSSES
from clearprop.core.optimizers import RULES

# Every case on every width, and every width in both precisions.
TARGETS = [("avx512", "float64"), ("avx512", "float32"), ("avx2", "float32"), ("neon", "float64")]
MATRIX = [(*target, *case) for target in TARGETS for case in CASES] + [
    (*target, *CASES[0])
    for target in [("avx2", "float64"), ("neon", "float32"), ("sse", "float32")]
]
AWKWARD = st.sampled_from([1, 2, 3, 7, 15, 16, 17, 33, 41, 70, 130])


def test_the_cases_cover_every_formula():
    hidden, outputs, losses, optimizers = map(set, zip(*CASES, strict=True))
    assert hidden == set(HIDDEN)
    assert hidden | outputs == set(ACTIVATIONS)
    assert losses == set(LOSSES)
    assert {optimizer.update.rule for optimizer in optimizers} == set(RULES)


@pytest.mark.parametrize(("simd", "dtype", "activation", "output", "loss", "optimizer"), MATRIX)
@settings(max_examples=15)
@given(
    sizes=st.lists(AWKWARD, min_size=2, max_size=4),
    rows=AWKWARD,
    batch_size=AWKWARD,
    weighted=st.booleans(),
    labels=st.booleans(),
)
def test_training_and_prediction_match_numpy(
    simd, dtype, activation, output, loss, optimizer, sizes, rows, batch_size, weighted, labels
):
    sizes[-1] += output == "softmax"
    kinds = {"activation": activation, "output": output, "loss": loss, "huber_delta": 0.3}
    net = cp.Network(*sizes, **kinds, dtype=dtype, seed=rows)
    X, Y = oracle.problem(net, min(rows, 5 * batch_size + 2), labels=labels)
    weights = np.random.default_rng(1).random(len(X)) + 0.5 if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLEARPROP_SIMD", simd)
        expected = forward(oracle.in_float64(net.parameters), X)[1][-1]
        tolerance = 1e-12 if dtype == "float64" else 1e-5
        np.testing.assert_allclose(net(X), expected, rtol=tolerance, atol=tolerance)
        np.testing.assert_allclose(net(X[0]), expected[0], rtol=tolerance, atol=tolerance)
        keywords = {"epochs": 2, "batch_size": batch_size, "row_weights": weights}
        assert_trains_like_numpy(net, X, Y, optimizer=optimizer, **keywords)


@pytest.mark.parametrize(("simd", "dtype"), TARGETS)
@pytest.mark.parametrize(("activation", "outputs"), [("sigmoid", 1), ("mish", 2)])
def test_a_narrow_output_layer_matches_numpy(simd, dtype, activation, outputs, monkeypatch):
    monkeypatch.setenv("CLEARPROP_SIMD", simd)
    net = cp.Network(30, 107, outputs, activation=activation, dtype=dtype, seed=0)
    X, Y = oracle.problem(net, 700)
    assert_trains_like_numpy(net, X, Y, optimizer=cp.SGD(0.5), epochs=1, batch_size=500)


@pytest.mark.parametrize(("simd", "dtype"), TARGETS)
def test_layers_that_are_taken_in_bands_and_copied_blocks_match_numpy(simd, dtype, monkeypatch):
    monkeypatch.setenv("CLEARPROP_SIMD", simd)
    net = cp.Network(1030, 531, 523, 3, activation="relu", dtype=dtype, seed=0)
    X, Y = oracle.problem(net, 301)
    assert_trains_like_numpy(net, X, Y, optimizer=cp.SGD(0.05), epochs=1, batch_size=301)


def classifier(*sizes, seed=0):
    kinds = {"activation": "relu", "output": "softmax", "loss": "cross_entropy"}
    return cp.Network(*sizes, **kinds, dtype="float64", seed=seed)


# (sizes, rows, batch): between them, every way in which a batch's work is divided.
DIVISIONS = [
    ((20, 100, 3), 450, 200),
    ((20, 100, 2), 401, 200),
    ((9, 17, 5), 5000, 5000),
    ((9, 70, 17, 2), 1500, 1500),
    ((300, 200, 130, 4), 150, 64),
    ((700, 520, 60), 1300, 1200),
    ((260, 390, 270, 10), 5, 1),
    ((300, 150, 4), 9, 1),
    ((200, 9), 9, 1),
    ((30, 300, 300, 3), 5, 1),
    ((260, 390, 270, 10), 11, 4),
    ((2500, 70), 90, 40),
    ((40, 30, 30, 30, 2), 100, 33),
]
EXTRAS = [
    {},
    {"sparse": True, "reduction": "sum"},
    {"l2": 0.1, "label_smoothing": 0.2, "rate_factors": {"biases": 0.5}},
    {"l2": 0.1, "input_scale": True, "rate_factors": {"input_scale": 3}},
    {"l2": 0.1, "decay_factors": {"biases": 2, "weights": 0.5}},
]


@pytest.mark.parametrize("extras", EXTRAS, ids=str)
@pytest.mark.parametrize(("sizes", "rows", "batch_size"), DIVISIONS)
def test_every_division_of_work_matches_numpy(sizes, rows, batch_size, extras):
    net = classifier(*sizes)
    X, Y = oracle.problem(net, rows, labels=True)
    X[np.abs(X) < 1] = 0
    keywords = {"optimizer": ADAMW, "epochs": 2, "batch_size": batch_size}
    assert_trains_like_numpy(net, X, Y, **keywords, **extras)
    expected = forward(net.parameters, X)[1][-1]
    for inputs in (X, scipy.sparse.csr_array(X)):
        np.testing.assert_allclose(net(inputs), expected, atol=1e-12)


@pytest.mark.parametrize(("sizes", "rows", "batch_size"), DIVISIONS)
def test_any_number_of_threads_gives_the_same_bits(sizes, rows, batch_size):
    results = []
    for threads in (1, 2, 3, 7):
        net = classifier(*sizes)
        X, Y = oracle.problem(net, rows, labels=True)
        keywords = {"l2": 0.01, "dropout": 0.2 * (len(sizes) > 2), "validation": 0.2}
        history = net.train(X, Y, epochs=2, batch_size=batch_size, threads=threads, **keywords)
        numbers = history.loss, history.penalty, history.validation_loss
        results.append((net.parameters.buffer.tobytes(), numbers, net(X, threads).tobytes()))
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize(("rows", "width"), [(1, 400), (40, 40), (150, 150), (300, 300)])
def test_dropout_is_backpropagation_through_a_fair_mask(rows, width):
    oracle.assert_dropout_is_fair_backpropagation(rows, width)


@settings(max_examples=40)
@given(
    sizes=st.lists(st.integers(1, 420), min_size=2, max_size=4),
    rows=st.integers(1, 700),
    batch_size=st.sampled_from([1, 3, 9, 24, 50, 100, 300, 600]),
    extras=st.sampled_from(EXTRAS),
)
def test_any_shape_matches_numpy(sizes, rows, batch_size, extras):
    net = classifier(*sizes[:-1], sizes[-1] // 7 + 2)
    X, Y = oracle.problem(net, min(rows, 3 * batch_size + 1), labels=True)
    assert_trains_like_numpy(net, X, Y, optimizer=ADAMW, epochs=1, batch_size=batch_size, **extras)
    np.testing.assert_allclose(net(X), forward(net.parameters, X)[1][-1], atol=1e-12)


def through(output, x):
    return cp.Network.from_weights([[[1]]], [[0]], output=output, dtype=x.dtype)(x[:, None])[:, 0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_vector_functions_hold_over_the_whole_range(dtype):
    info = np.finfo(dtype)
    low, high = np.log(info.tiny) + 0.5, np.log(info.max) - 1e-4
    x = np.linspace(low, high, 200_001).astype(dtype)
    np.testing.assert_allclose(through("exp", x), np.exp(x.astype(float)), rtol=3 * info.eps)
    beyond = np.array([-info.max, 2 * low, high + 0.01, info.max], dtype)
    assert through("exp", beyond).tolist() == [0, 0, np.inf, np.inf]

    sizes = np.geomspace(info.tiny * 1e3, info.max / 4, 20_001)
    x = np.concatenate([-sizes, sizes, np.linspace(-10, 10, 20_001)]).astype(dtype)
    np.testing.assert_allclose(through("tanh", x), np.tanh(x.astype(float)), rtol=8 * info.eps)

    # The Poisson loss at z = 0 is t log t − t + 1, which shows the logarithm.
    net = cp.Network.from_weights([[[0]]], [[0]], output="exp", loss="poisson", dtype=dtype)
    for t in np.geomspace(1e-30, 1e30, 61).astype(dtype).tolist():
        [loss] = net.train([[0]], [[t]], epochs=1, schedule=lambda _: 0).loss
        assert loss == pytest.approx(t * np.log(t) - t + 1, rel=4 * float(info.eps), abs=1e-7)
