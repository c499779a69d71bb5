"""From a table's signals to the weighted mean of some networks' outputs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.checks import require_count
from clearprop.core.lookup import LookupLayout, LookupRows
from clearprop.core.parameters import Parameters
from clearprop.cpu.encoding import Encoding, RowEncoding, Signals
from clearprop.cpu.predictor import Predictor
from clearprop.cpu.threads import allowed_cores

_CHUNK_CELLS, _FEWEST_ROWS = 2**18, 1024
"""Rows are encoded about so many numbers at a time, which then stay in the cache."""


class TablePredictor:
    """Predicts with the weights that the networks had when it was made. Threads may share it."""

    def __init__(
        self, encoding: Encoding, networks: Sequence[Parameters], shares: Sequence[float]
    ) -> None:
        self._given, self._encoding = (encoding, networks, shares), encoding
        self._members = [
            (*self._reordered(each), share) for each, share in zip(networks, shares, strict=True)
        ]
        self._outputs = networks[0].architecture.sizes[-1]
        # A call takes one out while it runs, so concurrent calls never share scratch memory.
        self._single: list[tuple[RowEncoding, list[tuple[Callable[[], Any], Array, float]]]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return TablePredictor, self._given

    def __call__(self, signals: Signals, threads: int | None = None) -> Array:
        """(rows, outputs) in float64."""
        if threads is not None:
            require_count("threads", threads)
        mean = np.zeros((rows := len(signals[0]), self._outputs))
        step = max(_CHUNK_CELLS // self._encoding.layout.numbers, _FEWEST_ROWS)

        def chunk(first: int, threads: int | None = 1) -> None:
            numbers = self._encoding.rows(signals, first, first + step).numbers
            for predictor, layout, share in self._members:
                outputs = predictor.many_rows(LookupRows(numbers, layout), threads)
                mean[first : first + step] += np.multiply(outputs, share, dtype=float)

        if rows > step:  # A thread takes whole chunks, so that encoding is shared out too.
            with ThreadPoolExecutor(threads or allowed_cores()) as pool:
                list(pool.map(chunk, range(0, rows, step)))
        elif rows:
            chunk(0, threads)
        return mean

    def one_row(self, signals: Sequence[float]) -> Array:
        """(1, outputs) in float64, given a number for each signal."""
        try:
            encode, members = ready = self._single.pop()
        except IndexError:
            encode = RowEncoding(self._encoding)
            members = [
                (*predictor.bound_to(LookupRows(encode.numbers, layout)), share)
                for predictor, layout, share in self._members
            ]
            ready = encode, members
        encode.signals[:] = signals
        encode()
        for run, _, _ in members:
            run()
        if len(members) == 1:
            mean: Array = members[0][1].astype(float)
        else:
            mean = np.sum([share * out.astype(float) for _, out, share in members], axis=0)
        self._single.append(ready)
        return mean

    def _reordered(self, network: Parameters) -> tuple[Predictor, LookupLayout]:
        """The network for the layout's order of inputs, without the ramps if it ignores them."""
        layout, order = self._encoding.layout, self._encoding.order
        if network.architecture.sizes[0] != layout.inputs:
            raise ValueError("The encoder does not give the networks' inputs.")
        smooth = replace(layout, ramps=(), spare=len(layout.ramps))
        if smooth.inputs and not network.weights[0][:, order[smooth.inputs :]].any():
            layout = smooth
        sizes = layout.inputs, *network.architecture.sizes[1:]
        architecture = replace(network.architecture, sizes=sizes, dtype="float32")
        weights = [network.weights[0][:, order[: layout.inputs]], *network.weights[1:]]
        return Predictor(Parameters.of(architecture, weights, network.biases)), layout
