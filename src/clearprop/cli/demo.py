"""`clearprop demo`: three small trainings to read along with."""

from enum import StrEnum
from typing import Annotated

import numpy as np
import typer

from clearprop.cli import examples
from clearprop.core.arrays import Array
from clearprop.core.optimizers import SGD, AdamW
from clearprop.network import Network
from clearprop.training.history import History


class Name(StrEnum):
    SEVEN_SEGMENT = "seven-segment"
    PIXEL_DIGITS = "pixel-digits"
    DIGITS = "digits"


def demo(
    name: Name,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the starting weights.")] = 0,
) -> None:
    """Train a small example, and print each stage."""
    {Name.SEVEN_SEGMENT: seven_segment, Name.PIXEL_DIGITS: pixel_digits, Name.DIGITS: digits}[name](
        seed
    )


def seven_segment(seed: int) -> None:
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
    net.train(X, Y, optimizer=SGD(10), batch_size=1, epochs=1000, shuffle=False)
    show("After 1000 epochs at rate 10")
    strongest = sorted(np.argsort(net.weights[0][1])[-2:].tolist())
    print(f'"1" lights segments [2, 5]. Its neuron\'s largest weights are on {strongest}.')


def pixel_digits(seed: int, bound: float = 0.1) -> None:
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
    )
    outcome = "is below" if history.stopped == "until" else "has not reached"
    print(f"\nAfter {history.epochs} updates the cost {outcome} {bound}.\n\n{net.dump()}\n")
    outputs = net(X)
    for start in range(0, len(X), 8):
        print(_gallery(X[start : start + 8], outputs[start : start + 8]))
    print(f"{(outputs.argmax(axis=1) == Y.argmax(axis=1)).sum()} of {len(X)} are read correctly.")


def _gallery(images: Array, outputs: Array) -> str:
    """Images side by side, over the digit that each is read as and that digit's output."""
    lines = [
        ["".join("#" if pixel else "." for pixel in row) for row in rows]
        for rows in images.reshape(-1, 4, 3).swapaxes(0, 1)
    ]
    lines.append([f"{output.argmax()}: {output.max():.2f}" for output in outputs])
    return "".join("".join(cell.ljust(9) for cell in line).rstrip() + "\n" for line in lines)


def digits(seed: int) -> None:
    """Read the 8×8 handwritten digits that scikit-learn ships (Alpaydin and Kaynak, UCI)."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    X = pixels / 16
    held_out, rows = np.split(np.random.default_rng(seed).permutation(len(X)), [len(X) // 4])
    net = Network(64, 128, 10, activation="relu", output="softmax", loss="cross_entropy", seed=seed)
    print(f"Training {net} on {len(rows):,} images. A first run compiles for a few seconds.")
    history = net.train(
        X, labels, rows=rows, optimizer=AdamW(0.01), epochs=60, schedule="cosine", dropout=0.2
    )
    accuracy = (net(X[held_out]).argmax(axis=1) == labels[held_out]).mean()
    print(f"{history.epochs} epochs took {history.seconds:.2f} s.")
    print(f"Held-out accuracy: {accuracy:.1%} on {len(held_out)} images.")
