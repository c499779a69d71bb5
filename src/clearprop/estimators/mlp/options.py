"""The parameters that both estimators share: their defaults, their limits, and their meaning."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from clearprop.core.activations import HIDDEN
from clearprop.core.architecture import Architecture
from clearprop.core.checks import require_choice, require_count, require_number
from clearprop.core.optimizers import LBFGS, SGD, Adam, Optimizer
from clearprop.training.settings import Settings

ENGINE_NAMES = {"logistic": "sigmoid", "log_loss": "cross_entropy"}
"""Where the engine's name for an activation or a loss is not scikit-learn's."""


@dataclass(eq=False, repr=False, kw_only=True)
class MLPOptions(BaseEstimator):  # type: ignore[misc]
    """Each estimator adds `hidden_layer_sizes`, `activation` and `loss`, in its own order."""

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float | Sequence[float] = 0.0
    scoring: str | Callable[..., float] | None = None
    callback: Callable[[Any], object] | None = None
    threads: int | None = None
    device: str = "cpu"
    precision: str = "tf32"

    _losses: ClassVar[tuple[str, ...]]

    def _check_parameters(self) -> None:
        """`Settings` checks the rest, which have the same names there."""

        def check(require: Callable[..., None], names: str, *allowed: object, **rule: Any) -> None:
            for name in names.split():
                value = getattr(self, name)
                if not (np.isscalar(value) and value in allowed):
                    require(f"The {name!r} parameter of {type(self).__name__}", value, **rule)

        check(require_choice, "solver", choices=("adam", "sgd", "lbfgs"))
        check(require_choice, "learning_rate", choices=("constant", "invscaling", "adaptive"))
        check(require_choice, "loss", choices=self._losses)
        check(require_count, "max_iter max_fun")
        check(require_count, "batch_size", "auto")
        check(require_count, "n_iter_no_change", math.inf)
        check(require_count, "verbose", True, False, least=0)
        check(require_number, "alpha power_t tol")
        check(require_number, "learning_rate_init epsilon", positive=True)
        check(require_number, "validation_fraction beta_1 beta_2", below=1)
        check(require_number, "momentum", 1, below=1)
        check(_require_flag, "shuffle warm_start nesterovs_momentum early_stopping")
        check(_require_function, "callback")
        if not isinstance(self.scoring, str):
            check(_require_function, "scoring")
        for name in np.ravel(self.activation).tolist():
            require_choice("activation", name, [*HIDDEN, "logistic"])

    def _hidden_sizes(self) -> tuple[int, ...]:
        given = self.hidden_layer_sizes
        sizes = tuple(given) if np.iterable(given) else (given,)
        for size in sizes:
            require_count("Each of hidden_layer_sizes", size)
        return sizes

    def _architecture(self, sizes: tuple[int, ...], output: str, dtype: str) -> Architecture:
        given = self.activation
        hidden = [given] * (len(sizes) - 2) if isinstance(given, str) else given
        *activations, loss = (ENGINE_NAMES.get(name, name) for name in (*hidden, output, self.loss))
        huber_delta = getattr(self, "huber_delta", 1.0)
        return Architecture(sizes, tuple(activations), loss, dtype, huber_delta)

    def _optimizer(self) -> Optimizer:
        if self.solver == "adam":
            return Adam(self.learning_rate_init, self.beta_1, self.beta_2, self.epsilon)
        if self.solver == "sgd":
            return SGD(self.learning_rate_init, self.momentum, self.nesterovs_momentum)
        return LBFGS(self.tol, self.max_fun)

    def _settings(self, dtype: str, incremental: bool) -> Settings:
        whole = self.solver == "lbfgs"
        batch_size = 200 if self.batch_size == "auto" else int(self.batch_size)
        return Settings(
            optimizer=self._optimizer(),
            epochs=1 if incremental and not whole else self.max_iter,
            batch_size=None if whole else batch_size,
            reduction="batch_mean",
            l2=self.alpha,
            dropout=self.dropout,
            progress=False,
            threads=self.threads,
            device=self.device,
            precision=self.precision,
            # scikit-learn reports the loss of probabilities that are clipped to at least ε.
            loss_ceiling=-math.log(np.finfo(dtype).eps) if self.loss == "log_loss" else math.inf,
        )


def _require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")


def _require_function(name: str, value: object) -> None:
    if not (value is None or callable(value)):
        raise ValueError(f"{name} must be a function or None, not {value!r}.")
