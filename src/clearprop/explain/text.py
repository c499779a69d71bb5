"""Numbers, lists and tables as text."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import SupportsFloat


def number(value: SupportsFloat) -> str:
    return f"{float(value) + 0.0:.4g}"  # Adding zero turns −0 into 0.


def operand(value: float) -> str:
    """Near ±1 it has more digits, or the 1 − a in a saturated neuron's slope would read as 0."""
    gap = abs(1 - abs(value))
    digits = min(3 - math.floor(math.log10(gap)), 12) if 0 < gap < 0.01 else 4
    return f"{value + 0.0:.{digits}g}"


def listed(items: Sequence[object], most: int = 5) -> str:
    """Such as "1, 4 and 7", or "1, 4, 7, 8, 9 and 20 more"."""
    words = [*map(str, items[:most]), *[f"{len(items) - most:,} more"] * (len(items) > most)]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def table(lines: Sequence[Sequence[str]], left_out: int = 0) -> str:
    """Names down the left, and numbers aligned to the right."""
    from rich.cells import cell_len  # A Chinese character is two cells wide.

    widths = [max(map(cell_len, column)) for column in zip_longest(*lines, fillvalue="")]

    def align(line: Sequence[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=False)]
        numbers = (gap + cell for gap, cell in zip(gaps[1:], line[1:], strict=True))
        return "  ".join(["", line[0] + gaps[0], *numbers]).rstrip()

    return "\n".join([*map(align, lines), *[f"  … {left_out:,} more"] * (left_out > 0)])
