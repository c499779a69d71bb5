import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import clearprop as cp
from clearprop.tabular import sample
from clearprop.tabular.statistics import TargetStatistics
from clearprop.tabular.streaming import rounds

pytestmark = pytest.mark.usefixtures("small_limits")
QUICK = {"effort": "low", "epochs": 2}


def weights_of(trained):
    return np.concatenate([network.buffer for network in trained.to_model().networks])


@pytest.fixture
def seen(monkeypatch):
    """The datasets that the first fold's networks learn from, in order."""
    datasets, learn = [], rounds._learn

    def spy(member, snapshot, data, *rest):
        if member.fold == 0 and not member.style.sharp:
            datasets.append(data)
        return learn(member, snapshot, data, *rest)

    monkeypatch.setattr(rounds, "_learn", spy)
    return datasets


def test_a_sorted_table_streams_to_the_loss_that_it_has_in_memory(people):
    held = np.arange(len(people)) % 4 == 0
    learnt, test = people.filter(~held), people.filter(held)
    streamed = cp.TableClassifier(effort="low").fit(learnt.lazy(), "kind")
    in_memory = cp.TableClassifier(effort="low").fit(learnt, "kind")
    assert not np.array_equal(weights_of(streamed), weights_of(in_memory))
    losses = [log_loss(test["kind"], each.predict_proba(test)) for each in (streamed, in_memory)]
    assert losses[0] < 1.02 * losses[1]
    assert streamed.model_.about["rows"] == len(learnt)
    assert list(streamed.feature_names_in_) == learnt.drop("kind").columns
    np.testing.assert_allclose(
        streamed.predict_proba(people.lazy()), streamed.predict_proba(people), atol=1e-5
    )


def test_an_epoch_has_each_row_once_and_a_shard_has_rows_from_all_over(people, seen):
    numbered = people.with_columns(kind=pl.int_range(pl.len()).cast(float))
    model = cp.TableRegressor(effort="low", epochs=1).fit(numbered.lazy(), "kind").model_
    [centre], [scale] = model.target.centres, model.target.scales
    shards = [(data.targets[data.rows, 0] * scale + centre).round() for data in seen]
    rows = np.concatenate(shards)
    assert len(np.unique(rows)) == len(rows)
    assert len(people) - len(rows) == pytest.approx(4000 / 8, rel=0.1)  # Its fold of the sample.
    assert len(shards) == 4
    for shard in shards:
        assert np.histogram(shard, 8, (0, len(people)))[0].min() > 0.8 * len(shard) / 8


def test_the_result_does_not_depend_on_the_threads(people):
    one, two = (cp.TableClassifier(**QUICK, threads=n).fit(people.lazy(), "kind") for n in (1, 2))
    np.testing.assert_array_equal(weights_of(one), weights_of(two))


def test_classes_and_ranges_come_from_all_rows(people):
    at = pl.int_range(pl.len())
    rare = people.with_columns(kind=pl.when(at % 3000 == 7).then(at.cast(str)).otherwise("kind"))
    assert len(cp.TableClassifier(**QUICK).fit(rare.lazy(), "kind").classes_) == 3 + 8
    for row in 5, 11, 23_000:
        prices = people.with_columns(
            kind=pl.when(at == row).then(500).otherwise(pl.col("x0").exp())
        )
        target = cp.TableRegressor(effort="low", epochs=1).fit(prices.lazy(), "kind").model_.target
        assert target.scales == pytest.approx((1.5 * 500,))


def test_the_partitions_statistics_join_to_those_of_the_whole():
    rng = np.random.default_rng(0)
    amounts, weights = np.sort(rng.exponential(size=(900, 2)), axis=0) - [0, 3], rng.random(900)
    pieces = np.split(np.arange(900), [1, 500])
    whole = TargetStatistics.joined(
        [TargetStatistics.of(1e200 * amounts[at], weights[at], 0) for at in pieces]
    )
    unit = amounts / abs(amounts).max(axis=0)
    means = weights @ unit / weights.sum()
    higher = [weights @ (unit - means) ** power / weights.sum() for power in (2, 3)]
    np.testing.assert_allclose(whole.moments, [means, *higher])


@pytest.mark.parametrize("estimator", [cp.TableClassifier, cp.TableRegressor])
def test_an_answer_that_the_sample_lacks_is_predicted_at_its_rate(people, estimator, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 100)
    table = people.with_columns(kind=(pl.col("x0") > 2.8).cast(int))
    model = estimator(effort="low", epochs=8).fit(table.lazy(), "kind")
    chances = (
        model.predict_proba(table)[:, 1] if hasattr(model, "classes_") else model.predict(table)
    )
    assert chances.mean() == pytest.approx(table["kind"].mean(), rel=0.25)


