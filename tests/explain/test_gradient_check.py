"""Backpropagation as a learner writes it, with each of the usual slips."""

import re

import numpy as np
import pytest
from oracle import problem

import clearprop as cp


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def by_hand(net, X, Y, factor=1, slip=None, early_rate=0):
    zs, activations = [X], [X.astype(float)]
    for weights, biases in zip(net.weights, net.biases, strict=True):
        zs.append(activations[-1] @ weights.T + biases)
        activations.append(sigmoid(zs[-1]))
    a = activations.pop()
    delta, dw, db = factor * (a - Y) * a * (1 - a) / len(X), [], []
    for weights, z, a in zip(net.weights[::-1], zs[-2::-1], activations[::-1], strict=True):
        dw, db = [delta.T @ (z if slip == "z as input" else a), *dw], [delta.sum(axis=0), *db]
        if slip == "transposed_weights" and len(weights) == len(weights.T):
            weights = weights.T
        a = {"a_for_z": sigmoid(a), "z_for_a": z}.get(slip, a)
        delta = delta @ (weights - early_rate * dw[0]) * (1 if slip == "no_slope" else a * (1 - a))
    return dw, db


@pytest.fixture(params=["float32", "float64"])
def case(request):
    net = cp.Network(3, 4, 4, 2, dtype=request.param, init="normal", seed=0)
    X, Y = problem(net, 7)
    return net.trace(X, Y), lambda **slips: by_hand(net, X, Y, **slips)


def test_right_gradients_pass(case):
    trace, gradients = case
    dw, db = gradients()
    assert trace.check(dw)
    assert trace.check(dw, [each[:, None] for each in db])


@pytest.mark.parametrize(
    ("factor", "slips"),
    [
        (-1, ("sign",)),
        (2, ("factor_of_2",)),
        (7, ("sum_for_mean",)),
        (-14, ("sum_for_mean", "factor_of_2", "sign")),
        (1.01, ()),
        (np.nan, ()),
    ],
)
def test_slips_of_scale_are_named(case, factor, slips):
    trace, gradients = case
    found = trace.check(*gradients(factor=factor))
    assert not found
    assert (found.layer, found.neuron, found.slips) == (2, 0, slips)


@pytest.mark.parametrize("layer", [0, 1], ids=["oblong", "square"])
def test_a_transposed_matrix_is_named(case, layer):
    trace, gradients = case
    dw, db = gradients()
    dw[layer] = dw[layer].T
    found = trace.check(dw, db)
    assert (found.layer, found.slips) == (layer, ("transposed",))


@pytest.mark.parametrize(
    ("slip", "layer"), [("no_slope", 1), ("a_for_z", 1), ("z_for_a", 1), ("transposed_weights", 0)]
)
def test_a_slip_on_the_way_back_is_found_in_the_layer_where_it_starts(case, slip, layer):
    trace, gradients = case
    found = trace.check(*gradients(slip=slip))
    assert (found.layer, found.slips) == (layer, (slip,))


def test_z_as_a_layers_input_is_named(case):
    trace, gradients = case
    found = trace.check(*gradients(slip="z as input"))
    assert (found.layer, found.slips) == (2, ("z_for_a",))


@pytest.mark.parametrize("rate", [0.02, 0.3, 10])
def test_weights_that_were_updated_too_early_are_named(case, rate):
    trace, gradients = case
    found = trace.check(*gradients(early_rate=rate))
    assert (found.layer, found.slips) == (1, ("updated_weights",))
    yours, right = re.search(r"you have (\S+), and it is (\S+)\. ", str(found)).groups()
    assert yours != right


def test_an_unusual_slip_in_a_hidden_layer_gets_no_usual_name(case):
    trace, gradients = case
    dw, _ = gradients()
    assert trace.check([dw[0], 0.9 * dw[1], dw[2]]).slips == ()


def test_matrices_by_input_and_neuron_hide_no_slip(case):
    trace, gradients = case
    right, wrong = ([each.T for each in gradients(slip=slip)[0]] for slip in (None, "no_slope"))
    assert trace.check(right).slips == ("transposed",)
    assert "otherwise the gradients agree" in str(trace.check(right))
    assert (trace.check(wrong).layer, trace.check(wrong).slips) == (1, ("no_slope",))
    with pytest.raises(ValueError, match="Reverse it"):
        trace.check(gradients()[0][::-1])


def test_one_wrong_number_is_located(case):
    trace, gradients = case
    dw, db = gradients()
    db[0][2] *= 1.05
    assert "layer 0, neuron 2: for the bias" in str(trace.check(dw, db))
    assert "shape (1, 3), not (4, 3)" in str(trace.check([dw[0][:1], *dw[1:]]))
    with pytest.raises(ValueError, match="each of 3 layers"):
        trace.check(dw[1:])


def test_the_rounding_of_a_saturated_float32_network_is_no_slip():
    net = cp.Network.from_weights([[[5.0, 4.0]]], [[1.0]])
    X, Y = np.ones((1, 2)), np.ones((1, 1))
    assert net.trace(X, Y).check(*by_hand(net, X, Y))
    assert net.trace(X, Y).check(*by_hand(net, X, Y, factor=2)).slips == ("factor_of_2",)


def test_a_mean_for_a_sum_is_named():
    net = cp.Network(3, 2, seed=0)
    X, Y = problem(net, 5)
    assert net.trace(X, Y, reduction="sum").check(*by_hand(net, X, Y)).slips == ("mean_for_sum",)
