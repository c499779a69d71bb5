"""Arrays as the engine needs them: aligned, affordable, and made from what users pass."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

type Array = NDArray[Any]

LINE = 64
"""Bytes in a cache line, and in the widest vector."""


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def padded(count: int, dtype: DTypeLike) -> int:
    """The stride of a row of `count` numbers: whole lines, and never a large power of two.

    Rows a multiple of 512 bytes apart would compete for a few sets of the cache.
    """
    size = np.dtype(dtype).itemsize
    length = round_up(count * size, LINE)
    return (length + LINE * (length % 512 == 0)) // size


def aligned_zeros(count: int, dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + LINE, np.uint8)
    start = -raw.ctypes.data % LINE
    return raw[start : start + size].view(dtype)


def require_memory(size: int, what: str) -> None:
    """Refuse `size` bytes that the machine does not have, before the system kills the process."""
    if size < 2**28:
        return
    import psutil

    if size > (available := psutil.virtual_memory().available):
        raise ValueError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory, and {available / 2**30:,.1f} GiB is "
            "available. Use fewer or narrower layers."
        )


def as_numbers(values: ArrayLike, name: str, dtype: DTypeLike | None = None) -> Array:
    """`values` as a contiguous array of real numbers, copied only if it is not one already."""
    if hasattr(values, "filled"):  # What a masked array hides is missing.
        values = np.ma.filled(np.ma.asarray(values, float), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype.name}.")
    if array.flags.c_contiguous and array.flags.aligned and (dtype is None or array.dtype == dtype):
        return array
    with np.errstate(over="ignore"):  # What overflows is reported as not finite.
        return np.array(array, dtype, order="C")


def require_finite(array: Array, name: str) -> None:
    """Raise if `array` holds NaN or infinity, saying where. A clean array is never copied."""
    if array.size == 0 or (np.isfinite(array.min()) and np.isfinite(array.max())):
        return
    where = np.unravel_index(np.isfinite(array).argmin(), array.shape)
    cause = "NaN" if np.isnan(array[where]) else f"infinity, or too large for {array.dtype.name}"
    raise ValueError(f"{name}[{', '.join(map(str, where))}] is {cause}.")
