"""The optimisers: their settings, and each one's rule for one parameter."""

from dataclasses import dataclass

from clearprop.core.checks import require_count, require_number
from clearprop.core.expression import Expr, maximum, minimum, sign, sqrt, variable, where

# A parameter, its gradient, and two numbers that the optimiser remembers for it.
w, g, m, v = map(variable, "wgmv")
# The step's rate, the block's decoupled decay, and Adam's √(1 − β₂ᵗ) / (1 − β₁ᵗ).
rate, decay, correction = map(variable, ["rate", "decay", "correction"])
beta1, beta2, epsilon = map(variable, ["beta1", "beta2", "epsilon"])

Rule = dict[str, Expr]
"""The new values of "w" and, where they are used, "m" and "v"."""


def _momentum(nesterov: bool) -> Rule:
    velocity = beta1 * m - rate * g
    return {"w": w + (beta1 * velocity - rate * g if nesterov else velocity), "m": velocity}


def _adam() -> Rule:
    mean = beta1 * m + (1 - beta1) * g
    square = beta2 * v + (1 - beta2) * g * g
    step = rate * correction * mean / (sqrt(square) + epsilon)
    return {"w": w * (1 - rate * decay) - step, "m": mean, "v": square}


def _rprop() -> Rule:
    """m is the last direction and v the step size, which is 0 before the first step."""
    agreement = m * g
    size = where(v > 0, v, rate)
    size = where(agreement > 0, minimum(1.2 * size, 50), size)
    size = where(agreement < 0, maximum(0.5 * size, 1e-6), size)
    direction = where(agreement < 0, 0, sign(g))
    return {"w": w - direction * size, "m": direction, "v": size}


RULES: dict[str, Rule] = {
    "sgd": {"w": w - rate * g},
    "momentum": _momentum(nesterov=False),
    "nesterov": _momentum(nesterov=True),
    "adam": _adam(),
    "rprop": _rprop(),
}


@dataclass(frozen=True)
class Update:
    """An optimiser as the engine sees it: a key of `RULES`, and that rule's constants."""

    rule: str
    beta1: float = 0.0
    beta2: float = 0.0
    epsilon: float = 0.0
    decay: float = 0.0


@dataclass(frozen=True)
class SGD:
    """Gradient descent: w ← w − rate · g.

    With momentum, m ← momentum · m − rate · g and w ← w + m. Nesterov's variant looks one step
    further: w ← w + momentum · m − rate · g.
    """

    rate: float = 0.01
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        require_number("rate", self.rate, positive=True)
        if self.momentum != 1:
            require_number("momentum", self.momentum, below=1)

    @property
    def update(self) -> Update:
        with_momentum = "nesterov" if self.nesterov else "momentum"
        return Update(with_momentum if self.momentum else "sgd", self.momentum)


@dataclass(frozen=True)
class Adam:
    """Adam: w ← w − rate · √(1 − β₂ᵗ) / (1 − β₁ᵗ) · m / (√v + ε).

    m and v are running means of g and g². ε stands where scikit-learn and Keras put it.
    """

    rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        require_number("rate", self.rate, positive=True)
        require_number("beta1", self.beta1, below=1)
        require_number("beta2", self.beta2, below=1)
        require_number("epsilon", self.epsilon, positive=True)

    @property
    def update(self) -> Update:
        return Update("adam", self.beta1, self.beta2, self.epsilon)


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam with decoupled decay: each step first shrinks w by the share rate · decay."""

    decay: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("decay", self.decay)

    @property
    def update(self) -> Update:
        return Update("adam", self.beta1, self.beta2, self.epsilon, self.decay)


@dataclass(frozen=True)
class RPROP:
    """iRprop⁻: each parameter moves against its gradient's sign by a step size of its own.

    The size starts at `rate`, grows by 1.2 while the sign holds and halves when it flips. It is
    meant for whole batches, which are its default.
    """

    rate: float = 0.01

    def __post_init__(self) -> None:
        require_number("rate", self.rate, positive=True)

    @property
    def update(self) -> Update:
        return Update("rprop")


@dataclass(frozen=True)
class LBFGS:
    """SciPy's L-BFGS-B on the whole batch. An epoch is one iteration.

    It has converged when no derivative exceeds `tolerance`, or the loss stops falling. Given
    `until`, it carries on for as long as the loss falls at all.
    """

    tolerance: float = 1e-5
    max_evaluations: int = 15_000

    def __post_init__(self) -> None:
        require_number("tolerance", self.tolerance)
        require_count("max_evaluations", self.max_evaluations)


Optimizer = SGD | Adam | RPROP | LBFGS
