"""What the classifier and the regressor share: fitting, and the fitted state."""

from __future__ import annotations

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from operator import attrgetter, is_
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing, column_or_1d
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from clearprop.core.arrays import Array, as_numbers, require_finite
from clearprop.core.backprop import forward
from clearprop.core.dataset import Dataset
from clearprop.core.parameters import Parameters
from clearprop.cpu.scan import scan_finite
from clearprop.estimators.mlp.draws import Draws
from clearprop.estimators.mlp.options import MLPOptions
from clearprop.estimators.mlp.run import Course, Run
from clearprop.estimators.mlp.weights import Weights, sizes_of
from clearprop.network import Network
from clearprop.training.settings import Settings
from clearprop.training.state import State

FITTED = (
    *("coefs_", "intercepts_", "out_activation_", "n_layers_", "n_outputs_"),
    *("n_features_in_", "feature_names_in_", "classes_", "sparse_output_"),
    *("n_iter_", "t_", "loss_", "loss_curve_", "best_loss_"),
    *("validation_scores_", "best_validation_score_", "validation_loss_curve_"),
)
"""With the parameters, these plain attributes are the whole model. Not every model has them all.

Set on a new estimator, they make it predict the same. The private attributes are rebuilt from
them, all but the optimiser's memory and the random stream, which start afresh.
"""

# Whether the values are finite is left to the engine, which finds out sooner.
_X_CHECKS = {"accept_sparse": "csr", "dtype": (np.float64, np.float32), "ensure_all_finite": False}


