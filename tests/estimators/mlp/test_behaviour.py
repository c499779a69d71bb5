"""Where the estimators differ from scikit-learn's on purpose, and what they add."""

import copy
import json
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import f1_score, log_loss, r2_score
from sklearn.utils.class_weight import compute_sample_weight

import clearprop as cp
from clearprop.estimators.mlp.fitted import FITTED

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(450, 5))
values = X @ rng.normal(size=5) + rng.normal(size=450) / 2
labels = np.array(["ant", "bee", "cat"])[np.digitize(values, [-0.5, 1.5])]


def classifier(**parameters):
    return cp.MLPClassifier(**{"max_iter": 6, "random_state": 0} | parameters)


def regressor(**parameters):
    return cp.MLPRegressor(**{"max_iter": 6, "random_state": 0} | parameters)


def flat(model):
    return np.concatenate([array.ravel() for array in model.coefs_ + model.intercepts_])


def by_hand(model, X):
    (first, second), (bias, last) = model.coefs_, model.intercepts_
    return (np.maximum(X @ first + bias, 0) @ second + last).ravel()


@pytest.mark.parametrize("early_stopping", [False, True])
def test_divergence_raises_and_leaves_no_model(early_stopping):
    model = regressor(solver="sgd", learning_rate_init=50, max_iter=200)
    with pytest.raises(cp.DivergenceError, match="lower learning_rate_init"):
        model.set_params(early_stopping=early_stopping).fit(X, values)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_refused_fit_keeps_the_earlier_model():
    model = classifier().fit(X, labels)
    before = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :2] * np.nan, values > 0)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"dropout": 0.3}, {"solver": "sgd"}, {"solver": "sgd", "learning_rate": "invscaling"}],
)
@pytest.mark.parametrize("between", [lambda m: m, lambda m: pickle.loads(pickle.dumps(m))])
def test_short_calls_add_up_to_a_long_one(parameters, between):
    whole = classifier(**parameters).fit(X, labels)
    warm, online = classifier(**parameters, max_iter=1, warm_start=True), classifier(**parameters)
    for _ in range(6):
        warm = between(warm.fit(X, labels))
        online = between(online.partial_fit(X, labels, classes=["cat", "ant", "bee"]))
    for model in (warm, online):
        assert_array_equal(flat(model), flat(whole))
        assert (model.loss_curve_, model.t_) == (whole.loss_curve_, whole.t_)


def test_a_pickle_does_not_grow_with_the_data():
    small, large = (
        len(pickle.dumps(regressor().fit(X.repeat(times, axis=0), values.repeat(times))))
        for times in (1, 50)
    )
    assert large < small + 100


