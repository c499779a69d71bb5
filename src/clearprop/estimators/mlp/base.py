"""What the classifier and the regressor share: the steps of `fit` and `partial_fit`."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from operator import attrgetter, is_
from typing import Any, Self

import numpy as np
from sklearn.metrics import check_scoring

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.cpu.scan import scan_finite
from clearprop.estimators.mlp.controller import FitController
from clearprop.estimators.mlp.fitted import FITTED, FittedMLP
from clearprop.estimators.mlp.inputs import Samples, check_samples, take_rows
from clearprop.estimators.mlp.sampling import Sampler
from clearprop.estimators.mlp.state import SolverState
from clearprop.estimators.mlp.weights import Weights
from clearprop.training.settings import Settings


class MLP(FittedMLP):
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
        validation = Samples(X_val, y_val, sample_weight_val)
        given = any(part is not None for part in validation)
        if given and (X_val is None or y_val is None):
            raise ValueError("A validation set needs both X_val and y_val.")
        return self._fit(Samples(X, y, sample_weight), validation if given else None)

    # What differs between classification and regression.

    @abstractmethod
    def _learn_targets(self, y: Any, classes: Any, incremental: bool) -> int:
        """Learn what kind of targets these are, and return the number of outputs."""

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

    def _class_factors(self, rows: Samples, incremental: bool) -> Array | None:
        """A factor on the weight of each class's rows."""
        return None

    def _strata(self, data: Dataset) -> Array | None:
        """The groups whose shares a validation split keeps."""
        return None

    # Fitting.

    def _fit(
        self,
        rows: Samples,
        validation: Samples | None,
        incremental: bool = False,
        classes: Any = None,
    ) -> Self:
        resumes = hasattr(self, "coefs_") and (incremental or self.warm_start)
        if resumes and self._knows_targets():
            settings = self._resume(incremental)
            checked = check_samples(self, rows)
            self._check_classes(checked.y, classes, incremental)
            self._train(settings, rows.X, checked, validation, incremental)
            return self
        before = dict(vars(self))
        try:
            self._check_parameters()
            for name in (*FITTED, "_weights", "_solver_state", "_cached_settings"):
                self.__dict__.pop(name, None)
            checked = check_samples(self, rows, first=True)
            weights = self._start(checked, classes, incremental)
            if resumes:  # From weights that were assigned before any fit.
                weights.copy_in(before["coefs_"], before["intercepts_"])
            self._train(
                self._apply_parameters(incremental), rows.X, checked, validation, incremental
            )
        except Exception:  # A first fit that fails leaves the estimator as it was.
            self.__dict__ = before
            raise
        return self

    def _start(self, rows: Samples, classes: Any, incremental: bool) -> Weights:
        outputs = self._learn_targets(rows.y, classes, incremental)
        sizes = rows.X.shape[1], *self._hidden_sizes(), outputs
        architecture = self._architecture(sizes, self._output(), rows.X.dtype.name)
        self._solver_state = SolverState(Sampler(self.random_state))
        self._set_weights(
            Weights.random(architecture, self.activation, self._solver_state.sampler.rng)
        )
        return self._synced_weights()

    def _resume(self, incremental: bool) -> Settings:
        """Checking the parameters takes longer than a small `partial_fit`, so it is done once."""
        self._synced_weights()
        if incremental and self._cached_settings:
            read, values, settings = self._cached_settings
            if all(map(is_, read(self), values, strict=True)):
                return settings
        self._check_parameters()
        return self._apply_parameters(incremental)

    def _apply_parameters(self, incremental: bool) -> Settings:
        """Bring the fitted state into line with the parameters, which may have changed."""
        if incremental and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        weights = self._synced_weights()
        sizes, dtype = weights.architecture.sizes, weights.architecture.dtype
        if self._hidden_sizes() != sizes[1:-1]:
            raise ValueError(
                f"hidden_layer_sizes is {self.hidden_layer_sizes}, but the weights to carry on "
                f"from have {sizes[1:-1]}. Call fit with warm_start=False to start again."
            )
        settings = self._settings(dtype, incremental)
        if (wanted := self._architecture(sizes, self._output(), dtype)) != weights.architecture:
            weights, self.best_loss_ = self._rebuild_weights(wanted), None
        if (
            self._solver_state is None
            or self._solver_state.sampler.random_state != self.random_state
        ):
            self._solver_state = SolverState(Sampler(self.random_state))
        if np.any(self.dropout) and not weights.state.seed:
            weights.state.seed = int(self._solver_state.sampler.rng.randint(1, 2**31 - 1))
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
        read = attrgetter(*(field.name for field in fields(self)))
        self._cached_settings = (read, read(self), settings) if incremental else None
        return settings

    def _train(
        self,
        settings: Settings,
        given_X: Any,
        rows: Samples,
        validation: Samples | None,
        incremental: bool,
    ) -> None:
        assert self._solver_state is not None
        sampler = self._solver_state.sampler
        factors = self._class_factors(rows, incremental)
        data, held_out, score = self._dataset(rows, factors), None, None
        if data.weights is not None and not data.weights.any():
            if incremental:
                return
            raise ValueError("Sample weights must contain at least one non-zero number.")
        stops_early = self.early_stopping and self.solver != "lbfgs"
        if stops_early and validation is None:
            kept, held = sampler.split(len(data), self.validation_fraction, self._strata(data))
            if hasattr(given_X, "columns"):  # A scorer's calls of predict need the names.
                rows = rows._replace(X=given_X)
            data = data.subset(kept)
            validation = Samples(*(take_rows(part, held) for part in rows))
        if validation is not None:
            try:
                held_out = self._dataset(check_samples(self, validation), factors)
            except ValueError as error:
                raise ValueError(f"In the validation set: {error}") from None
            score = self._scorer(validation, held_out) if stops_early else None
        if self.batch_size != "auto" and (settings.batch_size or 0) > len(data):
            warnings.warn(
                "Got `batch_size` less than 1 or larger than sample size. "
                "It is going to be clipped",
                stacklevel=4,
            )
        FitController(self, data, held_out, score).train(settings, incremental)

    def _dataset(self, rows: Samples, factors: Array | None) -> Dataset:
        assert self._weights is not None
        targets, weights = self._encode(rows.y), rows.sample_weight
        if factors is not None:
            weights = factors[targets] * (1 if weights is None else weights)
        finite = partial(scan_finite, threads=self.threads)
        return Dataset.of(self._weights.architecture, rows.X, targets, weights, finite)

    def _scorer(self, rows: Samples, data: Dataset) -> Callable[[], float]:
        if self.scoring is None:
            predict = partial(self._synced_weights().outputs.many_rows, data.inputs, self.threads)
            return lambda: self._quick_score(predict(), data)
        if self.scoring == "loss":
            return lambda: -float(self.validation_loss_curve_[-1])
        scorer = check_scoring(self, self.scoring)
        weighted = {} if data.weights is None else {"sample_weight": data.weights}
        return lambda: float(scorer(self, rows.X, rows.y, **weighted))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
