"""Each activation beside its derivative. Every target is generated from these definitions."""

from dataclasses import dataclass

from clearprop.core.expression import (
    Expr,
    exp,
    expression,
    maximum,
    minimum,
    tanh,
    variable,
    where,
)

z, a = variable("z"), variable("a")


@dataclass(frozen=True)
class Activation:
    value: Expr
    """a, as a formula of z."""
    slope: Expr
    """da/dz, as a formula of a and z. One of a alone is cheaper: z need not be kept."""
    gain: float = 1.0
    """The variance of initial weights, times the number of inputs, that keeps z near unit size."""


_LEAK = 0.01
_SELU_SCALE, _SELU_FLOOR = 1.0507009873554805, 1.7580993408473766
_SIGMOID = 1 / (1 + exp(-z))


def _mish() -> Activation:
    """z · tanh(log(1 + e^z)), rearranged to need one exponential and one division."""
    capped = minimum(z, 20)  # Beyond 20 the tanh is 1 to double precision.
    e = exp(capped)
    n = e * (e + 2)
    r = 1 / (n + 2)
    return Activation(z * (n * r), n * r + 4 * capped * (e * r) * ((e + 1) * r), gain=2)


HIDDEN = {
    "identity": Activation(z, expression(1)),
    "sigmoid": Activation(_SIGMOID, a * (1 - a)),
    "tanh": Activation(tanh(z), 1 - a * a),
    "relu": Activation(maximum(z, 0), where(a > 0, 1, 0), gain=2),
    "leaky_relu": Activation(maximum(z, _LEAK * z), where(a > 0, 1, _LEAK), gain=2),
    "selu": Activation(
        where(z > 0, _SELU_SCALE * z, _SELU_FLOOR * exp(minimum(z, 0)) - _SELU_FLOOR),
        where(a > 0, _SELU_SCALE, a + _SELU_FLOOR),
    ),
    "silu": Activation(z * _SIGMOID, a + _SIGMOID * (1 - a), gain=2),
    "mish": _mish(),
}

# Softmax is exp, once z has been shifted by log Σ e^z so that the outputs sum to 1.
ACTIVATIONS = HIDDEN | dict.fromkeys(["exp", "softmax"], Activation(exp(z), a))
