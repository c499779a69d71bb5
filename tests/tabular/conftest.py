import json

import numpy as np
import polars as pl
import pytest

from clearprop.cli import main
from clearprop.tabular import sample
from clearprop.tabular.streaming import trainer

ROWS = 24_000


@pytest.fixture(scope="session")
def people():
    """Sorted by its target, which is a noisy function of the other columns."""
    rng = np.random.default_rng(0)
    x, city = rng.normal(size=(4, ROWS)), rng.integers(5, size=ROWS)
    z = np.array([x[0] * x[1] + (city == 2), np.abs(x[2]) - 0.8, 0.5 * x[3]])
    columns = {f"x{at}": values for at, values in enumerate(x)}
    columns["city"] = np.array(["Oslo", "Lima", "Pune", "Graz", "Kobe"])[city]
    columns["kind"] = np.array(["a", "b", "c"])[(3 * z + rng.gumbel(size=z.shape)).argmax(axis=0)]
    return pl.DataFrame(columns).sort("kind", maintain_order=True)


@pytest.fixture
def small_limits(monkeypatch):
    """Tables of a megabyte are streamed in many parts and shards, and sampled thinly."""
    monkeypatch.setenv("CLEARPROP_STREAM_BYTES", "800000")
    monkeypatch.setattr(sample, "MOST_ROWS", 4000)
    monkeypatch.setattr(trainer, "SHARD_ROWS", 6000)


@pytest.fixture
def fit(capsys, tmp_path, monkeypatch):
    """Runs `clearprop fit`, and gives its facts, with its notes or its error under "said"."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)

    def run(*arguments):
        try:
            main(["fit", *map(str, arguments), "--json", "--effort", "low", "-o", "model"])
        except SystemExit:
            return {"said": capsys.readouterr().err}
        out, err = capsys.readouterr()
        return json.loads(out) | {"said": err}

    return run
