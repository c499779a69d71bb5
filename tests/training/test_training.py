"""The training loop: stopping, schedules, carrying on, and many networks at once."""

import copy
import math
import pickle
import tracemalloc

import numpy as np
import oracle
import pytest

import clearprop as cp
from clearprop.cli.examples import seven_segment
from clearprop.core.backprop import backpropagate


def regressor(*sizes, seed=0):
    sizes = sizes or (5, 16, 2)
    return cp.Network(*sizes, activation="tanh", output="identity", dtype="float64", seed=seed)


def mean_loss(net, X, Y):
    return ((net(X) - Y) ** 2).sum() / 2 / len(X)


def same(one, other):
    return np.array_equal(one.parameters.buffer, other.parameters.buffer)


X, Y = oracle.problem(regressor(), 100)


def test_defaults_learn_the_seven_segment_table_from_every_seed():
    segments, digits = seven_segment()
    for seed in range(200):
        net = cp.Network(7, 10, seed=seed)
        net.train(segments, digits)
        assert abs(net(segments) - digits).max() < 0.2


@pytest.mark.parametrize(
    "keywords",
    [
        {"optimizer": cp.SGD(5), "batch_size": 1},
        {"optimizer": cp.RPROP()},
        {"optimizer": cp.LBFGS()},
        {"dropout": 0.3},
    ],
    ids=str,
)
def test_until_returns_a_network_that_meets_the_bound(keywords):
    segments, digits = seven_segment()
    for seed in range(5):
        net = cp.Network(7, 20, 10, dtype="float64", seed=seed)
        history = net.train(segments, digits, until=0.16, **keywords)
        assert history.stopped == "until"
        assert 0.02 < mean_loss(net, segments, digits) <= 0.16


def test_an_unreachable_bound_ends_and_says_so():
    assert cp.Network(1, 1).train([0, 0], [0, 1], until=0.01).stopped == "epochs"


def test_patience_goes_back_to_the_best_epoch():
    net, validation = regressor(), oracle.problem(regressor(), 40, seed=1)
    history = net.train(X, Y, validation=validation, patience=7)
    assert history.stopped == "patience"
    assert history.best_epoch == np.argmin(history.validation_loss) == history.epochs - 8
    assert mean_loss(net, *validation) == pytest.approx(min(history.validation_loss))


def test_held_out_rows_play_no_part_in_training():
    by_numbers, by_arrays = regressor(), regressor()
    first = by_numbers.train(X, Y, epochs=3, validation=np.arange(80, 100))
    second = by_arrays.train(X[:80], Y[:80], epochs=3, validation=(X[80:], Y[80:]))
    assert same(by_numbers, by_arrays)
    assert first.validation_loss == second.validation_loss


def test_a_callback_sees_each_epoch_and_may_stop():
    seen = []
    history = regressor().train(X, Y, callback=lambda h: seen.append(h.loss[-1]) or h.epochs == 4)
    assert (history.stopped, history.loss) == ("callback", seen)
    assert len(seen) == 4


def test_a_time_limit_stops_training():
    assert regressor().train(X, Y, epochs=10**9, time_limit=0).stopped == "time_limit"


def test_a_schedule_sets_each_steps_rate():
    net, by_hand = regressor(), regressor()
    net.train(
        X, Y, optimizer=cp.SGD(0.1), epochs=2, batch_size=50, shuffle=False, schedule="cosine"
    )
    for step in range(4):
        rate, rows = 0.05 * (1 + math.cos(math.pi * step / 4)), np.arange(50) + step % 2 * 50
        by_hand.train(X[rows], Y[rows], optimizer=cp.SGD(rate), epochs=1, batch_size=50)
    np.testing.assert_allclose(net.parameters.buffer, by_hand.parameters.buffer, atol=1e-14)


def test_a_layers_own_rate_factor_comes_first():
    net, start = regressor(), regressor()
    net.train(X, Y, epochs=1, rate_factors={"weights": 0, "weights[1]": 1})
    assert np.array_equal(net.weights[0], start.weights[0])
    assert (net.weights[1] != start.weights[1]).all()


