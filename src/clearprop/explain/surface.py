"""The decision surface of a network with two inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.backprop import forward
from clearprop.core.parameters import Parameters
from clearprop.explain.subject import Subject

_SIDE, _POINTS = 64, 300


def decision_surface(
    subject: Subject, networks: Sequence[Parameters], rows: Array
) -> dict[str, Any] | None:
    """For each network, the class and its lead on a grid that covers the rows, top line first.

    Where the targets are not classes, the two "classes" are the first output's low and high half.
    """
    if subject.network.architecture.sizes[0] != 2 or subject.answers is None:
        return None
    sample = np.union1d(subject.sample(_POINTS), rows)
    points, targets = subject.inputs(sample), subject.targets(sample)
    margin = 0.1 * np.where(np.ptp(points, axis=0), np.ptp(points, axis=0), 1)
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    centres = low + (np.arange(_SIDE)[:, None] + 0.5) / _SIDE * (high - low)
    grid = np.stack(np.meshgrid(centres[:, 0], centres[::-1, 1]), axis=-1).reshape(-1, 2)

    classes = targets.shape[1] > 1 and np.isin(targets, (0, 1)).all()
    middle, span = (targets[:, 0].min() + targets[:, 0].max()) / 2, np.ptp(targets[:, 0]) or 1
    names: Sequence[str] = subject.output_names
    if not classes:
        halves = f"≤ {middle:.3g}", f"> {middle:.3g}"
        names = tuple(map(str, subject.model.target.labels)) or halves

    def read(outputs: Array) -> dict[str, Array]:
        if classes:
            winner, lead = outputs.argmax(axis=1), np.ptp(np.sort(outputs)[:, -2:], axis=1)
        else:
            winner, lead = outputs[:, 0] > middle, 2 * abs(outputs[:, 0] - middle) / span
        return {
            "classes": winner.astype(np.int16),
            "leads": (127 * lead.clip(0, 1)).astype(np.int8),
        }

    return {
        "names": names,
        "low": low,
        "high": high,
        "points": points,
        "classes": read(targets)["classes"],
        "rows": np.searchsorted(sample, rows).tolist(),
        "frames": [read(forward(network, grid)[1][-1]) for network in networks],
    }