@pytest.mark.parametrize(
    "change",
    [
        {"learning_rate_init": 0.1},
        {"solver": "sgd"},
        {"solver": "lbfgs"},
        {"alpha": 10.0},
        {"activation": "tanh"},
        {"loss": "huber"},
        {"batch_size": 50},
        {"dropout": 0.3},
        {"random_state": 1},
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_changed_parameter_takes_effect(change, method):
    changed, same = (getattr(regressor(warm_start=True), method)(X, values) for _ in range(2))
    original = same.get_params()
    for model in (changed.set_params(**change), same):
        getattr(model, method)(X, values)
    assert abs(flat(changed) - flat(same)).max() > 1e-5
    assert np.isfinite(getattr(changed.set_params(**original), method)(X, values).loss_)


def test_early_stopping_can_be_switched_on_and_off():
    model = regressor(warm_start=True).fit(X, values)
    model.set_params(early_stopping=True).fit(X, values)
    assert (len(model.validation_scores_), model.best_loss_) == (6, None)
    model.set_params(early_stopping=False).fit(X, values)
    assert (model.validation_scores_, model.best_loss_) == (None, min(model.loss_curve_[-6:]))


def test_warm_starts_hold_out_the_same_rows():
    seen = []
    model = regressor(early_stopping=True, warm_start=True, max_iter=1)
    model.set_params(scoring=lambda _, X, y: seen.append(y) or 0).fit(X, values).fit(X, values)
    assert_array_equal(*seen)


def test_a_warm_start_after_convergence_is_as_patient_as_the_first_fit():
    model = regressor(warm_start=True, tol=10, max_iter=50).fit(X, values)
    assert model.n_iter_ == model.fit(X, values).n_iter_ == 12


def test_other_layer_sizes_cannot_carry_on():
    model = regressor().fit(X, values).set_params(hidden_layer_sizes=3)
    with pytest.raises(ValueError, match="warm_start=False"):
        model.partial_fit(X, values)


def test_batches_of_no_weight_are_skipped():
    weights = np.arange(450) >= 200
    weighted = regressor(shuffle=False).fit(X, values, weights)
    assert_allclose(flat(weighted), flat(regressor(shuffle=False).fit(X[200:], values[200:])))
    before = flat(weighted)
    assert_array_equal(flat(weighted.partial_fit(X, values, np.zeros(450))), before)


def test_a_batch_may_lack_classes_under_warm_start():
    model = classifier(warm_start=True, learning_rate_init=0.5).fit(X, labels)
    for _ in range(5):
        model.partial_fit(X, np.full(450, "bee"))
    assert set(model.predict(X)) == {"bee"}
    assert model.predict_proba(X).shape == (450, 3)


def test_lbfgs_keeps_float32_and_has_a_loss_curve():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = classifier(solver="lbfgs").fit(X.astype("float32"), labels)
    assert flat(model).dtype == model.predict_proba(X.astype("float32")).dtype == "float32"
    assert model.loss_curve_ == sorted(set(model.loss_curve_), reverse=True)
    assert (len(model.loss_curve_), model.loss_curve_[-1]) == (6, model.loss_)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("y", [labels, values > 0, X[:, :2] > 0])
def test_log_probabilities_stay_finite_and_right(y, dtype):
    model, far = classifier().fit(X.astype(dtype), y), X * 1e5
    z = model.hidden_activations(far)[0] @ model.coefs_[1] + model.intercepts_[1]
    if y is labels:
        expected = z - np.logaddexp.reduce(z, axis=1, keepdims=True)
    else:
        expected = -np.logaddexp(0, -z if y.ndim == 2 else np.c_[z, -z])
    assert expected.min() < -1000
    assert_allclose(model.predict_log_proba(far), expected, rtol=1e-4, atol=0.1)


def test_a_lone_class_has_one_column():
    model = classifier(early_stopping=True).fit(X, ["only"] * 450)
    assert_array_equal(model.predict_proba(X), np.ones((450, 1)), strict=True)
    assert_array_equal(model.predict_log_proba(X), np.zeros((450, 1)), strict=True)
    assert set(model.predict(X)) == {"only"}


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_ctrl_c_reaches_the_caller(solver):
    model = regressor(solver=solver, max_iter=10**8, n_iter_no_change=np.inf, tol=0)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callback=lambda m: m.n_iter_ == 1 and timer.start()).fit(X, values)
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("copied", [lambda m: m, copy.deepcopy])
def test_edited_and_assigned_weights_are_honoured(copied):
    model = copied(regressor().fit(X, values))
    model.coefs_[0][2] = 0
    assert_allclose(model.predict(X), by_hand(model, X))
    assert not model.network_.weights[0][:, 2].any()

    kept, before = model.coefs_, model.predict(X)
    model.coefs_ = [2 * matrix for matrix in kept]
    expected = by_hand(model, X)
    assert_allclose(copied(model).predict(X), expected)
    model.coefs_ = kept
    assert_array_equal(model.predict(X), before)

    biases = model.intercepts_
    for value in (100.0, 200.0):
        biases[1] = np.array([value])
        assert model.partial_fit(X, values).intercepts_[1] == pytest.approx(value, abs=0.1)


def test_a_first_fit_may_start_from_assigned_weights():
    trained, new = classifier(max_iter=100).fit(X, labels), classifier(warm_start=True)
    new.coefs_, new.intercepts_, before = trained.coefs_, trained.intercepts_, flat(trained)
    assert new.fit(X, labels).loss_curve_[0] == pytest.approx(trained.loss_, abs=0.01)
    assert_array_equal(flat(trained), before)


def test_assigned_weights_may_have_fewer_neurons_but_must_fit_together():
    model = regressor().fit(X, values)
    model.coefs_ = [model.coefs_[0][:, :7], model.coefs_[1][:7]]
    with pytest.raises(ValueError, match=r"biases\[0\] must have shape \(7,\)"):
        model.predict(X)
    model.intercepts_[0] = model.intercepts_[0][:7]
    expected = by_hand(model, X)
    assert_allclose(model.predict(X), expected)


def test_the_fitted_attributes_are_the_whole_model():
    frame = pd.DataFrame(X).add_prefix("x")
    model = classifier(activation="tanh").fit(frame, labels)
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    assert set(fitted) <= set(FITTED)
    rebuilt = clone(model)
    vars(rebuilt).update(json.loads(json.dumps(fitted, default=np.ndarray.tolist)))
    rebuilt.classes_, rebuilt.feature_names_in_ = model.classes_, model.feature_names_in_
    assert_array_equal(rebuilt.predict_proba(frame), model.predict_proba(frame))
    assert rebuilt.partial_fit(frame, labels).loss_ < model.loss_


@pytest.mark.parametrize("class_weight", ["balanced", {"ant": 5, "bee": 0.5}])
def test_class_weights_multiply_the_rows_weights(class_weight):
    weights = compute_sample_weight(class_weight, labels)
    by_class = classifier(class_weight=class_weight, early_stopping=True).fit(X, labels)
    assert_allclose(flat(by_class), flat(classifier(early_stopping=True).fit(X, labels, weights)))


def test_each_layer_has_its_activation_and_shows_it():
    model = regressor(hidden_layer_sizes=(4, 3), activation=["tanh", "logistic"]).fit(X, values)
    first, second = model.hidden_activations(scipy.sparse.csr_array(X))
    assert_allclose(first, np.tanh(X @ model.coefs_[0] + model.intercepts_[0]))
    assert_allclose(second, 1 / (1 + np.exp(-first @ model.coefs_[1] - model.intercepts_[1])))
    assert_allclose(model.predict(X), (second @ model.coefs_[2] + model.intercepts_[2]).ravel())
    assert_array_equal(model.network_(X).ravel(), model.predict(X))


def test_huber_loss_is_robust_to_outliers():
    spoilt = values + 1000 * (np.arange(450) % 25 == 0)
    model = regressor(loss="huber", hidden_layer_sizes=(), solver="lbfgs", max_iter=100)
    assert model.fit(X, spoilt).score(X, values) > 0.8
    assert model.set_params(loss="squared_error").fit(X, spoilt).score(X, values) < 0


@pytest.mark.parametrize("scoring", [None, "loss", "f1_macro"])
def test_early_stopping_watches_the_given_rows_with_the_chosen_metric(scoring):
    frame = pd.DataFrame(X).add_prefix("x")
    held, truth = frame[50:], labels[50:]
    model = classifier(early_stopping=True, scoring=scoring, learning_rate_init=0.1, max_iter=200)
    model.fit(frame[:50], labels[:50], X_val=held, y_val=truth)
    loss, guesses = log_loss(truth, model.predict_proba(held)), model.predict(held)
    scores = {"loss": -loss, "f1_macro": f1_score(truth, guesses, average="macro")}
    assert model.best_validation_score_ == pytest.approx(
        scores.get(scoring, model.score(held, truth))
    )
    assert model.validation_loss_curve_[np.argmax(model.validation_scores_)] == pytest.approx(loss)
    assert model.t_ == 50 * model.n_iter_ < 50 * 200


def test_weighted_validation_scores_are_r2_even_for_a_constant_target():
    y, weights = np.c_[values, np.ones(450)], np.arange(450) % 3
    model = regressor(early_stopping=True).fit(X, y, X_val=X, y_val=y, sample_weight_val=weights)
    expected = r2_score(y, model.predict(X), sample_weight=weights)
    assert model.best_validation_score_ == pytest.approx(expected)


def test_a_validation_set_alone_only_records():
    watched = regressor().fit(X, values, X_val=X[:9], y_val=values[:9])
    assert_array_equal(flat(watched), flat(regressor().fit(X, values)))
    error = watched.predict(X[:9]) - values[:9]
    assert watched.validation_loss_curve_[5:] == pytest.approx([np.mean(error**2) / 2])


def test_a_callback_may_assign_weights_and_stop():
    def prune(model):
        model.coefs_[0] = model.coefs_[0] * (np.arange(5) > 0)[:, None]
        model.predict(X)
        return model.n_iter_ == 3

    model = regressor(callback=prune).fit(X, values)
    assert model.n_iter_ == 3
    assert not model.coefs_[0][0].any()


def test_threads_do_not_change_the_result():
    assert_array_equal(*(flat(classifier(threads=count).fit(X, labels)) for count in (1, 2)))


def test_sparse_multilabel_targets_give_sparse_predictions():
    y = X[:, :3] > 0
    predictions = classifier().fit(X, scipy.sparse.csr_array(y.astype(int))).predict(X)
    assert_array_equal(predictions.toarray(), classifier().fit(X, y).predict(X))


def test_a_sparse_matrix_stays_sparse():
    matrix = scipy.sparse.random_array((20_000, 20_000), density=5e-4, format="csr", rng=0)
    model = classifier(hidden_layer_sizes=8, max_iter=1, early_stopping=True)
    y = np.arange(20_000) % 2
    model.fit(matrix, y).predict(matrix)  # Loading the kernels takes memory too.
    tracemalloc.start()
    model.fit(matrix, y).predict(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * (matrix.data.nbytes + flat(model).nbytes)


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        (X[:1, :4], labels[:1], "X has 4 features"),
        (X[0], labels[:1], "Expected 2D array"),
        (X[:0], labels[:0], "0 sample"),
        (X[:1] * np.nan, labels[:1], "NaN"),
        (X[:1] * 1e300, labels[:1], "too large for float32"),
        (X[:2], labels[:1], "inconsistent numbers"),
        (X[:1], np.array(["dog"]), "such as 'dog'"),
        (X[:1], np.array([[0, 1, 0]]), "not fitted as multilabel"),
    ],
)
def test_the_short_way_through_validation_refuses_bad_rows(rows, y, message):
    model = classifier().fit(X.astype("float32"), labels)
    before = flat(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(rows, y)
    assert_array_equal(flat(model), before)


def test_one_target_is_not_taken_for_labels_by_a_model_of_two():
    with pytest.raises(ValueError, match="2 outputs"):
        regressor().fit(X, X[:, :2]).partial_fit(X, np.zeros(450))


@pytest.mark.parametrize("form", [np.asfortranarray, np.ndarray.tolist, lambda a: a.astype(">f8")])
def test_the_form_of_the_rows_makes_no_difference(form):
    plain, other = (regressor().fit(X, values) for _ in range(2))
    plain.partial_fit(X, values)
    assert_array_equal(other.partial_fit(form(X), form(values)).predict(form(X)), plain.predict(X))


def test_assigning_weights_leaves_new_parameters_waiting_for_a_fit():
    inputs = np.random.default_rng(0).normal(size=(20, 3))
    model = cp.MLPRegressor(random_state=0).partial_fit(inputs, inputs[:, 0])
    before = model.predict(inputs)
    model.set_params(activation="logistic", loss="poisson")
    model.coefs_ = [weights.copy() for weights in model.coefs_]
    assert np.array_equal(model.predict(inputs), before)
    assert model.out_activation_ == "identity"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_converted_classifier_keeps_sparse_answers():
    from sklearn.neural_network import MLPClassifier

    theirs = MLPClassifier(max_iter=1).fit(np.eye(3), scipy.sparse.csr_matrix(np.eye(3)))
    ours = cp.MLPClassifier.from_sklearn(theirs)
    assert (ours.predict(np.eye(3)) != theirs.predict(np.eye(3))).nnz == 0
