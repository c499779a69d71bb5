"""SearchCV, held to scikit-learn's own searches."""

import pickle
import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.stats
import sklearn
from sklearn import metrics, neural_network
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.callback import FitCallback
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.utils.multiclass import unique_labels

import clearprop as cp
from clearprop.estimators.mlp.sampling import Sampler, ShuffleCache
from clearprop.estimators.search import cv, trials
from clearprop.training import loop

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
GRID = {"alpha": [1e-4, 1.0], "hidden_layer_sizes": [(8,), (5, 4)]}
SMALL = {"max_iter": 6, "batch_size": 16, "learning_rate_init": 0.01, "random_state": 0}


def mlp(**parameters):
    return cp.MLPClassifier(**{"hidden_layer_sizes": 8} | SMALL | parameters)


def assert_same(ours, theirs, rtol=0):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for name, expected in theirs.cv_results_.items():
        if "_test_" in name or "_train_" in name:
            assert np.isfinite(expected).all()
            np.testing.assert_allclose(ours.cv_results_[name], expected, rtol, err_msg=name)
    assert repr(ours.cv_results_["params"]) == repr(theirs.cv_results_["params"])
    assert ours.best_index_ == theirs.best_index_


def agree(estimator, grid, X=X, y=Y, fit=None, **options):
    options = {"cv": 3, "scoring": "neg_log_loss", "return_train_score": True} | options
    ours, theirs = (
        kind(estimator, grid, **options).fit(X, y, **fit or {})
        for kind in (cp.SearchCV, GridSearchCV)
    )
    assert_same(ours, theirs)
    return ours, theirs


@pytest.mark.parametrize(
    "kind",
    [np.array, np.float32, np.ndarray.tolist, scipy.sparse.coo_array, pd.DataFrame, pl.DataFrame],
)
def test_results_are_those_of_grid_search(kind):
    ours, theirs = agree(mlp(), GRID, kind(X), np.array(["a", "b", "c"])[Y])
    assert np.array_equal(ours.predict_proba(kind(X)), theirs.predict_proba(kind(X)))
    assert ours.classes_.tolist() == ["a", "b", "c"]


def test_results_are_those_of_scikit_learns_mlp():
    options = {"cv": 3, "scoring": "neg_log_loss"}
    theirs = GridSearchCV(neural_network.MLPClassifier(**SMALL), GRID, **options).fit(X, Y)
    assert_same(cp.SearchCV(mlp(), GRID, **options).fit(X, Y), theirs, rtol=1e-6)


