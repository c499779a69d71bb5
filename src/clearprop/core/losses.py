"""Each loss beside its derivative, for one output. A row's loss is the sum over its outputs."""

from dataclasses import dataclass
from functools import cache

from clearprop.core.activations import ACTIVATIONS, a, z
from clearprop.core.expression import Expr, exp, log, maximum, minimum, sign, variable, where

t, huber_delta = variable("t"), variable("huber_delta")


@dataclass(frozen=True)
class Loss:
    value: Expr
    """The loss, as a formula of the output's z and a, and the target t."""
    delta: Expr
    """Its derivative with respect to z (for softmax, the shifted z)."""


_error = a - t
_clipped = maximum(minimum(_error, huber_delta), -huber_delta)

# These suit any output: the loss, and its derivative with respect to a.
_DISTANCES = {
    "squared_error": (0.5 * _error * _error, _error),
    "absolute_error": (abs(_error), sign(_error)),
    "huber": (_clipped * (_error - 0.5 * _clipped), _clipped),
}

# These belong to one output each. Written in z, they stay finite where a rounds to 0 or 1.
_LIKELIHOODS = {
    "cross_entropy": {
        "softmax": Loss(-t * z, -t),
        "sigmoid": Loss(maximum(z, 0) - t * z + log(1 + exp(-abs(z))), _error),
    },
    # Half the deviance, which is zero for a perfect fit.
    "poisson": {"exp": Loss(t * (log(where(t > 0, t, 1)) - z) + _error, _error)},
}

LOSSES = (*_DISTANCES, *_LIKELIHOODS)


@cache
def loss_formulas(loss: str, output: str) -> Loss:
    """The formulas of `loss` on an output layer whose activation is `output`."""
    if loss in _DISTANCES:
        value, derivative = _DISTANCES[loss]
        return Loss(value, derivative * ACTIVATIONS[output].slope)
    if output not in _LIKELIHOODS[loss]:
        suitable = " or ".join(f"output={name!r}" for name in _LIKELIHOODS[loss])
        raise ValueError(f"loss={loss!r} needs {suitable}, not output={output!r}.")
    return _LIKELIHOODS[loss][output]
