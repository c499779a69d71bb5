"""JSON Lines, or one JSON array of objects. A nested object gives columns such as `owner.age`."""

import re
from collections.abc import Iterator
from typing import IO

import msgspec
import polars as pl

from clearprop.core.messages import InputError
from clearprop.io.cells import Cells, ReadOptions
from clearprop.io.formats.blocks import compact, stack
from clearprop.io.limits import check_sparse_shape
from clearprop.io.names import among
from clearprop.io.source import peek

_BLOCK_CHARACTERS = 4 << 20
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_NOT_FINITE = re.compile(r'("(?:[^"\\]++|\\.)*+")|(NaN|-?Infinity)')  # Python writes these bare.


def matches(lines: list[str]) -> bool:
    return any(re.match(r'\[?\{\s*["}]', "".join(lines[i : i + 3])) for i in range(2))


def read(text: IO[str], options: ReadOptions) -> Cells:
    blocks, names, done = [], set[str](), 0
    is_array = "".join(peek(text)).lstrip().startswith("[")
    while block := text.read(-1 if is_array else _BLOCK_CHARACTERS) + text.readline():
        if "NaN" in block or "Infinity" in block:
            block = _NOT_FINITE.sub(lambda found: found[1] or f'"{found[2]}"', block)
        try:
            lines = _items(block) if is_array else block.encode()
            frame = pl.DataFrame(list(_columns(lines)))
            blocks.append(compact(frame, among(frame.columns, options.as_text)))
        except (msgspec.MsgspecError, RecursionError) as error:
            if is_array:
                raise InputError(f"the file is no JSON array of objects: {error}") from error
            raise InputError(_fault(block, done) or str(error)) from error
        names.update(blocks[-1].columns)
        check_sparse_shape(sum(map(len, blocks)), len(names))
        done += block.count("\n")
    return Cells(stack(blocks), options)


def _items(array: str) -> bytes:
    """The items of a JSON array, one on each line."""
    return b"\n".join(msgspec.json.decode(array.replace("\n", " "), type=list[msgspec.Raw]))


def _columns(lines: bytes, prefix: str = "") -> Iterator[pl.Series]:
    """Each key's values as text, so that numbers can stand among words and keep every digit."""
    records = _OBJECT.decode_lines(lines)  # Polars' own search for keys takes quadratic time.
    keys = dict.fromkeys(key for record in records for key in record)
    check_sparse_shape(len(records), len(keys))
    for column in pl.read_ndjson(lines, schema=dict.fromkeys(keys, pl.String)) if keys else ():
        key = column.name
        if column.str.starts_with("{").any():
            values = [bytes(record.get(key, b"")) for record in records]
            nested = pl.Series([value.startswith(b"{") for value in values])
            objects = b"\n".join(value if value.startswith(b"{") else b"{}" for value in values)
            yield from _columns(objects, f"{prefix}{key}.")
            if not (column := column.set(nested, None)).count():
                continue
        yield column.alias(prefix + key)


def _fault(block: str, done: int) -> str | None:
    """What is wrong with the first bad line, after `done` good ones."""
    for number, line in enumerate(block.split("\n"), done + 1):
        try:
            _OBJECT.decode(line.strip() or "{}")
        except msgspec.ValidationError:
            return f"line {number} holds a JSON value that is not an object"
        except (msgspec.DecodeError, RecursionError) as error:
            return f"line {number} is not valid JSON: {error}"
    return None
