"""Chooses between the two kinds of kernel, and lists their launches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import triton.language as tl

from clearprop.gpu.kernels import layered, persistent
from clearprop.gpu.kernels.records import Arrays, Counts, Reals
from clearprop.gpu.plan import LEAST_TILE, LayerSpec, Plan, tile

_TILE = 64
"""A product's tile of sums is at most this square."""
_REGISTERS = 48_000
"""Of a multiprocessor's 65,536. Above it, the compiler spills more than the L1 cache holds."""
_MOST_PASSES = 4
"""A batch of more tiles of rows than this is better spread over many programs."""


@dataclass(frozen=True)
class Launch:
    kernel: Any
    grid: tuple[int, ...]
    arguments: tuple[Any, ...]
    warps: int = 4

    def __call__(self) -> Any:
        return self.kernel[self.grid](*self.arguments, num_warps=self.warps, enable_fp_fusion=True)


def _fixed(values: Any) -> Any:
    """A `Plan` or a `LayerSpec` whose fields Triton compiles in."""
    return values._make(map(tl.constexpr, values))


def _tiles(count: int, side: int) -> int:
    return -(-count // side)


def _registers(layers: Sequence[LayerSpec], plan: Plan, arrays: Arrays) -> int:
    """About how many a persistent program would need."""
    weights = sum(layer.input_tile * layer.neuron_tile for layer in layers)
    activations = layers[0].input_tile + sum(
        layer.neuron_tile * (1 + (layer.needs_z or plan.dropout)) for layer in layers
    )
    # Without tensor cores, each thread also holds whole rows and columns of the factors.
    each = 1 if plan.precision == "tf32" else 2 if arrays.w.element_size() == 8 else 4
    held = weights * (2 + plan.moments) + min(tile(plan.batch), _TILE) * activations
    return each * held + 2000 * len(layers)  # Many threads hold the same biases.


def is_small(layers: Sequence[LayerSpec], plan: Plan, arrays: Arrays) -> bool:
    return _registers(layers, plan, arrays) <= _REGISTERS and plan.batch <= _MOST_PASSES * _TILE


def many_steps(
    records: tuple[Counts, Reals],
    arrays: Arrays,
    layers: tuple[LayerSpec, ...],
    plan: Plan,
    steps: int,
) -> Launch:
    """The launch that takes small networks through up to `steps` steps."""
    shapes = tuple(map(_fixed, layers)), _fixed(plan), min(tile(plan.batch), _TILE)
    warps = 8 if _registers(layers, plan, arrays) > _REGISTERS // 4 else 4
    return Launch(persistent.train, (len(arrays.w),), (*records, arrays, steps, *shapes), warps)


def one_step(
    records: tuple[Counts, Reals],
    arrays: Arrays,
    layers: tuple[LayerSpec, ...],
    plan: Plan,
    scratch: Callable[..., Any],
) -> list[Launch]:
    """The launches of one step, layer by layer. `scratch(*shape)` gives a (networks, *shape)."""
    launches: list[Launch] = []

    def add(kernel: Any, programs: int, *arguments: Any) -> None:
        given = (_fixed(each) if isinstance(each, LayerSpec | Plan) else each for each in arguments)
        launches.append(Launch(kernel, (programs, len(arrays.w)), (*records, *given)))

    activations = [scratch(plan.batch, layer.neuron_bound) for layer in layers]
    deltas = [scratch(*each.shape[1:]) for each in activations] if plan.rule else activations
    belows = [activations[0], *activations[:-1]]  # The first layer reads the data, not this.
    rows, widths = min(tile(plan.batch), _TILE), [min(each.neuron_tile, _TILE) for each in layers]
    across = [_tiles(each.neuron_bound, widths[each.number]) for each in layers]
    down = _tiles(plan.batch, rows)
    terms = 32 if plan.precision == "tf32" else 16  # Of each sum, at a time.

    for at, layer in enumerate(layers):
        memory, sides = (belows[at], activations[at], deltas[at]), (rows, widths[at])
        depth = min(layer.input_tile, terms)
        add(layered.forward, down * across[at], arrays, *memory, layer, plan, *sides, depth)
    judged = max(min(rows, 1024 // layers[-1].neuron_tile), 1)
    sums = [scratch(_tiles(plan.batch, judged))]
    memory = activations[-1], deltas[-1], sums[0]
    add(layered.judge, sums[0].shape[1], *memory, layers[-1], plan, judged)

    if plan.rule:
        for layer, above in reversed(list(pairwise(layers))):
            at, depth = layer.number, min(above.neuron_tile, terms)
            memory, sides = (deltas[at + 1], activations[at], deltas[at]), (rows, widths[at])
            shapes = above, layer, plan, *sides, depth
            add(layered.backward, down * across[at], arrays, *memory, *shapes)
        for at, layer in enumerate(layers):
            height, split = min(layer.input_tile, _TILE), across[at]
            if plan.scale and not at:  # An input's scale needs all its weights in one program.
                height, split = LEAST_TILE, 1
            squares = scratch((_tiles(layer.input_bound, height) + 1) * split)
            sums += [squares] * plan.l2
            # A small tile can afford many rows at a time, which shortens a long batch's loop.
            deep = min(tile(plan.batch), terms * 2 * _TILE // (tile(height + widths[at])))
            reach = across[at] // split * widths[at]
            memory, tiles = (
                (belows[at], deltas[at], squares),
                (height, widths[at], deep),
            )
            add(layered.learn, squares.shape[1], arrays, *memory, layer, plan, *tiles, reach)
    add(layered.finish, 1, tuple(sums), tuple(tl.constexpr(each.shape[1]) for each in sums), plan)
    return launches
