"""What `Network` accepts, what it refuses, and how its weights are seen."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import clearprop as cp

X = np.random.default_rng(0).integers(4, size=(30, 4)).astype(np.float32)
LABELS = np.arange(30) % 3


def spoilt(array, value, at=(7, 2)):
    array = np.array(array, float)
    array[at] = value
    return array


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        read_only,
        lambda a: np.frombuffer(bytearray(b"\0" + a.tobytes()), a.dtype, offset=1).reshape(a.shape),
        lambda a: a.repeat(2, axis=0)[::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(object),
        np.ndarray.tolist,
    ],
)
def test_any_form_of_array_gives_the_same_result(form):
    plain, other = cp.Network(4, 5, 3, seed=0), cp.Network(4, 5, 3, seed=0)
    assert (
        other.train(form(X), form(LABELS), epochs=2).loss == plain.train(X, LABELS, epochs=2).loss
    )
    assert np.array_equal(other(form(X)), plain(X))
    assert np.array_equal(other(form(X[3])), plain(X[3]))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"X": X[:, :3]}, r"4 inputs.*\(30, 3\)"),
        ({"X": X[:0], "Y": LABELS[:0]}, "no rows"),
        ({"X": [], "Y": []}, "no rows"),
        ({"X": spoilt(X, np.nan)}, r"X\[7, 2\] is NaN"),
        ({"X": np.ma.masked_equal(X, 3)}, "is NaN"),
        ({"X": spoilt(X, -np.inf)}, r"X\[7, 2\] is infinity"),
        ({"X": spoilt(X, 1e300)}, "too large for float32"),
        ({"X": scipy.sparse.csr_array(spoilt(X, np.nan))}, "is NaN"),
        ({"X": scipy.sparse.csr_array(([1.0], [9], [0] + [1] * 30), (30, 4))}, "damaged"),
        ({"X": X.astype(str)}, "real numbers"),
        ({"X": X * 1j}, "real numbers"),
        ({"X": [[1, 2, 3, 4], [1]]}, "rectangular"),
        ({"Y": LABELS[:-1]}, "X has 30 rows"),
        ({"Y": LABELS + 1}, r"from 0 to 2, but Y\[2\] is 3"),
        ({"Y": LABELS - 1}, r"Y\[0\] is -1"),
        ({"Y": LABELS / 2}, r"Y\[1\] is 0.5"),
        ({"Y": spoilt(LABELS, np.nan, 4)}, r"Y\[4\] is nan"),
        ({"Y": X[:, :2]}, "3 outputs"),
        ({"Y": X[:, :3]}, "targets from 0 to 1"),
        ({"row_weights": -np.ones(30)}, "negative"),
        ({"row_weights": np.zeros(30)}, "all zero"),
        ({"row_weights": np.ones(3)}, r"shape \(30,\)"),
        ({"rows": [30]}, "from 0 to 29"),
        ({"rows": []}, "no rows"),
        ({"validation": (spoilt(X, np.nan), LABELS)}, "In validation"),
        ({"validation": 1.5}, "below 1"),
        ({"validation": np.arange(30)}, "leaves picks no rows"),
        ({"patience": 3}, "needs validation"),
        ({"epochs": 0}, "epochs must"),
        ({"batch_size": 2.5}, "batch_size must"),
        ({"threads": 0}, "threads must"),
        ({"dropout": 1}, "dropout must"),
        ({"dropout": [0.1, 0.1]}, "1 hidden layers"),
        ({"optimizer": "adam"}, r"such as Adam\("),
        ({"optimizer": cp.LBFGS(), "batch_size": 5}, "LBFGS"),
        ({"schedule": "steps"}, "'cosine'"),
        ({"schedule": lambda t: t[:3]}, "for each step"),
        ({"rate_factors": {"weights[2]": 1}}, "A key of rate_factors"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(keywords, message):
    net = cp.Network(4, 5, 3, output="softmax", loss="cross_entropy")
    before = net.parameters.buffer.copy()
    with pytest.raises(ValueError, match=message):
        net.train(**{"X": X, "Y": LABELS} | keywords)
    assert np.array_equal(net.parameters.buffer, before)


@pytest.mark.parametrize("shape", [(1, 4), (30, 4), (30, 37), (70_001, 19)])
def test_one_bad_number_is_found_wherever_it_is(shape):
    net = cp.Network(shape[1], 1)
    for at in [(0, 0), (shape[0] // 2, 2), (shape[0] - 1, shape[1] - 1)]:
        inputs = spoilt(np.zeros(shape), np.inf, at)
        with pytest.raises(ValueError, match=rf"X\[{at[0]}, {at[1]}\] is infinity"):
            net(inputs)
        with pytest.raises(ValueError, match=rf"X\[{at[0]}, {at[1]}\] is infinity"):
            net.train(inputs, np.zeros(shape[0]))
    assert net(np.zeros(shape)).tolist() == [[0.5]] * shape[0]


@pytest.mark.parametrize(
    ("sizes", "keywords", "message"),
    [
        ((3,), {}, "at least two sizes"),
        ((3, 0, 2), {}, "size must be a whole number"),
        ((10**6, 10**6, 2), {}, "GiB of memory"),
        ((3, 4, 2), {"activation": "softmax"}, "activation must be one of"),
        ((3, 4, 2), {"activation": ["relu", "tanh"]}, "1 hidden layers, but 2"),
        ((3, 2), {"loss": "poisson"}, "needs output='exp'"),
        ((3, 1), {"output": "softmax"}, "always 1"),
        ((3, 2), {"dtype": np.float16}, "dtype must be"),
    ],
)
def test_bad_networks_are_refused(sizes, keywords, message):
    with pytest.raises(ValueError, match=message):
        cp.Network(*sizes, **keywords)


def test_weights_are_live_views_even_after_pickling():
    net = pickle.loads(pickle.dumps(cp.Network(2, 1, output="identity")))
    net.weights[0] = [[1, 2]]
    assert net([1, 1]) == 3
    net.weights[0][0, 1] = 5
    net.biases = [[10]]
    assert net([1, 1]) == 16
    with pytest.raises(ValueError, match=r"weights\[0\] must have shape \(1, 2\)"):
        net.weights = [np.ones((2, 1))]


def test_initial_weights():
    scaled, normal = cp.Network(400, 300, seed=0), cp.Network(400, 300, init="normal", seed=0)
    assert scaled.weights[0].std() == pytest.approx(1 / 20, rel=0.02)
    assert normal.weights[0].std() == pytest.approx(1, rel=0.02)
    assert normal.biases[0].std() == pytest.approx(1, rel=0.15)


def test_dump_lists_each_neuron():
    net = cp.Network.from_weights([[[1, -2.5]], [[0.25]]], [[3], [-1]])
    assert net.dump().splitlines() == [
        "layer 0: 2 inputs, 1 sigmoid neurons",
        "  0:    1.00   -2.50   bias    3.00",
        "layer 1: 1 inputs, 1 sigmoid neurons",
        "  0:    0.25   bias   -1.00",
    ]


def test_threads_can_share_a_network_for_prediction():
    net, rng = cp.Network(50, 200, 3, seed=0), np.random.default_rng(0)
    batches = [rng.normal(size=(rows, 50)) for rows in [1, 1, 300, 300, 20] * 40]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(net, batches))
    assert all(np.array_equal(net(x), y) for x, y in zip(batches, together, strict=True))


@pytest.mark.parametrize("threads", [None, 1, 2])
def test_a_strided_row_is_read_in_its_own_layout(threads):
    net, columns = cp.Network(4, 5, 3, seed=0), np.asfortranarray(X)
    assert np.array_equal(net(columns[3], threads), net(X[3]))
    assert np.array_equal(net(columns[3:4], threads), net(X[3:4]))
    assert np.array_equal(net(np.broadcast_to(np.float32(1), 4), threads), net([1, 1, 1, 1]))


@pytest.mark.parametrize(
    "form",
    [lambda m: m.astype(object), lambda m: m.astype(np.uint8), lambda m: np.ma.array(m, mask=~m)],
)
def test_any_form_of_mask_picks_the_same_rows(form):
    mask = np.arange(30) > 11
    losses = [
        cp.Network(4, 3, seed=0).train(X, LABELS, rows=rows, epochs=2).loss
        for rows in (form(mask), np.arange(12, 30))
    ]
    assert losses[0] == losses[1]


def test_labels_may_be_sparse_and_counts_any_integer():
    keywords = {"epochs": np.uint8(100), "batch_size": np.uint8(7), "schedule": "cosine"}
    losses = [
        cp.Network(4, 3, seed=0).train(X, Y, **keywords).loss
        for Y in (LABELS, scipy.sparse.csr_array(np.eye(3)[LABELS]))
    ]
    assert losses[0] == losses[1]


def test_a_copy_of_the_weights_is_a_snapshot():
    net = cp.Network(4, 3, seed=0)
    before, weights, biases = net(X), net.weights.copy(), net.biases.copy()
    net.train(X, LABELS, epochs=1)
    net.weights, net.biases = weights, biases
    assert np.array_equal(net(X), before)
