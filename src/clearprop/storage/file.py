"""Writes and reads a model file. docs/model-files.md describes the format."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array
from clearprop.core.optimizers import RULES
from clearprop.core.parameters import Parameters, Views
from clearprop.core.step import Memory
from clearprop.model import Model
from clearprop.storage import schema
from clearprop.storage.atomic import FilePath, replacing
from clearprop.storage.validation import check_model, require
from clearprop.storage.values import from_json, to_json
from clearprop.training.state import State

MAX_METADATA_BYTES = 100_000_000
"""The most that safetensors reads."""

Tensors = dict[str, Array]


@dataclass(frozen=True)
class Saved:
    """All that a file holds."""

    model: Model
    kind: str = "Model"
    """The public class that it was saved from."""
    state: State | None = None
    """The first network's training state, from which training can resume."""
    estimator: dict[str, Any] = field(default_factory=dict)
    """An estimator's parameters and attributes, as plain values."""


def write(saved: Saved, path: FilePath) -> None:
    check_model(saved.model)
    metadata = {
        "format": "clearprop",
        "version": str(schema.VERSION),
        "model": json.dumps(_plain(_header(saved)), allow_nan=False, separators=(",", ":")),
    }
    metadata["sha256"] = _checksum(metadata["model"], tensors := _tensors(saved))
    if len(json.dumps(metadata)) > 0.99 * MAX_METADATA_BYTES:
        raise ValueError(f"The model's labels and categories pass {MAX_METADATA_BYTES:,} bytes.")
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, metadata))


def read(path: FilePath) -> Saved:
    """Raises ValueError for a file that is foreign, damaged, or of a newer format."""
    path = os.path.expanduser(path)
    with open(path, "rb") as raw:  # For Python's own errors, which name the file.
        foreign = raw.read(9)[8:] != b"{"
    require(not foreign, f"{path} is not a clearprop model file")
    try:
        file = safe_open(path, "numpy")
    except SafetensorError as error:
        raise ValueError(f"{path} is cut off or damaged ({error})") from None
    with file:
        metadata = file.metadata() or {}
        require(metadata.get("format") == "clearprop", f"{path} is not a clearprop model file")
        require(
            (version := metadata.get("version")) in [str(n + 1) for n in range(schema.VERSION)],
            f"{path} has format version {version}, and this clearprop reads up to version "
            f"{schema.VERSION}; upgrade clearprop",
        )
        try:
            text, tensors = (
                metadata.get("model", ""),
                {n: file.get_tensor(n) for n in file.offset_keys()},
            )
            if version != "1" or "sha256" in metadata:
                require(metadata.get("sha256") == _checksum(text, tensors), "its checksum is wrong")
            return _saved(msgspec.json.decode(text, type=schema.Header), tensors)
        except (ValueError, TypeError, OverflowError, RecursionError, SafetensorError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None


def is_model_file(path: FilePath) -> bool:
    with suppress(OSError, SafetensorError), safe_open(os.path.expanduser(path), "numpy") as file:
        return bool((file.metadata() or {}).get("format") == "clearprop")
    return False


def _checksum(text: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].data)
    return digest.hexdigest()


def _header(saved: Saved) -> schema.Header:
    model, state, training = saved.model, saved.state, None
    if state:
        memory = state.memory
        optimizer = schema.OptimizerEntry(memory.rule, tuple(memory.clock)) if memory else None
        training = schema.TrainingEntry(state.seed, state.epochs, optimizer)
    networks = (
        schema.NetworkEntry(**asdict(network.architecture), share=share)
        for network, share in zip(model.networks, model.shares, strict=True)
    )
    return schema.Header(
        kind=saved.kind,
        networks=tuple(networks),
        target=model.target,
        input_names=model.input_names,
        encoder=_plain(model.encoder),
        training=training,
        estimator=to_json(saved.estimator),
        about=to_json(model.about),
        header_rows=model.header_rows,
    )


def _plain(value: object) -> Any:
    """As dicts, lists and Python's own numbers."""
    return msgspec.to_builtins(value, enc_hook=np.generic.item)


def _tensors(saved: Saved) -> Tensors:
    """Every tensor in its logical shape, without the padding and order of the kernels' buffer."""
    networks = saved.model.networks
    groups = {f"networks.{at}": (each.weights, each.biases) for at, each in enumerate(networks)}
    if saved.state and saved.state.memory:
        for name, moment in saved.state.memory.moments.items():
            groups[f"optimizer.{name}"] = networks[0].views(moment)
    return {
        f"{prefix}.{views.name}.{layer}": np.ascontiguousarray(values)
        for prefix, pair in groups.items()
        for views in pair
        for layer, values in enumerate(views)
    }


def _saved(header: schema.Header, tensors: Tensors) -> Saved:
    networks = []
    for at, entry in enumerate(header.networks):
        architecture = Architecture(
            entry.sizes, entry.activations, entry.loss, entry.dtype, entry.huber_delta
        )
        arrays = _take(tensors, f"networks.{at}", architecture)  # Before any memory is spent.
        networks.append(parameters := Parameters(architecture))
        _fill((parameters.weights, parameters.biases), arrays)
    encoder = None
    if header.encoder is not None:
        from clearprop.columns.encoder import Encoder

        encoder = msgspec.convert(header.encoder, Encoder)
    model = Model(
        networks=tuple(networks),
        target=header.target,
        encoder=encoder,
        input_names=header.input_names,
        shares=tuple(entry.share for entry in header.networks),
        header_rows=header.header_rows,
        about=from_json(header.about),
    )
    check_model(model)
    state = _state(header.training, networks[0], tensors) if header.training else None
    return Saved(model, header.kind, state, from_json(header.estimator))


def _state(entry: schema.TrainingEntry, parameters: Parameters, tensors: Tensors) -> State:
    require(0 <= entry.seed < 2**63 and 0 <= entry.epochs < 2**62, "the seed or epoch is invalid")
    state = State(entry.seed, entry.epochs)
    if entry.optimizer:
        rule, (steps, *powers) = entry.optimizer.rule, entry.optimizer.clock
        require(rule in RULES, f"the optimiser {rule!r} is unknown")
        require(0 <= steps < 2**62 and all(0 <= p <= 1 for p in powers), "the clock is invalid")
        state.memory = Memory(parameters, rule)
        state.memory.clock[:] = entry.optimizer.clock
        for name, moment in state.memory.moments.items():
            arrays = _take(tensors, f"optimizer.{name}", parameters.architecture)
            _fill(parameters.views(moment), arrays)
    return state


def _take(tensors: Tensors, prefix: str, architecture: Architecture) -> list[Array]:
    """Every layer's weights, then every layer's biases."""
    layers = list(enumerate(pairwise(architecture.sizes)))
    shapes: dict[str, tuple[int, ...]] = {
        **{f"{prefix}.weights.{at}": (neurons, inputs) for at, (inputs, neurons) in layers},
        **{f"{prefix}.biases.{at}": (neurons,) for at, (_, neurons) in layers},
    }
    for name, shape in shapes.items():
        found = name in tensors and (tensors[name].shape, tensors[name].dtype.name)
        require(found == (shape, architecture.dtype), f"it has no tensor {name} of shape {shape}")
    return [tensors.pop(name) for name in shapes]


def _fill(pair: tuple[Views, Views], arrays: list[Array]) -> None:
    for view, values in zip([*pair[0], *pair[1]], arrays, strict=True):
        view[...] = values
