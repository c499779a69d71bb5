"""A search on the GPU. The CPU's results are the truth."""

import numpy as np
import pytest
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import clearprop as cp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(12, 3))


def test_a_searchs_fits_share_their_launches_and_match_the_cpus(monkeypatch):
    from clearprop.gpu import lockstep

    crowds, serve = [], lockstep.serve

    def noting(requests, between):
        crowds.append(len(requests))
        serve(requests, between)

    monkeypatch.setattr(lockstep, "serve", noting)
    mlp = cp.MLPRegressor(hidden_layer_sizes=3, max_iter=2, learning_rate_init=0.1, random_state=0)
    grid = {"mlp__device": ["cpu", "cuda"], "mlp__alpha": [0, 3.0]}
    model = Pipeline([("scale", StandardScaler()), ("mlp", mlp)])
    search = cp.SearchCV(model, grid, cv=2, refit=False, error_score="raise").fit(X, X[:, 0])
    on_cpu, on_gpu = search.cv_results_["mean_test_score"].reshape(2, 2).T
    assert on_cpu[0] != on_cpu[1]
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-9)
    assert max(crowds) == 4
