"""How large a table may be. Each limit is checked before the memory is spent."""

from clearprop.core.messages import InputError

MAX_COLUMNS = 20_000
MAX_SPARSE_CELLS = 250_000_000  # for formats that leave cells out: 2 GB of numbers when filled in
MAX_EXPANSION = 100
ALWAYS_UNPACKED_BYTES = 256 << 20


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"the table has {columns:,} columns; the limit is {MAX_COLUMNS:,}")


def check_sparse_shape(rows: int, columns: int) -> None:
    check_width(columns)
    if rows * columns > MAX_SPARSE_CELLS:
        raise InputError(
            f"the table spans {rows:,} rows of {columns:,} columns; "
            f"the limit is {MAX_SPARSE_CELLS:,} cells"
        )


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"the file unpacks to over {ALWAYS_UNPACKED_BYTES >> 20} MB and over {MAX_EXPANSION} "
            "times its size, which is the limit; give the table as an unpacked file"
        )
