"""JSON Lines, or one JSON array of objects. A nested object gives columns such as `owner.age`."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import polars as pl

from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.formats.blocks import compact, stack
from clearprop.io.limits import check_sparse_shape
from clearprop.io.source import peek

_BLOCK_ROWS = 2500  # so few that their objects stay in the cache
# Numbers stay as written, so that a column can mix them with text and keep every digit.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_PLAIN = {str, type(None)}


def matches(lines: list[str]) -> bool:
    return any(re.match(r'\[?\{\s*["}]', "".join(lines[i : i + 3])) for i in range(2))


def read(text: IO[str], options: ReadOptions) -> Cells:
    records = _records(text)
    blocks, rows = [], 0
    names: dict[str, Any] = {}
    while block := list(islice(records, _BLOCK_ROWS)):
        for record in block:
            names.update(record)
        rows += len(block)
        check_sparse_shape(rows, len(names))
        columns = {name: [record.get(name) for record in block] for name in names}
        blocks.append(compact(pl.DataFrame(columns, schema=dict.fromkeys(names, pl.String))))
    return Cells(stack(blocks), options)


def _records(text: IO[str]) -> Iterator[dict[str, str | None]]:
    is_array = "".join(peek(text)).lstrip().startswith("[")
    for number, line in enumerate([text.read()] if is_array else text, 1):
        if not line.strip():
            continue
        try:
            value = _DECODER.decode(line.rstrip())
            for record in value if is_array else [value]:
                if not isinstance(record, dict):
                    raise ValueError(f"line {number} holds a JSON value that is not an object")
                yield record if _PLAIN.issuperset(map(type, record.values())) else _flat(record)
        except json.JSONDecodeError as error:
            where = number + error.lineno - 1
            raise ValueError(f"line {where} is not valid JSON: {error.msg}") from error
        except RecursionError:
            raise ValueError(f"line {number} is nested too deeply") from None


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, str | None]:
    cells: dict[str, str | None] = {}
    for key, value in record.items():
        if value is None or isinstance(value, str):
            cells[prefix + key] = value
        elif isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{key}.")
        elif isinstance(value, bool):
            cells[prefix + key] = "true" if value else "false"
        else:
            cells[prefix + key] = json.dumps(value, ensure_ascii=False)
    return cells
