"""`clearprop demo`: three small examples that print each stage of training."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from clearprop.cli import examples
from clearprop.core.arrays import Array
from clearprop.core.optimizers import SGD, AdamW
from clearprop.explain.page import Page
from clearprop.network import Network
from clearprop.storage.atomic import require_writable
from clearprop.training.history import History


class Name(StrEnum):
    SEVEN_SEGMENT = "seven-segment"
    PIXEL_DIGITS = "pixel-digits"
    DIGITS = "digits"


Explanation = Callable[[], Page]
"""A demo's page, made only if it is asked for."""


def demo(
    name: Annotated[Name, typer.Argument(metavar="NAME", help="The example.")],
    seed: Annotated[int, typer.Option(min=0, help="Fixes the starting weights.")] = 0,
    page: Annotated[
        Path | None, typer.Option("--page", "-o", help="Write an HTML page that replays it.")
    ] = None,
) -> None:
    """Train a small example, and print each stage."""
    if page:
        require_writable(page)
    run = {Name.SEVEN_SEGMENT: seven_segment, Name.PIXEL_DIGITS: pixel_digits, Name.DIGITS: digits}
    explanation = run[name](seed)
    if page:
        explanation().save(page)
        print(f"\nWrote {page}. Open it in a browser.")
    else:
        print(f"\nTo step through it in a browser, add --page {name}.html")


def seven_segment(seed: int) -> Explanation:
    """Name the digit on a seven-segment display, updating after every row."""
    X, Y = examples.seven_segment()
    net = Network(7, 10, init="normal", dtype="float64", seed=seed)

    def show(title: str) -> None:
        print(f"{title}\n\nsegments  digit  outputs")
        for digit, (segments, outputs) in enumerate(zip(X, net(X), strict=True)):
            lit = "".join(str(int(segment)) for segment in segments)
            print(f"{lit}   {digit}      {' '.join(f'{output:.2f}' for output in outputs)}")
        print(f"\nSummed absolute error: {abs(net(X) - Y).sum():.3f}\n\n{net.dump()}\n")

    show("Before training")
    history = net.train(
        X, Y, optimizer=SGD(10), batch_size=1, epochs=1000, shuffle=False, record=True
    )
    show("After 1000 epochs at rate 10")
    strongest = sorted(np.argsort(net.weights[0][1])[-2:].tolist())
    print(f'"1" lights segments [2, 5]. Its neuron\'s largest weights are on {strongest}.')
    print(f"\nDiagnosis: {net.diagnose(X, Y, history)}")
    return partial(
        net.explain,
        X,
        Y,
        history,
        row=1,
        title="Seven segments",
        input_names=examples.SEGMENTS,
        output_names=examples.DIGITS,
    )


def pixel_digits(seed: int, bound: float = 0.1) -> Explanation:
    """Tell 0 from 1 in 4×3 images, summing the gradient over all of them."""
    X, Y = examples.pixel_digits()
    net = Network(12, 3, 2, init="normal", dtype="float64", seed=seed)

    def show_cost(history: History) -> None:
        print(f"{history.epochs - 1:7}  {history.loss[-1]:.6f}")

    print("updates  cost")
    history = net.train(
        X,
        Y,
        optimizer=SGD(0.2),
        batch_size=len(X),
        reduction="sum",
        epochs=1000,
        until=bound,
        callback=show_cost,
        record=True,
    )
    outcome = "is below" if history.stopped == "until" else "has not reached"
    print(f"\nAfter {history.epochs} updates the cost {outcome} {bound}.\n\n{net.dump()}\n")
    outputs = net(X)
    for start in range(0, len(X), 8):
        print(_gallery(X[start : start + 8], outputs[start : start + 8]))
    print(f"{(outputs.argmax(axis=1) == Y.argmax(axis=1)).sum()} of {len(X)} are read correctly.")
    return partial(
        net.explain,
        X,
        Y,
        history,
        title="Pixel digits",
        input_names=examples.PIXELS,
        output_names=examples.DIGITS[:2],
    )


def _gallery(images: Array, outputs: Array) -> str:
    """Images side by side, over the digit that each is read as and that digit's output."""
    lines = [
        ["".join("#" if pixel else "." for pixel in row) for row in rows]
        for rows in images.reshape(-1, 4, 3).swapaxes(0, 1)
    ]
    lines.append([f"{output.argmax()}: {output.max():.2f}" for output in outputs])
    return "".join("".join(cell.ljust(9) for cell in line).rstrip() + "\n" for line in lines)


def digits(seed: int) -> Explanation:
    """Read the 8×8 handwritten digits that scikit-learn ships (Alpaydin and Kaynak, UCI)."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    X = pixels / 16
    held_out, rows = np.split(np.random.default_rng(seed).permutation(len(X)), [len(X) // 4])
    net = Network(64, 128, 10, activation="relu", output="softmax", loss="cross_entropy", seed=seed)
    print(f"Training {net} on {len(rows):,} images. A first run compiles for a few seconds.")
    history = net.train(
        X,
        labels,
        rows=rows,
        optimizer=AdamW(0.01),
        epochs=60,
        schedule="cosine",
        dropout=0.2,
        record=True,
    )
    accuracy = (net(X[held_out]).argmax(axis=1) == labels[held_out]).mean()
    print(f"{history.epochs} epochs took {history.seconds:.2f} s.")
    print(f"Held-out accuracy: {accuracy:.1%} on {len(held_out)} images.")
    return partial(
        net.explain,
        X[rows],
        labels[rows],
        history,
        title="Handwritten digits",
        output_names=examples.DIGITS,
    )
