"""Tuning the table recipe."""

import json

import numpy as np
import polars as pl
import pytest

import clearprop as cp
from clearprop.cli import main
from clearprop.tabular import ensemble, tuning
from clearprop.tabular.options import FitOptions
from clearprop.tabular.styles import SMOOTH

X = np.random.default_rng(0).uniform(-1, 1, (1500, 3))
WAVES = np.sin(4 * X[:, 0] * X[:, 1] + 3 * X[:, 2])


def tuned(rows=200, **parameters):
    model = cp.TableRegressor(**{"effort": "low", "tune": True} | parameters)
    return model.fit(X[:rows], WAVES[:rows])


def candidates(model):
    return model.model_.about["tuning"]["candidates"]


def test_it_learns_more_where_there_is_more_to_learn(monkeypatch):
    rounds, side_by_side = [], ensemble.side_by_side

    def noting(runs, *rest, **keywords):
        rounds.append(len(runs))
        return side_by_side(runs, *rest, **keywords)

    monkeypatch.setattr(ensemble, "side_by_side", noting)
    model, usual = tuned(700, ensemble=True), tuned(700, tune=False, ensemble=True)
    errors = [np.std(each.predict(X[700:]) - WAVES[700:]) for each in (model, usual)]
    assert errors[0] < 0.8 * errors[1]
    assert rounds == [2 * 5, 8 * 5, 2 * 5]
    kept = [each["share"] for each in candidates(model) if each["share"]]
    assert sum(kept) == pytest.approx(1)
    assert len(model.model_.networks) == 5 * len(kept) <= 20
    assert "tuning" not in usual.model_.about


@pytest.mark.parametrize(("edge", "replaced"), [(0.0, False), (0.5, True)])
def test_luck_does_not_replace_the_recipe_but_merit_does(edge, replaced):
    rng, groups = np.random.default_rng(0), []
    answers = rng.normal(size=(300, 1))

    def add(styles, deadline=None):
        for style in styles:
            outputs = bool(groups) * edge * answers + rng.normal(size=answers.shape) / 100
            groups.append(ensemble.Candidate(style, [], [cp.History([1.0])], outputs))

    add([SMOOTH])
    usual, made_up = {groups[0]: 1.0}, object.__new__(ensemble.Ensemble)
    vars(made_up).update(
        candidates=groups, add=add, _checked=None, _y=answers, _weights=np.ones(300)
    )
    made_up._options = FitOptions(effort="low")
    best, facts = tuning.tune(made_up, usual, made_up._options, None)
    assert min(each["loss"] for each in facts["candidates"]) < facts["recipe_loss"]
    assert (best is not usual) == replaced


def test_the_users_choices_stand():
    tried = candidates(tuned(layers=(7, 5), epochs=3, effort="medium"))
    assert {(*each["layers"], each["epochs"]) for each in tried} == {(7, 5, 3)}
    assert len({each["rate"] for each in tried}) > 8
    compact, usual = (tuned(compact=True, tune=tune, epochs=5) for tune in (True, False))
    [network], [plain] = compact.model_.networks, usual.model_.networks
    assert network.architecture.sizes == plain.architecture.sizes
    assert all(each["recipe"] for each in candidates(tuned(time_limit=1e-6)))
    assert len(candidates(tuned(time_limit=1000, epochs=2))) == 10
    with pytest.raises(ValueError, match="tune must be True or False"):
        tuned(tune="no")


def test_a_seed_fixes_the_result():
    one, two = (tuned(threads=threads, epochs=5) for threads in (1, 2))
    assert candidates(one) == candidates(two)
    assert np.array_equal(one.predict(X), two.predict(X))


@pytest.mark.parametrize("y", [np.array([0, 1]), X[:60] > 0], ids=["two", "multi"])
def test_the_least_rows_and_several_labels(y):
    model = cp.TableClassifier(effort="low", tune=True, epochs=3).fit(X[: len(y)], y)
    assert np.isfinite([each["loss"] for each in candidates(model)]).all()


def test_the_command_tells_what_it_tried(tmp_path, capsys):
    table, path = tmp_path / "waves.csv", tmp_path / "waves.safetensors"
    pl.DataFrame(X[:150]).with_columns(up=WAVES[:150] > 0).write_csv(table)
    command = ["fit", str(table), "-t", "up", "-o", str(path), "--tune", "--effort", "low"]
    command += ["--epochs", "4"]
    main(command)
    assert "Tuning tried 10 settings" in capsys.readouterr().out
    main([*command, "--json"])
    facts = json.loads(capsys.readouterr().out)["tuning"]
    model = cp.load(path)
    assert model.tune
    assert facts["candidates"] == candidates(model)
    assert facts["loss"] <= facts["recipe_loss"]
