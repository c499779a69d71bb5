"""Column names: making them unique, and finding one as a person would type it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from clearprop.core.messages import InputError


def default_name(index: int) -> str:
    return f"column_{index}"


def feature_name(index: int) -> str:
    """For an array's column, which unlike a file's first is never taken for row numbers."""
    return f"feature_{index}"


def is_unnamed(names: Sequence[str]) -> bool:
    """Whether these are only the names given to columns that have none."""
    return all(name in (default_name(at), feature_name(at)) for at, name in enumerate(names))


def fold_name(name: str) -> str:
    """The name without its case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def unique_names(cells: Iterable[str]) -> list[str]:
    """Names for a header's cells. A blank is named by position; a second `x` becomes `x_2`."""
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for index, cell in enumerate(cells):
        name = " ".join(unicodedata.normalize("NFC", cell).split()) or default_name(index)
        name = stem = re.sub(r"^\^.*\$$", r"\g<0>_", name)  # or Polars would take it for a pattern
        while name in names:
            copies[stem] = copies.get(stem, 1) + 1
            name = f"{stem}_{copies[stem]}"
        names[name] = None
    return list(names)


def find_column(names: Sequence[str], wanted: str | int) -> str:
    """The name that `wanted` means: the same, or else the same but for case and spaces.

    An int is a position, from 0. Digits in a string find only a column that has no name of its
    own, so that a missing column called "3" is never taken for the fourth.
    """
    if isinstance(wanted, int):
        if not 0 <= wanted < len(names):
            raise InputError(f"no column {wanted}: the columns are numbered 0 to {len(names) - 1}")
        return names[wanted]
    if wanted in names:
        return wanted
    key = fold_name(wanted)
    matches = [name for name in names if fold_name(name) == key]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"column {wanted!r} could be any of {listed(matches)}")
    if key.isdecimal() and default_name(int(key)) in names:
        return default_name(int(key))

    import difflib

    by_key = {fold_name(name): name for name in names}
    if nearest := difflib.get_close_matches(key, by_key):
        raise InputError(f"no column {wanted!r}; nearest: {listed([by_key[k] for k in nearest])}")
    raise InputError(f"no column {wanted!r} among {listed(names)}")


def among(names: Iterable[str], wanted: Iterable[str]) -> set[str]:
    """The names that any of those `wanted` could mean."""
    keys = {fold_name(each) for name in wanted for each in (name, f"column_{name}")}
    return {name for name in names if keys and fold_name(name) in keys}


def listed(names: Sequence[object], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest
