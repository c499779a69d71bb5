"""The small tables of the demos."""

import numpy as np

from clearprop.core.arrays import Array

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SEGMENTS = ("top", "upper left", "upper right", "middle", "lower left", "lower right", "bottom")
PIXELS = tuple(f"pixel {row}, {column}" for row in range(4) for column in range(3))

# The numbers of the segments that each digit lights.
_LIT = "012456 25 02346 02356 1235 01356 013456 025 0123456 012356"

# 4×3 images side by side: sixteen zeros, then sixteen ones.
_ZEROS = """
### .## ##. ### ### .#. .## ##. .#. ### .## ##. ### ### .#. ...
#.# #.# #.# #.# #.# #.# #.# #.# #.# #.# #.# #.# #.# #.# #.# ###
#.# #.# #.# #.# #.# #.# #.# #.# #.# #.# #.# #.# #.# ### ### #.#
### ### ### .## ##. .#. ##. .## ### .#. .## ##. #.# ... ... ###
"""
_ONES = """
.#. ##. .#. ##. .#. .#. ##. ##. .#. .#. ... .#. ..# .#. .#. .##
.#. .#. .#. .#. .#. .#. .#. .#. ##. ##. .#. .#. .#. .#. .#. .#.
.#. .#. .#. .#. .#. .#. .#. .#. .#. .#. .#. .#. .#. .#. .#. .#.
.#. .#. ### ### ##. .## ##. .## .#. ### .#. ... .#. #.. ..# .#.
"""


def seven_segment() -> tuple[Array, Array]:
    """(10, 7) lit segments and (10, 10) targets, a row for each digit."""
    segments = [[str(segment) in lit for segment in range(7)] for lit in _LIT.split()]
    return np.array(segments, float), np.eye(10)


def pixel_digits() -> tuple[Array, Array]:
    """(32, 12) pixels, row by row, and (32, 2) targets: is it a 0, is it a 1."""
    images = [
        [pixel == "#" for pixel in "".join(image)]
        for sheet in (_ZEROS, _ONES)
        for image in zip(*map(str.split, sheet.strip().splitlines()), strict=True)
    ]
    return np.array(images, float), np.eye(2).repeat(len(images) // 2, axis=0)
