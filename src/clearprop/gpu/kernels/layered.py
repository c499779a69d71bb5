"""Networks of any size: a launch for each product, with a program for each tile of each network.

A layer's activations and its deltas are (networks, plan.batch, layer.neuron_bound). Programs leave
their sums of losses or of squares in (networks, programs) arrays, which `finish` adds in order.
"""

import triton
import triton.language as tl

from clearprop.gpu.kernels.formulas import activate, slope
from clearprop.gpu.kernels.random import dropout_mask
from clearprop.gpu.kernels.records import Arrays, Counts, Reals
from clearprop.gpu.kernels.steps import (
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
    load,
    output_deltas,
    put_back,
    store,
    update,
    weight_span,
)
from clearprop.gpu.plan import LayerSpec, Plan


@triton.jit
def _span(
    net: tl.tensor, places: tl.tensor, columns: tl.tensor, WIDTH: tl.constexpr, PLAN: Plan
) -> tl.tuple:
    """Of (places, columns) among activations or deltas."""
    rows = net.to(tl.int64) * PLAN.batch + places
    inside = (places[:, None] < PLAN.batch) & (columns[None, :] < WIDTH)
    return rows[:, None] * WIDTH + columns[None, :], inside


@triton.jit
def _tile(COLUMNS: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> tl.tuple:
    """The row numbers and the column numbers of this program's tile, in a matrix of COLUMNS."""
    ACROSS: tl.constexpr = (COLUMNS + WIDTH - 1) // WIDTH
    top, left = tl.program_id(0) // ACROSS * HEIGHT, tl.program_id(0) % ACROSS * WIDTH
    return top + tl.arange(0, HEIGHT), left + tl.arange(0, WIDTH)


@triton.jit
def forward(
    counts: Counts,
    reals: Reals,
    arrays: Arrays,
    below: tl.tensor,
    activations: tl.tensor,
    deltas: tl.tensor,
    LAYER: LayerSpec,
    PLAN: Plan,
    ROWS: tl.constexpr,
    NEURONS: tl.constexpr,
    INPUTS: tl.constexpr,
) -> None:
    """The last layer leaves its z. A slope that `backward` could not work out goes in `deltas`."""
    DTYPE: tl.constexpr = arrays.w.dtype.element_ty
    net = tl.program_id(1)
    now = load_progress(counts, reals, net)
    if now.step >= now.steps:
        return
    own, batch = arrays_of(arrays, net, PLAN), next_batch(counts, net, now, PLAN)
    places, neurons = _tile(LAYER.neuron_bound, ROWS, NEURONS)
    z = tl.zeros((ROWS, NEURONS), DTYPE)
    for start in range(0, LAYER.input_bound, INPUTS):
        inputs = start + tl.arange(0, INPUTS)
        if LAYER.number > 0:
            x = load(below, _span(net, places, inputs, LAYER.input_bound, PLAN))
        else:
            x = gather(counts, net, batch, places, inputs, LAYER.input_bound, DTYPE)
        weights = load(own.w, weight_span(inputs, neurons, LAYER))
        if PLAN.scale > 0 and LAYER.number == 0:
            # Not on x: a left factor in registers meets a race in Triton 3.6 on Hopper (#9433).
            weights *= load(own.w, (inputs + PLAN.scale, inputs < LAYER.input_bound))[:, None]
        z = add_product(z, x, weights, PLAN)
    z += tl.load(own.w + LAYER.biases + neurons, neurons < LAYER.neurons, 0)[None, :]

    span, passed_on = _span(net, places, neurons, LAYER.neuron_bound, PLAN), z
    if LAYER.number < PLAN.depth - 1:
        a, mask = activate(LAYER.activation, z), tl.full((), 1, DTYPE)
        if PLAN.dropout:
            share = tl.load(own.dropout + LAYER.number)
            mask = dropout_mask(batch.key, share, places, neurons, LAYER)
        passed_on = tl.where(neurons[None, :] < LAYER.neurons, a * mask, 0)
        if PLAN.rule != "" and (PLAN.dropout or LAYER.needs_z):
            store(deltas, span, slope(LAYER.activation, a, z) * mask)
    store(activations, span, passed_on)


@triton.jit
def judge(
    counts: Counts,
    reals: Reals,
    z: tl.tensor,
    deltas: tl.tensor,
    losses: tl.tensor,
    LAYER: LayerSpec,
    PLAN: Plan,
    ROWS: tl.constexpr,
) -> None:
    """The last layer's deltas, and the losses."""
    net = tl.program_id(1)
    now = load_progress(counts, reals, net)
    if now.step >= now.steps:
        return
    batch = next_batch(counts, net, now, PLAN)
    places, neurons = _tile(LAYER.neurons, ROWS, LAYER.neuron_tile)
    span = _span(net, places, neurons, LAYER.neuron_bound, PLAN)
    delta, loss = output_deltas(counts, reals, net, batch, places, load(z, span), LAYER, PLAN)
    if PLAN.rule != "":
        store(deltas, span, delta)
    tl.store(losses + net.to(tl.int64) * tl.num_programs(0) + tl.program_id(0), loss)


@triton.jit
def backward(
    counts: Counts,
    reals: Reals,
    arrays: Arrays,
    above: tl.tensor,
    activations: tl.tensor,
    deltas: tl.tensor,
    ABOVE: LayerSpec,
    LAYER: LayerSpec,
    PLAN: Plan,
    ROWS: tl.constexpr,
    NEURONS: tl.constexpr,
    SENDERS: tl.constexpr,
) -> None:
    """A hidden layer's deltas, from those `above` it."""
    net = tl.program_id(1)
    now = load_progress(counts, reals, net)
    if now.step >= now.steps:
        return
    own = arrays_of(arrays, net, PLAN)
    places, neurons = _tile(LAYER.neuron_bound, ROWS, NEURONS)
    total = tl.zeros((ROWS, NEURONS), arrays.w.dtype.element_ty)
    for start in range(0, ABOVE.neuron_bound, SENDERS):
        senders = start + tl.arange(0, SENDERS)
        sent = load(above, _span(net, places, senders, ABOVE.neuron_bound, PLAN))
        weights = load(own.w, weight_span(neurons, senders, ABOVE))
        total = add_product(total, sent, tl.trans(weights), PLAN)
    span = _span(net, places, neurons, LAYER.neuron_bound, PLAN)
    if PLAN.dropout or LAYER.needs_z:
        total *= load(deltas, span)
    else:
        a = load(activations, span)
        total *= slope(LAYER.activation, a, a)
    store(deltas, span, total)


@triton.jit
def learn(
    counts: Counts,
    reals: Reals,
    arrays: Arrays,
    below: tl.tensor,
    deltas: tl.tensor,
    squares: tl.tensor,
    LAYER: LayerSpec,
    PLAN: Plan,
    INPUTS: tl.constexpr,
    NEURONS: tl.constexpr,
    ROWS: tl.constexpr,
    REACH: tl.constexpr,
) -> None:
    """Update a layer, from a gradient that is never stored.

    A program takes INPUTS inputs and REACH neurons, NEURONS at a time. To learn the inputs' scales
    it must reach them all. The programs just past the last input take the biases.
    """
    DTYPE: tl.constexpr = arrays.w.dtype.element_ty
    SCALED: tl.constexpr = PLAN.scale > 0 and LAYER.number == 0
    ACROSS: tl.constexpr = (LAYER.neuron_bound + REACH - 1) // REACH
    net = tl.program_id(1)
    now = load_progress(counts, reals, net)
    if now.step >= now.steps:
        return
    own, batch = arrays_of(arrays, net, PLAN), next_batch(counts, net, now, PLAN)
    factors = step_factors(counts, reals, net, now, batch, PLAN, DTYPE)
    if not factors.learns:
        return
    top, left = tl.program_id(0) // ACROSS * INPUTS, tl.program_id(0) % ACROSS * REACH
    inputs, total = top + tl.arange(0, INPUTS), tl.full((), 0, DTYPE)
    if top < LAYER.input_bound:
        if SCALED:
            scale_span = inputs + PLAN.scale, inputs < LAYER.input_bound
            scales, ds = hold(own, scale_span), tl.zeros((INPUTS,), DTYPE)
        for offset in range(0, REACH, NEURONS):
            neurons, dw = left + offset + tl.arange(0, NEURONS), tl.zeros((INPUTS, NEURONS), DTYPE)
            for start in range(0, PLAN.batch, ROWS):
                places = start + tl.arange(0, ROWS)
                if LAYER.number > 0:
                    x = load(below, _span(net, places, inputs, LAYER.input_bound, PLAN))
                else:
                    x = gather(counts, net, batch, places, inputs, LAYER.input_bound, DTYPE)
                delta = load(deltas, _span(net, places, neurons, LAYER.neuron_bound, PLAN))
                dw = add_product(dw, tl.trans(x), delta, PLAN)
            span = weight_span(inputs, neurons, LAYER)
            weights = hold(own, span)
            if SCALED:  # So far, the gradient is that of scale · weights.
                ds += tl.sum(dw * weights[0], 1)
                dw *= scales[0][:, None]
            weights, square = update(own, weights, dw, factors, 2 * LAYER.number, PLAN)
            put_back(own, span, weights, PLAN)
            total += square
        if SCALED:
            scales, square = update(own, scales, ds, factors, 2 * PLAN.depth, PLAN)
            put_back(own, scale_span, scales, PLAN)
            total += square
    else:
        for offset in range(0, REACH, NEURONS):
            neurons, db = left + offset + tl.arange(0, NEURONS), tl.zeros((ROWS, NEURONS), DTYPE)
            for start in range(0, PLAN.batch, ROWS):
                places = start + tl.arange(0, ROWS)
                db += load(deltas, _span(net, places, neurons, LAYER.neuron_bound, PLAN))
            bias_span = neurons + LAYER.biases, neurons < LAYER.neurons
            biases, square = update(
                own, hold(own, bias_span), tl.sum(db, 0), factors, 2 * LAYER.number + 1, PLAN
            )
            put_back(own, bias_span, biases, PLAN)
            total += square
    if PLAN.l2:
        tl.store(squares + net.to(tl.int64) * tl.num_programs(0) + tl.program_id(0), total)


@triton.jit
def _sum(sums: tl.tensor, net: tl.tensor, COUNT: tl.constexpr) -> tl.tensor:
    totals = tl.zeros((128,), sums.dtype.element_ty)
    for start in range(0, COUNT, 128):
        at = start + tl.arange(0, 128)
        totals += tl.load(sums + net.to(tl.int64) * COUNT + at, at < COUNT, 0)
    return tl.sum(totals)


@triton.jit
def finish(counts: Counts, reals: Reals, sums: tl.tuple, COUNTS: tl.tuple, PLAN: Plan) -> None:
    """End each network's step. `sums` has the losses, and then any layers' squares."""
    DTYPE: tl.constexpr = sums[0].dtype.element_ty
    net = tl.program_id(1)
    now = load_progress(counts, reals, net)
    if now.step >= now.steps:
        return
    factors = step_factors(counts, reals, net, now, next_batch(counts, net, now, PLAN), PLAN, DTYPE)
    squares = tl.full((), 0, DTYPE)
    for index in tl.static_range(1, len(sums)):
        squares += _sum(sums[index], net, COUNTS[index])
    now = end_step(counts, reals, net, now, factors, _sum(sums[0], net, COUNTS[0]), squares, PLAN)
    store_progress(counts, reals, net, now)