def test_row_weights_count_like_repeated_rows():
    counts, weighted, repeated = np.arange(100) % 3, regressor(), regressor()
    keywords = {"optimizer": cp.SGD(0.1), "epochs": 5, "batch_size": 1000}
    first = weighted.train(X, Y, row_weights=counts, **keywords)
    second = repeated.train(X.repeat(counts, 0), Y.repeat(counts, 0), **keywords)
    np.testing.assert_allclose(first.loss, second.loss)
    np.testing.assert_allclose(weighted.parameters.buffer, repeated.parameters.buffer, atol=1e-14)


def test_shuffling_meets_every_row_once_an_epoch_in_every_order():
    from clearprop.core.device import Epochs
    from clearprop.cpu.trainer import orders_for

    orders = orders_for(np.array([3, 5, 8, 9], np.int32), Epochs(range(24_000), 0), "float64")
    assert (np.sort(orders) == [3, 5, 8, 9]).all()
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert abs(counts - 1000).max() < 130


@pytest.mark.parametrize(
    "clone", [lambda net: net, copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))]
)
def test_short_runs_add_up_to_a_long_one(clone):
    whole, parts = regressor(), regressor()
    whole.train(X, Y, epochs=6, dropout=0.1)
    for _ in range(3):
        parts.train(X, Y, epochs=2, dropout=0.1)
        parts = clone(parts)
    assert same(whole, parts)
    assert np.array_equal(whole(X), parts(X))


def test_lbfgs_finds_the_ridge_solution():
    net = regressor(5, 2)
    history = net.train(X, Y, optimizer=cp.LBFGS(1e-10), l2=0.3)
    centred = X - X.mean(axis=0)
    ridge = np.linalg.solve(centred.T @ centred / 100 + 0.3 * np.eye(5), centred.T @ Y / 100)
    assert history.stopped == "converged"
    np.testing.assert_allclose(net.weights[0], ridge.T, atol=1e-4)
    assert history.loss[-1] == pytest.approx(backpropagate(net.parameters, X, Y).loss / 100)


def test_train_many_gives_each_network_what_train_would():
    each = [{"rows": np.arange(10 * i, 100), "optimizer": cp.Adam(0.01 * i)} for i in range(1, 6)]
    networks = [regressor(5, 8 * i, 2, seed=i) for i in range(1, 6)]
    alone, keywords = copy.deepcopy(networks), {"validation": 0.2, "patience": 3}
    histories = cp.train_many(networks, X, Y, each=each, **keywords)
    for net, twin, own, history in zip(networks, alone, each, histories, strict=True):
        assert twin.train(X, Y, **own, **keywords).loss == history.loss
        assert same(net, twin)
    assert len({history.epochs for history in histories}) > 1


def test_one_failure_stops_train_many():
    each = [{"optimizer": cp.SGD(1e6)}, {"epochs": 10**9}, {"epochs": 10**9}]
    with pytest.raises(cp.DivergenceError):
        cp.train_many([regressor() for _ in each], X, Y, each=each)


@pytest.mark.parametrize(
    "keywords", [{}, {"validation": 0.2, "patience": math.inf}, {"batch_size": 1}]
)
def test_divergence_suggests_the_remedy_and_leaves_a_usable_network(keywords):
    net = regressor()
    with pytest.raises(cp.DivergenceError, match="Lower the optimiser's rate"):
        net.train(X, Y, optimizer=cp.SGD(1e3, momentum=0.9), **keywords)
    assert np.isfinite(net.parameters.buffer).all()
    assert net.train(X, Y, optimizer=cp.SGD(0.01, momentum=0.9)).loss[-1] < 0.1


