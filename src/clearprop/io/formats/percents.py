"""Finds the cells of a sheet that show a percentage. The workbook stores 0.1 for 10%."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

type Cell = tuple[int, int]
"""Its row and column, from 0."""

_BUILT_IN = {"9", "10"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')
_CELL = re.compile(rb'<(?:\w+:)?c(?=[^>]* r="([A-Z]{1,3})([0-9]+)")[^>]* s="([0-9]+)"')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def percent_cells(archive: zipfile.ZipFile, sheet: str) -> Iterator[Cell]:
    parts = archive.namelist()
    if {"xl/styles.xml", "xl/workbook.xml"} <= set(parts):
        yield from _in_xlsx(archive, sheet)
    elif "content.xml" in parts:
        yield from _in_ods(archive.read("content.xml"), sheet)


def column_number(letters: bytes) -> int:
    """A is 1."""
    return sum((letter - ord("@")) * 26**at for at, letter in enumerate(reversed(letters)))


def _in_xlsx(archive: zipfile.ZipFile, sheet: str) -> Iterator[Cell]:
    def find(part: str, path: str) -> list[dict[str, str]]:
        root = ElementTree.fromstring(archive.read(f"xl/{part}"))
        return [each.attrib for each in root.findall(path.replace("/", "/{*}"))]

    formats = _BUILT_IN | {
        each["numFmtId"]
        for each in find("styles.xml", "./numFmts/numFmt")
        if "%" in _LITERAL.sub("", each["formatCode"])
    }
    styles = [each.get("numFmtId") in formats for each in find("styles.xml", "./cellXfs/xf")]
    if not any(styles):
        return
    [entry] = [each for each in find("workbook.xml", "./sheets/sheet") if each["name"] == sheet]
    [link] = [value for key, value in entry.items() if key.endswith("}id")]
    links = {
        each["Id"]: each["Target"] for each in find("_rels/workbook.xml.rels", "./Relationship")
    }
    wanted = {str(at).encode() for at, is_percent in enumerate(styles) if is_percent}
    for cell in _CELL.finditer(archive.read(posixpath.join("xl", links[link]).lstrip("/"))):
        if cell[3] in wanted:
            yield int(cell[2]) - 1, column_number(cell[1]) - 1


def _in_ods(content: bytes, sheet: str) -> Iterator[Cell]:
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table") if b"percent" in content else ()
    for table in (each for each in tables if each.get(f"{_TABLE}name") == sheet):
        top = 0
        for row in table.iter(f"{_TABLE}table-row"):
            left, bottom = 0, top + int(row.get(f"{_TABLE}number-rows-repeated", 1))
            for cell in row:
                right = left + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if cell.get(_VALUE_TYPE) == "percentage":
                    yield from ((r, c) for r in range(top, bottom) for c in range(left, right))
                left = right
            top = bottom
