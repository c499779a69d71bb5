"""The JSON of a model file. These names are a promise: later releases must still read them."""

from typing import Any

from msgspec import Struct

from clearprop.model import Target

VERSION = 2
"""Version 1 lacks the checksum, and the fields that have defaults here or in the encoder."""


class NetworkEntry(Struct):
    """The tensors of network n are `networks.n.weights.l` and `networks.n.biases.l`."""

    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    loss: str
    dtype: str
    huber_delta: float
    share: float


class OptimizerEntry(Struct):
    """The tensors of moment m are `optimizer.m.weights.l` and `optimizer.m.biases.l`."""

    rule: str
    clock: tuple[float, float, float]


class TrainingEntry(Struct):
    seed: int
    epochs: int
    optimizer: OptimizerEntry | None


class Header(Struct):
    kind: str
    networks: tuple[NetworkEntry, ...]
    target: Target
    input_names: tuple[str, ...]
    encoder: dict[str, Any] | None
    """The fields of `Encoder`, which is imported only for a table model. A test pins them."""
    training: TrainingEntry | None
    estimator: dict[str, Any]
    about: dict[str, Any]
    header_rows: int = 1
