"""A trained model as plain data. Storage, export and explanation know only this."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.checks import require_count
from clearprop.core.parameters import Parameters
from clearprop.cpu.predictor import Predictor
from clearprop.cpu.threads import allowed_cores

if TYPE_CHECKING:
    import polars as pl

    from clearprop.columns.encoder import Encoder

Task = Literal["classification", "multilabel", "regression"]
Label = str | int | float | bool

_CHUNK_CELLS = 2**21
"""Tables are encoded this many inputs at a time, so predicting needs little memory."""
_CHUNK_ROWS = 500
"""With fewer, the time for a wide table would go on slicing its columns."""


@dataclass(frozen=True)
class Target:
    """What the outputs mean.

    In "classification" they are the probabilities of `labels`; a single output is that of the
    second of two. In "multilabel" each is the probability of a yes. In "regression" they are the
    predictions, once multiplied by `scales` and added to `centres` in float64, if those are given.
    """

    task: Task
    names: tuple[str, ...] = ()
    """The target columns, if they had names."""
    labels: tuple[Label, ...] = ()
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Model:
    """Columns go through the `encoder`, then through each network, whose outputs are averaged."""

    networks: tuple[Parameters, ...]
    """They share their inputs, outputs and output activation, but may differ in between."""
    target: Target
    encoder: Encoder | None = None
    """Without one, the inputs are a matrix of numbers."""
    input_names: tuple[str, ...] = ()
    """The names of the columns that it was trained from, in order, if they had any."""
    shares: tuple[float, ...] = (1.0,)
    """Each network's weight in the average. They sum to 1."""
    about: dict[str, Any] = field(default_factory=dict)
    """JSON-able facts about the training. Predictions never depend on them."""

    def outputs(self, inputs: Any, threads: int | None = None) -> Array:
        """(rows, outputs) for encoded (rows, inputs): probabilities, or predictions.

        A classification has a column for each label.
        """
        first, *others = zip(self.shares, self._predictors, strict=True)
        mean: Array = first[0] * first[1](inputs, threads).astype(float)
        for share, predict in others:
            mean += share * predict(inputs, threads).astype(float)
        target = self.target
        if target.task == "classification" and mean.shape[1] < len(target.labels):
            return np.hstack([1 - mean, mean])
        if self.networks[0].architecture.output == "softmax":
            mean /= mean.sum(axis=1, keepdims=True)  # To float64's precision, not float32's.
        return mean * np.array(target.scales) + np.array(target.centres) if target.scales else mean

    def table_outputs(self, columns: Sequence[pl.Series], threads: int | None = None) -> Array:
        """`outputs` for each of the encoder's columns, as `convert_column` gives it."""
        encoder, rows = self.encoder, len(columns[0])
        assert encoder is not None
        chunks = -(-rows // max(_CHUNK_CELLS // encoder.width, _CHUNK_ROWS))
        if chunks == 1:
            return self.outputs(encoder.encode(columns), threads)
        if threads is not None:
            require_count("threads", threads)

        def chunk_outputs(first: int) -> Array:
            return self.outputs(encoder.encode([each.slice(first, step) for each in columns]), 1)

        # A thread takes whole chunks, so that encoding is shared out too.
        threads = min(threads or allowed_cores(), chunks)
        step = -(-rows // (chunks + -chunks % threads))
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(chunk_outputs, range(0, rows, step))))

    def decide(self, outputs: Array) -> Array:
        """From `outputs`: (rows,) indices of labels, (rows, outputs) yeses, or the predictions."""
        if self.target.task == "classification":
            return np.asarray(outputs.argmax(axis=1))
        return outputs > 0.5 if self.target.task == "multilabel" else outputs

    @cached_property
    def _predictors(self) -> list[Predictor]:
        return [Predictor(network) for network in self.networks]


def as_model(trained: Any) -> Model:
    """The model inside a `Network` or a fitted estimator. They share their weights."""
    if isinstance(trained, Model):
        return trained
    if not hasattr(trained, "to_model"):
        raise ValueError(
            f"Expected a clearprop network or estimator, not {type(trained).__name__}."
        )
    model: Model = trained.to_model()
    return model
