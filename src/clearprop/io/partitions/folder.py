"""The files of a table that is kept as a folder."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from clearprop.core.messages import InputError

Keys = Mapping[str, str | None]

# Hidden files, what Spark, Excel and Windows leave beside the data, and notes for people.
_NO_DATA = re.compile(
    r"[.~].*|_[^=]*|.*\.(?:crc|md|md5|sha256)|(?:readme|licen[cs]e)(?:\.txt)?|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def table_files(folder: Path, keys: Keys | None = None) -> Iterator[tuple[Path, Keys]]:
    """Each file at any depth, `part-2` before `part-10`, with its folders' values."""
    keys = keys or {}
    if (folder / "_delta_log").exists() or (folder / ".hoodie").exists():
        raise InputError(
            f"{folder} is a Delta or Hudi table, whose files also hold deleted rows; "
            "export its rows, or give an estimator a LazyFrame of them"
        )
    for path in sorted(folder.iterdir(), key=_natural):
        if _NO_DATA.fullmatch(path.name):
            continue
        if not path.is_dir():
            yield path, keys
        elif path.resolve() not in (above.resolve() for above in path.parents):
            name, is_key, value = map(unquote, path.name.partition("="))
            own = {name: None if value == _HIVE_NULL else value} if is_key else {}
            yield from table_files(path, {**keys, **own})


def _natural(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split("([0-9]+)", path.name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path.name
