"""Analysis of a table's layout: its header, its subheadings, and the role and heading of each cell."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from audits.core.manuscripts.document import Table
from audits.core.manuscripts.extraction.table_cells import (
    ColumnRole,
    classify_column,
    is_blank,
    is_column_heading,
    parse_interval_cell,
    parse_p_cell,
    parse_value_cell,
    split_row_text,
)

_SPACED_COUNT_HEADING_PATTERN = re.compile(
    r"\b(?:(?P<events>events|deaths|cases|recurrences|metastases)|patients|women|men|n|no\.(?! of))(?![\w=]| =)",
    re.IGNORECASE,
)


@dataclass
class Cell:
    text: str
    heading: str = ""
    """The text of every header row above the cell."""
    role: ColumnRole | None = None


@dataclass
class Row:
    number: int
    """The position in the table, from 1, counting header rows."""
    cells: list[Cell]
    subheading: str = ""


@dataclass
class Layout:
    rows: list[Row] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)
    """The lines above the header that span the table."""
    notes: list[str] = field(default_factory=list)
    """The lines below the last row."""
    header_texts: list[str] = field(default_factory=list)


def analyse_layout(table: Table) -> Layout:
    return _analyse_aligned_rows(table.rows) if table.is_aligned else _analyse_spaced_rows(table.rows)


def _is_numeric(cell: str) -> bool:
    return bool(parse_value_cell(cell) or parse_interval_cell(cell) or re.fullmatch(r"[\d,/ ]+", cell))


def _analyse_aligned_rows(rows: list[list[str]]) -> Layout:
    layout = Layout()
    header_rows: list[list[str]] = []
    columns: list[Cell] = []
    subheading, is_header_complete = "", False
    for number, texts in enumerate(rows, 1):
        distinct_texts = list(dict.fromkeys(filter(None, texts)))
        has_numbers = any(_is_numeric(text) and (header_rows or not text.isdecimal()) for text in texts[1:] or texts)
        if not distinct_texts:
            continue
        if len(distinct_texts) == 1 and not has_numbers and (texts[0] or (header_rows and is_header_complete)):
            subheading = distinct_texts[0] if header_rows else ""
            (layout.notes if header_rows else layout.titles).append(distinct_texts[0])
        elif not has_numbers and _is_header_row(texts, header_rows, is_header_complete):
            header_rows = [texts] if is_header_complete else [*header_rows, texts]
            columns, is_header_complete = list(_iter_columns(header_rows)), False
            layout.header_texts += distinct_texts
        else:
            is_header_complete = True
            layout.notes.clear()
            layout.rows.append(Row(number, _build_cells(texts, columns, layout.rows), subheading))
    return layout


def _is_header_row(texts: list[str], header_rows: list[list[str]], is_header_complete: bool) -> bool:
    """Return whether `texts`, a row without numbers, is part of a header. `header_rows` are those seen so far."""
    if not header_rows:
        return True
    has_heading = any(classify_column(text) or is_column_heading(text) for text in texts[1:] if text)
    is_continuation = (
        not is_header_complete and texts[0] in ("", header_rows[-1][0]) and not all(map(is_blank, texts[1:]))
    )
    return has_heading or is_continuation


def _iter_columns(header_rows: list[list[str]]) -> Iterator[Cell]:
    width = max(map(len, header_rows))
    padded_rows = [row + [""] * (width - len(row)) for row in header_rows]
    for row in padded_rows[:-1]:
        # Plain text has no merged cells, so a heading also spans the empty cells to its right.
        for index in range(2, width):
            row[index] = row[index] or row[index - 1]
    for texts in zip(*padded_rows, strict=True):
        parts = list(dict.fromkeys(filter(None, texts)))
        role = classify_column(" ".join(parts)) or (classify_column(parts[-1]) if parts else None)
        yield Cell("", " ".join(parts), role)


def _build_cells(texts: list[str], columns: list[Cell], earlier_rows: list[Row]) -> list[Cell]:
    columns = columns + [Cell("")] * (len(texts) - len(columns))
    cells = [Cell(text, column.heading, column.role) for text, column in zip(texts, columns, strict=False)]
    for previous_cell, cell in zip(list(cells), cells[1:], strict=False):
        if cell.role and cell.text == previous_cell.text and not re.fullmatch(r"[-\d.]+", cell.text):
            cell.text = ""
    has_second_label = len(cells) > 2 and cells[1].text and not _is_numeric(cells[1].text)
    if earlier_rows and not cells[0].text and has_second_label and not cells[0].role and cells[1].role is None:
        # An empty first cell continues the label above it, unless the column is optional.
        is_optional = re.fullmatch(r"(?i)(?:sub)?group|arm|site|cohort|model", cells[0].heading)
        cells[0].text = "" if is_optional else earlier_rows[-1].cells[0].text
    return cells


def _analyse_spaced_rows(rows: list[list[str]]) -> Layout:
    layout = Layout()
    pending_lines: list[str] = []
    header = subheading = ""
    for number, line in enumerate(_join_wrapped_cells([row[0] for row in rows]), 1):
        label, texts = split_row_text(line)
        if not texts:
            pending_lines.append(line)
            continue
        if label[:1].islower() and pending_lines and not is_column_heading(pending_lines[-1]):
            label = f"{pending_lines.pop()} {label}"
        heading_count = max(
            (index + 1 for index, text in enumerate(pending_lines) if is_column_heading(text)), default=0
        )
        if not layout.rows or any(re.search(r"\bCI\b", text) for text in pending_lines):
            heading_count = heading_count or min(len(pending_lines), 1)
            header = " ".join(pending_lines[:heading_count])
            layout.header_texts.append(header)
            del pending_lines[:heading_count]
        subheading, pending_lines = " ".join(pending_lines) or subheading, []
        layout.rows.append(Row(number, [Cell(label), *_classify_spaced_cells(texts, header)], subheading))
    return layout


def _join_wrapped_cells(lines: list[str]) -> list[str]:
    """Append each of `lines` that has no label to the line before it, as when a PDF gives one cell per line."""
    joined_lines: list[str] = []
    for line in lines:
        if joined_lines and (not split_row_text(line)[0] or line.startswith("(")):
            joined_lines[-1] += f" {line}"
        else:
            joined_lines.append(line)
    return joined_lines


def _classify_spaced_cells(texts: list[str], header: str) -> Iterator[Cell]:
    """Yield a cell for each of `texts`, with the role that its form and the words of the line `header` suggest."""
    count_roles: list[ColumnRole] = [
        "events" if match["events"] else "n" for match in _SPACED_COUNT_HEADING_PATTERN.finditer(header)
    ]
    has_p_column = re.search(r"\b[pP]\b", header)
    previous_role: ColumnRole | None = "ignored"
    previous_text = ""
    for index, text in enumerate(texts):
        role: ColumnRole | None = None
        follows_interval = (
            previous_role == "interval" or re.search(r"\d[)\]]", previous_text) or is_blank(previous_text or "0")
        )
        if re.fullmatch(r"\d+ ?/ ?\d+.*", text):
            role = "n/events" if count_roles[:2] == ["n", "events"] else "events/n"
        elif re.fullmatch(r"[\d,]+(?: \([\d.·]+%?\))?", text) and count_roles:
            role = count_roles.pop(0)
        elif re.fullmatch(r"(?i)primary|secondary|exploratory", text):
            role = "role"
        elif re.fullmatch(r"(?i)(?:not[ -])?met", text):
            role = "verdict"
        elif parse_interval_cell(text) and previous_role is None:
            role = "interval"
        elif parse_p_cell(text) and re.match(r"[<>≤≥pPNn]|0?[.·]|1[.·]0+$|\d\S*e-", text):
            is_last = not any(re.search(r"\d", later_text) for later_text in texts[index + 1 :])
            is_p_value = text[0] in "<pPNn" or (has_p_column and (follows_interval or (is_last and index)))
            role = "p" if is_p_value else None
        yield Cell(text, "" if role else header, role)
        previous_role, previous_text = role, text
