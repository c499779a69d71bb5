"""Why training goes wrong, in plain words, from measurements of a network and its loss curve."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clearprop.core.arrays import Array
from clearprop.core.losses import loss_formulas
from clearprop.explain.curve import Curve
from clearprop.explain.flatness import flat_range, slopes, steepest
from clearprop.explain.subject import Subject
from clearprop.explain.text import listed, number
from clearprop.explain.trace import Trace

Kind = Literal[
    "unscaled_inputs",
    "unscaled_targets",
    "stalled",
    "saturated",
    "dead",
    "vanishing_deltas",
    "exploding_deltas",
    "rate_too_high",
    "rate_too_low",
    "overfitting",
]

_ROWS, _FEWEST_EPOCHS = 2000, 8


@dataclass(frozen=True)
class Finding:
    kind: Kind
    message: str
    layer: int | None = None
    neurons: tuple[int, ...] = ()


@dataclass(frozen=True)
class Diagnosis:
    """The `findings`, each with a `kind` and a `message`. Print it to read them."""

    findings: tuple[Finding, ...]
    """Causes come before their effects. A healthy run has none."""

    @property
    def kinds(self) -> set[Kind]:
        return {finding.kind for finding in self.findings}

    def __repr__(self) -> str:
        return "\n\n".join(each.message for each in self.findings) or "Nothing looks wrong."


@np.errstate(all="ignore")
def diagnose(subject: Subject, curve: Curve | None) -> Diagnosis:
    """Measure a sample of the subject's rows. The rate and overfitting show only in a curve."""
    trace = Trace.of(subject, "sum", rows=subject.sample(_ROWS))
    if not np.isfinite(trace.loss):
        message = (
            f"The outputs overflow: the loss is {trace.loss}. Scale the inputs, or lower the rate."
        )
        return Diagnosis((*_unscaled_inputs(trace), Finding("exploding_deltas", message)))
    relative_loss = _relative_loss(trace)
    findings = [
        *_unscaled_inputs(trace),
        *_unscaled_targets(trace, relative_loss),
        *_stalled(trace),
    ]
    if struggles := relative_loss > 0.05:  # A network that fits its rows needs no advice.
        findings += [*_idle(trace)] or _uneven_deltas(trace)  # Flat neurons swallow deltas.
    if curve is not None:
        findings += (overfitting := [*_overfitting(curve)])
        if struggles and not overfitting and len(curve.loss) >= _FEWEST_EPOCHS:
            findings += _rate_too_high(curve, relative_loss)
            findings = findings or [
                *_rate_too_low(curve, relative_loss)
            ]  # Any fault slows learning.
    return Diagnosis(tuple(findings))


def _relative_loss(trace: Trace) -> float:
    """The loss as a share of the loss of always answering with the mean target."""
    if not np.ptp(trace.target, axis=0).any():  # Rows with one answer cannot tell.
        return 0.0
    architecture = trace.network.architecture
    mean = trace.target.mean(axis=0, dtype=float)
    z = np.log(np.maximum(mean, 1e-12))
    if architecture.output == "sigmoid":
        z -= np.log(np.maximum(1 - mean, 1e-12))
    loss = loss_formulas(architecture.loss, architecture.output).value
    baseline = loss(z=z, a=mean, t=trace.target, huber_delta=architecture.huber_delta).sum()
    return trace.loss / float(baseline)


def _unscaled_inputs(trace: Trace) -> Iterator[Finding]:
    sizes = np.sqrt(np.mean(np.square(trace.x, dtype=float), axis=0))
    large = [trace.input_names[at] for at in np.argsort(-sizes) if sizes[at] > 20]
    if large or 0 < sizes.max() < 0.003:
        which = f"The values of {listed(large)} are large" if large else "All inputs are tiny"
        yield Finding(
            "unscaled_inputs",
            f"The inputs are not scaled. {which}: the largest input is typically "
            f"{sizes.max():.3g}, where a network expects about 1. Subtract each input's mean and "
            "divide by its standard deviation.",
        )


