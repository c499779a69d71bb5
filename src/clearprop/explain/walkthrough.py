"""The page that steps through a network. Every number on it is computed here."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.backprop import backpropagate, forward
from clearprop.core.parameters import Parameters
from clearprop.explain.curve import Curve
from clearprop.explain.diagnosis import diagnose
from clearprop.explain.equations import equations
from clearprop.explain.page import Page, render
from clearprop.explain.subject import Subject, require_index
from clearprop.explain.surface import decision_surface
from clearprop.explain.trace import same_weights
from clearprop.explain.working import working
from clearprop.training.history import History

_MOST_BYTES = 6_000_000
"""The size of all views together. A view is one row at one moment of training."""
_MOST_ROWS, _MOST_CELLS, _MOST_PIXELS, _MOST_POINTS = 12, 1024, 112, 400


@np.errstate(all="ignore")  # What overflows is shown as such.
def walkthrough(
    subject: Subject,
    row: int = 0,
    history: History | None = None,
    title: str | None = None,
    note: str = "",
    alone: bool = False,
) -> Page:
    """A page that opens on `row`, with as many snapshots and other rows as its size allows.

    With `alone`, the page holds no other row's values.
    """
    require_index("row", row, subject.count)
    network, known = subject.network, subject.answers is not None
    architecture, replay = network.architecture, history and history.replay
    if replay and not same_weights(replay.at(replay.epochs[-1]), network):
        raise ValueError("This history ends with other weights. Pass that of the latest run.")

    def views(network: Parameters, rows: Array) -> list[dict[str, Any]]:
        targets = subject.targets(rows) if known else [None] * len(rows)
        return [_view(network, *pair) for pair in zip(subject.inputs(rows), targets, strict=True)]

    affordable = max(_MOST_BYTES // _size(views(network, np.array([row]))), 1)
    curve = Curve.of(subject.model, subject.member, history)
    epochs, networks = [curve.kept_epochs] if curve else [], [network]
    if replay:
        epochs = _spread(replay.epochs[::-1], affordable)[::-1]
        networks = [replay.at(epoch) for epoch in epochs]
    most = 1 if alone else min(affordable // len(networks), _MOST_ROWS)
    others = _spread(range(subject.count), most)
    rows = np.array(sorted({row, *(others if row in others else others[:-1])}))

    data = {
        "sizes": architecture.sizes,
        "activations": architecture.activations,
        "lossName": architecture.loss.replace("_", " "),
        "equations": [equations(architecture, at) for at in range(architecture.depth)],
        "inputNames": subject.input_names,
        "outputNames": subject.output_names,
        "firstRow": rows.tolist().index(row),
        "backward": known,
        "views": _packed([views(each, rows) for each in networks]),
        "curve": curve and _points(curve),
        "frames": [
            {"epoch": at, "loss": curve.loss[at - 1] if curve and at else None} for at in epochs
        ],
        "surface": None if alone else _packed(decision_surface(subject, networks, rows)),
    }
    html = render(
        "walkthrough.html",
        title=title or f"Inside a {'-'.join(map(str, architecture.sizes))} network",
        notes=[note, *_notes(subject)],
        row_names=[_row_name(subject, row) for row in rows],
        diagnosis=diagnose(subject, curve) if known else None,
        data=data,
    )
    return Page(html)


def _view(network: Parameters, x: Array, target: Array | None) -> dict[str, Any]:
    """One row through one network. The page shows no backward pass where there is no target."""
    if target is None:
        target = forward(network, x[None])[1][-1][0]
    found = backpropagate(network, x[None], target[None], np.ones(1, x.dtype))
    passed = [(layer.z[0], layer.a[0], layer.delta[0]) for layer in found.layers]
    layers = [
        {
            **working(network, at, passed[at - 1][1] if at else x, passed, target),
            "weights": _picture(network.weights[at]),
            "gradients": _picture(layer.dw),
        }
        for at, layer in enumerate(found.layers)
    ]
    inputs = {"x": x[:_MOST_CELLS], "dx": found.dx[0, :_MOST_CELLS]}
    return {**inputs, "loss": np.array(found.loss), "layers": layers}


def _picture(matrix: Array) -> dict[str, Array]:
    """A matrix as shades from −127 to 127. In a large one, a block shows its largest number."""
    for axis in (0, 1) if matrix.flags.c_contiguous else (1, 0):
        if (block := -(-matrix.shape[axis] // _MOST_PIXELS)) > 1:
            starts = np.arange(0, matrix.shape[axis], block)
            high, low = (end.reduceat(matrix, starts, axis) for end in (np.maximum, np.minimum))
            matrix = np.where(high > -low, high, low)
    largest = abs(matrix).max()
    shades = np.nan_to_num(matrix / (largest or 1) * 127).round().astype(np.int8)
    return {"shades": shades, "largest": np.array(largest)}


def _spread(items: Sequence[int], most: int) -> list[int]:
    """Up to `most` items, evenly spaced from the first."""
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(most, len(items)))]


def _points(curve: Curve) -> dict[str, Any]:
    """The epochs are drawn on a log scale, so late ones can be left out."""
    epochs = np.unique(np.geomspace(1, len(curve.loss), _MOST_POINTS).round().astype(int))
    lines = {"training": curve.loss, "validation": curve.validation_loss}
    drawn = {name: losses[epochs - 1].tolist() for name, losses in lines.items() if len(losses)}
    return {"epochs": epochs.tolist(), "lines": drawn}


def _row_name(subject: Subject, row: int) -> str:
    """The row's number, with its class if the target is one-hot."""
    if subject.answers is not None:
        target = subject.targets(np.array([row]))[0]
        if len(target) > 1 and target.max() == target.sum() == 1:
            return f"Row {subject.numbers[row]} ({subject.output_names[target.argmax()]})"
    return f"Row {subject.numbers[row]}"


def _notes(subject: Subject) -> list[str]:
    model = subject.model
    notes = {
        f"This is member {subject.member} of {len(model.networks)} networks, whose outputs the "
        "model averages.": len(model.networks) > 1,
        "Inputs are the columns as encoded for the network.": model.encoder is not None,
        "Outputs and targets are in the network's own scale.": bool(model.target.scales),
        "With no target there is no loss, and so no backward pass.": subject.answers is None,
    }
    return [note for note, applies in notes.items() if applies]


def _size(tree: Any) -> int:
    if isinstance(tree, np.ndarray):
        return tree.nbytes + 60  # With its type and shape.
    return sum(map(_size, tree.values() if isinstance(tree, dict) else tree))


def _packed(tree: Any) -> Any:
    """The same dicts and lists, with each array as little-endian bytes in base 64."""
    if isinstance(tree, dict):
        return {key: _packed(each) for key, each in tree.items()}
    if isinstance(tree, list):
        return [_packed(each) for each in tree]
    if not isinstance(tree, np.ndarray):
        return tree
    raw = tree.astype(tree.dtype.newbyteorder("<")).tobytes()
    return {"dtype": tree.dtype.name, "shape": tree.shape, "raw": base64.b64encode(raw).decode()}
