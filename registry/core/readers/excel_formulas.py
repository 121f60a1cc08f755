"""Detection of .xlsx formulas that have no cached result, which a reader would take for empty cells or zeros."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from registry.core.base.errors import InputError, Problem

UNCALCULATED_CELL = "#UNCALCULATED!"
"""The text that replaces such a formula, so that it is an error only in a cell that the study uses."""
UNCALCULATED_MESSAGE = "A cell contains a formula whose result is not stored in the workbook."
UNCALCULATED_HINT = (
    "Open the workbook in Excel or LibreOffice, recalculate it and save it, or paste the cells as values."
)
_FORMULA_TAG = re.compile(rb"[<:]f[ />]")


def make_uncalculated_error(file_name: str, line: int | None = None) -> InputError:
    return InputError(Problem("uncalculated-formula", UNCALCULATED_MESSAGE, UNCALCULATED_HINT, file_name, line))


def find_uncalculated_cells(archive: zipfile.ZipFile, sheet_name: str) -> list[str]:
    """Return the references, such as `B2`, of the formulas without a result in the sheet `sheet_name` of `archive`."""
    path = _find_sheet_path(archive, sheet_name)
    if not _contains_formula(archive, path):
        return []
    empty_references, zero_references, has_results = [], [], False
    for cell in _iter_elements(archive, path, "c"):
        if cell.find("{*}f") is not None:
            result = cell.findtext("{*}v")
            if result == "0":
                zero_references.append(cell.get("r", ""))
            elif result or cell.find("{*}is") is not None or (result == "" and cell.get("t") == "str"):
                has_results = True
            else:
                empty_references.append(cell.get("r", ""))
    # XlsxWriter stores 0 as the result of every formula, and asks Excel to recalculate when it opens the file.
    needs_recalculation = any(
        element.get("fullCalcOnLoad") in ("1", "true")
        for element in _iter_elements(archive, "xl/workbook.xml", "calcPr")
    )
    return empty_references + (zero_references if needs_recalculation and not has_results else [])


def _find_sheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str:
    relationship_id = next(
        value
        for sheet in _iter_elements(archive, "xl/workbook.xml", "sheet")
        if sheet.get("name") == sheet_name
        for attribute, value in sheet.items()
        if attribute.endswith("}id")
    )
    target = next(
        relationship.get("Target")
        for relationship in _iter_elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")
        if relationship.get("Id") == relationship_id
    )
    path = posixpath.normpath(target if target.startswith("xl/") else posixpath.join("/xl", target)).lstrip("/")
    return next(name for name in archive.namelist() if name.replace("\\", "/").lower() == path.lower())


def _contains_formula(archive: zipfile.ZipFile, path: str) -> bool:
    overlap = b""
    with archive.open(path) as stream:
        while chunk := stream.read(2**22):
            if _FORMULA_TAG.search(overlap + chunk):
                return True
            overlap = chunk[-2:]
    return False


def _iter_elements(archive: zipfile.ZipFile, path: str, tag: str) -> Iterator[Any]:
    from lxml import etree

    with archive.open(path) as stream:
        for _, element in etree.iterparse(stream, tag=f"{{*}}{tag}", resolve_entities=False, no_network=True):
            yield element
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]
