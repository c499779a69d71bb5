"""Files exactly as people published them."""

import json

import pandas as pd
import pytest

from clearprop.columns.inference import infer_columns
from clearprop.columns.schema import convert_column
from clearprop.columns.typed_table import read_cells, read_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def same(value, cell):
    if value is None or isinstance(value, str):
        return (value or "?") == cell.strip()
    return value == float(str(cell).replace(",", ".").removesuffix("GB").removesuffix("kg"))


def test_raw_files(shared):
    for entry in json.loads((shared / "raw/index.json").read_bytes()):
        path = shared / "raw" / entry["file"]
        frame = read_table(path)
        assert frame.shape == (entry["rows"], entry["columns"]), path
        assert all(map(same, frame.row(0), entry["first_row"], strict=True)), path
        assert sum(frame.null_count().row(0)) == entry.get("missing_cells", 0), path
        if "encoding" in entry:
            assert frame.equals(read_table(path, encoding=entry["encoding"])), path


def test_padded_labels_are_one_class(shared):
    frame = read_table(shared / "raw/Algerian_forest_fires.csv")
    assert set(frame["Classes"]) == {"fire", "not fire"}


def test_tables_agree_with_pandas(shared):
    paths = sorted((shared / "tables").glob("*.csv"))
    assert paths
    for path in paths:
        cells = read_cells(path)
        truth = pd.read_csv(path, keep_default_na=False, na_values=["", " ", "?"])
        assert (cells.frame.columns, cells.notes) == (list(truth), ()), path
        for name, expected in truth.items():
            [column] = infer_columns(cells, [name])
            values, unread, _ = convert_column(cells.series(name), column)
            assert (column.kind == "number") == pd.api.types.is_numeric_dtype(expected), name
            assert (unread, values.null_count()) == (0, expected.isna().sum()), name
            if column.kind == "number":
                assert values.drop_nulls().to_list() == pytest.approx(list(expected.dropna())), name
            else:
                assert values.drop_nulls().n_unique() == expected.nunique(), name
