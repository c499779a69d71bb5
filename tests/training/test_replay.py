import math
import pickle

import numpy as np
import pytest
from oracle import problem

import clearprop as cp
from clearprop.cpu.trainer import CpuTrainer


def trained(**keywords):
    net = cp.Network(3, 4, 2, dtype="float64", seed=0)
    return net, net.train(*problem(net, 8), batch_size=8, **keywords)


@pytest.mark.parametrize(
    "keywords", [{"optimizer": cp.SGD(1)}, {"input_scale": True}, {"optimizer": cp.LBFGS(0)}]
)
def test_a_snapshot_is_what_a_run_of_that_length_leaves(keywords):
    net, history = trained(epochs=30, record=True, **keywords)
    replay = pickle.loads(pickle.dumps(history)).replay
    assert (replay.epochs[:3], replay.epochs[-1]) == ([0, 1, 2], 30)
    np.testing.assert_array_equal(replay.at(30).buffer, net.parameters.buffer)
    for epochs in replay.epochs[1::4]:
        shorter, plain = trained(epochs=epochs, **keywords)
        np.testing.assert_array_equal(replay.at(epochs).buffer, shorter.parameters.buffer)
        assert (plain.loss, plain.replay) == (history.loss[:epochs], None)


def test_a_long_run_keeps_few_snapshots_and_few_more_compiled_calls(monkeypatch):
    calls, run = [], CpuTrainer.run
    monkeypatch.setattr(CpuTrainer, "run", lambda *given: calls.append(1) or run(*given))
    trained(epochs=2_000_000, optimizer=cp.SGD(1))
    plain = len(calls)
    _, history = trained(epochs=2_000_000, optimizer=cp.SGD(1), record=True)
    assert 32 <= len(history.replay.epochs) <= 64
    assert len(calls) - 2 * plain < 100


def test_a_run_that_goes_back_ends_its_replay_there():
    net, history = trained(epochs=300, record=True, validation=0.5, patience=math.inf)
    assert history.replay.epochs[-1] == history.kept_epochs == history.best_epoch + 1 < 300
    last = history.replay.at(history.kept_epochs)
    np.testing.assert_array_equal(last.buffer, net.parameters.buffer)
