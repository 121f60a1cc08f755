"""Conversion of the document model's tables to Platypus tables."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from reportlab.platypus import Flowable

from audits.core.report.document_model import Cell, Column, Table
from audits.core.report.render.charts import draw_strip
from audits.core.report.render.page_breaks import GridRow, StyleCommand, build_grid
from audits.core.report.render.styles import (
    ACCENT_COLOUR,
    ALIGN_LEFT,
    ALIGN_RIGHT,
    BORDER_COLOUR,
    CELL_STYLE,
    COLUMN_TITLE_STYLE,
    CONTENT_WIDTH,
    GREY_COLOUR,
    GUTTER_WIDTH,
    SMALL_STYLE,
    TEXT_COLOUR,
    TextStyle,
)
from audits.core.report.render.text import BadgeFlowable, build_text

_BOLD_CELL_STYLE = CELL_STYLE._replace(bold=True)
_SUBHEADING_STYLE = _BOLD_CELL_STYLE._replace(colour=ACCENT_COLOUR)
_CELL_NOTE_STYLE = TextStyle(7.5, colour=GREY_COLOUR)
_MAX_UNSPLIT_ROW_COUNT = 6


class _ColumnLayout(NamedTuple):
    width: float
    text_width: float
    align: float


def build_table(table: Table) -> Flowable:
    """Return the header, rows and note of `table`. Its title is printed only on continuation pages."""
    layouts = list(_iter_column_layouts(table.columns))
    titles = [
        build_text(column.title, COLUMN_TITLE_STYLE, layout.text_width, layout.align)
        for column, layout in zip(table.columns, layouts, strict=True)
    ]
    rows = [GridRow(titles, top_padding=3, bottom_padding=3)]
    empty_cells: list[list[Flowable]] = [[] for _ in layouts[1:]]
    for row_index, row in enumerate(table.rows):
        if len(row.cells) < len(layouts):
            rows.append(GridRow([build_text(row.cells[0].text, _SUBHEADING_STYLE), *empty_cells], True, 6, 2))
        else:
            cells = [_build_cell(cell, layout) for cell, layout in zip(row.cells, layouts, strict=True)]
            rows.append(GridRow(cells, _should_keep_with_next(table, row_index), 2.2, 2.6))
    commands: list[StyleCommand] = [("LINEBELOW", (0, 0), (-1, 0), 0.6, TEXT_COLOUR)]
    commands += [("LINEBELOW", (0, index), (-1, index), 0.5, BORDER_COLOUR) for index in range(1, len(rows))]
    if table.note:
        rows.append(GridRow([build_text(table.note, SMALL_STYLE), *empty_cells], top_padding=4))
    column_widths = [layout.width for layout in layouts]
    return build_grid(rows, column_widths, commands, has_header=True, title=table.title, space_after=12)


def _iter_column_layouts(columns: Sequence[Column]) -> Iterator[_ColumnLayout]:
    """Yield the layout of each of `columns`. The gutter is doubled where left-aligned text follows a number."""
    scale = (CONTENT_WIDTH + GUTTER_WIDTH) / sum(column.width for column in columns)
    insets = [
        0,
        *(
            GUTTER_WIDTH * (left_column.numeric and not right_column.numeric)
            for left_column, right_column in pairwise(columns)
        ),
        -GUTTER_WIDTH,
    ]
    for column, (inset, next_inset) in zip(columns, pairwise(insets), strict=True):
        width = column.width * scale - inset
        yield _ColumnLayout(width + next_inset, width - GUTTER_WIDTH, ALIGN_RIGHT if column.numeric else ALIGN_LEFT)


def _build_cell(cell: Cell, layout: _ColumnLayout) -> list[Flowable]:
    return [
        *([BadgeFlowable(cell.badge, layout.text_width)] if cell.badge else []),
        *([draw_strip(cell.strip, layout.text_width)] if cell.strip else []),
        *build_text(cell.text, _BOLD_CELL_STYLE if cell.strong else CELL_STYLE, layout.text_width, layout.align),
        *build_text(cell.note, _CELL_NOTE_STYLE, layout.text_width, layout.align),
    ]


def _should_keep_with_next(table: Table, row_index: int) -> bool:
    """Return whether row `row_index` of `table` must stay on the same page as the next row or the table's note.

    This prevents splitting a short table, isolating the first or last row, and separating a forest plot's row from the
    axis below it.
    """
    row_count = len(table.rows)
    lacks_axis = any(cell.strip and not cell.strip.labelled for cell in table.rows[row_index].cells)
    return lacks_axis or row_count <= _MAX_UNSPLIT_ROW_COUNT or row_index == 0 or row_index >= row_count - 2
