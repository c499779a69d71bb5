"""The published figures of the two founding examples, on the tuned path."""

import json

import numpy as np
import pytest

import clearprop as cp


@pytest.fixture
def pixel_digits(shared):
    table = np.loadtxt(shared / "seeds/pixel_digits.csv", delimiter=",", skiprows=1)
    start = json.loads((shared / "seeds/pixel_digits_weights.json").read_text())
    weights, biases = ([start[f"{kind}_hidden"], start[f"{kind}_output"]] for kind in "wb")
    return (
        cp.Network.from_weights(weights, biases, dtype="float64"),
        table[:, 1:13],
        table[:, 13:15],
    )


WHOLE_BATCH = {"optimizer": cp.SGD(0.2), "batch_size": 64, "reduction": "sum"}


def test_all_51_pixel_digit_costs(shared, pixel_digits):
    net, X, Y = pixel_digits
    costs = np.loadtxt(shared / "seeds/pixel_digits_costs.csv", delimiter=",", skiprows=1)[:, 1]
    assert len(costs) == 51
    np.testing.assert_allclose(net.train(X, Y, epochs=51, **WHOLE_BATCH).loss, costs, 0, 1e-6)


def test_pixel_digits_are_all_right_after_49_updates(pixel_digits):
    net, X, Y = pixel_digits
    net.train(X, Y, epochs=49, **WHOLE_BATCH)
    assert ((net(X) - Y) ** 2).sum() / 2 == pytest.approx(0.245320, abs=1e-6)
    assert (net(X).argmax(axis=1) == Y.argmax(axis=1)).all()


def test_seven_segment_errors(shared):
    article = json.loads((shared / "seeds/seven_segment.json").read_text())
    X, Y = np.array(article["inputs"]), np.array(article["targets"])
    before, after = (
        cp.Network.from_weights([article[f"weights_{at}"]], [article[f"biases_{at}"]], dtype=float)
        for at in ("before", "after")
    )
    assert abs(before(X) - Y).sum() == pytest.approx(51.209, abs=5e-4)
    assert abs(after(X) - Y).sum() == pytest.approx(0.4029, abs=5e-5)

    weights, biases = before.weights[0].copy(), before.biases[0].copy()
    for x, t in [*zip(X, Y, strict=True)] * 3:
        a = 1 / (1 + np.exp(-weights @ x - biases))
        delta = (a - t) * a * (1 - a)
        weights, biases = weights - 10 * np.outer(delta, x), biases - 10 * delta
    keywords = {"optimizer": cp.SGD(10), "batch_size": 1, "shuffle": False}
    before.train(X, Y, epochs=3, **keywords)
    np.testing.assert_allclose(before.weights[0], weights, atol=1e-9)
    before.train(X, Y, epochs=997, **keywords)
    assert abs(before(X) - Y).sum() < 0.5
