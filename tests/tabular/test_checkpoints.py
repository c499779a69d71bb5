import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import clearprop as cp
from clearprop.storage import checkpoint
from clearprop.training import loop

EAGER = """
from clearprop.storage import checkpoint
from clearprop.cli import main
checkpoint.INTERVAL = 0
main()
"""


def weights_of(trained):
    return np.concatenate([network.buffer for network in trained.to_model().networks])


@pytest.mark.parametrize("stream_bytes", ["800000", ""], ids=["streamed", "in memory"])
def test_a_killed_fit_resumes_to_the_same_weights(fit, people, monkeypatch, stream_bytes):
    monkeypatch.setenv("CLEARPROP_STREAM_BYTES", stream_bytes)
    people.write_parquet("t.parquet")
    options = ["t.parquet", "-t", "kind", "--epochs", "5", "--no-refit"]
    Path("scratch").mkdir()
    command = [sys.executable, "-c", EAGER, "fit", *options, "--effort", "low", "-o", "model"]
    variables = os.environ | {"TMPDIR": os.path.abspath("scratch")}
    with subprocess.Popen([*command, "--threads", "1"], env=variables) as child:
        while child.poll() is None and not _has_weights(Path("model.checkpoint")):
            time.sleep(0.002)
        child.kill()
    assert not Path("model").exists()
    assert not any(Path("scratch").iterdir())

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "_WORTH_KEEPING", 1e-3)
        assert "carry on with --resume" in fit(*options)["said"]
    assert "differs in --seed (0, not 1)" in fit(*options, "--resume", "--seed", 1)["said"]
    people[:-1].write_parquet("other.parquet")
    assert "differs in its table" in fit("other.parquet", *options[1:], "--resume")["said"]

    calls, train = [], loop.train
    monkeypatch.setattr(loop, "train", lambda *a, **k: calls.append(1) or train(*a, **k))
    assert fit(*options, "--resume")["streamed"] == bool(stream_bytes)
    assert not Path("model.checkpoint").exists()
    resumed, spent = cp.load("model"), len(calls)
    assert "starts afresh" in fit(*options, "--resume")["said"]
    assert spent < len(calls) - spent
    np.testing.assert_array_equal(weights_of(resumed), weights_of(cp.load("model")))
    assert resumed.model_.about == cp.load("model").model_.about


def _has_weights(path):
    return path.exists() and path.stat().st_size > 10_000


def test_an_estimator_carries_on_in_its_second_round(people, small_limits, monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(checkpoint, "_MOST_TIME", 1e9)
    path, train = tmp_path / "progress", loop.train
    estimator = cp.TableClassifier(epochs=2, layers=[8], effort="low", tune=True)

    def interrupted(parameters, state, data, settings, **keywords):
        if settings.dropout and state.memory.clock[0] > 100:  # Only tuning tries dropout.
            raise KeyboardInterrupt
        return train(parameters, state, data, settings, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "train", interrupted)
        with pytest.raises(KeyboardInterrupt):
            estimator.fit(people.lazy(), "kind", checkpoint=path)
    assert path.exists()
    resumed = estimator.fit(people.lazy(), "kind", checkpoint=path).model_
    assert not path.exists()
    assert resumed.about == estimator.fit(people.lazy(), "kind").model_.about


def test_another_file_is_never_taken_for_a_checkpoint(fit, people):
    people.gather_every(100).write_csv("t.csv")
    Path("model.checkpoint").write_text("my notes")
    assert "not a sound checkpoint" in fit("t.csv", "-t", "kind")["said"]
    assert Path("model.checkpoint").read_text() == "my notes"
