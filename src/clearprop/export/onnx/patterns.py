"""Category keys as RE2 patterns. ONNX cannot trim text or fold its case, but it can match it."""

from collections.abc import Iterable
from functools import cache

from clearprop.export.spellings import DOTTED_I, NUMBER_KEY, variants
from clearprop.io.spellings.words import PADDING


def any_of(patterns: Iterable[str]) -> str:
    """Matches exactly the cells that `words` folds to one of these patterns' keys."""
    padding = f"[{''.join(map(_escaped, PADDING))}]*"
    return f"{padding}(?:{'|'.join(patterns)}){padding}"


def key_pattern(key: str, digits: int, verbatim: bool = False) -> str:
    """Matches a plain key's spellings, once they are trimmed."""
    if verbatim or not (number := NUMBER_KEY.fullmatch(key)):
        pieces = key.split(DOTTED_I.lower())
        return f"(?:{_word(DOTTED_I.lower())}|{DOTTED_I})".join(map(_word, pieces))
    sign, whole, fraction = number.groups("")
    if len(whole) == digits and not sign and not fraction:
        bare = whole.lstrip("0") or "0"
        whole = f"0{{0,{digits - len(bare)}}}{bare}"
    with_comma = {0: "|,00?|", 1: f"|,{fraction}0?", 2: f"|,{fraction}"}.get(len(fraction), "")
    return f"{sign or '[+]?'}{whole}(?:[.]{fraction}0*{with_comma})"


def _word(key: str) -> str:
    return "".join(map(_any_case, key))


@cache
def _any_case(letter: str) -> str:
    return f"[{letter}{variants(letter)}]" if variants(letter) else _escaped(letter)


def _escaped(character: str) -> str:
    return character if character.isalnum() else f"\\x{{{ord(character):x}}}"
