"""Conversion of a PDF page's positioned text to lines, with a tab between the cells of a table row."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from audits.core.manuscripts.document import CAPTION_PATTERN
from audits.core.manuscripts.readers.text import join_wrapped_lines

_MAX_CELL_LINES = 7
_MAX_SUBHEADING_ROWS = 2


@dataclass(eq=False)
class TextBox:
    """Text and its bounding box, in points. y increases downwards."""

    text: str
    left: float
    right: float
    top: float
    bottom: float
    line_height: float

    def merge_box(self, lower_box: "TextBox") -> "TextBox":
        """Return a box with the text of this one, continued on the next line by that of `lower_box`."""
        return TextBox(
            join_wrapped_lines(self.text, lower_box.text),
            min(self.left, lower_box.left),
            max(self.right, lower_box.right),
            self.top,
            lower_box.bottom,
            self.line_height,
        )

    def measure_overlap(self, other_box: "TextBox") -> float:
        """Return the width that this box shares with `other_box`, or the negated width of the gap between them."""
        return min(self.right, other_box.right) - max(self.left, other_box.left)


Row = list[TextBox]


def format_page(boxes: list[TextBox]) -> str:
    """Return the text of `boxes`, which are in reading order, with a blank line between paragraphs."""
    rows = [_merge_justified_words(row) for row in _group_rows(boxes)]
    line_pitches = [lower[0].top - upper[0].top for upper, lower in pairwise(rows) if len(upper) == len(lower) == 1]
    line_pitch = statistics.median(line_pitches or [0])
    lines: list[str] = []
    previous_row: Row | None = None
    for group in _group_table_rows(rows):
        if len(group) > 1:
            lines += _format_table(group)
        else:
            if previous_row and group[0][0].top - previous_row[0].top > 1.3 * line_pitch > 0:
                lines.append("")
            lines.append(" ".join(box.text for box in group[0]))
        previous_row = group[-1]
    return "\n".join(lines)


def _group_rows(boxes: list[TextBox]) -> list[Row]:
    """Group `boxes` into rows of cells. The lines of a wrapped cell are consecutive in reading order."""
    rows: list[Row] = []
    for box in boxes:
        row = rows[-1] if rows else []
        if row and _is_next_cell(row, box):
            while len(row) == 1 and len(rows) > 1 and _is_earlier_cell_line(rows[-2], box):
                row[0] = rows.pop(-2)[0].merge_box(row[0])
            row.append(box)
        elif len(row) > 1 and box.left > row[-2].right and _is_next_line(row[-1], box):
            row[-1] = row[-1].merge_box(box)
        else:
            rows.append([box])
    return rows


def _is_next_cell(row: Row, box: TextBox) -> bool:
    last_cell = row[-1]
    return (
        box.left >= last_cell.right
        and box.top > last_cell.top - _MAX_CELL_LINES * box.line_height
        and box.top < max(cell.bottom for cell in row) + 0.3 * box.line_height
    )


def _is_earlier_cell_line(row: Row, next_cell: TextBox) -> bool:
    return len(row) == 1 and row[0].right <= next_cell.left and row[0].bottom > next_cell.top + 0.2 * row[0].line_height


def _is_next_line(cell: TextBox, box: TextBox) -> bool:
    return cell.measure_overlap(box) > 0 and -0.5 * box.line_height < box.top - cell.bottom < 1.2 * box.line_height


def _merge_justified_words(row: Row) -> Row:
    """Return `row` as one box if its gaps are narrow and equal, as are the stretched spaces of justified text."""
    gaps = [right_box.left - left_box.right for left_box, right_box in pairwise(row)]
    is_justified = len(gaps) > 2 and max(gaps) < 1.5 * row[0].line_height and max(gaps) - min(gaps) < 0.6
    if not is_justified and not (len(row) == 2 and re.fullmatch(r"\d+(\.\d+)*\.|[•▪–-]", row[0].text)):
        return row
    first_box = row[0]
    text = " ".join(box.text for box in row)
    return [TextBox(text, first_box.left, row[-1].right, first_box.top, first_box.bottom, first_box.line_height)]


def _group_table_rows(rows: list[Row]) -> Iterator[list[Row]]:
    """Yield the rows of each table in `rows` as one list, and each other row as a list of its own."""
    start = 0
    while start < len(rows):
        end = start + 1
        while len(rows[start]) > 1:
            following_rows = rows[end : end + _MAX_SUBHEADING_ROWS + 1]
            offset = next((index for index, row in enumerate(following_rows) if len(row) > 1), None)
            if offset is None or any(_is_table_end(row[0].text) for row in following_rows[:offset]):
                break
            end += offset + 1
        yield rows[start:end]
        start = end


def _is_table_end(text: str) -> bool:
    return text.endswith(".") or CAPTION_PATTERN.match(text) is not None


def _format_table(rows: list[Row]) -> Iterator[str]:
    """Yield a tab-separated line for each of `rows`, with each cell in the column that it overlaps most."""
    columns = _find_columns(rows)
    is_header = True
    for row in rows:
        is_header = is_header and not any(re.match(r"[<−-]?\d+([.·]\d|$)", cell.text) for cell in row[1:])
        texts = [""] * len(columns)
        for cell in row:
            index = max(range(len(columns)), key=lambda index: columns[index].measure_overlap(cell))
            index = 0 if len(row) == 1 and cell.left < columns[0].right else index
            texts[index] = f"{texts[index]} {cell.text}".strip()
        if is_header and row is rows[0] and 1 < len(row) < len(columns) - 1:
            texts[1:] = [_find_spanning_heading(row, column) for column in columns[1:]]
        yield "\t".join(texts)


def _find_spanning_heading(header_row: Row, column: TextBox) -> str:
    """Return the text in `header_row` that spans `column`. A centred heading need not overlap all of its columns."""
    return max(header_row, key=column.measure_overlap).text


def _find_columns(rows: list[Row]) -> list[TextBox]:
    """Return the horizontal extent of each column of `rows`. A cell that overlaps several columns widens none."""
    columns: list[TextBox] = []
    for row in sorted((row for row in rows if len(row) > 1), key=len, reverse=True):
        for cell in row:
            indices = [index for index, column in enumerate(columns) if column.measure_overlap(cell) > 0]
            if not indices:
                columns.append(cell)
            elif len(indices) == 1:
                columns[indices[0]] = columns[indices[0]].merge_box(cell)
    return sorted(columns, key=lambda column: column.left)
