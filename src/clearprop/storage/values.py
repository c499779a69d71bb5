"""Plain Python and NumPy values as strict JSON, and back.

What JSON lacks becomes an object with one key, which starts with "$".
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def to_json(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [to_json(item) for item in value]
        case tuple() | range():
            return {"$tuple": to_json(list(value))}
        case np.ndarray():
            dtype = "U" if value.dtype.kind == "U" else value.dtype.name
            items = value.astype(np.int64) if value.dtype.kind in "mM" else value
            return {"$array": [dtype, to_json(items.tolist())]}
        case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: to_json(item) for key, item in value.items()}
        case Mapping():
            return {"$dict": to_json([list(pair) for pair in value.items()])}
    raise ValueError(f"A model file cannot hold a {type(value).__name__}, such as {value!r}.")


def from_json(value: Any) -> Any:
    match value:
        case list():
            return [from_json(item) for item in value]
        case {"$float": text}:
            return float(text)
        case {"$tuple": items}:
            return tuple(from_json(items))
        case {"$array": [dtype, items]} if dtype == "U" or np.dtype(dtype).kind in "biufmMO":
            return np.array(from_json(items), dtype)
        case {"$dict": pairs}:
            return dict(from_json(pairs))
        case dict():
            return {key: from_json(item) for key, item in value.items()}
    return value
