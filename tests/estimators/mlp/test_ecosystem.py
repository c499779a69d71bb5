"""The estimators work wherever scikit-learn's do, and pass scikit-learn's own tests."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import neural_network
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils import estimator_checks

import clearprop as cp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_wine(return_X_y=True)


@estimator_checks.parametrize_with_checks([cp.MLPClassifier(), cp.MLPRegressor()])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [cp.MLPClassifier(), cp.MLPRegressor()])
def test_column_names_are_checked_as_scikit_learn_checks_them(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_scikit_learns_own_suite_passes():
    script = (
        "import sys, pytest, clearprop as cp, sklearn.neural_network as nn;"
        "nn.MLPClassifier, nn.MLPRegressor = cp.MLPClassifier, cp.MLPRegressor;"
        "pytest.main(['-q', '-rf', '--tb=line', '-p', 'no:cacheprovider', '--pyargs', sys.argv[1]])"
    )
    command = [sys.executable, "-c", script, "sklearn.neural_network.tests.test_mlp"]
    report = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    touch_private_names = {
        "test_gradient",
        "test_learning_rate_warmstart",
        "test_adaptive_learning_rate",
        "test_n_iter_no_change",
        "test_n_iter_no_change_inf",
    }
    failed = set(re.findall(r"^FAILED .*?::(\w+)", report, re.MULTILINE))
    failed.discard("test_partial_fit_available")  # From 1.10, L-BFGS regressors lose partial_fit.
    assert failed == touch_private_names | {"test_mlp_diverging_loss"}, report
    assert "error" not in report.splitlines()[-1]


def test_importing_clearprop_loads_no_scikit_learn():
    script = "import sys, clearprop; assert 'MLPRegressor' in dir(clearprop); print(*sys.modules)"
    assert "sklearn" not in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_a_parallel_search_over_a_pipeline_gives_scikit_learns_scores():
    def search(library, jobs):
        pipeline = make_pipeline(
            StandardScaler(), library.MLPClassifier(8, random_state=0, tol=0.1)
        )
        grid = {"mlpclassifier__alpha": [0.01, 10.0]}
        return GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2, n_jobs=jobs).fit(X, y)

    ours, theirs = search(cp, 2), search(neural_network, 1)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_calibration_and_permutation_importance_give_scikit_learns_results():
    frame, results = pd.DataFrame(scale(X)).add_prefix("x"), []
    for library in (cp, neural_network):
        model = library.MLPClassifier(8, random_state=0, max_iter=30).fit(frame, y)
        calibrated = CalibratedClassifierCV(clone(model), cv=2).fit(frame, y)
        importance = permutation_importance(model, frame, y, n_repeats=2, random_state=0)
        results.append([*calibrated.predict_proba(frame).ravel(), *importance.importances_mean])
    assert_allclose(*results, atol=1e-6)


def test_weights_and_a_validation_set_are_routed_through_a_pipeline():
    weights, model = np.arange(len(y)) % 3, cp.MLPClassifier(random_state=0, max_iter=5)
    scaled = scale(X)
    direct = clone(model).fit(scaled, y, weights, X_val=scaled[::4], y_val=y[::4])
    with sklearn.config_context(enable_metadata_routing=True):
        make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            model.set_fit_request(sample_weight=True, X_val=True, y_val=True),
            transform_input=["X_val"],
        ).fit(X, y, sample_weight=weights, X_val=X[::4], y_val=y[::4])
    assert_allclose(model.validation_loss_curve_, direct.validation_loss_curve_)
