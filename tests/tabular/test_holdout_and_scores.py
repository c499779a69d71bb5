import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from clearprop.io.opening import open_table
from clearprop.model import Target
from clearprop.parallel.executors import LocalExecutor
from clearprop.tabular.holdout import choose_holdout
from clearprop.tabular.options import Roles, TargetOptions
from clearprop.tabular.parsing import parse_table
from clearprop.tabular.sample import draw_sample
from clearprop.tabular.scores import constant_scores, scores

RNG = np.random.default_rng(0)
LABELS = np.repeat([0, 1, 2], [900, 99, 1])


def sides(groups=None, times=None):
    """The numbers of the rows to learn from, and of those to score on."""
    given = {name: each for name, each in [("g", groups), ("t", times)] if each is not None}
    table = open_table(pl.DataFrame({"x": RNG.random(1000), "y": LABELS} | given))
    roles = Roles(TargetOptions(["y"]), None, *(name if name in given else None for name in "gt"))
    sample = draw_sample(table, ["y"], executor := LocalExecutor(1), 0)
    parsed = parse_table(table, sample, roles, executor, 0)
    return map(np.flatnonzero, choose_holdout(parsed, 0.2).sides(parsed.sample))


def test_each_class_gives_its_share_and_keeps_a_row():
    learnt, held = sides()
    assert np.bincount(LABELS[held]) == pytest.approx([0.2 * 900, 0.2 * 99], abs=1)
    assert sorted([*learnt, *held]) == list(range(1000))
    assert 2 in LABELS[learnt]


def test_groups_stay_whole():
    groups = RNG.integers(100, size=1000)
    learnt, held = sides(groups)
    assert not set(groups[learnt]) & set(groups[held])
    assert (len(learnt) + len(held), len(held)) == (1000, pytest.approx(200, abs=10))


def test_the_past_predicts_the_future():
    groups, times = RNG.integers(600, size=1000), RNG.integers(50, size=1000).astype(float)
    times[:5] = np.nan
    for together in None, groups:
        learnt, held = sides(together, times)
        assert times[learnt].max() < times[held].min()
        assert len(held) == pytest.approx(200, abs=20)
    assert not set(groups[learnt]) & set(groups[held])


@pytest.mark.parametrize("how", [{"groups": np.zeros(1000, int)}, {"times": np.ones(1000)}])
def test_one_group_or_moment_cannot_be_split(how):
    with pytest.raises(ValueError, match="too few"):
        sides(**how)


@pytest.mark.parametrize("weights", [None, RNG.exponential(size=200)], ids=["plain", "weighted"])
def test_scores_agree_with_scikit_learn(weights):
    yes, p = RNG.integers(2, size=200), RNG.integers(1, 10, size=200) / 10.1
    target, how = Target("classification", labels=("no", "yes")), {"sample_weight": weights}
    assert scores(target, np.c_[1 - p, p], yes, weights) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(yes, p > 0.5, **how),
            "log_loss": metrics.log_loss(yes, p, **how),
            "auc": metrics.roc_auc_score(yes, p, **how),
        }
    )
    always_yes = constant_scores(target, np.array([0.4, 0.6]), [(yes, weights)])
    assert always_yes["accuracy"] == pytest.approx(np.average(yes, weights=weights))
    y, guess = RNG.normal(size=(2, 200, 3))
    assert scores(Target("regression"), guess, y, weights) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(y, guess, **how),
            "mae": metrics.mean_absolute_error(y, guess, **how),
            "r2": metrics.r2_score(y, guess, **how),
        }
    )
