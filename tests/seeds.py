"""The pixel-digit example as a table."""

import json

import polars as pl

import clearprop as cp


def pixel_digits(shared):
    """The starting network, the table, and its input and target columns."""
    frame = pl.read_csv(shared / "seeds/pixel_digits.csv")
    start = json.loads((shared / "seeds/pixel_digits_weights.json").read_text())
    weights, biases = ([start[f"{kind}_hidden"], start[f"{kind}_output"]] for kind in "wb")
    network = cp.Network.from_weights(weights, biases, dtype="float64")
    return network, frame, frame.columns[1:13], frame.columns[13:15]
