"""Row orders and dropout masks, as functions of a seed and a position: no thread waits for one."""

import triton
import triton.language as tl

from clearprop.gpu.kernels.records import Counts
from clearprop.gpu.plan import LayerSpec

_ROUNDS = tl.constexpr(48)
"""Each swaps half the rows, so among 2³¹ none is likely to stay where it was by default."""


@triton.jit
def scramble(bits: tl.tensor) -> tl.tensor:
    """A uint32 that looks random, and differs for each uint32."""
    bits = (bits ^ (bits >> 16)) * 0x21F0AAAD
    bits = (bits ^ (bits >> 15)) * 0x735A2D97
    return bits ^ (bits >> 15)


@triton.jit
def key_for(seed: tl.tensor, number: tl.tensor) -> tl.tensor:
    """A uint32, from two int64."""
    mixed = scramble(seed.to(tl.uint32)) ^ (seed >> 32).to(tl.uint32)
    return scramble(mixed + scramble(number.to(tl.uint32) + 1))


@triton.jit
def dropout_mask(
    key: tl.tensor, share: tl.tensor, places: tl.tensor, neurons: tl.tensor, LAYER: LayerSpec
) -> tl.tensor:
    """(places in the batch, neurons): 0, or the factor that makes up for the zeros."""
    cells = (places[:, None] * LAYER.neurons + neurons[None, :]).to(tl.uint32)
    bits = scramble(cells * 0x2C9277B5 + scramble(key + LAYER.number))
    kept = (bits >> 8).to(tl.int32) >= (share * 16777216).to(tl.int32)
    return tl.where(kept, 1 / (1 - share), 0)


@triton.jit
def make_orders(counts: Counts, BLOCK: tl.constexpr) -> None:
    """Fill in the orders, by Hoang, Morris and Rogaway's swap-or-not shuffle.

    Each round pairs the places off, around a random pivot, and tosses a coin for each pair.
    """
    net = tl.program_id(1)
    rows = tl.load(counts.rows + net)
    blocks = tl.maximum((rows + BLOCK - 1) // BLOCK, 1)
    epoch = tl.program_id(0) // blocks
    if epoch < tl.load(counts.ordered_epochs + net):
        places = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
        inside = places < rows
        moved, count = places.to(tl.uint32), rows.to(tl.uint32)
        if tl.load(counts.shuffles + net) != 0:
            key = key_for(tl.load(counts.seed + net), tl.load(counts.first_epoch + net) + epoch)
            for _ in range(_ROUNDS):
                key = scramble(key + 0x2C9277B5)
                pivot = key % count
                partner = tl.where(moved > pivot, pivot + count, pivot) - moved
                coin = scramble(tl.maximum(moved, partner) ^ scramble(key)) & 1
                moved = tl.where(coin == 1, partner, moved)
        numbers = moved.to(tl.int32)
        chosen = tl.load(counts.chosen + net)
        if chosen != 0:
            numbers = tl.load(chosen.to(tl.pointer_type(tl.int32)) + numbers, inside)
        orders = tl.load(counts.orders + net).to(tl.pointer_type(tl.int32))
        tl.store(orders + epoch * rows + places, numbers, inside)
