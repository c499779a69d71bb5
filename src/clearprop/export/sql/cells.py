"""A table's cells as numbers, read in SQL as `convert_column` reads them in Python."""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from string.templatelib import Template

from clearprop.columns.schema import Column
from clearprop.export.spellings import (
    DOTTED_I,
    NUMBER_KEY,
    missing_words,
    plain_keys,
    variants,
)
from clearprop.export.sql.bounds import Bounds
from clearprop.export.sql.dialects import DUCKDB, POSTGRES, SQLITE, Dialect
from clearprop.export.sql.terms import Term, sql
from clearprop.io.spellings.dates import zone_named
from clearprop.io.spellings.words import BOOLEANS, PADDING

_DIGITS = "'0123456789'"
_MOST_CASES = 100
"""Longer lookups are searched by the database, as a CASE tries its branches one by one."""
_SECONDS = Bounds(-1e13, 1e13, 1e-7)


def from_boolean(text: Term) -> Term:
    """Lower-case text, with true and false spelt as 1 and 0."""
    return sql(t"CASE {text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END")


class ColumnSQL:
    """One column, whose `value` is a number, or a key to look up among `keys`."""

    def __init__(self, cell: Term, column: Column, keys: Collection[str], dialect: Dialect) -> None:
        self._cell, self._column, self._dialect = cell, column, dialect
        self.readable: Term | None = None
        """False where text has digits, but in a spelling that only Python reads."""
        if column.kind == "number":
            self.value = self._number()
        elif column.kind == "date":
            self.value = self._date()
        else:
            self.value = self._key(plain_keys(dict.fromkeys(keys or BOOLEANS, 0)))

    def look_up(self, values: Mapping[str, float], otherwise: float) -> Term:
        dialect = self._dialect
        values = {dialect.matched(key): value for key, value in plain_keys(values).items()}
        found = _search(self.value, values, dialect)
        numbers = list(values.values())
        if not math.isnan(otherwise):
            numbers.append(otherwise)
            other = dialect.constant(otherwise)
            found = sql(t"CASE WHEN {self.value} IS NOT NULL THEN coalesce({found}, {other}) END")
        least = min(map(abs, filter(None, numbers)), default=1)
        found.bounds = Bounds(min(numbers), max(numbers), least)
        return found

    def _number(self) -> Term:
        # `is_text` is written out twice, which costs less than a column for its answer.
        dialect, cell, is_text = self._dialect, self._cell, self._dialect.is_text(self._cell)
        text = sql(t"CASE WHEN {is_text} THEN {self._folded(dialect.text(cell))} END")
        parsed = sql(dialect.parse_number(self._plain(text)))
        self._require_parsed(text, parsed)
        number = sql(t"CASE WHEN {is_text} THEN {parsed} ELSE {dialect.as_double(cell)} END")
        return sql(t"CASE WHEN {dialect.finite(number)} THEN {number} END")

    def _plain(self, text: Term) -> Term:
        """A number without its unit or its groups of thousands, and with a decimal point."""
        column = self._column
        # A unit leaves a space behind, so that 1h30 does not become 130.
        bare = self._replaced(text, {column.unit or "$": " ", "- ": "-"})
        bare = sql(t"trim({bare})")
        if column.decimal == ",":
            bare = self._replaced(bare, {".": " ", ",": ".", " ": ","})
        grouped = self._dialect.in_thousands(bare)
        if column.decimal == ",":  # A lone 1.234 may be a database's own spelling.
            grouped += t" AND {bare} LIKE '%.%'"
        otherwise = from_boolean(bare)
        return sql(t"CASE WHEN {grouped} THEN replace({bare}, ',', '') ELSE {otherwise} END")

    def _date(self) -> Term:
        text = sql(t"upper({self._folded(self._dialect.date_text(self._cell))})")
        seconds = sql(self._dialect.parse_date(text))
        if (zone := self._column.zone) not in ("", "UTC", "+00:00"):
            naive = t"rtrim(substr({text}, 11), '0123456789:.T ') = ''"
            local = self._from_local(seconds, zone)
            seconds = sql(t"CASE WHEN {naive} THEN {local} ELSE {seconds} END")
        seconds.bounds = _SECONDS
        self._require_parsed(text, seconds)
        return seconds

    def _from_local(self, seconds: Term, zone: str) -> Template:
        if (offset := zone_named(zone).utcoffset(None)) is not None:
            return t"{seconds} - {self._dialect.constant(offset.total_seconds())}"
        if self._dialect is SQLITE:  # It has no table of zones.
            return t"NULL"
        clock = t"to_timestamp({seconds}) AT TIME ZONE 'UTC'"
        return t"date_part('epoch', ({clock}) AT TIME ZONE {self._dialect.literal(zone)})"

    def _require_parsed(self, text: Term, parsed: Term) -> None:
        """Text without digits is missing, and so are the words for missing that have some."""
        errors = [word for word in missing_words(self._column) if re.search("[0-9]", word)]
        self.readable = sql(
            t"({text} IS NULL OR {parsed} IS NOT NULL OR NOT {self._dialect.has_digit(text)} "
            t"OR lower({text}) IN ({self._listed(errors)}))"
        )

    def _key(self, keys: Collection[str]) -> Term:
        text, letters = sql(self._dialect.text(self._cell)), set().union(*keys)
        if DOTTED_I.lower()[1] in letters:  # Before `lower`, which may drop the dot.
            text = self._replaced(text, {DOTTED_I: DOTTED_I.lower()})
        text = self._folded(text)
        capitals = {v: k for k in sorted(letters) if not k.isascii() for v in variants(k)}
        text = self._replaced(text, capitals)
        if any(map(NUMBER_KEY.fullmatch, keys)) and not self._column.verbatim:
            text = self._one_spelling(text)
        listed = self._listed(missing_words(self._column))
        return sql(t"CASE WHEN {text} NOT IN ({listed}) THEN {text} END")

    def _one_spelling(self, text: Term) -> Term:
        """`words.keys`, without regular expressions, which SQLite lacks."""
        signed = t"substr({text}, 1, 1) IN ('+', '-')"
        unsigned = sql(t"CASE WHEN {signed} THEN substr({text}, 2) ELSE {text} END")
        fraction = sql(t"ltrim({unsigned}, {_DIGITS})")
        key = sql(
            t"CASE WHEN {fraction} = {unsigned} THEN {text} WHEN {fraction} = '' "
            t"THEN ltrim({text}, '+') WHEN rtrim({fraction}, {_DIGITS}) = '.' "
            t"OR rtrim({fraction}, {_DIGITS}) = ',' AND length({fraction}) IN (2, 3) "
            t"THEN rtrim(rtrim(replace(ltrim({text}, '+'), ',', '.'), '0'), '.') ELSE {text} END"
        )
        if not (digits := self._column.digits):
            return key
        return sql(
            t"CASE WHEN ltrim({key}, {_DIGITS}) = '' AND length({key}) BETWEEN 1 AND {str(digits)} "
            t"THEN substr('{'0' * digits}' || {key}, length({key}) + 1) ELSE {key} END"
        )

    def _folded(self, text: Term | Template) -> Term:
        """Trimmed text, in which at least the ASCII letters are in lower case."""
        dialect, padding = self._dialect, PADDING.replace("\0", "")
        if dialect is not POSTGRES:
            spaces = " || ".join(f"{dialect.character}({ord(each)})" for each in padding)
            return sql(t"lower(trim({text}, {spaces}))")
        spaces = "|".join(re.escape(dialect.matched(each)) for each in padding)
        ends = dialect.literal(f"^({spaces})+|({spaces})+$")
        return sql(t"lower(regexp_replace({text}, {ends}, '', 'g'))")

    def _listed(self, texts: Iterable[str]) -> str:
        return ", ".join(self._dialect.literal(self._dialect.matched(each)) for each in texts)

    def _replaced(self, text: Term, changes: Mapping[str, str]) -> Term:
        for pair in changes.items():
            text = sql(t"replace({text}, {self._listed(pair)})")
        return text


