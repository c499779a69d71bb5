"""Checks that a model's parts fit together, so that later code can rely on them."""

import math
from typing import TYPE_CHECKING

from clearprop.core.arrays import require_finite
from clearprop.core.features import FORMULAS
from clearprop.model import Model, Target

if TYPE_CHECKING:
    from clearprop.columns.encoder import Encoder


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def check_model(model: Model) -> None:
    architectures = [network.architecture for network in model.networks]
    ends = {(each.sizes[0], each.sizes[-1], each.output) for each in architectures}
    require(len(ends) == 1, "the networks do not share their inputs and outputs")
    ((inputs, outputs, _),) = ends
    for network in model.networks:
        for views in network.weights, network.biases:
            for layer, values in enumerate(views):
                require_finite(values, f"{views.name}[{layer}]")
    whole = math.isclose(sum(model.shares), 1, abs_tol=1e-5)
    require(whole and len(model.shares) == len(model.networks), "the shares do not sum to 1")
    _check_target(model.target, outputs)
    if model.encoder is None:
        require(len(model.input_names) in (0, inputs), "the inputs do not match their names")
    else:
        _check_encoder(model.encoder, inputs)


def _check_target(target: Target, outputs: int) -> None:
    labels = len(target.labels)
    if target.task == "classification":
        require(labels == outputs or (labels, outputs) == (2, 1), "outputs and labels differ")
    else:
        require(len(target.names) in (0, outputs), "the outputs do not match their names")
    sizes = len(target.centres), len(target.scales)
    require(sizes in ((0, 0), (outputs, outputs)), "the outputs do not match their scales")


def _check_encoder(encoder: Encoder, inputs: int) -> None:
    from clearprop.io.spellings.dates import is_zone

    require(encoder.width == inputs, "the encoder does not give the networks' inputs")
    for signal in encoder.signals:
        require(0 <= signal.column < len(encoder.columns), "a signal has no column")
        column = encoder.columns[signal.column]
        kinds = {"value": ("number", "boolean", "date"), "lookup": ("category",)}
        valid = (
            column.kind in kinds.get(signal.part, ("date",))
            and signal.width
            and signal.scale
            and len(signal.bounds) in (0, 2)
            and all(group.starts for group in signal.features)
            and len(set(signal.keys)) == len(signal.keys) == len(signal.values)
            and all(len(group.slopes) in (0, len(group.starts)) for group in signal.features)
        )
        require(
            valid and (not column.zone or is_zone(column.zone)),
            f"the encoding of column {column.name!r} is invalid",
        )
        for group in signal.features:
            require(group.formula in FORMULAS, f"the formula {group.formula!r} is unknown")