def test_a_row_number_is_left_out_though_the_sample_has_gaps_in_it(people):
    with pytest.warns(UserWarning, match="'index' is left out"):
        cp.TableClassifier(**QUICK).fit(people.with_row_index("index").lazy(), "kind")


@pytest.mark.parametrize("library", ["polars", "dask"])
def test_every_way_to_give_y_makes_the_same_model(people, library):
    people = people.with_columns(kind=pl.col("kind").rank("dense").cast(int) * 10)
    if library == "polars":
        table = people.lazy()
        X, ways = table.drop("kind"), [table.select("kind")]
    else:  # Its index is in no order and repeats, so only positions can match the rows.
        frame = people.to_pandas().set_index(np.arange(len(people)) % 7)
        table = pytest.importorskip("dask.dataframe").from_pandas(frame, 5, sort=False)
        X, ways = table.drop(columns="kind"), [table["kind"], table["kind"].to_dask_array()]
    named = cp.TableClassifier(**QUICK).fit(table, "kind")
    assert named.classes_.tolist() == [10, 20, 30]
    assert named.classes_.dtype.kind == "i"
    assert named.score(X, people["kind"]) > 0.6
    for y in *ways, people["kind"].to_numpy():
        model = cp.TableClassifier(**QUICK).fit(X, y)
        assert list(model.feature_names_in_) == list(named.feature_names_in_)
        assert abs(model.predict_proba(people) - named.predict_proba(people)).mean() < 0.05
    with pytest.raises(ValueError, match="rows"):
        cp.TableClassifier().fit(X, people["kind"].to_numpy()[:-1])
    with pytest.raises(ValueError, match="holds the target 'kind' itself"):
        cp.TableClassifier().fit(table, ways[0])


def test_a_small_lazy_table_is_collected(people):
    few = people.gather_every(100)
    eager = cp.TableClassifier(**QUICK).fit(few.drop("kind"), few["kind"])
    X = few.lazy().drop("kind")
    for table, y in (few.lazy(), "kind"), (X, few["kind"]), (X, few.lazy().select("kind")):
        model = cp.TableClassifier(**QUICK).fit(table, y)
        np.testing.assert_array_equal(weights_of(model), weights_of(eager))
        assert model.model_.target.names == ("kind",)


def test_several_targets(people):
    X = people.lazy().drop("kind")
    y = people.select(pl.col("x0", "x1").name.suffix(" again"))
    assert cp.TableRegressor(**QUICK).fit(X, y.lazy()).score(people, y) > 0.95
    yeses = (y > 0).to_numpy().astype(int)
    assert cp.TableClassifier(**QUICK).fit(X, yeses).score(people, yeses) > 0.9


def test_weights(people):
    coin = np.arange(len(people)) % 3
    table = people.with_columns(kind=np.where(coin == 2, 1000.0, coin), w=np.array([1, 3, 0])[coin])
    model = cp.TableRegressor(**QUICK).fit(table.lazy(), "kind", sample_weight="w")
    assert model.predict(people).mean() == pytest.approx(0.75, abs=0.03)
    assert model.model_.about["rows"] == 16_000
    with pytest.raises(ValueError, match="sample_weight must"):
        cp.TableRegressor().fit(table.lazy(), "kind", sample_weight=-pl.col("w"))

    table = people.with_columns(kind=np.arange(len(people)) % 10 == 0)
    model = cp.TableClassifier(**QUICK, class_weight="balanced").fit(table.lazy(), "kind")
    assert model.predict_proba(people)[:, 1].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("together", ["group", "copies"])
def test_what_can_only_be_memorised_earns_no_score(fit, together):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(300, 8))).with_row_index("who")
    table = table.with_columns(y=rng.integers(2, size=300))[rng.integers(300, size=20_000)]
    if together == "group":
        table = table.with_columns(pl.col("column_0") + rng.normal(0, 0.01, len(table)))
    table.write_parquet("t.parquet")
    option = ["--group", "who"] if together == "group" else ["--drop", "who"]
    facts = fit("t.parquet", "-t", "y", *option, "--no-refit", "--epochs", 8)
    assert facts["streamed"]
    assert facts["scores"]["accuracy"] < 0.7
    for curves in cp.load("model").model_.about["teacher_histories"]:
        assert curves["loss"][-1] < 0.5 < curves["validation_loss"][-1]


