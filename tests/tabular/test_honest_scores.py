"""Noise scores as noise, whatever ids and order a table has, and values keep their identity."""

import numpy as np
import pandas as pd
import pytest

import clearprop as cp
from clearprop.core.messages import Note

pytestmark = pytest.mark.filterwarnings("ignore::clearprop.core.messages.Note")
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("tag", [np.arange(900), pd.date_range("2020", periods=900, freq="min")])
def test_copies_that_differ_in_a_tag_stay_together(tag):
    noise = pd.DataFrame(RNG.normal(size=(150, 6))).add_prefix("x").assign(y=np.arange(150) % 2)
    table = pd.concat([noise] * 6).sample(frac=1, random_state=0).assign(tag=tag)
    assert cp.TableClassifier(holdout=0.3).fit(table, "y").scores_["accuracy"] < 0.75


def test_only_the_counter_of_a_sorted_table_is_left_out():
    def left_out(counter, y):
        table = pd.DataFrame({"lfd": counter, "x": RNG.normal(size=200)})
        return list(cp.TableRegressor(epochs=1).fit(table, y).model_.about["left_out"])

    amounts, rows = RNG.normal(size=200), np.arange(200)
    assert left_out(9000 - 10 * rows, np.sort(amounts)) == ["lfd"]
    assert left_out(rows, amounts) == left_out(rows, rows**2.0) == []
    assert left_out(1820 + rows, np.sort(amounts)) == []


@pytest.mark.parametrize("kind", [cp.TableClassifier, cp.TableRegressor])
def test_a_column_that_gives_the_target_away_is_named(kind):
    y = RNG.integers(3, size=400)
    table = pd.DataFrame({"hint": y + RNG.normal(size=400) / 2, "outcome": np.array([*"bca"])[y]})
    with pytest.warns(Note) as caught:
        kind(epochs=1).fit(table, y)
    assert [each.message.column for each in caught if "away" in str(each.message)] == ["outcome"]


@pytest.mark.parametrize(
    "codes",
    [
        np.array([2**60, 2**60 + 1, 2**60 + 2]),
        np.array([2**70, 2**70 + 1, 2**70 + 2], object),
        pd.array([2**60, 2**60 + 1, None], "Int64"),
        pd.Categorical(["250.1", "250.10", "250.100"]),
    ],
)
def test_codes_that_a_float_would_merge_stay_apart(codes, tmp_path):
    which = np.arange(150) % 3
    (table := pd.DataFrame({"c": codes[which], "y": which})).to_csv(tmp_path / "t.csv", index=False)
    kinds = {"c": "category"} if isinstance(codes, pd.Categorical) else None
    for source in table, tmp_path / "t.csv":
        model = cp.TableClassifier(effort="low", kinds=kinds).fit(source, "y")
        for later in table, tmp_path / "t.csv", table.to_dict("records"):
            assert model.score(later, which) == 1


def test_labels_from_qcut_are_scored_and_saved(tmp_path):
    table = pd.DataFrame({"x": RNG.normal(size=300)})
    model = cp.TableClassifier(effort="low").fit(table, bands := pd.qcut(table.x, 3))
    cp.save(model, tmp_path / "model")
    assert cp.load(tmp_path / "model").score(table, bands) == model.score(table, bands) > 0.9
