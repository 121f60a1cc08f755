"""Recognition of assay software's exports, and the cohort.yaml keys with which each is read.

The readers skip annotation columns and summary rows by themselves. This module has only the choices that need a key.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from registry.core.base.errors import InputError
from registry.core.base.files import File
from registry.core.readers.header_detection import find_grid, open_source
from registry.core.readers.matrix_layout import remove_prefix
from registry.core.readers.name_matching import ExpectedNames, match_names
from registry.core.readers.tool_layouts import is_class_header
from registry.core.specs.file_layout import LongLayout

QPCR_TOOL = "qPCR"
RESULTS_SHEET = "Results"
"""The worksheet of QuantStudio's workbooks that has the Ct values. Its other sheets repeat some of the headers."""
LONG_HEADERS_BY_TOOL = {
    "Olink": (("SampleID", "Sample ID", "Sample_ID"), ("Assay",), ("NPX", "Quantified_value", "Quantified value")),
    QPCR_TOOL: (
        ("Sample Name", "SampleName", "Sample", "Sample ID"),
        ("Target Name", "Target", "Detector Name", "Detector", "Gene Name", "Gene", "Assay", "Fluor"),
        ("CT", "Cq", "C\N{CYRILLIC SMALL LETTER TE}", "C(t)", "Crt", "Cp"),
    ),
}
"""The headers of the specimen, feature and value columns, each in order of preference."""
MAXQUANT_PREFIXES = ("LFQ intensity ", "Reporter intensity corrected ", "Ratio H/L normalized ", "Intensity ", "iBAQ ")
"""In order of preference: values that are normalized between specimens come first."""
_MAXQUANT_ID_HEADER = re.compile(r"(majority.)?protein.ids", re.IGNORECASE)
_NANOSTRING_NAME_HEADERS = ("Name", "Probe Name", "Gene Name", "Accession", "Accession #")
_FEATURE_COUNTS_HEADER = ["geneid", "chr", "start", "end", "strand", "length"]


@dataclass(frozen=True)
class AssayExport:
    """The layout of a feature file. The default is a plain matrix."""

    tool: str = ""
    sheet: str | None = None
    long_layout: LongLayout | None = None
    prefix: str = ""
    substitutions: Mapping[str, str] = field(default_factory=dict)
    """The substitutions that the format implies, as opposed to those that the investigator must choose."""


def recognize_long_export(file: File) -> AssayExport | None:
    """Return the layout of `file` if it is an Olink or qPCR table with one row per specimen and feature."""
    expected = ExpectedNames(name for roles in LONG_HEADERS_BY_TOOL.values() for names in roles for name in names)
    for sheet in (RESULTS_SHEET, None) if file.name.lower().endswith((".xlsx", ".xls")) else (None,):
        # An unreadable file is reported when it is next read, as a plain table.
        with suppress(InputError), open_source(file, expected, "table", sheet) as source:
            grid = find_grid(source, expected)
            used_indices = {index for row in grid.preview_rows for index, cell in enumerate(row.cells) if cell}
            header = [name for index, name in enumerate(grid.header.cells) if index in used_indices]
            for tool, roles in LONG_HEADERS_BY_TOOL.items():
                specimen, feature, value = (_find_first_header(header, names) for names in roles)
                if specimen and feature and value:
                    return AssayExport(tool, sheet, LongLayout(specimen=specimen, feature=feature, value=value))
    return None


def recognize_wide_export(header: Sequence[str]) -> AssayExport | None:
    """Return the layout of a matrix with the columns `header`, if it is the export of a known tool."""
    prefix = next((prefix for prefix in MAXQUANT_PREFIXES if any(remove_prefix(header, prefix))), "")
    # The id column is often renamed, but only MaxQuant writes LFQ intensities.
    if prefix == MAXQUANT_PREFIXES[0] or any(map(_MAXQUANT_ID_HEADER.fullmatch, header)):
        # MaxQuant writes an intensity of 0 for a protein that it did not quantify.
        return AssayExport("MaxQuant", prefix=prefix, substitutions={"0": "missing"})
    if [name.casefold() for name in header[: len(_FEATURE_COUNTS_HEADER)]] == _FEATURE_COUNTS_HEADER:
        return AssayExport("featureCounts")
    if any(map(is_class_header, header[:10])) and _find_first_header(header[:10], _NANOSTRING_NAME_HEADERS):
        return AssayExport("NanoString")
    return None


def _find_first_header(header: Sequence[str], names: Sequence[str]) -> str:
    """Return the spelling in `header` of the first of `names` that it has exactly once, or "" if it has none."""
    return next((header[indices[name]] for name in names if (indices := match_names([name], header).indices)), "")
