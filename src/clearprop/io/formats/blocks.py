"""Large files are read a block of rows at a time, and kept in a fraction of their text's memory."""

from collections.abc import Collection, Sequence

import polars as pl
import polars.selectors as cs

_MISSING_NUMBERS = ("NA", "?", "")
# A point that cannot be setting off thousands, as the one in 1.234 can.
_DECIMAL_POINT = r"^[-+]?0?\.|[0-9]{4}\.|\.(?:[0-9]{0,2}|[0-9]{4,})$|\.[0-9]*[eE]"


def from_rows(
    rows: Sequence[Sequence[str]], names: Sequence[str], as_text: Collection[str] = ()
) -> pl.DataFrame:
    """A compact block from rows of text, each as long as `names`."""
    return compact(
        pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row"), as_text
    )


def compact(block: pl.DataFrame, as_text: Collection[str] = ()) -> pl.DataFrame:
    """The block with blanks as null, and numbers in place of text that has only one reading."""
    text = block.select(cs.string().str.strip_chars())
    if not text.width:
        return block
    cell = pl.all()

    def each(test: pl.Expr) -> tuple[int, ...]:
        return text.select(test).row(0)

    integers, floats = text.cast(pl.Int64, strict=False), text.cast(pl.Float64, strict=False)
    filled = each((~cell.is_in(_MISSING_NUMBERS)).sum())
    padded = each((cell.str.starts_with("0") & (cell.str.len_bytes() > 1)).any())
    has_point = each(cell.head(1000).str.contains(_DECIMAL_POINT).any())
    columns = {series.name: series for series in block}
    for i, (cells, whole, real) in enumerate(zip(text, integers, floats, strict=True)):
        if cells.name in as_text:
            columns[cells.name] = block[cells.name].set(cells == "", None)
        elif 0 < filled[i] == whole.count() and not padded[i]:
            columns[cells.name] = whole
        elif filled[i] == real.count() and has_point[i]:
            columns[cells.name] = real
        else:
            columns[cells.name] = cells.set(cells == "", None)
    return pl.DataFrame(columns)


def stack(blocks: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The blocks as one frame. A column that is text in any block is text in all."""
    if not blocks:
        return pl.DataFrame()
    # A block in which a column is empty has no say in that column's type, unless all are so.
    filled = [{series.name for series in block if series.count()} for block in blocks]
    ever_filled = set().union(*filled)
    typed = [
        block.with_columns(pl.lit(None).alias(name) for name in block.columns if name in empty)
        for block, empty in zip(blocks, (ever_filled - own for own in filled), strict=True)
    ]
    return pl.concat(typed, how="diagonal_relaxed", rechunk=False).cast({pl.Null: pl.String})
