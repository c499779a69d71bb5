"""The NumPy version against finite differences and textbook definitions."""

import numpy as np
import oracle
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

import clearprop as cp
from clearprop.core.activations import ACTIVATIONS, HIDDEN
from clearprop.core.backprop import backpropagate

DEFINITIONS = {
    "identity": lambda z: z,
    "sigmoid": scipy.special.expit,
    "tanh": np.tanh,
    "relu": lambda z: z * (z > 0),
    "leaky_relu": lambda z: np.where(z > 0, z, z / 100),
    "selu": lambda z: 1.0507009873554805 * np.where(z > 0, z, 1.6732632423543772 * np.expm1(z)),
    "silu": lambda z: z * scipy.special.expit(z),
    "mish": lambda z: z * np.tanh(np.logaddexp(0, z)),
}
PAIRS = [
    *((out, loss) for out in ACTIVATIONS for loss in ("squared_error", "absolute_error", "huber")),
    *[("softmax", "cross_entropy"), ("sigmoid", "cross_entropy"), ("exp", "poisson")],
]


@pytest.mark.parametrize("name", HIDDEN)
def test_activations_match_their_definitions(name):
    z = np.linspace(-700, 700, 14_001)
    np.testing.assert_allclose(HIDDEN[name].value(z=z), DEFINITIONS[name](z), 1e-13, 1e-15)
    extreme = np.array([-1e300, 1e300])
    slope = HIDDEN[name].slope(z=extreme, a=HIDDEN[name].value(z=extreme))
    assert (np.abs(slope) < 1.1).all()


@pytest.mark.parametrize(
    ("output", "loss", "definition"),
    [
        ("identity", "squared_error", lambda z, t: (z - t) ** 2 / 2),
        ("identity", "absolute_error", lambda z, t: abs(z - t)),
        ("identity", "huber", lambda z, t: scipy.special.huber(0.7, z - t)),
        ("exp", "poisson", lambda z, t: scipy.special.kl_div(t, np.exp(z))),
        ("softmax", "cross_entropy", lambda z, t: -t * scipy.special.log_softmax(z, axis=1)),
        (
            "sigmoid",
            "cross_entropy",
            lambda z, t: t * np.logaddexp(0, -z) + (1 - t) * np.logaddexp(0, z),
        ),
    ],
)
def test_losses_match_their_definitions(output, loss, definition):
    kinds = {"output": output, "loss": loss, "huber_delta": 0.7, "dtype": "float64"}
    net = cp.Network.from_weights([np.eye(3)], [np.zeros(3)], **kinds)
    z, t = oracle.problem(net, 50)
    assert backpropagate(net.parameters, z, t).loss == pytest.approx(definition(z, t).sum())


@pytest.mark.parametrize(("output", "loss"), PAIRS)
@settings(max_examples=10)
@given(
    hidden=st.lists(st.sampled_from(list(HIDDEN)), max_size=3),
    width=st.sampled_from([1, 15, 17]),
    rows=st.sampled_from([1, 5]),
)
def test_gradients_match_finite_differences(output, loss, hidden, width, rows):
    sizes, rng = (3, *[width] * len(hidden), 2), np.random.default_rng(0)
    net = cp.Network(*sizes, activation=hidden, output=output, loss=loss, dtype="float64", seed=0)
    net.biases = [rng.normal(size=size) / 4 for size in sizes[1:]]  # Away from ReLU's kink.
    X, Y = oracle.problem(net, rows)
    masks = [2.0 * rng.integers(2, size=(rows, width)) for _ in hidden]
    arguments = net.parameters, X, Y, rng.random(rows), masks
    found = backpropagate(*arguments)
    gradients = [found.dx, *(each.dw for each in found.layers), *(each.db for each in found.layers)]
    for values, gradient in zip([X, *net.weights, *net.biases], gradients, strict=True):
        nudge = 1e-6 * rng.normal(size=values.shape)
        values += nudge
        above = backpropagate(*arguments).loss
        values -= 2 * nudge
        below = backpropagate(*arguments).loss
        values += nudge
        assert (gradient * nudge).sum() == pytest.approx((above - below) / 2, rel=1e-5, abs=1e-13)