def test_a_category_scored_by_its_target_does_not_give_rows_their_own_answers():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {"code": rng.integers(1500, size=5000).astype(str), "y": rng.normal(size=5000)}
    )
    table = table.with_columns(pl.Series(f"x{at}", rng.normal(size=5000)) for at in range(2))
    table = table.with_columns(note=pl.lit("-" * 200))
    model = cp.TableRegressor(**QUICK, kinds={"code": "category"}).fit(table.lazy(), "y").model_
    assert "code (score)" in model.encoder.names
    assert min(curves["loss"][-1] for curves in model.about["teacher_histories"]) > 0.46  # Of 0.5.


def test_the_latest_rows_are_held_out_and_then_learnt_too(fit, people, seen):
    people.with_columns(day=pl.int_range(pl.len()), kind=pl.int_range(pl.len()) / 10).write_csv(
        "t.csv"
    )
    facts = fit("t.csv", "-t", "kind", "--time", "day", "--holdout", 0.25, "--epochs", 1)
    learnt = facts["rows_before_scoring"]
    assert learnt == pytest.approx(18_000, rel=0.04)
    assert learnt + facts["rows_held_out"] == facts["rows_learnt"] == len(people)
    assert facts["rows_scored"] < facts["rows_held_out"]
    assert facts["baseline"]["mae"] == pytest.approx(len(people) / 20, rel=0.03)
    assert sum(map(len, seen)) == pytest.approx(learnt + len(people) - 1.75 * 500, abs=150)


def test_later_rows_of_new_groups_are_held_out(fit, people):
    at = pl.int_range(pl.len())
    table = people.with_columns(day=at, who=pl.when(at % 10 == 0).then(-1).otherwise(at // 50))
    table.write_parquet("t.parquet")
    facts = fit("t.parquet", "-t", "x0", "--time", "day", "--group", "who", "--epochs", 1)
    assert facts["streamed"]
    earlier = table.head(len(table) - facts["rows_held_out"])
    met_later = table.tail(facts["rows_held_out"])["who"].implode()
    assert facts["rows_before_scoring"] == (~earlier["who"].is_in(met_later)).sum()


def test_a_folder_with_gaps_and_strays_is_told_of_once(fit, people):
    Path("parts").mkdir()
    at = pl.int_range(pl.len())
    messy = people.with_columns(
        kind=pl.when(at >= 5000).then("kind"),
        x0=pl.when(at % 2000 == 0).then(pl.lit("oops")).otherwise(pl.col("x0").cast(str)),
    )
    for number, piece in enumerate(messy.iter_slices(4000)):
        piece.write_csv(f"parts/{number}.csv")
    facts = fit("parts", "-t", "kind", "--epochs", 2, "--report", "page.html", "--compact")
    assert facts["rows_without_target"] == 5000
    assert facts["said"].count("rows without a target, left out: 5,000") == 1
    assert facts["said"].count("12 of its cells, such as 'oops'") == 1
    assert facts["scores"]["log_loss"] < 0.9 * facts["baseline"]["log_loss"]
    assert len(cp.load("model").model_.networks) == 1
    assert sorted(path.name for path in Path().iterdir()) == ["model", "page.html", "parts"]


def test_a_time_limit_shortens_the_schedule(fit, people):
    people.write_parquet("t.parquet")
    assert fit("t.parquet", "-t", "kind", "--epochs", 100_000, "--time-limit", 1)["streamed"]
    assert len(cp.load("model").model_.about["teacher_histories"][0]["loss"]) < 10_000


def test_tuning(people):
    model = cp.TableClassifier(effort="low", epochs=1, layers=[16], tune=True)
    assert len(model.fit(people.lazy(), "kind").model_.about["tuning"]["candidates"]) > 2


def test_what_cannot_be_done_is_refused_by_name(fit, people, monkeypatch):
    people.write_parquet("t.parquet")
    assert "too few rows" in fit("t.parquet", "-t", "kind", "--holdout", 1e-9)["said"]
    Path("parts").mkdir()
    people.write_parquet("parts/1.parquet")
    people.with_columns(x2=pl.lit([1.0, 2.0])).write_parquet("parts/2.parquet")
    assert "the type of 'x2' differs" in fit("parts", "-t", "kind")["said"]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    assert "set TMPDIR" in fit("t.parquet", "-t", "kind")["said"]
    assert not Path("model").exists()
