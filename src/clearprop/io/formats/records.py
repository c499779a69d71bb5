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
        # Before Python 3.11.5, (?:...)*+ matches wrongly, and (?>(?:...)*) does not.
        quoted = b'(?<!%s) *+"[^"]*+(?>(?:""[^"]*+)*)"' % inside
        row = b'(?>(?:[^"\n ]++|%s|(?<=%s)[ "]| ++(?!"))*)\n' % (quoted, inside)
        self._row = re.compile(row)
        self._may_precede_opening = np.isin(np.arange(256), list(gaps + b'\r\n"'))

    def ranges(self, file: IO[bytes], size: int) -> Iterator[tuple[int, int, int]]:
        """The start, stop and lines of each run of whole rows, of about `size` bytes."""
        start = file.tell()
        while data := file.read(size) + file.readline():
            while not len(ends := self.ends(data)):
                if len(data) > size + _LONGEST_QUOTE or not (more := file.read(len(data))):
                    ends = np.array(
                        [len(data)]
                    )  # The last line, or a quote that the reader will refuse.
                    break
                data += more + file.readline()
            length = int(ends[-1])
            lines = np.count_nonzero(np.frombuffer(data, np.uint8, length - 1) == ord("\n")) + 1
            yield start, start + length, int(lines)
            start = file.seek(start + length)

    def ends(self, data: bytes) -> Array:
        """(rows,): the offset after each whole row."""
        codes = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(codes == ord("\n")) + 1
        if b'"' not in data:
            return ends
        quotes = np.flatnonzero(codes == ord('"'))
        openings = quotes[::2]
        if self._may_precede_opening[codes[openings[openings > 0] - 1]].all():
            return np.asarray(ends[quotes.searchsorted(ends) % 2 == 0])  # None is a stray.
        found = [0]
        while row := self._row.match(data, found[-1]):
            found.append(row.end())
        return np.array(found[1:], np.intp)
