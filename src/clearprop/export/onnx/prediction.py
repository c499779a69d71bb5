"""A model as an ONNX graph: raw columns in, predictions out."""

import json
from importlib.metadata import version
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from clearprop.export import computation
from clearprop.export.answers import label_array
from clearprop.export.onnx.graph import MATRIX, Graph, Tensor
from clearprop.model import Model

_OPSET = helper.make_opsetid("", 20)
"""The first with RegexFullMatch."""
_MOST_BYTES = 2_000_000_000
"""Of weights. A Protocol Buffers message ends at 2 GiB."""


def build(model: Model) -> ModelProto:
    if (size := sum(network.buffer.nbytes for network in model.networks)) > _MOST_BYTES:
        raise ValueError(f"The weights take {size / 1e9:.1f} GB, and an ONNX file holds 2 GB.")
    inputs = _inputs(model)
    taken = [each.name for each in inputs]
    graph = Graph(model.networks[0].architecture.dtype, taken)
    outputs = []
    for name, (tensor, shape) in _answers(model, graph).items():
        while name in taken:
            name += "_"
        graph.node("Identity", tensor.name, name=name)
        outputs.append(_declared(name, tensor.dtype, *shape))
    proto = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "clearprop", inputs, outputs, graph.constants),
        opset_imports=[_OPSET],
        producer_name="clearprop",
        producer_version=version("clearprop"),
    )
    facts = {"labels": model.target.labels, "targets": model.target.names}
    facts["inputs"] = () if model.encoder else model.input_names
    helper.set_model_props(proto, {key: json.dumps(each) for key, each in facts.items() if each})
    return proto


def _declared(name: str, dtype: Any, *width: int) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, ["rows", *width])


def _inputs(model: Model) -> list[ValueInfoProto]:
    architecture = model.networks[0].architecture
    if model.encoder is None:
        return [_declared(MATRIX, architecture.dtype, architecture.sizes[0])]
    return [
        _declared(column.name, float if column.kind in ("number", "date") else object)
        for column in model.encoder.columns
    ]


def _answers(model: Model, graph: Graph) -> dict[str, tuple[Tensor, tuple[int, ...]]]:
    """Each output by name, with its shape after the rows."""
    outputs, width = computation.outputs(model, graph), (computation.output_count(model),)
    if model.target.task == "regression":
        return {"prediction": (outputs, width)}
    if model.target.task == "multilabel":
        yeses = graph.node("Greater", outputs.name, graph.constant(0.5, outputs.dtype))
        prediction = graph.cast(Tensor(yeses, np.dtype(bool)), np.dtype(np.int64)), width
        return {"prediction": prediction, "probabilities": (outputs, width)}
    labels = label_array(model.target)
    best = graph.node("ArgMax", outputs.name, axis=1, keepdims=0)
    label = Tensor(graph.node("Gather", graph.constant(labels), best), labels.dtype)
    return {"prediction": (label, ()), "probabilities": (outputs, width)}
