"""What some tests need beyond the `test` extra."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

import pytest


def need(present, reason):
    """Skip the test if something is absent. In CI, which installs everything, fail it."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def need_onnxruntime():
    found = find_spec("onnxruntime")
    if not found and sys.version_info >= (3, 15):
        pytest.skip("ONNX Runtime has no build for Python 3.15 yet")
    need(found, "ONNX Runtime is not installed")
    return import_module("onnxruntime")
