"""The fitted state: what it consists of, and how it is edited, copied and converted."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array, require_finite
from clearprop.core.backprop import forward
from clearprop.core.parameters import Parameters
from clearprop.estimators.mlp.inputs import check_inputs
from clearprop.estimators.mlp.options import MLPOptions
from clearprop.estimators.mlp.state import SolverState
from clearprop.estimators.mlp.weights import Weights, sizes_of
from clearprop.estimators.plain import live_parameters, plain_parameters
from clearprop.explain.methods import Explainable
from clearprop.model import Model, Target
from clearprop.network import Network
from clearprop.storage.file import Saved
from clearprop.training.settings import Settings
from clearprop.training.state import State

FITTED = (
    *("coefs_", "intercepts_", "out_activation_", "n_layers_", "n_outputs_"),
    *("n_features_in_", "feature_names_in_", "classes_", "sparse_output_"),
    *("n_iter_", "t_", "loss_", "loss_curve_", "best_loss_"),
    *("validation_scores_", "best_validation_score_", "validation_loss_curve_"),
)
"""With the parameters, these plain attributes are the whole model. Not every model has them all.

A new estimator that is given them predicts the same. It rebuilds the private attributes from them,
except for the optimiser's memory and the random stream, which start afresh.
"""
_RECORDS = FITTED[2:]
"""All but the weights."""


class FittedMLP(Explainable, MLPOptions, ABC):
    """`coefs_` and `intercepts_` are plain lists of views, so edits reach the network."""

    coefs_: list[Array]
    intercepts_: list[Array]
    best_loss_: Any
    _weights: Weights | None = None
    _solver_state: SolverState | None = None
    _cached_settings: tuple[Callable[[Any], Any], tuple[Any, ...], Settings] | None = None
    """For `partial_fit`: a getter of all parameters, their last values, and those as settings."""

    def hidden_activations(self, X: Any) -> list[Array]:
        """Each hidden layer's (rows, neurons) activations."""
        weights, X = self._synced_weights(), check_inputs(self, X)
        X = X.astype(weights.architecture.dtype, copy=False)
        require_finite(X.data if scipy.sparse.issparse(X) else X, "X")
        with np.errstate(over="ignore"):  # e^−z may overflow on the way to a sigmoid of 0.
            return forward(weights.parameters, X)[1][:-1]

    @property
    def network_(self) -> Network:
        """The network behind the estimator. They share their weights."""
        return self._synced_weights().network

    @classmethod
    def from_sklearn(cls, mlp: Any) -> Self:
        """A copy of scikit-learn's estimator of the same name, fitted if that one is."""
        if is_classifier(mlp) != is_classifier(cls()):
            raise ValueError(f"{cls.__name__} cannot be made from {type(mlp).__name__}.")
        model = cls(**copy.deepcopy(mlp.get_params(deep=False)))
        for name in FITTED:
            if hasattr(mlp, name):
                setattr(model, name, copy.deepcopy(getattr(mlp, name)))
        if hasattr(mlp, "coefs_"):
            model._synced_weights()
            if is_classifier(mlp):  # It answers in the form that its labels came in.
                blank = np.zeros((1, model.n_features_in_))
                with warnings.catch_warnings(action="ignore"):  # That the row has no names.
                    model.__dict__["sparse_output_"] = scipy.sparse.issparse(mlp.predict(blank))
        return model

    def to_model(self) -> Model:
        """This estimator as plain data, sharing its weights."""
        names = tuple(getattr(self, "feature_names_in_", ()))
        return Model((self._synced_weights().parameters,), self._target(), input_names=names)

    def _to_saved(self) -> Saved:
        model, state = self.to_model(), self._solver_state
        resumes = state and state.sampler.random_state == self.random_state
        estimator = {
            "parameters": plain_parameters(self),
            "attributes": {name: vars(self)[name] for name in _RECORDS if name in vars(self)},
            "course": state.to_plain() if state and resumes else None,
        }
        kind = "MLPClassifier" if is_classifier(self) else "MLPRegressor"
        return Saved(model, kind, self._synced_weights().state, estimator)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        mlp = cls(**live_parameters(saved.estimator["parameters"]))
        attributes = saved.estimator["attributes"]
        mlp.__dict__.update({name: attributes[name] for name in _RECORDS if name in attributes})
        if state := saved.estimator["course"]:
            mlp._solver_state = SolverState.from_plain(state, mlp.random_state)
        mlp._set_weights(Weights(saved.model.networks[0], saved.state or State(0)))
        return mlp

    @abstractmethod
    def _target(self) -> Target:
        """What the outputs mean."""

    @abstractmethod
    def _output(self) -> str:
        """The output layer's activation."""

    def _synced_weights(self) -> Weights:
        """The weights, updated from any arrays that were assigned to `coefs_` or `intercepts_`."""
        if not hasattr(self, "coefs_"):
            check_is_fitted(self)
        weights = self._weights
        return (
            weights
            if weights and weights.has_views(self.coefs_, self.intercepts_)
            else self._rebuild_weights()
        )

    def _rebuild_weights(self, architecture: Architecture | None = None) -> Weights:
        """Copy `coefs_` and `intercepts_` to a new buffer, so that older views keep their values.

        The architecture stays as it was last fitted, unless another is given.
        """
        old, sizes = self._weights, sizes_of(self.coefs_)
        single = np.asarray(self.coefs_[0]).dtype == np.float32
        dtype = old.architecture.dtype if old else "float32" if single else "float64"
        same = old is not None and old.architecture.sizes == sizes
        state = copy.deepcopy(old.state) if old and same else State(0)
        if architecture is None:
            kept = old.architecture if old and same else None
            architecture = kept or self._architecture(sizes, self._output(), dtype)
        weights = Weights(Parameters(architecture), state)
        weights.copy_in(self.coefs_, self.intercepts_)
        self._set_weights(weights)
        if not same:
            self._cached_settings = None
        return weights

    def _set_weights(self, weights: Weights) -> None:
        old, self._weights, sizes = self._weights, weights, weights.architecture.sizes
        for name, views in (("coefs_", weights.coefs), ("intercepts_", weights.intercepts)):
            # A list that was handed out is refilled, as its holder may assign to it again.
            if old and getattr(self, name) is old.lists[name]:
                weights.lists[name] = old.lists[name]
            weights.lists[name][:] = views
        self.__dict__.update(weights.lists)
        self.n_features_in_, self.n_layers_, self.n_outputs_ = sizes[0], len(sizes), sizes[-1]
        output = weights.architecture.output
        self.out_activation_ = "logistic" if output == "sigmoid" else output

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state.pop("_cached_settings", None)
        if self._weights and self._weights.has_views(self.coefs_, self.intercepts_):
            del state["coefs_"], state["intercepts_"]  # Copies would no longer be views.
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self._weights and "coefs_" not in state:
            self.__dict__.update(self._weights.lists)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")