def _search(key: Term, values: dict[str, float], dialect: Dialect) -> Term:
    """The key's value, or NULL."""
    pairs = [(dialect.literal(each), dialect.constant(value)) for each, value in values.items()]
    if len(pairs) <= _MOST_CASES:
        return sql(t"CASE {key}{''.join(f' WHEN {k} THEN {v}' for k, v in pairs)} END")
    if dialect is DUCKDB:
        table = ", ".join(f"({k}, {v})" for k, v in pairs)
        return sql(t"(SELECT v FROM (VALUES {table}) AS known (k, v) WHERE k = {key})")

    def as_json(items: Iterable[tuple[str, float]]) -> str:
        return dialect.literal(json.dumps(dict(items), ensure_ascii=False))

    if dialect is POSTGRES:
        return sql(t"CAST(CAST({as_json(values.items())} AS jsonb) ->> {key} AS float8)")
    # SQLite would index neither. So the sorted keys are cut into pages, and one page is scanned.
    items, size = sorted(values.items()), math.isqrt(len(values))
    page = t"CASE"
    for first in reversed(range(0, len(items), size)):
        start, text = dialect.literal(items[first][0]), as_json(items[first : first + size])
        page += t" WHEN {key} >= {start} THEN {text}"
    return sql(t"(SELECT value FROM json_each({page} END) WHERE key = {key})")
