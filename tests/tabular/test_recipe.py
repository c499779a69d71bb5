"""The table recipe, on tables whose truth is known."""

import numpy as np
import polars as pl
import pytest

from clearprop.columns.schema import convert_column
from clearprop.io.opening import open_table
from clearprop.tabular import blending, recipe
from clearprop.tabular.fit import fit_table
from clearprop.tabular.options import FitOptions, Roles, TargetOptions


def fit(table, answers, weights=None, **options):
    targets = pl.DataFrame(answers.reshape(len(answers), -1)).select(pl.all().name.prefix("y "))
    table = pl.DataFrame(table).with_columns(*targets, w=1 if weights is None else weights)
    target = TargetOptions(targets.columns, "classification" if answers.ndim == 1 else "regression")
    roles = Roles(target, None if weights is None else "w", drop=["w"])
    return fit_table(open_table(table), roles, FitOptions(**{"effort": "low"} | options)).model


def outputs(model, table):
    table, columns = pl.DataFrame(table), model.encoder.columns
    return model.table_outputs(
        model.encoder.numbers([convert_column(table[c.name], c).values for c in columns])
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def folds(monkeypatch):
    """The fold keys of each fit."""
    found, fold_keys = [], recipe.fold_keys
    monkeypatch.setattr(recipe, "fold_keys", lambda *a: found.append(fold_keys(*a)) or found[-1])
    return found


@pytest.mark.parametrize("offset", [0, -5.5], ids=["balanced", "rare"])
def test_probabilities_are_calibrated(rng, offset):
    x, grid = rng.normal(size=20_000), np.linspace(-2, 2, 9)
    answers = (rng.logistic(size=len(x)) < 2 * x + offset).astype(np.int64)
    found = outputs(fit({"x": x}, answers), {"x": grid})[:, 1]
    truth = 1 / (1 + np.exp(-2 * grid - offset))
    assert (abs(found - truth) < 0.005 + 0.13 * np.sqrt(truth * (1 - truth))).all()


def test_outliers_gaps_and_thresholds(rng):
    x = rng.random(3000)
    answers, spoilt = (x > 0.3)[:, None] * 1.0, x.copy()
    spoilt[:3], answers[:3] = [1e300, 1e12, -1e308], [[1], [1], [0]]
    spoilt[3:300], answers[3:300] = np.nan, 5
    found = outputs(fit({"x": spoilt}, answers), {"x": [0.28, 0.32, None, 1e200]})
    np.testing.assert_allclose(found[:, 0], [0, 1, 5, 1], atol=0.15)


def test_large_targets_and_timestamps_keep_their_precision(rng):
    x = 1.7e12 + rng.random(2000) * 100
    found = outputs(fit({"x": x}, np.column_stack([x, -x / 1e30])), {"x": [1.7e12 + 40]})
    np.testing.assert_allclose(found * [1, -1e30] - 1.7e12, 40, atol=2)


def test_a_skewed_target_is_right_at_its_small_end_and_never_absurd(rng):
    x, grid = rng.normal(size=5000), np.array([-1.5, 0, 1.5])
    model = fit({"x": x, "y": x + rng.normal(size=5000) / 10}, np.exp(2 * x)[:, None])
    found = outputs(model, {"x": grid, "y": grid})
    np.testing.assert_allclose(found[:, 0], np.exp(2 * grid), rtol=0.25)
    strange = outputs(model, {"x": [1e9, 1e9, -1e9], "y": [1e9, -1e9, 1e9]})
    assert 0 <= strange.min() <= strange.max() <= 1.5001 * np.exp(2 * x.max())


def test_a_dates_weekday_is_learnt(rng):
    days = np.datetime64("2020-01-01") + rng.integers(1500, size=1500)
    later = np.datetime64("2026-06-01") + np.arange(14)
    model = fit({"day": days}, np.is_busday(days).astype(np.int64))
    assert (model.decide(outputs(model, {"day": later})) == np.is_busday(later)).all()


def test_a_dates_day_of_the_month_is_learnt():
    days = pl.date_range(pl.date(2020, 1, 1), pl.date(2024, 1, 1), eager=True).alias("day")
    answers = days.dt.day().is_in([1, 15]).to_numpy().astype(np.int64)
    model = fit([days[:-60]], answers[:-60], effort="medium")
    assert (model.decide(outputs(model, [days[-60:]])) == answers[-60:]).all()


def test_a_many_valued_category_tells_many_classes_apart(rng):
    products = rng.integers(200, size=3000)
    names = np.array([f"p{number}" for number in range(200)])
    model = fit({"product": names[products]}, products % 30, effort="medium")
    assert (model.decide(outputs(model, {"product": names})) == np.arange(200) % 30).mean() > 0.97


def test_rows_of_almost_no_weight_do_not_sway_a_categorys_score(rng):
    effects, shop = rng.normal(size=200), rng.integers(200, size=6000)
    names, spoilt = np.array([f"s{number}" for number in range(200)]), np.arange(6000) % 2 == 0
    answers = np.where(spoilt, 5 * rng.normal(size=6000), effects[shop])[:, None]
    model = fit({"shop": names[shop]}, answers, weights=np.where(spoilt, 1e-6, 1))
    assert np.std(outputs(model, {"shop": names})[:, 0] - effects) < 0.2


def test_two_useful_columns_are_found_among_500(rng):
    old, new = rng.normal(size=(2, 200, 500))
    model = fit(old, (old[:, 0] + old[:, 1] > 0).astype(np.int64))
    assert (model.decide(outputs(model, new)) == (new[:, 0] + new[:, 1] > 0)).mean() > 0.9


def test_copied_rows_do_not_make_noise_look_certain(rng):
    old, new = rng.normal(size=(2, 200, 8))
    model = fit(np.tile(old, (4, 1)), np.tile(rng.integers(2, size=200), 4), effort="medium")
    assert np.median(abs(outputs(model, new) - 0.5)) < 0.12


def test_copies_are_told_from_rows_that_agree_by_chance(rng, folds):
    fit(np.tile(rng.normal(size=(50, 3)), (3, 1)), np.arange(150) % 2, epochs=1)
    assert (folds[0].reshape(3, 50) == folds[0][:50]).all()
    fit(rng.integers(3, size=(150, 3)), np.arange(150) % 2, epochs=1)
    assert len(set(folds[1])) == 150


def test_a_many_valued_category_is_learnt_without_leaking(rng):
    effects, shop = rng.normal(size=1000), rng.integers(1000, size=12_000)
    names = np.array([f"shop {number}" for number in range(1000)])
    table = {"shop": names[shop], "noise": names[rng.integers(1000, size=len(shop))]}
    model = fit(table, (effects[shop] + rng.normal(size=len(shop)))[:, None])
    found = outputs(model, {"shop": names, "noise": rng.permutation(names)})[:, 0]
    assert np.std(found - effects) < 0.36  # The mean of 12 noisy rows is itself off by 0.29.
    assert abs(outputs(model, {"shop": ["new"], "noise": ["new"]})) < 0.3


def test_columns_that_teach_nothing_are_left_out(rng):
    table = {
        "x": rng.random(100),
        "customerID": np.arange(100),
        "size": rng.permutation(100),
        "No. of staff": rng.permutation(5000)[:100],
        "Order Number": 7000 + np.arange(100),
        "complaint": [None if i % 3 else f"text {i}" for i in range(100)],
        "name": [f"n{i}x" for i in range(100)],
        "same": np.ones(100),
        "blank": [None] * 100,
    }
    model = fit(table, np.arange(100) // 50)
    assert [column.name for column in model.encoder.columns] == [
        "x",
        "size",
        "No. of staff",
        "complaint",
    ]
    assert list(model.about["left_out"]) == ["customerID", "Order Number", "name", "same", "blank"]


def test_row_weights_shift_the_answer():
    answers = np.arange(4000) % 2
    table = {"x": np.arange(4000) // 2 % 2}
    found = outputs(fit(table, answers, weights=1 + 3.0 * answers), {"x": [0, 1]})
    np.testing.assert_allclose(found[:, 1], 0.8, atol=0.03)


def test_the_result_does_not_depend_on_threads(rng):
    table, answers = {"x": rng.random(500), "y": rng.random(500)}, rng.integers(2, size=500)
    one, two = (outputs(fit(table, answers, effort="medium", threads=n), table) for n in (1, 2))
    assert np.array_equal(one, two)


def test_options_shape_the_model(rng):
    table, answers = {f"x{i}": rng.random(300) for i in range(30)}, rng.integers(2, size=300)
    model = fit(table, answers, effort="medium", layers=(7, 5), epochs=3)
    assert {network.architecture.sizes[1:] for network in model.networks} == {(7, 5, 2)}
    assert {len(run["loss"]) for run in model.about["teacher_histories"]} == {3}
    [network] = fit(table, answers, max_weights=3000).networks
    assert 2500 < sum(array.size for array in (*network.weights, *network.biases)) <= 3000
    hurried = fit(table, answers, effort="high", time_limit=1e-6)
    assert (
        max(
            len(run["loss"])
            for run in hurried.about.get("teacher_histories", hurried.about["histories"])
        )
        == 1
    )
    with pytest.raises(ValueError, match="the limit is"):
        fit(table, answers, layers=(10**5, 10**5))


def test_folds_spread_classes(rng, folds):
    fit({"x": rng.random(100)}, np.array([1] * 5 + [0] * 95), epochs=1)
    assert sorted(folds[0][:5] % 5) == [0, 1, 2, 3, 4]


def test_blending_finds_the_true_factor_and_the_better_model(rng):
    z, weights = rng.normal(size=(20_000, 3)) * 2, np.ones(20_000)
    answers = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
    assert blending.sharpening(z / 1.5, answers, weights, "softmax") == pytest.approx(1.5, abs=0.06)
    candidates = [blending.outputs_of(each, "softmax") for each in (z, z[::-1])]
    assert blending.shares(candidates, answers, weights)[0] > 0.97
    assert blending.shares([z + 1, z - 3], z, weights) == pytest.approx([0.75, 0.25], abs=0.2)