class Rows(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any


class MLP(MLPOptions, ABC):
    coefs_: list[Array]
    intercepts_: list[Array]
    best_loss_: Any
    _weights: Weights | None = None
    _course: Course | None = None
    _streaming: tuple[Callable[[Any], Any], tuple[Any, ...], Settings] | None = None
    """For `partial_fit`: a reader of the parameters, what it last read, and their settings."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on X, (rows, features), dense or sparse, and y, (rows,) or (rows, outputs).

        `X_val` and `y_val` are rows whose loss goes into `validation_loss_curve_`. Early stopping
        watches them, and then holds out none of X.
        """
        validation = Rows(X_val, y_val, sample_weight_val)
        given = any(part is not None for part in validation)
        if given and (X_val is None or y_val is None):
            raise ValueError("A validation set needs both X_val and y_val.")
        return self._fit(Rows(X, y, sample_weight), validation if given else None)

    def hidden_activations(self, X: Any) -> list[Array]:
        """Each hidden layer's (rows, neurons) activations."""
        weights, X = self._live(), self._check_inputs(X)
        X = X.astype(weights.architecture.dtype, copy=False)
        require_finite(X.data if scipy.sparse.issparse(X) else X, "X")
        with np.errstate(over="ignore"):  # e^−z may overflow on the way to a sigmoid of 0.
            return forward(weights.parameters, X)[1][:-1]

    @property
    def network_(self) -> Network:
        """The network behind the estimator. They share their weights."""
        return self._live().network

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
            model._live()
        return model

    # What differs between classification and regression.

    @abstractmethod
    def _meet_targets(self, y: Any, classes: Any, incremental: bool) -> int:
        """Learn what kind of targets these are, and return the number of outputs."""

    @abstractmethod
    def _output(self) -> str:
        """The output layer's activation."""

    @abstractmethod
    def _encode(self, y: Any) -> Array:
        """y as the engine's targets."""

    @abstractmethod
    def _quick_score(self, outputs: Array, data: Dataset) -> float:
        """What `score` would say of these outputs, without its checks."""

    def _knows_targets(self) -> bool:
        return True

    def _check_classes(self, y: Any, classes: Any, incremental: bool) -> None:
        """Refuse a later call whose classes do not suit the model."""

    def _class_factors(self, rows: Rows, incremental: bool) -> Array | None:
        """A factor on the weight of each class's rows."""
        return None

    def _strata(self, data: Dataset) -> Array | None:
        """The groups whose shares a validation split keeps."""
        return None

    # Fitting.

    def _fit(
        self, rows: Rows, validation: Rows | None, incremental: bool = False, classes: Any = None
    ) -> Self:
        carries_on = hasattr(self, "coefs_") and (incremental or self.warm_start)
        if carries_on and self._knows_targets():
            settings = self._resume(incremental)
            checked = self._check_rows(rows)
            self._check_classes(checked.y, classes, incremental)
            self._train(settings, rows.X, checked, validation, incremental)
            return self
        before = dict(vars(self))
        try:
            self._validate_params()
            for name in (*FITTED, "_weights", "_course", "_streaming"):
                self.__dict__.pop(name, None)
            checked = self._check_rows(rows, first=True)
            weights = self._start(checked, classes, incremental)
            if carries_on:  # From weights that were assigned before any fit.
                weights.copy_in(before["coefs_"], before["intercepts_"])
            self._train(self._settle(incremental), rows.X, checked, validation, incremental)
        except Exception:  # A first fit that fails leaves the estimator as it was.
            self.__dict__ = before
            raise
        return self

    def _start(self, rows: Rows, classes: Any, incremental: bool) -> Weights:
        outputs = self._meet_targets(rows.y, classes, incremental)
        sizes = rows.X.shape[1], *self._hidden_sizes(), outputs
        architecture = self._architecture(sizes, self._output(), rows.X.dtype.name)
        self._course = Course(Draws(self.random_state))
        self._hold(Weights.drawn(architecture, self.activation, self._course.draws.rng))
        return self._live()

    def _resume(self, incremental: bool) -> Settings:
        """Checking the parameters takes longer than a small `partial_fit`, so it is done once."""
        self._live()
        if incremental and self._streaming:
            read, values, settings = self._streaming
            if all(map(is_, read(self), values)):
                return settings
        self._validate_params()
        return self._settle(incremental)

    def _settle(self, incremental: bool) -> Settings:
        """Bring the fitted state into line with the parameters, which may have changed."""
        if incremental and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        weights = self._live()
        sizes, dtype = weights.architecture.sizes, weights.architecture.dtype
        if self._hidden_sizes() != sizes[1:-1]:
            raise ValueError(
                f"hidden_layer_sizes is {self.hidden_layer_sizes}, but the weights to carry on "
                f"from have {sizes[1:-1]}. Call fit with warm_start=False to start again."
            )
        settings = self._settings(dtype, incremental)
        if self._architecture(sizes, self._output(), dtype) != weights.architecture:
            weights, self.best_loss_ = self._adopt(), None
        if self._course is None or self._course.draws.random_state != self.random_state:
            self._course = Course(Draws(self.random_state))
        if np.any(self.dropout) and not weights.state.seed:
            weights.state.seed = int(self._course.draws.rng.randint(1, 2**31 - 1))
        if self.solver == "lbfgs":
            weights.state.forget()
        unset = "best_loss_ validation_scores_ best_validation_score_ validation_loss_curve_"
        records: dict[str, Any] = {
            "n_iter_": 0,
            "t_": 0,
            "loss_curve_": [],
            **dict.fromkeys(unset.split()),
        }
        self.__dict__.update(records | vars(self))
        read = attrgetter(*self._parameter_constraints)
        self._streaming = (read, read(self), settings) if incremental else None
        return settings

    def _train(
        self,
        settings: Settings,
        given_X: Any,
        rows: Rows,
        validation: Rows | None,
        incremental: bool,
    ) -> None:
        weights, course = self._weights, self._course
        assert weights is not None
        assert course is not None
        factors = self._class_factors(rows, incremental)
        data, held_out, score = self._dataset(rows, factors), None, None
        if data.weights is not None and not data.weights.any():
            if incremental:
                return
            raise ValueError("Sample weights must contain at least one non-zero number.")
        stops_early = self.early_stopping and self.solver != "lbfgs"
        if stops_early and validation is None:
            kept, held = course.draws.split(len(data), self.validation_fraction, self._strata(data))
            if hasattr(self, "feature_names_in_"):  # A scorer's calls of predict expect them.
                rows = rows._replace(X=given_X)
            data = data.subset(kept)
            validation = Rows(*(None if a is None else _safe_indexing(a, held) for a in rows))
        if validation is not None:
            try:
                held_out = self._dataset(self._check_rows(validation), factors)
            except ValueError as error:
                raise ValueError(f"In the validation set: {error}") from None
            score = self._scorer(validation, held_out) if stops_early else None
        if self.batch_size != "auto" and (settings.batch_size or 0) > len(data):
            warnings.warn(
                f"Got `batch_size` {self.batch_size} for {len(data)} rows, so it is clipped.",
                stacklevel=4,
            )
        Run(self, weights, course, data, held_out, score).train(settings, incremental)

    def _dataset(self, rows: Rows, factors: Array | None) -> Dataset:
        assert self._weights is not None
        targets, weights = self._encode(rows.y), rows.sample_weight
        if factors is not None:
            weights = factors[targets] * (1 if weights is None else weights)
        finite = partial(scan_finite, threads=self.threads)
        return Dataset.of(self._weights.architecture, rows.X, targets, weights, finite)

    def _scorer(self, rows: Rows, data: Dataset) -> Callable[[], float]:
        if self.scoring is None:
            predict = partial(self._live().outputs.many_rows, data.inputs, self.threads)
            return lambda: self._quick_score(predict(), data)
        if self.scoring == "loss":
            return lambda: -float(self.validation_loss_curve_[-1])
        scorer = check_scoring(self, self.scoring)
        weighted = {} if data.weights is None else {"sample_weight": data.weights}
        return lambda: float(scorer(self, rows.X, rows.y, **weighted))

    # Checking input. Plain arrays skip scikit-learn's checks: the engine makes those that matter.

    def _is_plain(self, X: Any) -> bool:
        return (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.shape[1] == self.n_features_in_
            and X.size > 0
            and X.dtype.kind in "fiub"
            and not hasattr(self, "feature_names_in_")
        )

    def _check_inputs(self, X: Any) -> Any:
        return X if self._is_plain(X) else validate_data(self, X, reset=False, **_X_CHECKS)

    def _check_rows(self, rows: Rows, first: bool = False) -> Rows:
        X, y, sample_weight = rows
        y = np.asarray(y) if type(y) is list else y
        plain = not first and self._is_plain(X) and type(y) is np.ndarray
        if not (plain and y.shape[:1] == X.shape[:1] and y.shape[1:] != (1,)):
            X, y = validate_data(self, X, y, reset=first, multi_output=True, **_X_CHECKS)
            if y.shape[1:] == (1,):
                y = column_or_1d(y, warn=True)
        if sample_weight is not None:
            if type(sample_weight) is not np.ndarray or sample_weight.shape != X.shape[:1]:
                sample_weight = _check_sample_weight(sample_weight, X, allow_all_zero_weights=True)
            sample_weight = as_numbers(sample_weight, "sample_weight")
            if not sample_weight.min() >= 0:
                raise ValueError("Negative values or NaN in `sample_weight` have no meaning.")
        return Rows(X, y, sample_weight)

    # The weights. `coefs_` and `intercepts_` are plain lists of views, so edits reach the network.

    def _live(self) -> Weights:
        """The weights, once any arrays that were assigned in place of the views are copied in."""
        if not hasattr(self, "coefs_"):
            check_is_fitted(self)
        weights = self._weights
        return weights if weights and weights.are(self.coefs_, self.intercepts_) else self._adopt()

    def _adopt(self) -> Weights:
        """Into a new buffer, so that arrays which a user set aside keep their values."""
        old, sizes = self._weights, sizes_of(self.coefs_)
        single = np.asarray(self.coefs_[0]).dtype == np.float32
        dtype = old.architecture.dtype if old else "float32" if single else "float64"
        same = old is not None and old.architecture.sizes == sizes
        state = copy.deepcopy(old.state) if old and same else State(0)
        weights = Weights(Parameters(self._architecture(sizes, self._output(), dtype)), state)
        weights.copy_in(self.coefs_, self.intercepts_)
        self._hold(weights)
        if not same:
            self._streaming = None
        return weights

    def _hold(self, weights: Weights) -> None:
        old, self._weights, sizes = self._weights, weights, weights.architecture.sizes
        for name, views in (("coefs_", weights.coefs), ("intercepts_", weights.intercepts)):
            # A list that was handed out is refilled, as its holder may assign to it again.
            if old and getattr(self, name) is old.lists[name]:
                weights.lists[name] = old.lists[name]
            weights.lists[name][:] = views
        self.__dict__.update(weights.lists)
        self.n_features_in_, self.n_layers_, self.n_outputs_ = sizes[0], len(sizes), sizes[-1]
        self.out_activation_ = self._output()

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state.pop("_streaming", None)
        if self._weights and self._weights.are(self.coefs_, self.intercepts_):
            del state["coefs_"], state["intercepts_"]  # Copies would no longer be views.
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self._weights and "coefs_" not in state:
            self.__dict__.update(self._weights.lists)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
