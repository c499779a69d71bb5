"""Export to ONNX. Only this folder imports the onnx package, and only when it is used."""

from typing import TYPE_CHECKING, Any

from clearprop.extras import require_extra
from clearprop.model import as_model
from clearprop.storage.atomic import FilePath, replacing

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Any, path: FilePath | None = None) -> "ModelProto":  # noqa: UP037
    """The ONNX model of a `Network` or a fitted estimator. It is also saved, if given a `path`."""
    require_extra("onnx", "onnx")
    from clearprop.export.onnx.prediction import build

    proto = build(as_model(model))
    if path is not None:
        with replacing(path) as file:
            file.write(proto.SerializeToString())
    return proto
