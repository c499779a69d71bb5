"""A trained model as plain data. Storage, export and explanation know only this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.parameters import Parameters
from clearprop.cpu.predictor import Predictor
from clearprop.cpu.serving import TablePredictor

if TYPE_CHECKING:
    from clearprop.columns.encoder import Encoder

Task = Literal["classification", "multilabel", "regression"]
Label = str | int | float | bool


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
    header_rows: int = 1
    """How many rows the header had in training. A later file may have as many."""

    def outputs(self, inputs: Any, threads: int | None = None) -> Array:
        """(rows, outputs) for encoded (rows, inputs): probabilities, or predictions.

        A classification has a column for each label.
        """
        first, *others = zip(self.shares, self._predictors, strict=True)
        mean: Array = first[0] * first[1](inputs, threads).astype(float)
        for share, predict in others:
            mean += share * predict(inputs, threads).astype(float)
        return self.finished(mean)

    def table_outputs(self, signals: Sequence[Array], threads: int | None = None) -> Array:
        """`outputs`, given each of the encoder's signals as (rows,) numbers."""
        return self.finished(self.table_predictor(signals, threads))

    def finished(self, mean: Array) -> Array:
        """`outputs`, from the mean of the networks' own."""
        target = self.target
        if target.task == "classification" and mean.shape[1] < len(target.labels):
            return np.hstack([1 - mean, mean])
        if self.networks[0].architecture.output == "softmax":
            mean /= np.einsum("ij->i", mean)[:, None]  # To float64's precision, not float32's.
        return mean * target.scales + target.centres if target.scales else mean

    def decide(self, outputs: Array) -> Array:
        """From `outputs`: (rows,) indices of labels, (rows, outputs) yeses, or the predictions."""
        if self.target.task == "classification":
            return np.asarray(outputs.argmax(axis=1))
        return outputs > 0.5 if self.target.task == "multilabel" else outputs

    @cached_property
    def table_predictor(self) -> TablePredictor:
        assert self.encoder is not None
        return TablePredictor(self.encoder.encoding, self.networks, self.shares)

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
