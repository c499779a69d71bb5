"""The report's charts, drawn by Matplotlib as SVG whose text stays text."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clearprop.core.arrays import Array
from clearprop.explain.curve import Curve

_BLUE, _VERMILION, _GREY = "#0072b2", "#d55e00", "#566170"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "clearprop",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}
_MOST_POINTS, _LONGEST_NAME = 1500, 24


def _chart[**P](draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
    @wraps(draw)
    def svg(*arguments: P.args, **keywords: P.kwargs) -> Markup:
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text.
            figure, text = Figure((4.8, 3.4), layout="constrained"), io.StringIO()
            draw(figure.subplots(), *arguments, **keywords)
            unstamped = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            figure.savefig(text, format="svg", metadata=unstamped)
        return Markup("<svg" + text.getvalue().partition("<svg")[2])

    return svg


@_chart
def learning_curves(axes: Axes, curves: Sequence[Curve]) -> None:
    alpha = max(1 / len(curves) ** 0.5, 0.3)
    for curve in curves:
        epochs, held_out = np.arange(1, len(curve.loss) + 1), curve.validation_loss
        axes.plot(epochs, curve.loss, color=_BLUE, alpha=alpha)
        if len(held_out):
            axes.plot(epochs, held_out, "--", color=_VERMILION, alpha=alpha)
            axes.plot(curve.kept_epochs, held_out[curve.kept_epochs - 1], "ko", markersize=4)
    names = ["training", "validation", "epoch kept"][: 3 if len(curves[0].validation_loss) else 1]
    axes.legend(axes.lines[: len(names)], names)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="epoch", ylabel="loss")


@_chart
def residuals(axes: Axes, predicted: Array, actual: Array) -> None:
    shown = np.random.default_rng(0).permutation(len(actual))[:_MOST_POINTS]
    axes.axhline(0, color=_GREY, linewidth=1)
    axes.plot(predicted[shown], (actual - predicted)[shown], ".", color=_BLUE, alpha=0.4, mew=0)
    axes.locator_params(nbins=5)
    axes.set(xlabel="predicted", ylabel="actual − predicted")


@_chart
def calibration(axes: Axes, groups: Array, x_label: str, y_label: str) -> None:
    """`groups` is (groups, 3): the mean prediction, the mean outcome, and its standard error."""
    ends = [groups[:, :2].min(), groups[:, :2].max()]
    axes.plot(ends, ends, ":", color=_GREY, label="perfect")
    x, y, errors = groups.T
    axes.errorbar(x, y, errors, fmt="o-", color=_BLUE, markersize=4, elinewidth=1, label="model")
    axes.locator_params(nbins=5)
    axes.legend()
    axes.set(xlabel=x_label, ylabel=y_label)


@_chart
def importance(axes: Axes, rises: Mapping[str, Array], measure: str) -> None:
    names = [n if len(n) <= _LONGEST_NAME else n[: _LONGEST_NAME - 1] + "…" for n in rises]
    values = np.array(list(rises.values()))
    axes.barh(range(len(names)), values.mean(axis=1), xerr=values.std(axis=1), color=_BLUE)
    axes.set_yticks(range(len(names)), names)
    axes.locator_params("x", nbins=4)
    axes.set(xlabel=f"rise in {measure}", ylim=(len(names) - 0.4, -0.6))