def test_training_does_not_copy_its_input():
    net = cp.Network(200, 16, 3, activation="relu", output="softmax", loss="cross_entropy")
    inputs, labels = oracle.problem(net, 20_000, labels=True)
    inputs.flags.writeable = False  # As a memory map may be.
    net.train(inputs, labels, epochs=1, validation=0.1)  # Compiling allocates.
    tracemalloc.start()
    net.train(inputs, labels, epochs=1, validation=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < inputs.nbytes / 10


def test_denormals_are_flushed_in_training_only():
    net = regressor(1, 1)
    net.train([1], [1], epochs=1)
    net.train([0], [0], epochs=8000)  # 0.9⁸⁰⁰⁰ is 1e-366, but rounding would stall above 0.
    assert net.state.memory.moments["m"][0] == 0
    assert np.float64(1e-310) * np.float64(0.5) > 0


def test_the_progress_bar_shows_only_on_request_or_at_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr("clearprop.training.progress.DELAY", 0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    regressor().train(X, Y)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    regressor().train(X, Y)
    assert "Training, loss" in capsys.readouterr().err


def test_a_run_that_blows_up_without_overflowing_has_diverged():
    net = regressor(5, 2)
    with pytest.raises(cp.DivergenceError):
        net.train(2 * X, Y, optimizer=cp.SGD(0.8), epochs=5)
    assert same(net, regressor(5, 2))


@pytest.mark.parametrize("patience", [None, 1000])
def test_a_late_divergence_keeps_what_was_learnt(patience):
    net, keywords = regressor(), {"validation": 0.2, "patience": patience, "epochs": 100}
    with pytest.raises(cp.DivergenceError):
        net.train(X, Y, optimizer=cp.SGD(), schedule=lambda t: 1 + 1e12 * (t > 0.9), **keywords)
    assert mean_loss(net, X, Y) < mean_loss(regressor(), X, Y) / 3


def test_an_extreme_validation_row_is_not_divergence():
    validation = np.full((1, 5), 1e200), Y[:1]
    history = regressor(5, 2).train(X, Y, epochs=2, validation=validation)
    assert history.validation_loss == [math.inf] * 2
    with pytest.raises(ValueError, match="extreme validation rows"):
        regressor(5, 2).train(X, Y, validation=validation, patience=3)


def test_a_reset_optimiser_starts_afresh():
    net = regressor()
    net.train(X, Y, optimizer=cp.RPROP(), epochs=300)
    fresh = regressor()
    fresh.weights, fresh.biases = net.weights, net.biases
    net.reset_optimizer()
    for each in (net, fresh):
        each.train(X, -Y, optimizer=cp.RPROP(), epochs=5)
    assert same(net, fresh)


def test_online_learning_never_uses_sums_of_older_weights():
    """Each update also goes forward for the next row, which must not outlive its call."""
    whole, parts = regressor(90, 40, 2), regressor(90, 40, 2)
    inputs, targets = oracle.problem(whole, 7)
    keywords = {"optimizer": cp.SGD(), "batch_size": 1, "shuffle": False}

    def halve(net):
        net.weights[0] /= 2

    whole.train(inputs, targets, epochs=2, callback=lambda _: halve(whole), **keywords)
    for _ in range(2):
        for row in range(7):
            parts.train(inputs[[row]], targets[[row]], epochs=1, **keywords)
        halve(parts)
    assert same(whole, parts)


def test_the_inputs_scales_carry_on_until_the_first_layer_is_edited():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(40, 5)), rng.random((40, 2))
    keywords = {"optimizer": cp.Adam(0.05), "batch_size": 8, "input_scale": True}
    whole, pieces = (cp.Network(5, 7, 2, seed=0) for _ in "ab")
    whole.train(X, Y, epochs=3, **keywords)
    for _ in range(3):
        pieces = pickle.loads(pickle.dumps(pieces))
        pieces.train(X, Y, epochs=1, **keywords)
    np.testing.assert_array_equal(pieces.parameters.buffer, whole.parameters.buffer)

    pieces.weights[0] = np.full((7, 5), 3)
    pieces.train(X, Y, epochs=1, **keywords | {"optimizer": cp.Adam(1e-9)})
    np.testing.assert_allclose(pieces.weights[0], 3, rtol=1e-6)


def test_lbfgs_carries_on_to_a_loss_that_it_can_reach():
    x = np.linspace(-1, 1, 50)
    net = cp.Network(1, 8, 1, activation="tanh", output="identity", dtype="float64", seed=0)
    history = net.train(x, x**2, optimizer=cp.LBFGS(), until=1e-8, epochs=10_000)
    assert history.stopped == "until"
