"""The student, beside its teacher and the truth."""

import numpy as np
import pandas as pd
import pytest

import clearprop as cp
from clearprop.core.messages import Note
from clearprop.tabular import augmentation, distillation, recipe

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(6000, 3)), columns=["a", "b", "c"])
TABLE["city"] = RNG.choice(["Oslo", "Lima", "Pune"], 6000)
Z = (TABLE.a * TABLE.b + 2 * (TABLE.c > 0.5) + (TABLE.city == "Lima") - 1).to_numpy()
CHANCES = 1 / (1 + np.exp(-Z))
LABELS = RNG.random(6000) < CHANCES


def test_one_network_is_as_near_to_the_true_chances_as_its_teacher():
    student, teacher = (
        cp.TableClassifier(ensemble=kept).fit(TABLE[:3000], LABELS[:3000]) for kept in (False, True)
    )
    assert (len(student.model_.networks), len(teacher.model_.networks) > 3) == (1, True)
    found = [each.predict_proba(TABLE[3000:])[:, 1] for each in (student, teacher)]
    own, best = (abs(each - CHANCES[3000:]).mean() for each in found)
    assert own < min(1.1 * best, 0.07)
    traced = student.trace(TABLE[3000:3100], LABELS[3000:3100])
    np.testing.assert_allclose(traced.layers[-1].a[:, 1], found[0][:100], atol=1e-5)


def test_a_student_that_falls_short_is_widened_and_then_given_up(monkeypatch):
    def fitted():
        return cp.TableRegressor(effort="low").fit(TABLE[:1000], Z[:1000]).model_

    monkeypatch.setattr(distillation, "STUDENT", recipe.replace(distillation.STUDENT, layers=(1,)))
    monkeypatch.setattr(recipe, "TOLERANCE", 0.5)
    [network] = fitted().networks
    assert min(network.architecture.sizes[1:-1]) >= 48
    monkeypatch.setattr(recipe, "TOLERANCE", 0)
    with pytest.warns(Note, match="worse than the ensemble, so the model keeps all"):
        assert len(fitted().networks) > 1


def test_compact_and_ensemble_exclude_each_other():
    with pytest.raises(ValueError, match="choose one"):
        cp.TableRegressor(compact=True, ensemble=True).fit(TABLE, Z)


@pytest.mark.parametrize("rows", [2, 100, 3001])
def test_neighbours_are_near_and_are_other_rows(rows):
    points = RNG.random((rows, 2))
    found = augmentation.neighbours(points, np.random.default_rng(0))[:, 0]
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 9 * np.eye(rows)
    assert np.mean(found == distances.argmin(axis=1)) > 0.8
