"""A step's bookkeeping: which rows it takes, its factors, and what it leaves for the next."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from clearprop.gpu.kernels.random import key_for
from clearprop.gpu.kernels.records import Counts, Reals
from clearprop.gpu.plan import Plan


class Progress(NamedTuple):
    """The fields of the records that change from step to step."""

    step: Any
    steps: Any
    time: Any
    beta1_power: Any
    beta2_power: Any
    loss: Any
    penalty: Any


class Batch(NamedTuple):
    order: Any
    """Points at its row numbers."""
    count: Any
    key: Any
    """For dropout."""


class Factors(NamedTuple):
    learns: Any
    """False for a batch without weight, which scikit-learn passes over."""
    gradient: Any
    """On the sum of the rows' gradients."""
    penalty: Any
    """On a parameter, for its share of the gradient."""
    rate: Any
    decay: Any
    correction: Any
    beta1: Any
    beta2: Any
    epsilon: Any
    loss_share: Any
    penalty_share: Any
    """On the step's sums of losses and of squares, for the epoch's totals."""


@triton.jit
def load_progress(counts: Counts, reals: Reals, net: tl.tensor) -> Progress:
    return Progress(
        tl.load(counts.step + net).to(tl.int32),
        tl.load(counts.steps + net).to(tl.int32),
        tl.load(reals.time + net),
        tl.load(reals.beta1_power + net),
        tl.load(reals.beta2_power + net),
        tl.load(reals.loss + net),
        tl.load(reals.penalty + net),
    )


@triton.jit
def store_progress(counts: Counts, reals: Reals, net: tl.tensor, now: Progress) -> None:
    tl.debug_barrier()  # Every thread reads these, and one writes.
    tl.store(counts.step + net, now.step)
    tl.store(counts.steps + net, now.steps)
    tl.store(reals.time + net, now.time)
    tl.store(reals.beta1_power + net, now.beta1_power)
    tl.store(reals.beta2_power + net, now.beta2_power)
    tl.store(reals.loss + net, now.loss)
    tl.store(reals.penalty + net, now.penalty)


@triton.jit
def next_batch(counts: Counts, net: tl.tensor, now: Progress, PLAN: Plan) -> Batch:
    rows = tl.load(counts.rows + net).to(tl.int32)
    per_epoch = (rows - 1) // PLAN.batch + 1
    start = now.step % per_epoch * PLAN.batch
    orders = tl.load(counts.orders + net).to(tl.pointer_type(tl.int32))
    key = 0
    if PLAN.dropout:
        key = key_for(tl.load(counts.seed + net), now.time.to(tl.int64))
    return Batch(
        orders + now.step // per_epoch * rows + start, tl.minimum(rows - start, PLAN.batch), key
    )


@triton.jit
def step_factors(
    counts: Counts,
    reals: Reals,
    net: tl.tensor,
    now: Progress,
    batch: Batch,
    PLAN: Plan,
    DTYPE: tl.constexpr,
) -> Factors:
    """See `core.step.Reduction`."""
    count, l2 = batch.count.to(DTYPE), tl.load(reals.l2 + net).to(DTYPE)
    weight, one = count * tl.load(reals.mean_weight + net).to(DTYPE), tl.full((), 1, DTYPE)
    penalty, loss_share = l2, one
    if PLAN.reduction == "sum":
        weight = one
    if PLAN.reduction == "batch_mean":
        if PLAN.weighted:
            row_weights = tl.load(counts.row_weights + net).to(tl.pointer_type(DTYPE))
            totals = tl.zeros((256,), DTYPE)
            for start in range(0, PLAN.batch, 256):
                places = start + tl.arange(0, 256)
                rows = tl.load(batch.order + places, places < batch.count)
                totals += tl.load(row_weights + rows, places < batch.count, 0)
            weight = tl.sum(totals)
        penalty, loss_share = l2 / weight, count / weight

    beta1, beta2 = tl.load(reals.beta1 + net), tl.load(reals.beta2 + net)
    # The subtractions need float64. The rest would be slow in it on most GPUs.
    bias1, bias2 = (1 - now.beta1_power * beta1).to(DTYPE), (1 - now.beta2_power * beta2).to(DTYPE)
    rates = tl.load(counts.rates + net).to(tl.pointer_type(tl.float64))
    return Factors(
        weight > 0,
        1 / weight,
        penalty,
        tl.load(rates + now.step * tl.load(counts.rate_step + net)).to(DTYPE),
        tl.load(reals.decay + net).to(DTYPE),
        tl.sqrt(bias2) / bias1,
        beta1.to(DTYPE),
        beta2.to(DTYPE),
        tl.load(reals.epsilon + net).to(DTYPE),
        loss_share,
        0.5 * penalty * weight * loss_share,
    )


@triton.jit
def end_step(
    counts: Counts,
    reals: Reals,
    net: tl.tensor,
    now: Progress,
    factors: Factors,
    losses: tl.tensor,
    squares: tl.tensor,
    PLAN: Plan,
) -> Progress:
    """Take in a step's sums. At the end of an epoch report its totals, and perhaps stop."""
    step, steps, loss, penalty = now.step + 1, now.steps, now.loss, now.penalty
    time, beta1_power, beta2_power = now.time, now.beta1_power, now.beta2_power
    if factors.learns:
        loss += (losses * factors.loss_share).to(tl.float64)
        penalty += (squares * factors.penalty_share).to(tl.float64)
        time += 1
        beta1_power *= tl.load(reals.beta1 + net)
        beta2_power *= tl.load(reals.beta2 + net)
    per_epoch = (tl.load(counts.rows + net).to(tl.int32) - 1) // PLAN.batch + 1
    if step % per_epoch == 0:
        totals = tl.load(counts.losses + net).to(tl.pointer_type(tl.float64))
        totals += 2 * (now.step // per_epoch)
        tl.store(totals, loss)
        tl.store(totals + 1, penalty)
        carries_on = (loss > tl.load(reals.bound + net)) & (loss - loss == 0)
        steps = tl.where(carries_on, steps, step)
        loss, penalty = tl.full((), 0, tl.float64), tl.full((), 0, tl.float64)
    return Progress(step, steps, time, beta1_power, beta2_power, loss, penalty)