def _unscaled_targets(trace: Trace, relative_loss: float) -> Iterator[Finding]:
    output = trace.network.architecture.output
    low, high = flat_range(output)
    least, most = trace.target.min(), trace.target.max()
    if least < low - 0.1 or most > high + 0.1:
        stays = f"above {low:.3g}" if high == np.inf else f"between {low:.3g} and {high:.3g}"
        fault = f"a {output} output stays {stays}. Use output='identity', or"
    elif max(-least, most) > 100 and relative_loss > 0.5 and output != "exp":
        fault = "a network starts with outputs of about 1, and has not got there. You can"
    else:
        return
    run = f"The targets run from {number(least)} to {number(most)}"
    yield Finding("unscaled_targets", f"{run}, but {fault} scale the targets.")


def _stalled(trace: Trace) -> Iterator[Finding]:
    """Outputs that are far off, on many rows, where their slope has all but gone.

    The delta of a likelihood, such as cross-entropy, has no slope in it, so it cannot stall.
    """
    architecture, last = trace.network.architecture, len(trace.layers) - 1
    if architecture.loss in ("cross_entropy", "poisson"):
        return
    low, high = flat_range(architecture.output)
    a, target = trace.layers[last].a, trace.target.clip(low, high)
    at_low, at_high = a < low + 0.04, a > high - 0.04
    wants_high, wants_low = target > low + 0.5, target < high - 0.5
    stuck = (at_low & wants_high) | (at_high & wants_low)
    # On noisy data, even a good network is confidently wrong on a few rows.
    widely = stuck.mean(axis=0) >= 0.08
    for side in (wants_high, wants_low):
        widely |= 2 * (stuck & side).sum(axis=0) > side.sum(axis=0)
    neurons = np.flatnonzero(widely).tolist()
    if neurons:
        first, row = neurons[0], stuck[:, neurons[0]].argmax()
        verb = "has neuron" if len(neurons) == 2 else "have neurons"
        others = f" So {verb} {listed(neurons[1:])}." if len(neurons) > 1 else ""
        yield Finding(
            "stalled",
            f"The output at {trace.title(last, first)} has stalled on {stuck[:, first].sum():,} "
            f"of {trace.rows:,} rows. In one it gives {number(a[row, first])} for a target of "
            f"{number(trace.target[row, first])}, but at z = "
            f"{number(trace.layers[last].z[row, first])} the {architecture.output} is flat, so its "
            f"delta is only {number(trace.layers[last].delta[row, first])} and it barely learns."
            f"{others} Lower the rate, start from smaller weights, or use loss='cross_entropy'.",
            last,
            tuple(neurons),
        )


def _idle(trace: Trace) -> Iterator[Finding]:
    """Hidden layers in which most neurons are flat on nearly every row."""
    activations = trace.network.architecture.activations
    for at, (layer, name) in enumerate(zip(trace.layers[:-1], activations, strict=False)):
        bounded = np.isfinite(flat_range(name)).all()
        flat = slopes(name, layer.z) <= (0.04 * steepest(name) if bounded else 1e-6)
        neurons = np.flatnonzero(flat.mean(axis=0) >= (0.9 if bounded else 1)).tolist()
        width, working = len(layer.db), len(layer.db) - len(neurons)
        # A wide ReLU layer does well on a few dozen neurons, and weight decay zeroes the rest.
        enough = 0.4 * width if bounded else min(0.4 * width, max(0.04 * width, 10))
        if working > enough or trace.rows < 4:
            continue
        count = f"In layer {at}, {len(neurons):,} of {width:,} {name} neurons are"
        if bounded:
            message = (
                f"{count} saturated ({listed(neurons)}): on nine rows in ten their z is so far "
                "from 0 that the slope is nearly gone, and little gradient passes. Scale the "
                "inputs, lower the rate, or start from smaller weights."
            )
        else:
            message = (
                f"{count} dead ({listed(neurons)}): they are flat on all {trace.rows:,} rows, so "
                "no gradient reaches their weights. Lower the rate, or use 'leaky_relu'."
            )
        yield Finding("saturated" if bounded else "dead", message, at, tuple(neurons))


