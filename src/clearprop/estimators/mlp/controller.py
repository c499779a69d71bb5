"""One call of `fit` or `partial_fit`: scikit-learn's rates, stopping rules and records."""

import math
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.estimators.mlp.fitted import FittedMLP
from clearprop.estimators.mlp.state import SEARCH
from clearprop.training import loop
from clearprop.training.history import DivergenceError, History
from clearprop.training.settings import Settings

_LEAST_RATE = 1e-6
"""The adaptive schedule gives up at this rate."""


class FitController:
    """Controls the training loop, and keeps the estimator's attributes up to date."""

    def __init__(
        self,
        model: FittedMLP,
        data: Dataset,
        validation: Dataset | None,
        score: Callable[[], float] | None,
    ) -> None:
        """Early stopping watches `score`, if there is one. Higher is better."""
        assert model._solver_state is not None
        self._model, self._state = model, model._solver_state
        self._weights = model._synced_weights()
        self._data, self._validation, self._score = data, validation, score
        self._schedule = model.learning_rate if model.solver == "sgd" else "constant"
        self._best: Array | None = None
        self._report, self._shuffles = SEARCH.get()
        # scikit-learn reports a distance per output, though its gradient is the sum's.
        summed = model.loss in ("log_loss", "poisson")
        self._outputs = 1 if summed else model.n_outputs_

    def train(self, settings: Settings, incremental: bool) -> None:
        model, weights = self._model, self._weights
        self._begin(incremental)
        train = partial(loop.train, weights.parameters, weights.state, self._data, settings)
        try:
            history = train(self._validation, controller=self, report=self._report)
        except DivergenceError as error:
            raise DivergenceError(
                "Solver produced non-finite parameter weights. The input data may contain large "
                "values and need to be preprocessed. Scale X and y, or lower learning_rate_init."
            ) from error
        if self._best is not None:
            weights.parameters.buffer[:] = self._best
        if model.solver == "lbfgs":
            if history.stopped == "epochs" or history.stalled:
                cause = "found no lower loss" if history.stalled else "reached max_iter or max_fun"
                _warn(
                    f"lbfgs failed to converge after {model.n_iter_} iteration(s): it {cause}. "
                    "Scaling the data often helps."
                )
        elif history.stopped == "epochs" and not incremental:
            _warn(
                f"Stochastic Optimizer: Maximum iterations ({model.max_iter}) reached and the "
                "optimization hasn't converged yet."
            )

    def _begin(self, incremental: bool) -> None:
        model, state = self._model, self._state
        model.n_iter_ = 0
        if state.converged and not incremental:  # Or this call would end after one epoch.
            state.lowered, state.converged, model.best_loss_ = None, False, None
        if self._score:
            model.validation_scores_ = model.validation_scores_ or []
            model.best_validation_score_, model.best_loss_ = -math.inf, None
        elif model.best_loss_ is None:
            model.validation_scores_ = model.best_validation_score_ = None
            model.best_loss_ = math.inf
        if self._validation is not None and model.validation_loss_curve_ is None:
            model.validation_loss_curve_ = []

    def next_epochs(self, most: int) -> tuple[Array, Array]:
        """As many epochs as must pass before a rule can change the rate or stop training."""
        model, state, data = self._model, self._state, self._data
        epochs, rows = 1, len(data)
        if most > 1 and model.callback is None and self._schedule != "invscaling":
            epochs = int(min(most, max(model.n_iter_no_change + 1 - state.stale, 1)))
        if model.shuffle and rows > 1:
            orders = state.sampler.orders(rows, epochs, self._shuffles)
            orders = orders if data.chosen is None else data.chosen[orders]
        else:
            orders = data.rows[None].repeat(epochs, axis=0)
        return orders, np.array([self._rate()], float)

    def _rate(self) -> float:
        model, lowered = self._model, self._state.lowered
        if self._schedule == "invscaling":
            return float(model.learning_rate_init / (model.t_ + 1) ** model.power_t)
        if self._schedule == "adaptive" and lowered and lowered[0] == model.learning_rate_init:
            return lowered[1]
        return model.learning_rate_init

    def review(self, history: History) -> bool:
        """Record the epochs just run, and say whether to stop."""
        model, stop = self._model, False
        for epoch in range(model.n_iter_, len(history.loss)):
            model.n_iter_ += 1
            model.loss_ = history.loss[epoch] / self._outputs + history.penalty[epoch]
            model.loss_curve_.append(model.loss_)
            if model.verbose:
                print(f"Iteration {model.n_iter_}, loss = {model.loss_:.8f}")
            if self._validation is not None:
                model.validation_loss_curve_.append(history.validation_loss[epoch] / self._outputs)
            improved = self._score_improved(self._score()) if self._score else self._loss_improved()
            if model.solver != "lbfgs":
                model.t_ += len(self._data)
                self._state.stale = 0 if improved else self._state.stale + 1
                stop = self._state.stale > model.n_iter_no_change and self._on_plateau()
        if model.callback is not None:
            stop |= bool(model.callback(model))
            if not self._weights.has_views(model.coefs_, model.intercepts_):
                self._weights.copy_in(model.coefs_, model.intercepts_)
                model._set_weights(self._weights)
        return stop

    def _loss_improved(self) -> bool:
        model = self._model
        best, model.best_loss_ = model.best_loss_, min(model.best_loss_, model.loss_)
        return bool(model.loss_ <= best - model.tol)

    def _score_improved(self, score: float) -> bool:
        model = self._model
        if not math.isfinite(score):
            raise ValueError(f"The validation score is {score}, so no epoch can be the best.")
        model.validation_scores_.append(score)
        if model.verbose:
            print(f"Validation score: {score:f}")
        if score > (best := model.best_validation_score_):
            model.best_validation_score_, self._best = score, self._weights.parameters.buffer.copy()
        return bool(score >= best + model.tol)

    def _on_plateau(self) -> bool:
        """On a plateau, the adaptive schedule lowers the rate. The others stop."""
        model, state, rate = self._model, self._state, self._rate()
        adaptive = self._schedule == "adaptive"
        state.converged = not adaptive or rate <= _LEAST_RATE
        if state.converged:
            outcome = "Learning rate too small. Stopping." if adaptive else "Stopping."
        else:
            state.lowered, state.stale = (model.learning_rate_init, rate / 5), 0
            outcome = f"Setting learning rate to {rate / 5:f}"
        if model.verbose:
            watched = "Validation score" if self._score else "Training loss"
            print(
                f"{watched} did not improve more than tol={model.tol:f} for "
                f"{model.n_iter_no_change} consecutive epochs. {outcome}"
            )
        return state.converged


def _warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=6)
