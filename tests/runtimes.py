"""Runs an exported model on a Polars frame, in ONNX Runtime or in a database."""

import numpy as np
import onnx
import polars as pl
from databases import create_table
from needs import need_onnxruntime

import clearprop as cp
from clearprop.model import as_model

DIALECTS = ("postgres", "duckdb", "sqlite")


def run_sql(connection, dialect, model, frame, **keywords):
    """The result's columns by name, as arrays in the order of the frame's rows."""
    create_table(connection, "cases", frame.with_columns(row=pl.int_range(pl.len())))
    cursor = connection.execute(cp.to_sql(model, "cases", dialect, keep=["row"], **keywords))
    names, rows = [each[0] for each in cursor.description], sorted(cursor.fetchall())
    columns = map(np.array, zip(*rows, strict=True))
    return {name: each for name, each in zip(names, columns, strict=True) if name != "row"}


def run_onnx(model, frame):
    """The outputs by name. The frame is fed as docs/export.md says."""
    proto = cp.to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    onnxruntime = need_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    if as_model(model).encoder is None:
        feed = {"X": frame.to_numpy().astype(as_model(model).networks[0].architecture.dtype)}
    else:
        feed = {each.name: _fed(frame[each.name], each.type) for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(names, feed), strict=True))


def _fed(cells, kind):
    if kind == "tensor(string)":
        return cells.cast(pl.String).fill_null("").to_numpy()
    if cells.dtype.is_temporal():
        return (cells.dt.epoch("us") / 1e6).to_numpy()
    return cells.cast(pl.Float64, strict=False).to_numpy()


def numbers_of(result):
    """(rows, outputs) from either kind of result: the probabilities, or else the predictions."""
    chosen = [each for name, each in result.items() if name.startswith("probabilit")]
    return np.column_stack(chosen or list(result.values())).astype(float)


def largest_gap(estimator, frame, result, spread=1.0):
    """From the estimator's own answers: in probability, or in units of the target's `spread`."""
    expected = getattr(estimator, "predict_proba", estimator.predict)(frame)
    return np.max(abs(numbers_of(result) - expected.reshape(len(frame), -1)) / spread)


def with_odd_cells(frame):
    """The rows, then the same rows with a fifth of their cells missing, unseen or extreme."""
    rng = np.random.default_rng(0)

    def odd(cells):
        choices = [None]
        if cells.dtype == pl.String:
            choices += ["", " N/A ", "never seen", "未知"]
        elif cells.dtype.is_float():
            choices += [1e308, -1e308, 1e30, 5e-324, -1e-200, 0.0, np.inf, -np.inf, np.nan]
        elif cells.dtype.is_integer():
            choices += [2**62, -(2**62), 0]
        others = pl.Series(choices, dtype=cells.dtype).sample(
            len(cells), with_replacement=True, seed=rng.integers(2**31)
        )
        return cells.zip_with(pl.Series(rng.random(len(cells)) > 0.2), others)

    return pl.concat([frame, pl.DataFrame([odd(cells) for cells in frame])])
