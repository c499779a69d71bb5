"""Small networks: a program takes a network through many steps, with all of it in registers.

Activations lie neuron by row. Tensor cores then leave each thread two of a layer's biases, where
the other way round it would hold sixteen, with their moments. Lists are tuples here, and loops
over layers are unrolled when the kernel is compiled.
"""

# mypy takes a tuple's length for part of its type.
# mypy: disable-error-code="assignment, misc"

import triton
import triton.language as tl

from clearprop.gpu.kernels.formulas import activate, slope
from clearprop.gpu.kernels.random import dropout_mask
from clearprop.gpu.kernels.records import Arrays, Counts, Reals
from clearprop.gpu.kernels.steps import (
    Batch,
    end_step,
    load_progress,
    next_batch,
    step_factors,
    store_progress,
)
from clearprop.gpu.kernels.tiles import (
    add_product,
    arrays_of,
    gather,
    hold,
    output_deltas,
    put_back,
    update,
    weight_span,
)
from clearprop.gpu.plan import Plan


@triton.jit
def _spans(LAYERS: tl.tuple, PLAN: Plan) -> tl.tuple:
    """Of each block of parameters: weights, biases, weights, ..., and the scales if any."""
    spans = ()
    for layer in tl.static_range(PLAN.depth):
        inputs = tl.arange(0, LAYERS[layer].input_tile)
        neurons = tl.arange(0, LAYERS[layer].neuron_tile)
        biases = neurons + LAYERS[layer].biases, neurons < LAYERS[layer].neurons
        offsets, inside = weight_span(inputs, neurons, LAYERS[layer])
        spans += ((tl.trans(offsets), tl.trans(inside)), biases)
    if PLAN.scale:
        inputs = tl.arange(0, LAYERS[0].input_tile)
        spans += ((inputs + PLAN.scale, inputs < LAYERS[0].input_bound),)
    return spans


@triton.jit
def _backpropagate(
    counts: Counts,
    reals: Reals,
    net: tl.tensor,
    own: Arrays,
    batch: Batch,
    places: tl.tensor,
    blocks: tl.tuple,
    so_far: tl.tuple,
    LAYERS: tl.tuple,
    PLAN: Plan,
) -> tuple[tl.tuple, tl.tensor]:
    """Add some rows' gradients to those `so_far`, and give the sum of their losses."""
    DTYPE: tl.constexpr = own.w.dtype.element_ty
    ROWS: tl.constexpr = places.shape[0]
    columns = tl.arange(0, LAYERS[0].input_tile)
    x = tl.trans(gather(counts, net, batch, places, columns, LAYERS[0].input_bound, DTYPE))
    inputs, zs, activations, masks = (x,), (), (), ()
    if PLAN.scale:
        x *= blocks[2 * PLAN.depth][:, None]
    for layer in tl.static_range(PLAN.depth):
        z = tl.zeros((LAYERS[layer].neuron_tile, ROWS), DTYPE)
        z = add_product(z, blocks[2 * layer], x, PLAN) + blocks[2 * layer + 1][:, None]
        if layer < PLAN.depth - 1:
            a = activate(LAYERS[layer].activation, z)
            neurons, mask = tl.arange(0, LAYERS[layer].neuron_tile), tl.full((), 1, DTYPE)
            if PLAN.dropout:
                share = tl.load(own.dropout + layer)
                mask = tl.trans(dropout_mask(batch.key, share, places, neurons, LAYERS[layer]))
            x = tl.where(neurons[:, None] < LAYERS[layer].neurons, a * mask, 0)
            inputs, zs = inputs + (x,), zs + (z,)
            activations, masks = activations + (a,), masks + (mask,)

    delta, loss = output_deltas(
        counts, reals, net, batch, places, tl.trans(z), LAYERS[PLAN.depth - 1], PLAN
    )
    delta, gradients = tl.trans(delta), ()
    for layer in tl.static_range(PLAN.depth - 1, -1, -1):
        dw = add_product(so_far[2 * layer], delta, tl.trans(inputs[layer]), PLAN)
        gradients = (dw, so_far[2 * layer + 1] + tl.sum(delta, 1)) + gradients
        if layer > 0:
            below = tl.zeros((LAYERS[layer].input_tile, ROWS), DTYPE)
            delta = add_product(below, tl.trans(blocks[2 * layer]), delta, PLAN) * masks[layer - 1]
            delta *= slope(LAYERS[layer - 1].activation, activations[layer - 1], zs[layer - 1])
    return gradients, loss


@triton.jit(do_not_specialize=["most_steps"])
def train(
    counts: Counts,
    reals: Reals,
    arrays: Arrays,
    most_steps: tl.tensor,
    LAYERS: tl.tuple,
    PLAN: Plan,
    ROWS: tl.constexpr,
) -> None:
    """A program for each network. It takes a batch ROWS rows at a time."""
    DTYPE: tl.constexpr = arrays.w.dtype.element_ty
    BLOCKS: tl.constexpr = 2 * PLAN.depth + (PLAN.scale > 0)
    net = tl.program_id(0)
    now = load_progress(counts, reals, net)
    if now.step >= now.steps:
        return
    own, spans, held = arrays_of(arrays, net, PLAN), _spans(LAYERS, PLAN), ()
    for block in tl.static_range(BLOCKS):
        held += (hold(own, spans[block]),)

    last = now.step + tl.minimum(most_steps, now.steps - now.step)
    while now.step < tl.minimum(last, now.steps):
        batch = next_batch(counts, net, now, PLAN)
        factors = step_factors(counts, reals, net, now, batch, PLAN, DTYPE)
        blocks, gradients, losses, squares = (), (), tl.full((), 0, DTYPE), tl.full((), 0, DTYPE)
        for block in tl.static_range(BLOCKS):
            blocks += (held[block][0],)
        for block in tl.static_range(2 * PLAN.depth):
            gradients += (tl.zeros(blocks[block].shape, DTYPE),)
        for start in tl.range(0, PLAN.batch, ROWS, num_stages=1):
            places = start + tl.arange(0, ROWS)
            gradients, loss = _backpropagate(
                counts, reals, net, own, batch, places, blocks, gradients, LAYERS, PLAN
            )
            losses += loss
        if PLAN.scale:  # So far, the first gradient is that of scale · weights.
            scales = tl.sum(gradients[0] * blocks[0], 0)
            first = gradients[0] * blocks[BLOCKS - 1][None, :]
            gradients = (first,) + gradients[1:] + (scales,)
        if factors.learns:
            stepped = ()
            for block in tl.static_range(BLOCKS):
                after, square = update(own, held[block], gradients[block], factors, block, PLAN)
                stepped, squares = stepped + (after,), squares + square
            held = stepped
        now = end_step(counts, reals, net, now, factors, losses, squares, PLAN)

    for block in tl.static_range(BLOCKS):
        put_back(own, spans[block], held[block], PLAN)
    store_progress(counts, reals, net, now)
