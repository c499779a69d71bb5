"""The mathematics of a step on tiles, which the persistent and the layered kernels share.

A *span* is a tile's (offsets in an array, mask of those that exist). Parameters are *held* as
(values, first moments, second moments).
"""

import triton
import triton.language as tl

from clearprop.gpu.kernels.formulas import activate, apply_rule, loss_and_delta
from clearprop.gpu.kernels.records import Arrays, Counts, Reals
from clearprop.gpu.kernels.steps import Batch, Factors
from clearprop.gpu.plan import LayerSpec, Plan


@triton.jit
def arrays_of(arrays: Arrays, net: tl.tensor, PLAN: Plan) -> Arrays:
    """One network's part."""
    start = net.to(tl.int64) * PLAN.size
    return Arrays(
        arrays.w + start,
        arrays.m + start,
        arrays.v + start,
        arrays.factors + net * (4 * PLAN.depth + 2),
        arrays.dropout + net * PLAN.depth,
    )


@triton.jit
def weight_span(inputs: tl.tensor, neurons: tl.tensor, LAYER: LayerSpec) -> tl.tuple:
    """Of (inputs, neurons) weights."""
    offsets = inputs[:, None] * LAYER.input_stride + neurons[None, :] * LAYER.neuron_stride
    inside = (inputs[:, None] < LAYER.input_bound) & (neurons[None, :] < LAYER.neuron_bound)
    return offsets + LAYER.weights, inside


@triton.jit
def load(array: tl.tensor, span: tl.tuple) -> tl.tensor:
    return tl.load(array + span[0], span[1], 0)


@triton.jit
def store(array: tl.tensor, span: tl.tuple, values: tl.tensor) -> None:
    tl.store(array + span[0], values, span[1])


@triton.jit
def hold(own: Arrays, span: tl.tuple) -> tl.tuple:
    """Moments that the rule does not use are loaded in name only: the compiler drops them."""
    return load(own.w, span), load(own.m, span), load(own.v, span)


@triton.jit
def put_back(own: Arrays, span: tl.tuple, held: tl.tuple, PLAN: Plan) -> None:
    tl.debug_barrier()  # The thread that writes a number may not be the only one to read it.
    store(own.w, span, held[0])
    if PLAN.moments > 0:
        store(own.m, span, held[1])
    if PLAN.moments > 1:
        store(own.v, span, held[2])


@triton.jit
def update(
    own: Arrays,
    held: tl.tuple,
    gradient: tl.tensor,
    step: Factors,
    BLOCK: tl.constexpr,
    PLAN: Plan,
) -> tuple[tl.tuple, tl.tensor]:
    """The parameters after a step along their rows' summed `gradient`, and their squares' sum."""
    rate, decay = tl.load(own.factors + 2 * BLOCK), tl.load(own.factors + 2 * BLOCK + 1)
    w, m, v = held
    g, squares = gradient * step.gradient, tl.full((), 0, w.dtype)
    if PLAN.l2:
        g += step.penalty * decay * w
        squares = decay * tl.sum(w * w)
    rate, decay = rate * step.rate, decay * step.decay
    held = apply_rule(
        PLAN.rule, w, m, v, g, rate, decay, step.correction, step.beta1, step.beta2, step.epsilon
    )
    return held, squares


@triton.jit
def gather(
    counts: Counts,
    net: tl.tensor,
    batch: Batch,
    places: tl.tensor,
    columns: tl.tensor,
    WIDTH: tl.constexpr,
    DTYPE: tl.constexpr,
) -> tl.tensor:
    """(places in the batch, columns) of the inputs, with zeros beyond them."""
    inputs = tl.multiple_of(tl.load(counts.inputs + net).to(tl.pointer_type(DTYPE)), 16)
    rows = tl.load(batch.order + places, places < batch.count, 0).to(tl.int64)
    inside = (places < batch.count)[:, None] & (columns < WIDTH)[None, :]
    return tl.load(inputs + rows[:, None] * WIDTH + columns[None, :], inside, 0)


@triton.jit
def output_deltas(
    counts: Counts,
    reals: Reals,
    net: tl.tensor,
    batch: Batch,
    places: tl.tensor,
    z: tl.tensor,
    LAYER: LayerSpec,
    PLAN: Plan,
) -> tuple[tl.tensor, tl.tensor]:
    """From the last layer's (places, all outputs) z, its deltas and the sum of its losses."""
    DTYPE: tl.constexpr = z.dtype
    outputs, present = tl.arange(0, z.shape[1])[None, :], (places < batch.count)[:, None]
    inside = present & (outputs < LAYER.neurons)
    rows = tl.load(batch.order + places[:, None], present, 0).to(tl.int64)
    targets = tl.load(counts.targets + net)
    if PLAN.labelled:
        t = (tl.load(targets.to(tl.pointer_type(tl.int64)) + rows) == outputs).to(DTYPE)
    else:
        t = tl.load(targets.to(tl.pointer_type(DTYPE)) + rows * LAYER.neurons + outputs, inside, 0)
    t = t * tl.load(reals.keep + net).to(DTYPE) + tl.load(reals.floor + net).to(DTYPE)

    if LAYER.activation == "softmax":
        z = tl.where(outputs < LAYER.neurons, z, float("-inf"))
        z -= tl.max(z, 1, keep_dims=True)
        z -= tl.log(tl.sum(tl.exp(z), 1, keep_dims=True))
    a = activate(LAYER.activation, z)
    loss, delta = loss_and_delta(PLAN.loss, z, a, t, tl.load(reals.huber_delta + net).to(DTYPE))
    ceiling = tl.load(reals.ceiling + net).to(DTYPE)
    loss = tl.where(ceiling < loss, ceiling, loss)
    if LAYER.activation == "softmax":  # Raising one z lowers every output of its row.
        delta -= a * tl.sum(tl.where(inside, delta, 0), 1, keep_dims=True)
    if PLAN.weighted:
        weights = tl.load(tl.load(counts.row_weights + net).to(tl.pointer_type(DTYPE)) + rows)
        loss, delta = loss * weights, delta * weights
    return tl.where(inside, delta, 0), tl.sum(tl.where(inside, loss, 0))


@triton.jit
def add_product(total: tl.tensor, a: tl.tensor, b: tl.tensor, PLAN: Plan) -> tl.tensor:
    return tl.dot(a, b, total, input_precision=PLAN.precision, out_dtype=total.dtype)
