"""A row is encoded the same alone, in a block, and in a table that is taken in pieces."""

import numpy as np
import polars as pl

from clearprop.columns.encoder import Encoder, Signal
from clearprop.columns.schema import Column
from clearprop.core.features import Features
from clearprop.cpu import encoding

ENCODER = Encoder(
    (Column("x", "number"), Column("city", "category")),
    (
        Signal(0, "value", (Features("ramps", (0, 1), (1, 0.5)), Features("missing")), 10, 2),
        Signal(1, "lookup", (Features("one_hot", (1, 2)),), keys=("a", "b"), values=(1, 2)),
        Signal(
            1, "lookup", (Features("tails", slopes=(2,)),), keys=("b",), values=(4,), otherwise=1
        ),
    ),
)
ROWS = pl.DataFrame({"x": [11, None, 14], "city": ["b", "new", None]})
INPUTS = np.array([[0, -0.25, 0, 0, 1, 6], [-0.25, -0.25, 1, 0, 0, 2], [0.25, 0, 0, 0, 0, 0]])


def test_any_number_of_rows(monkeypatch):
    for at in range(3):
        np.testing.assert_array_equal(ENCODER.encode(ROWS[at].get_columns()), INPUTS[[at]])
    monkeypatch.setattr(encoding, "_CELLS_A_CALL", 999)
    order = np.random.default_rng(0).integers(3, size=5000)
    np.testing.assert_array_equal(ENCODER.encode(ROWS[order].get_columns()), INPUTS[order])
