"""A first layer that looks its weights up, held to the dense one that it stands for."""

import numpy as np
import pytest

import clearprop as cp
from clearprop.core.dataset import Dataset
from clearprop.core.features import FORMULAS, Features
from clearprop.cpu.encoding import Encoding
from clearprop.cpu.predictor import Predictor
from clearprop.training import loop
from clearprop.training.settings import Settings
from clearprop.training.state import State

RNG = np.random.default_rng(0)
KNOTS = np.sort(RNG.normal(size=20))
RAMPS = Features("ramps", tuple(KNOTS[:-1]), tuple(1 / np.diff(KNOTS)))
HOT, OVERLAPPING = Features("one_hot", (1, 2, 3)), Features("ramps", (0, 0.1), (1, 1))
TABLES = {
    "mixed": [
        (0.5, 2.0, [Features("smooth"), RAMPS, Features("missing")]),
        (0.0, 1.0, [HOT]),
        (0.0, 1.0, [OVERLAPPING, Features("tails", slopes=(0.3,)), RAMPS]),
    ],
    "only categories": [(0.0, 1.0, [HOT])] * 3,
}


def signals(rows):
    found = np.array([3 * RNG.normal(size=rows), RNG.integers(-1, 6, rows), RNG.normal(size=rows)])
    return np.where(RNG.random(found.shape) < 0.1, RNG.choice([np.nan, 1e300], found.shape), found)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("rows", [1, 7, 203])
def test_the_numbers_stand_for_the_formulas(table, rows):
    given, expected = signals(rows), []
    for (centre, scale, groups), numbers in zip(table, given, strict=True):
        x = np.nan_to_num(((numbers - centre) / scale).clip(-1e6, 1e6))[:, None]
        for group in groups:
            constants = {"start": np.array(group.starts), "slope": np.array(group.slopes)}
            missing = np.isnan(numbers)[:, None]
            expected.append(FORMULAS[group.formula](x=x, missing=missing, **constants))
    encoding = Encoding(table)
    found = encoding.rows(given).dense()
    np.testing.assert_allclose(found, np.hstack(expected)[:, encoding.order], atol=2e-6)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize(
    ("hidden", "batch"), [((), 1), ((5,), 7), ((150, 20), 64), ((20,), 700), ((300, 300), 100)]
)
def test_it_learns_and_predicts_as_the_matrix_does(table, hidden, batch):
    rows = Encoding(table).rows(signals(1500))
    targets, results = RNG.normal(size=(1500, 2)).astype(np.float32), []
    for inputs, threads in (rows.dense(), 1), (rows, 1), (rows, 2):
        kinds = {"activation": "tanh", "output": "identity"}
        network = cp.Network(rows.shape[1], *hidden, 2, **kinds, seed=0).parameters
        settings = Settings(cp.SGD(0.01), epochs=2, batch_size=batch, threads=threads)
        loop.train(network, State(1), Dataset(inputs, targets, None), settings)
        results.append(np.r_[network.buffer, Predictor(network).many_rows(inputs, threads).ravel()])
    np.testing.assert_allclose(results[1], results[0], atol=2e-5)
    np.testing.assert_array_equal(results[1], results[2])
