"""Training in plain NumPy and float64, on top of the readable backpropagation."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import clearprop as cp
from clearprop.core.backprop import backpropagate
from clearprop.core.parameters import Parameters

# A large epsilon keeps Adam from amplifying rounding errors in gradients that are nearly zero.
ADAM, ADAMW = cp.Adam(0.01, epsilon=1e-3), cp.AdamW(0.01, 0.8, 0.9, 1e-3, decay=0.5)
CASES = [
    ("relu", "softmax", "cross_entropy", ADAM),
    ("sigmoid", "sigmoid", "squared_error", cp.SGD(0.05)),
    ("tanh", "sigmoid", "cross_entropy", cp.SGD(0.01, momentum=0.9)),
    ("leaky_relu", "identity", "absolute_error", cp.SGD(0.01, momentum=0.5, nesterov=True)),
    ("selu", "tanh", "huber", ADAMW),
    ("silu", "exp", "poisson", ADAM),
    ("mish", "softmax", "squared_error", cp.SGD(0.05)),
    ("identity", "identity", "squared_error", cp.RPROP(0.001)),
]


def in_float64(parameters):
    architecture = replace(parameters.architecture, dtype="float64")
    return Parameters.of(architecture, parameters.weights, parameters.biases)


def problem(net, rows, seed=0, labels=False):
    """Random inputs, and targets that suit the network's loss."""
    rng, outputs = np.random.default_rng(seed), net.sizes[-1]
    X = rng.normal(size=(rows, net.sizes[0])).astype(net.architecture.dtype)
    if labels and outputs > 1:
        return X, rng.integers(outputs, size=rows)
    if net.architecture.loss == "poisson":
        return X, rng.poisson(1.0, (rows, outputs)).astype(X.dtype)
    return X, rng.random((rows, outputs)).astype(X.dtype)


def textbook_update(optimizer, w, g, memory, t, rate, decay):
    """Each optimiser as its paper gives it, written apart from the package's formulas."""
    m, v = memory.get("m", 0 * w), memory.get("v", 0 * w)
    if isinstance(optimizer, cp.SGD):
        memory["m"] = m = optimizer.momentum * m - rate * g
        return w + (optimizer.momentum * m - rate * g if optimizer.nesterov else m)
    if isinstance(optimizer, cp.Adam):
        b1, b2 = optimizer.beta1, optimizer.beta2
        memory["m"], memory["v"] = m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g**2
        w = w - rate * decay * getattr(optimizer, "decay", 0) * w
        return w - rate * np.sqrt(1 - b2**t) / (1 - b1**t) * m / (np.sqrt(v) + optimizer.epsilon)
    size = memory.get("v", rate) * np.select([m * g > 0, m * g < 0], [1.2, 0.5], 1)
    memory["m"], memory["v"] = np.where(m * g < 0, 0, g), size
    return w - np.sign(memory["m"]) * size


def train(
    net,
    X,
    Y,
    optimizer,
    epochs,
    batch_size,
    reduction="mean",
    row_weights=None,
    l2=0.0,
    label_smoothing=0.0,
    input_scale=False,
    rate_factors=None,
    decay_factors=None,
):
    """What `net.train(..., shuffle=False)` should give: (parameters, losses, penalties)."""
    parameters, depth = in_float64(net.parameters), len(net.weights)
    X, outputs = np.asarray(X, float), net.sizes[-1]
    Y = np.eye(outputs)[Y] if Y.ndim == 1 else Y.astype(float)
    spread = outputs if net.architecture.output == "softmax" else 2
    Y = Y * (1 - label_smoothing) + label_smoothing / spread
    weights = np.ones(len(X)) if row_weights is None else row_weights
    rates, decays = rate_factors or {}, {"biases": 0, **(decay_factors or {})}

    kinds = ["weights"] * depth + ["biases"] * depth + ["input_scale"] * input_scale
    values = [each.copy() for each in (*parameters.weights, *parameters.biases)]
    values += [np.ones(X.shape[1])] * input_scale
    memories, t = [{} for _ in values], 0
    losses, penalties = np.zeros(epochs), np.zeros(epochs)
    for epoch in range(epochs):
        for start in range(0, len(X), batch_size):
            batch, t = slice(start, start + batch_size), t + 1
            parameters.weights[:], parameters.biases[:] = values[:depth], values[depth : 2 * depth]
            scale = values[-1] if input_scale else 1
            found = backpropagate(parameters, X[batch] * scale, Y[batch], weights[batch])
            gradients = [each.dw for each in found.layers] + [each.db for each in found.layers]
            gradients += [(found.dx * X[batch]).sum(axis=0)] * input_scale
            divisor = len(X[batch]) * weights.mean() if reduction == "mean" else 1
            losses[epoch] += found.loss
            for i, kind in enumerate(kinds):
                rate, decay = optimizer.rate * rates.get(kind, 1), decays.get(kind, 1)
                penalties[epoch] += divisor * l2 * decay / 2 * (values[i] ** 2).sum()
                g = gradients[i] / divisor + l2 * decay * values[i]
                values[i] = textbook_update(optimizer, values[i], g, memories[i], t, rate, decay)
    if input_scale:
        values[0] = values[0] * values[-1]
    parameters.weights[:], parameters.biases[:] = values[:depth], values[depth : 2 * depth]
    total = weights.sum() if reduction == "mean" else 1
    return parameters, losses / total, penalties / total


def assert_trains_like_numpy(net, X, Y, sparse=False, device="cpu", **keywords):
    tolerance = 1e-10 if net.architecture.dtype == "float64" else 1e-4
    expected, losses, penalties = train(net, X, Y, **keywords)
    X = scipy.sparse.csr_array(X) if sparse else X
    history = net.train(X, Y, shuffle=False, device=device, precision="full", **keywords)
    for ours, theirs in zip(
        [*net.weights, *net.biases, history.loss, history.penalty],
        [*expected.weights, *expected.biases, losses, penalties],
        strict=True,
    ):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance / 10)
    padding = net.parameters.buffer.copy()
    for views in net.parameters.views(padding):
        views[:] = [0 * view for view in views]
    assert not padding.any()


def assert_dropout_is_fair_backpropagation(rows, width, device="cpu"):
    """With one-hot inputs and targets, row r alone moves input r's weights: that shows its mask."""
    net = cp.Network(rows, width, 1, activation="tanh", output="identity", dtype="float64", seed=0)
    before, X, Y = in_float64(net.parameters), np.eye(rows), np.full((rows, 1), 5.0)
    keywords = {"optimizer": cp.SGD(1e-3), "epochs": 1, "batch_size": rows, "reduction": "sum"}
    net.train(X, Y, dropout=0.3, device=device, **keywords)
    kept = (net.weights[0] != before.weights[0]).T
    assert kept.mean() == pytest.approx(0.7, abs=2 / np.sqrt(kept.size))
    assert len(np.unique(kept, axis=0)) == rows
    expected = backpropagate(before, X, Y, masks=[kept / 0.7])
    for old, new, layer in zip(before.weights, net.weights, expected.layers, strict=True):
        np.testing.assert_allclose(new, old - 1e-3 * layer.dw, atol=1e-12)

    middle = net.weights[0].copy()
    net.train(X, Y, dropout=0.3, device=device, **keywords)
    agreement = (kept == (net.weights[0] != middle).T).mean()
    assert agreement == pytest.approx(0.7**2 + 0.3**2, abs=2 / np.sqrt(kept.size))
