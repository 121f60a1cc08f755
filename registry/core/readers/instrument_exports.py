"""Extraction of the table of results from the reports that Applied Biosystems' and Olink's software export."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice, takewhile

from registry.core.readers.delimited import split_rows
from registry.core.readers.rows import Row, RowFactory
from registry.core.readers.streams import LineReader

RESULTS_SECTION = "[Results]"
OLINK_HEADER_ROWS = 10
MAX_QPCR_TRAILER_CELLS = 2
_SECTION_TITLE = re.compile(r"\[[A-Za-z ]+\][\t, ]*")
_QPCR_FIRST_LINE = re.compile(r"(\* )?[A-Z][\w ]* = .*|\[[A-Za-z ]+\]")
_OLINK_SUMMARY_LABEL = re.compile(r"((max|plate) ?)?lod|missing data freq\.?|normalization|[lu]loq|assay warning|unit")


def has_qpcr_sections(lines: LineReader, first_line: str) -> bool:
    """Return whether `lines`, which start with `first_line`, are a QuantStudio or StepOne export with results."""
    return bool(_QPCR_FIRST_LINE.fullmatch(first_line)) and any(line.startswith(RESULTS_SECTION) for _, line in lines)


def iter_qpcr_result_rows(lines: LineReader) -> Iterator[Row]:
    """Yield the header and the wells of the results section of `lines`, without the analysis settings below them."""
    later_lines = islice(dropwhile(lambda line: not line[1].startswith(RESULTS_SECTION), lines), 1, None)
    section_lines = takewhile(lambda line: not _SECTION_TITLE.fullmatch(line[1]), later_lines)
    for header_line in islice((line for line in section_lines if line[1].strip()), 1):
        rows = split_rows(lines.name, chain([header_line], section_lines), "\t" if "\t" in header_line[1] else ",")
        yield from (row for row in rows if row.trimmed_width > MAX_QPCR_TRAILER_CELLS)


def is_olink_wide(preview_rows: Sequence[Row]) -> bool:
    return {"assay", "olinkid"} <= set(map(_get_label, preview_rows[:OLINK_HEADER_ROWS]))


def iter_olink_rows(rows: RowFactory) -> Iterator[Row]:
    """Yield the assay names and the specimens of a wide NPX export, without its plate, QC and summary data."""
    header_rows = {_get_label(row): row for row in islice(rows(), OLINK_HEADER_ROWS)}
    assays, olink_ids = header_rows["assay"], header_rows["olinkid"]
    width = olink_ids.trimmed_width
    yield Row(assays.line, "\n".join(["SampleID", *assays.cells[1:width]]))
    for row in rows():
        if row.line > max(assays.line, olink_ids.line) and not _OLINK_SUMMARY_LABEL.fullmatch(_get_label(row)):
            yield Row(row.line, "\n".join(row.cells[:width]))


def _get_label(row: Row) -> str:
    return row.text[:100].partition(row.delimiter)[0].lower()
