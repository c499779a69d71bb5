"""What kernels are told. It lies in device memory, so that a recorded launch can be repeated."""

from typing import Any, NamedTuple


class Counts(NamedTuple):
    """An int64 for each network."""

    inputs: Any
    targets: Any
    row_weights: Any
    chosen: Any
    orders: Any
    rates: Any
    losses: Any
    """Those seven are addresses. `chosen` may be 0, for all rows."""
    rows: Any
    rate_step: Any
    """1 if each step has a rate, or 0 if they share one."""
    seed: Any
    first_epoch: Any
    ordered_epochs: Any
    shuffles: Any
    """How many epochs' orders the device is to make, and whether by shuffling."""
    step: Any
    steps: Any
    """The next step of this run, and the end. A network with none left is passed over."""


class Reals(NamedTuple):
    """A float64 for each network."""

    beta1: Any
    beta2: Any
    epsilon: Any
    decay: Any
    l2: Any
    keep: Any
    floor: Any
    """Label smoothing."""
    huber_delta: Any
    ceiling: Any
    mean_weight: Any
    bound: Any
    time: Any
    beta1_power: Any
    beta2_power: Any
    """The optimiser's clock."""
    loss: Any
    penalty: Any
    """Their sums in the epoch under way."""


class Arrays(NamedTuple):
    """In the networks' own dtype."""

    w: Any
    m: Any
    v: Any
    """(networks, plan.size): the parameters, and the optimiser's moments."""
    factors: Any
    """(networks, 2 · depth + 1, 2): the rate and the decay of weights, biases, ..., and scales."""
    dropout: Any
    """(networks, depth)."""
