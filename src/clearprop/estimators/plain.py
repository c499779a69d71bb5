"""An estimator's parameters, labels and random streams as values that a file can hold."""

import warnings
from typing import Any

import numpy as np

from clearprop.core.arrays import Array
from clearprop.model import Label


def plain_parameters(estimator: Any) -> dict[str, Any]:
    parameters: dict[str, Any] = estimator.get_params(deep=False)
    del parameters["device"], parameters["precision"]  # The next machine may have no GPU.
    for name in [name for name, value in parameters.items() if callable(value)]:
        warnings.warn(f"{name} is code, so it is not saved. Set it after loading.", stacklevel=4)
        del parameters[name]
    if isinstance(rng := parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = rng.get_state()
    return parameters


def live_parameters(plain: dict[str, Any]) -> dict[str, Any]:
    state = plain.get("random_state")
    return plain | {"random_state": stream_at(state) if isinstance(state, tuple) else state}


def stream_at(state: Any) -> np.random.RandomState:
    """A stream that carries on from what `get_state` gave."""
    if not 0 <= state[2] <= len(state[1]) == 624:  # NumPy trusts the position.
        raise ValueError("the random stream's position is out of range")
    rng = np.random.RandomState(0)
    rng.set_state(state)
    return rng


def plain_classes(classes: Any) -> Any:
    """An array of objects, such as the intervals of `pandas.qcut`, as its `plain_labels`."""
    has_objects = isinstance(classes, np.ndarray) and classes.dtype == object
    return np.array(plain_labels(classes), object) if has_objects else classes


def plain_labels(classes: Array) -> tuple[Label, ...]:
    """Labels of other types than text, numbers and booleans, such as dates, become text."""
    items = classes.astype(str) if classes.dtype.kind in "mM" else classes
    labels = (each.item() if isinstance(each, np.generic) else each for each in items.tolist())
    return tuple(each if isinstance(each, Label) else str(each) for each in labels)
