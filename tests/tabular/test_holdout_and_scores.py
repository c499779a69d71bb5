import numpy as np
import pytest
from sklearn import metrics

from clearprop.model import Target
from clearprop.problem.holdout import split
from clearprop.problem.scores import baseline_scores, scores

RNG = np.random.default_rng(0)
LABELS = np.repeat([0, 1, 2], [900, 99, 1])


def sides(groups=None, times=None):
    order, learnt, held = split(LABELS, 0.2, 0, groups, times)
    assert sorted(order) == list(range(len(LABELS)))
    return order[:learnt], order[-held:]


def test_each_class_gives_its_share_and_keeps_a_row():
    learnt, held = sides()
    assert np.bincount(LABELS[held]).tolist() == [180, 19]
    assert np.bincount(LABELS[learnt]).tolist() == [720, 80, 1]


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


def test_scores_agree_with_scikit_learn():
    yes, p = RNG.integers(2, size=200), RNG.integers(1, 10, size=200) / 10.1
    target = Target("classification", labels=("no", "yes"))
    assert scores(target, np.c_[1 - p, p], yes) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(yes, p > 0.5),
            "log_loss": metrics.log_loss(yes, p),
            "auc": metrics.roc_auc_score(yes, p),
        }
    )
    assert baseline_scores(target, np.array([0, 1, 1]), yes)["accuracy"] == yes.mean()
    y, guess = RNG.normal(size=(2, 50, 3))
    assert scores(Target("regression"), guess, y) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(y, guess),
            "mae": metrics.mean_absolute_error(y, guess),
            "r2": metrics.r2_score(y, guess),
        }
    )
