"""Where the rows of a CSV file end, found from its bytes without parsing their cells."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from clearprop.core.arrays import Array

_LONGEST_QUOTE = 1 << 20  # bytes: past the limit on a cell in any encoding


class Records:
    """As in the `csv` module, a quote opens a cell only at its start, or after spaces there."""

    def __init__(self, separator: str, encoding: str) -> None:
        gaps = b" \t" if separator == " " else separator.encode(encoding, "replace")[-1:]
        inside = b"[^%s\r\n]" % re.escape(gaps)
        quoted = b'(?<!%s) *+"[^"]*+(?:""[^"]*+)*+"' % inside
        row = b'(?:[^"\n ]++|%s|(?<=%s)[ "]| ++(?!"))*+\n' % (quoted, inside)
        self._row, self._rows = re.compile(row), re.compile(b"(?:%s)*+" % row)

    def ranges(self, file: IO[bytes], size: int) -> Iterator[tuple[int, int, int]]:
        """The start, stop and lines of each run of whole rows, of about `size` bytes."""
        start = file.tell()
        while data := file.read(size) + file.readline():
            while not (length := self._whole_rows(data)):
                if len(data) > size + _LONGEST_QUOTE or not (more := file.read(len(data))):
                    length = len(data)  # The last line, or a quote that the reader will refuse.
                    break
                data += more + file.readline()
            lines = np.count_nonzero(_newlines(data)[:length]) + (data[length - 1] != ord("\n"))
            yield start, start + length, int(lines)
            start = file.seek(start + length)

    def ends(self, data: bytes) -> Array:
        """(rows + 1,): 0, and the offset after each row."""
        if b'"' in data:
            rows = self._row.finditer(data, 0, self._whole_rows(data))
            ends = np.fromiter((row.end() for row in rows), np.intp)
        else:
            ends = np.flatnonzero(_newlines(data)) + 1
        return np.unique(np.r_[0, ends, len(data)])

    def _whole_rows(self, data: bytes) -> int:
        if b'"' not in data:
            return data.rfind(b"\n") + 1
        rows = self._rows.match(data)
        return rows.end() if rows else 0


def _newlines(data: bytes) -> Array:
    return np.asarray(np.frombuffer(data, np.uint8) == ord("\n"))