@pytest.mark.parametrize("jobs", [1, 3, -1, -9])
def test_metrics_groups_and_weights(jobs):
    fit = {"groups": np.arange(150) // 7, "sample_weight": np.linspace(0, 2, 150)}
    options = {"scoring": ["accuracy", "neg_log_loss"], "refit": "neg_log_loss"}
    ours = cp.SearchCV(mlp(), GRID, cv=GroupKFold(3), n_jobs=jobs, **options).fit(X, Y, **fit)
    assert_same(ours, GridSearchCV(mlp(), GRID, cv=GroupKFold(3), **options).fit(X, Y, **fit))


def test_metadata_routing_reaches_the_fits():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = mlp().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline, fit = Pipeline([("s", scaler), ("m", model)]), {"sample_weight": 1.0 + 9 * Y}
        agree(pipeline, {"m__alpha": [0, 1]}, fit=fit, scoring=None)


def test_distributions_are_drawn_as_in_a_randomized_search():
    space = {"alpha": scipy.stats.loguniform(1e-4, 1), "activation": ["relu", "tanh"]}
    options = {"n_iter": 5, "random_state": 3, "cv": 2}
    ours = cp.SearchCV(mlp(), space, **options).fit(X, Y)
    assert_same(ours, RandomizedSearchCV(mlp(), space, **options).fit(X, Y))
    with pytest.raises(ValueError, match="alpha is a distribution: set n_iter"):
        cp.SearchCV(mlp(), space).fit(X, Y)


def test_a_pipelines_other_steps_may_vary_too():
    pipeline = Pipeline([("scale", StandardScaler()), ("pca", PCA()), ("mlp", mlp())])
    grid = [
        {
            "scale": [MinMaxScaler(), "passthrough"],
            "pca__n_components": [2, 4],
            "mlp__alpha": [0, 1],
        },
        {"mlp": [LogisticRegression(), mlp(activation="tanh")]},
    ]
    ours, _ = agree(pipeline, grid)
    assert ours.best_estimator_.memory is None


def test_preprocessing_is_fitted_once_a_fold():
    sizes = []

    def note(X):
        sizes.append(len(X))
        return X

    pipeline = Pipeline([("note", FunctionTransformer(note)), ("mlp", mlp())])
    cp.SearchCV(pipeline, {"mlp__alpha": [0, 0.1, 1, 2]}, cv=3).fit(X, Y)
    assert sizes.count(100) == 3


class Jitter(TransformerMixin, BaseEstimator):
    """Draws as it transforms, as IterativeImputer(sample_posterior=True) does."""

    def fit(self, X, y):
        self.rng_ = np.random.default_rng(0)
        return self

    def transform(self, X):
        return X + self.rng_.normal(size=X.shape)


class Stacker(TransformerMixin, BaseEstimator):
    """Writes the answers of an MLP of its own into the frame that it is given."""

    def fit(self, X, y):
        self.mlp_ = mlp().fit(X, y)
        return self

    def transform(self, X):
        X[0] = self.mlp_.predict_proba(X)[:, 0]
        return X


class Shrinker(cp.MLPClassifier):
    def fit(self, X, y):
        X *= 0.5
        return super().fit(X, y)


def shifting_scorer(model, X, y):
    X += 1
    return model.predict_proba(X)[:, 0].mean()


def refitting_scorer(model, X, y):
    return model.fit(X, y).predict_proba(X)[:, 0].mean()


def after(*steps):
    return Pipeline([*((str(at), step) for at, step in enumerate(steps)), ("mlp", mlp())])


@pytest.mark.parametrize("train_score", [False, True])
@pytest.mark.parametrize(
    ("model", "rows", "scoring"),
    [
        (after(StandardScaler(copy=False), MinMaxScaler(copy=False)), 5 * X + 3, "neg_log_loss"),
        (after(Jitter()), X, "neg_log_loss"),
        (after(Stacker()), pd.DataFrame(X), "neg_log_loss"),
        (Shrinker(8, **SMALL), X, "neg_log_loss"),
        (mlp(), X, shifting_scorer),
        (after("passthrough"), X, shifting_scorer),
        (mlp(), X, refitting_scorer),
    ],
)
def test_what_writes_in_place_or_keeps_state_spoils_no_other_fit(model, rows, scoring, train_score):
    grid = {"mlp__alpha" if isinstance(model, Pipeline) else "alpha": [0, 0.1, 1]}
    options = {"cv": 2, "refit": False, "scoring": scoring, "return_train_score": train_score}
    ours, theirs = (
        kind(model, grid, **options).fit(rows, Y).cv_results_["mean_test_score"]
        for kind in (cp.SearchCV, GridSearchCV)
    )
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("kind", [cp.MLPClassifier, cp.TableClassifier])
def test_a_gpu_that_cannot_be_used_is_named_before_any_fit(kind, monkeypatch):
    def refuse(device):
        raise ValueError(f"no {device}")

    monkeypatch.setattr(trials.gpu, "require", refuse)
    monkeypatch.setattr(cv, "side_by_side", None)
    model = Pipeline([("last", kind())])
    with pytest.raises(ValueError, match=r"^no cuda:1$"):
        cp.SearchCV(model, {"last__device": ["cpu", "cuda:1"]}).fit(X, Y)
    with pytest.raises(ValueError, match=r"^device must be"):
        cp.SearchCV(model, {"last__device": ["gpu"]}).fit(X, Y)


def test_other_estimators():
    inner = TransformedTargetRegressor(cp.MLPRegressor(**SMALL), transformer=StandardScaler())
    agree(inner, {"regressor__alpha": [0, 1]}, y=X[:, 0] * 100, scoring=None)
    agree(cp.TableClassifier(effort="low", layers=(8,)), {"epochs": [1, 3]}, cv=2)


def test_failed_fits_get_the_error_score():
    grid = {"alpha": [1.0, -1.0]}
    with pytest.warns(FitFailedWarning, match="'alpha' parameter"):
        ours, _ = agree(mlp(), grid, error_score=-9)
    assert ours.cv_results_["mean_test_score"][1] == -9
    with pytest.raises(ValueError, match="'alpha' parameter"):
        cp.SearchCV(mlp(), grid, error_score="raise").fit(X, Y)
    with pytest.raises(ValueError, match="Invalid parameter 'alhpa'"):
        cp.SearchCV(mlp(), {"alhpa": [1]}).fit(X, Y)
    with pytest.raises(ValueError, match="'n_jobs' parameter"):
        cp.SearchCV(mlp(), grid, n_jobs=0).fit(X, Y)


def test_an_error_stops_the_fits_that_are_running():
    started = threading.Event()

    def fail(model):
        assert started.wait(30)
        raise KeyboardInterrupt

    endless = mlp(max_iter=10**9, n_iter_no_change=np.inf)
    grid = {"callback": [lambda model: started.set(), fail]}
    with pytest.raises(KeyboardInterrupt):
        cp.SearchCV(endless, grid, n_jobs=2).fit(X, Y)


def test_nothing_global_is_left_changed():
    def state():
        backend = type(joblib.parallel.get_active_backend()[0])
        return list(warnings.filters), sklearn.get_config(), backend

    backends = []
    note = FunctionTransformer(lambda X: backends.append(state()[2]) or X)
    before = state()
    cp.SearchCV(Pipeline([("note", note), ("mlp", mlp())]), {"mlp__alpha": [0, 1]}).fit(X, Y)
    assert state() == before
    assert set(backends) == {before[2]}


def test_all_fits_are_handed_over_at_once_and_work_as_pickles(monkeypatch):
    batches = []

    def elsewhere(runs, threads, progress, device):
        batches.append((device, len(runs), {id(run.fold.X) for run in runs}))
        with warnings.catch_warnings(action="error"):  # The caller's filters must come along.
            return [pickle.loads(pickle.dumps(run))(lambda share, loss: None) for run in runs]

    monkeypatch.setattr(cv, "side_by_side", elsewhere)
    agree(mlp(), GRID)
    agree(Pipeline([("scale", StandardScaler()), ("mlp", mlp())]), {"mlp__alpha": [0, 1]})
    assert batches == [("cpu", 12, {id(X)}), ("cpu", 6, {id(X)})]


def test_it_nests_in_cross_validation_and_pickles():
    ours, theirs = (kind(mlp(), GRID, cv=2) for kind in (cp.SearchCV, GridSearchCV))
    assert np.array_equal(cross_val_score(ours, X, Y, cv=2), cross_val_score(theirs, X, Y, cv=2))
    assert np.array_equal(pickle.loads(pickle.dumps(ours.fit(X, Y))).predict(X), ours.predict(X))


def test_scikit_learns_callbacks_hear_of_every_fit():
    ended = []

    class Listener(FitCallback):
        def setup(self, estimator, context): ...

        teardown = on_fit_task_begin = setup

        def on_fit_task_end(self, estimator, context):
            ended.append(context.task_name)

    cp.SearchCV(mlp(), GRID, cv=2).set_callbacks(Listener()).fit(X, Y)
    assert ended.count("candidate-split-evaluation") == 8


def test_the_best_estimator_is_saved_and_exported(tmp_path):
    search, path = cp.SearchCV(mlp(), GRID, cv=2), tmp_path / "best.safetensors"
    with pytest.raises(NotFittedError):
        cp.save(search, path)
    cp.save(search.fit(X, Y), path)
    assert np.array_equal(cp.load(path).predict_proba(X), search.predict_proba(X))
    assert cp.to_sql(search, "rows") == cp.to_sql(search.best_estimator_, "rows")
    with pytest.raises(ValueError, match="refit=False"):
        cp.save(search.set_params(refit=False), path)
    piped = cp.SearchCV(Pipeline([("s", StandardScaler()), ("m", mlp())]), {}, cv=2).fit(X, Y)
    with pytest.raises(ValueError, match=r"best_estimator_\[-1\]"):
        cp.to_onnx(piped, tmp_path / "best.onnx")


@pytest.mark.parametrize("room", [0, 130, 10_000])
def test_shared_shuffles_are_the_ones_that_each_fit_would_draw(room):
    shared = ShuffleCache(room)
    for seed, calls in (0, [(20, 3), (20, 2), (20, 4), (9, 2)]), (0, [(20, 7)]), (1, [(20, 2)]):
        cached, alone = Sampler(seed), Sampler(seed)
        for rows, epochs in calls:
            assert np.array_equal(cached.orders(rows, epochs, shared), alone.orders(rows, epochs))
        assert pickle.loads(pickle.dumps(cached)).rng.random() == alone.rng.random()


def test_early_stopping_dropout_and_lbfgs():
    grid = [{"early_stopping": [False, True], "dropout": [0, 0.2]}, {"solver": ["lbfgs"]}]
    agree(mlp(max_iter=30, n_iter_no_change=2), grid, y=Y == 1)


@pytest.mark.parametrize("piped", [False, True])
def test_a_folds_fits_learn_from_one_array(monkeypatch, piped):
    inputs, train = [], loop.train

    def noting(parameters, state, data, *rest, **keywords):
        inputs.append(data.inputs)
        return train(parameters, state, data, *rest, **keywords)

    monkeypatch.setattr(loop, "train", noting)
    model = Pipeline([("s", StandardScaler()), ("m", mlp())]) if piped else mlp()
    grid = {"m__alpha" if piped else "alpha": [0, 0.1, 1]}
    cp.SearchCV(model, grid, cv=2, refit=False).fit(pd.DataFrame(X), Y)
    assert (len(inputs), len({id(each) for each in inputs})) == (6, 2)


LABELS = np.array(["a", "bb", "c"])[Y]


@pytest.mark.parametrize("y", [Y, np.uint8(Y), Y > 0, Y * 1.0, LABELS, LABELS.astype(object)])
def test_the_quick_ways_with_labels_agree_with_scikit_learns(y):
    model, expected = mlp().fit(X, y), unique_labels(y)
    assert (model.classes_.dtype, model.classes_.tolist()) == (expected.dtype, expected.tolist())
    for kind in np.array, np.ndarray.tolist, pd.Series, lambda y: y[:, None]:
        assert model.score(X, kind(y)) == metrics.accuracy_score(y, model.predict(X))
    with pytest.raises(ValueError, match="mix"):
        model.score(X, X[:, 0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_quick_r2_agrees_with_scikit_learns(dtype):
    rows, y = X.astype(dtype), X[:, 0].astype(dtype)
    model = cp.MLPRegressor(**SMALL).fit(rows, y)
    for each in y, 0 * y, y.astype(float), y.astype(int), y[:, None]:
        assert model.score(rows, each) == metrics.r2_score(each, model.predict(rows))
    with pytest.raises(ValueError, match="NaN"):
        model.score(rows, y * np.nan)


def test_a_dask_cluster_gives_the_same_results():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        with distributed.get_task_stream(client) as stream:
            agree(mlp(), GRID)
        assert len(stream.data) >= 12
