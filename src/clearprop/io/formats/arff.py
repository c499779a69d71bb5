"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

from clearprop.core.messages import InputError
from clearprop.io.cells import Cells, Kind, ReadOptions
from clearprop.io.formats.blocks import from_rows, stack
from clearprop.io.limits import check_sparse_shape
from clearprop.io.names import unique_names

_BLOCK_CELLS = 1_000_000
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|[^,\s]+(?: +[^,\s]+)*")
_SPARSE_VALUE = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]+)")


def matches(lines: list[str]) -> bool:
    first = next((line for line in lines if not line.startswith("%")), "@relation")
    return first.lower().startswith("@relation")


def read(text: IO[str], options: ReadOptions) -> Cells:
    numbered = enumerate(map(str.strip, text), 1)
    lines = ((number, line) for number, line in numbered if line and not line.startswith("%"))
    attributes = list(_attributes(lines))
    names = unique_names(name for name, _ in attributes)
    kinds: dict[str, Kind] = {
        name: "category"
        for name, (_, declared) in zip(names, attributes, strict=True)
        if declared.startswith("{")
    }
    # A sparse row leaves out zeros, and a nominal attribute's zero is its first value.
    zeros = [
        _unquote(_VALUE.findall(declared.strip("{}") + ",?")[0]) if declared[0] == "{" else "0"
        for _, declared in attributes
    ]
    blocks, count = [], 0
    while block := list(islice(lines, 1 + _BLOCK_CELLS // len(names))):
        count += len(block)
        check_sparse_shape(count, len(names))
        blocks.append(from_rows([_row(number, line, zeros) for number, line in block], names))
    return Cells(stack(blocks), options, kinds=kinds)


def _attributes(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[str, str]]:
    """Each attribute's name and declared type, up to the start of the data."""
    found = False
    for number, line in lines:
        if found and line.lower().startswith("@data"):
            return
        if attribute := _ATTRIBUTE.match(line):
            if attribute[2].lower().startswith("relational"):
                raise InputError(f"line {number}: relational ARFF attributes are not a table")
            found = True
            yield _unquote(attribute[1]), attribute[2]
        elif not line.lower().startswith("@relation"):
            raise InputError(f"line {number} is no ARFF declaration: {line[:60]!r}")
    raise InputError("the ARFF file has no @data line")


def _row(number: int, line: str, zeros: list[str]) -> list[str]:
    if line.startswith("{"):
        row = zeros.copy()
        for index, value in _SPARSE_VALUE.findall(line):
            if int(index) >= len(row):
                raise InputError(f"line {number} has index {index}, past the last attribute")
            row[int(index)] = _unquote(value)
        return row
    row = [_unquote(value) for value in _VALUE.findall(line)]
    if len(row) != len(zeros):
        raise InputError(f"line {number} has {len(row)} values for {len(zeros)} attributes")
    return row


def _unquote(value: str) -> str:
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if quoted else value
