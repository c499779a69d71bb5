"""The spellings that `words` folds into one key, for formats that know little Unicode."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from clearprop.columns.schema import Column
from clearprop.io.spellings import words

DOTTED_I = "İ"
"""The one capital whose lower case is two characters."""
NUMBER_KEY = re.compile(r"(-?)([0-9]+)(?:\.([0-9]+))?")
_LAST_CASED = 0x1F000


def missing_words(column: Column) -> list[str]:
    return [word for word in words.MISSING + words.DOUBTFUL if word not in column.labels]


def plain_keys(values: Mapping[str, float]) -> dict[str, float]:
    """The keys with accents both composed and not, and with one sigma for Σ to be lowered to."""
    return {
        unicodedata.normalize(form, key).replace("ς", "σ"): float(value)
        for form in ("NFD", "NFC")
        for key, value in values.items()
    }


def variants(letter: str) -> str:
    """The other characters that fold to this one: its capitals, if any."""
    return letter.upper().strip(letter) if letter.isascii() else _variants().get(letter, "")


@cache
def _variants() -> dict[str, str]:
    found: dict[str, str] = defaultdict(str, {"σ": "ς"})
    for character in map(chr, range(0x80, _LAST_CASED)):
        if character.lower() != character:
            found[character.lower()] += character
    return found