def _uneven_deltas(trace: Trace) -> Iterator[Finding]:
    first, last = (np.linalg.norm(trace.layers[at].delta.astype(float)) for at in (0, -1))
    if not (first and last):  # Deltas of exactly 0 are reported as dead or stalled neurons.
        return
    ratio = f"those of layer 0 are {first / last:.2g} times the size of the output layer's"
    if first < 0.002 * last:
        yield Finding(
            "vanishing_deltas",
            f"The deltas vanish on the way back: {ratio}, so the first layers barely learn. Use "
            "fewer layers, or 'relu' or 'silu' between them.",
            0,
        )
    elif first > 300 * last:
        yield Finding(
            "exploding_deltas",
            f"The deltas explode on the way back: {ratio}, so no one rate suits both. Start from "
            "smaller weights (init='scaled'), or use fewer layers.",
            0,
        )


def _rate_too_high(curve: Curve, relative_loss: float) -> Iterator[Finding]:
    loss, late = curve.loss, curve.loss[len(curve.loss) // 2 :]
    level, jumps = np.median(late), _rises(late) / (len(late) - 1)
    # Wobbles do no harm close to 0, or if the run settled at its lowest or went back to its best.
    harmless = level < 0.1 * loss[0] or curve.restored_best
    calm = loss[-1] < 1.05 * loss.min() and _rises(loss[-4:]) < 0.1 * loss[-1]
    settled = calm and (relative_loss < 0.95 or loss[-1] < 0.8 * late[0])
    if settled or (harmless and relative_loss < 0.5):
        return
    ending = min(np.median(late[len(late) // 2 :]), loss[-1])
    if ending > (1.25 if relative_loss > 0.8 else 1.5) * loss.min():
        seen = f"The loss reached {number(loss.min())}, then climbed to {number(loss[-1])}."
    elif jumps > 0.06 * level or (relative_loss > 0.95 and jumps > 0.003 * level):
        seen = f"The loss jumps about between {number(late.min())} and {number(late.max())}."
    else:
        return
    yield Finding("rate_too_high", f"The rate looks too high. {seen} Try a tenth of the rate.")


def _rate_too_low(curve: Curve, relative_loss: float) -> Iterator[Finding]:
    loss, late = curve.loss, curve.loss[len(curve.loss) // 2 :]
    fall, late_fall = loss[0] - loss[-1], late[0] - late[-1]
    steady = late_fall > 0.3 * fall > 0 and _rises(late) < 0.1 * late_fall
    if steady and relative_loss > 0.5 and fall < 0.3 * loss[0] and not curve.restored_best:
        yield Finding(
            "rate_too_low",
            f"The rate looks too low. In {len(loss):,} epochs the loss went from "
            f"{number(loss[0])} to {number(loss[-1])}, and it is still falling steadily. Raise "
            "the rate tenfold, or train for longer.",
        )


def _rises(loss: Array) -> float:
    """The sum of the rises from one epoch to the next."""
    return float(np.diff(loss).clip(0).sum())


def _overfitting(curve: Curve) -> Iterator[Finding]:
    """A run that went back to its best epoch has undone its overfitting."""
    loss, held_out = curve.loss[: curve.kept_epochs], curve.validation_loss[: curve.kept_epochs]
    if not len(held_out):
        return
    best = int(held_out.argmin())
    late = held_out[-max(len(held_out) // 10, 1) :].min()
    # A rise that is small beside all that was learnt does no harm.
    rose = late - held_out[best] > max(0.15 * held_out[best], 0.05 * held_out[0])
    if rose and loss[-1] < 0.9 * loss[best]:
        yield Finding(
            "overfitting",
            f"The network is overfitting. The validation loss was lowest after epoch {best + 1:,}, "
            f"at {number(held_out[best])}, and has risen to {number(held_out[-1])} while the "
            f"training loss fell to {number(loss[-1])}. Stop early (patience), or add dropout, "
            "an L2 penalty or more rows.",
        )
