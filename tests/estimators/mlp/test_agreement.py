"""The estimators give scikit-learn's numbers."""

import inspect

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network

import clearprop as cp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(450, 7))
SCORES = X @ rng.normal(size=(7, 4)) / 2 + rng.normal(size=(450, 4)) / 2
WEIGHTS = rng.uniform(0, 3, 450)
TASKS = {
    "binary": ("MLPClassifier", np.where(SCORES[:, 0] > 0.5, "yes", "no"), {}),
    "multiclass": ("MLPClassifier", SCORES.argmax(axis=1) * 3 - 1, {}),
    "multilabel": ("MLPClassifier", (SCORES > 0).astype(int), {}),
    "regression": ("MLPRegressor", SCORES[:, 0], {}),
    "multioutput": ("MLPRegressor", SCORES, {}),
    "poisson": ("MLPRegressor", rng.poisson(np.exp(SCORES[:, :2] / 2)), {"loss": "poisson"}),
}
RECORDS = "loss_curve_ loss_ best_loss_ validation_scores_ best_validation_score_ n_iter_ t_"
SHAPE = "n_layers_ n_outputs_ n_features_in_ out_activation_"


def fit_both(task, X=X, sample_weight=None, **parameters):
    name, y, own = TASKS[task]
    parameters = (
        {"hidden_layer_sizes": (9, 5), "max_iter": 20, "random_state": 3} | own | parameters
    )
    return [
        getattr(library, name)(**parameters).fit(X, y, sample_weight)
        for library in (cp, neural_network)
    ]


def assert_same(ours, theirs, records=RECORDS, tolerance=1e-9):
    for own, other in zip(
        ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True
    ):
        assert_allclose(own, other, rtol=0, atol=tolerance)
    for name in records.split():
        if getattr(theirs, name) is None:
            assert getattr(ours, name) is None
        else:
            assert_allclose(getattr(ours, name), getattr(theirs, name), 0, tolerance, err_msg=name)
    for name in SHAPE.split():
        assert getattr(ours, name) == getattr(theirs, name)
    if hasattr(theirs, "classes_"):
        assert_array_equal(ours.classes_, theirs.classes_, strict=True)
        assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), 0, 10 * tolerance)
    else:
        assert_allclose(ours.predict(X), theirs.predict(X), 0, 10 * tolerance, strict=True)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
@pytest.mark.parametrize("method", ["__init__", "fit", "partial_fit", "predict", "score"])
def test_signatures_extend_scikit_learns(name, method):
    ours, theirs = (
        [
            (each.name, each.kind, each.default)
            for each in inspect.signature(
                getattr(getattr(module, name), method)
            ).parameters.values()
        ]
        for module in (cp, neural_network)
    )
    assert ours[: len(theirs)] == theirs
    assert all(kind == inspect.Parameter.KEYWORD_ONLY for _, kind, _ in ours[len(theirs) :])


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("task", TASKS)
def test_twenty_epochs_agree(task, solver, activation, early_stopping):
    assert_same(
        *fit_both(task, solver=solver, activation=activation, early_stopping=early_stopping)
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"shuffle": False},
        {"shuffle": False, "early_stopping": True},
        {"batch_size": 1, "max_iter": 2},
        {"batch_size": 37, "alpha": 0.5, "beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3},
        {"alpha": 0, "hidden_layer_sizes": ()},
        {"activation": "logistic", "hidden_layer_sizes": ()},
        {"hidden_layer_sizes": 130},
        {"solver": "sgd", "momentum": 0},
        {"solver": "sgd", "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.3},
        {"learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.01, "max_iter": 300},
        {"solver": "sgd", "learning_rate": "adaptive", "early_stopping": True, "max_iter": 60},
        {"tol": 0.003, "n_iter_no_change": 3, "learning_rate_init": 0.03, "max_iter": 300},
        {"early_stopping": True, "sample_weight": WEIGHTS},
        {"sample_weight": WEIGHTS, "alpha": 1.0},
        {"X": scipy.sparse.csc_array(X * (X > 0.5)), "early_stopping": True},
    ],
    ids=lambda parameters: "-".join(parameters),
)
@pytest.mark.parametrize("task", ["binary", "multioutput"])
def test_every_setting_agrees_and_prints_the_same(task, parameters, capsys):
    assert_same(*fit_both(task, verbose=True, **parameters))
    lines = capsys.readouterr().out.splitlines()
    assert lines[: len(lines) // 2] == lines[len(lines) // 2 :]


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression", "poisson"])
def test_lbfgs_agrees(task):
    """tanh keeps trial steps from the probabilities near 1 whose loss scikit-learn rounds."""
    parameters = {"solver": "lbfgs", "activation": "tanh", "max_iter": 12, "alpha": 0.3}
    ours, theirs = fit_both(task, sample_weight=WEIGHTS, **parameters)
    assert_same(ours, theirs, "loss_ n_iter_ t_", 1e-7)


@pytest.mark.parametrize("task", ["multiclass", "multioutput"])
def test_a_stream_of_uneven_batches_agrees(task):
    models, y = fit_both(task, shuffle=False, max_iter=1), TASKS[task][1]
    for rows in (1, 3, 450, 17, 3, 100, 2, 199, 5, 9, 33, 1, 201, 17):
        for model in models:
            model.partial_fit(X[-rows:], y[-rows:], WEIGHTS[-rows:])
    assert_same(*models)


def test_the_reported_loss_is_clipped_like_scikit_learns():
    assert_same(*fit_both("multiclass", X=X * 300, max_iter=2))


def test_a_random_state_object_is_left_where_scikit_learn_leaves_it():
    streams = [np.random.RandomState(1), np.random.RandomState(1)]
    for library, stream in zip((cp, neural_network), streams, strict=True):
        library.MLPRegressor(random_state=stream, tol=0.05).fit(X, SCORES)
    assert streams[0].rand() == streams[1].rand()


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("task", TASKS)
def test_a_fitted_scikit_learn_model_converts_and_trains_on(task, solver):
    name, y, _ = TASKS[task]
    theirs = fit_both(task, solver=solver, activation="logistic")[1]
    ours = getattr(cp, name).from_sklearn(theirs)
    assert theirs.get_params().items() <= ours.get_params().items()
    assert_same(ours, theirs, "loss_ n_iter_ t_", 1e-12)
    before = theirs.coefs_[0].copy()
    assert ours.set_params(warm_start=True).fit(X, y).loss_ < theirs.loss_
    assert_array_equal(theirs.coefs_[0], before)


def test_a_classifier_does_not_convert_to_a_regressor():
    with pytest.raises(ValueError, match="cannot be made from MLPClassifier"):
        cp.MLPRegressor.from_sklearn(neural_network.MLPClassifier())
