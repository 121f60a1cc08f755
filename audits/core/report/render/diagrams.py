"""Drawings that exist only as separate figures: the patient flow diagram, and a whole forest plot."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reportlab.graphics.shapes import Drawing, Group, Line, Polygon, Rect, Shape

from audits.core.report.document_model import Table
from audits.core.report.render.charts import draw_label, draw_strip, make_drawing
from audits.core.report.render.styles import (
    ALIGN_CENTRE,
    ALIGN_LEFT,
    ALIGN_RIGHT,
    CELL_STYLE,
    COLUMN_TITLE_STYLE,
    CONTENT_WIDTH,
    GUTTER_WIDTH,
    TEXT_COLOUR,
)

_STAGE_WIDTH, _STAGE_HEIGHT, _STAGE_GAP = 190, 26, 24
_EXCLUSION_LEFT, _EXCLUSION_WIDTH = 135, 230
_LINE_HEIGHT = 12
_ARROW_LENGTH = 5


class FlowStage(NamedTuple):
    label: str
    exclusions: list[str]
    """The reasons, with their counts, why patients at this stage did not reach the next."""


def draw_flow_diagram(stages: Sequence[FlowStage]) -> Drawing:
    shapes: list[Shape] = []
    top_y, centre_x = 0.0, _STAGE_WIDTH / 2
    for stage in stages:
        shapes += _draw_box([stage.label], 0, top_y, _STAGE_WIDTH, _STAGE_HEIGHT, ALIGN_CENTRE)
        top_y -= _STAGE_HEIGHT
        if stage is stages[-1]:
            break
        box_height = _LINE_HEIGHT * len(stage.exclusions) + 10 if stage.exclusions else 0
        gap_height = box_height + _STAGE_GAP
        shapes += _draw_arrow(centre_x, top_y, 0, -gap_height)
        if stage.exclusions:
            shapes += _draw_arrow(centre_x, top_y - gap_height / 2, _EXCLUSION_LEFT - centre_x, 0)
            shapes += _draw_box(
                stage.exclusions, _EXCLUSION_LEFT, top_y - _STAGE_GAP / 2, _EXCLUSION_WIDTH, box_height, ALIGN_LEFT
            )
        top_y -= gap_height
    width = _EXCLUSION_LEFT + _EXCLUSION_WIDTH if any(stage.exclusions for stage in stages) else _STAGE_WIDTH
    return make_drawing(width + 4, int(-top_y) + 4, (2, 2 - top_y), shapes)


def _draw_box(
    lines: Sequence[str], left_x: float, top_y: float, width: float, height: float, align: float
) -> Iterator[Shape]:
    box = Rect(left_x, top_y - height, width, height)
    box.setProperties({"fillColor": None, "strokeColor": TEXT_COLOUR, "strokeWidth": 0.7})
    yield box
    first_baseline = top_y - (height - _LINE_HEIGHT * len(lines)) / 2 - 9
    anchor_x = left_x + GUTTER_WIDTH + align * (width - 2 * GUTTER_WIDTH)
    for index, line in enumerate(lines):
        text = CELL_STYLE.truncate_text(line, width - 2 * GUTTER_WIDTH)
        yield from draw_label(text, anchor_x, first_baseline - _LINE_HEIGHT * index, CELL_STYLE, align)


def _draw_arrow(start_x: float, start_y: float, x_offset: float, y_offset: float) -> Iterator[Shape]:
    """Yield an arrow from (`start_x`, `start_y`) that points right by `x_offset`, or down by a negative `y_offset`."""
    end_x, end_y = start_x + x_offset, start_y + y_offset
    yield Line(start_x, start_y, end_x, end_y, strokeColor=TEXT_COLOUR, strokeWidth=0.7)
    base_x, base_y = (end_x - _ARROW_LENGTH, end_y) if x_offset else (end_x, end_y + _ARROW_LENGTH)
    half_width, half_height = (0, 2.5) if x_offset else (2.5, 0)
    points = [end_x, end_y, base_x - half_width, base_y - half_height, base_x + half_width, base_y + half_height]
    yield Polygon(points, fillColor=TEXT_COLOUR, strokeColor=None)


def draw_forest_plot(table: Table) -> Drawing:
    """Return `table`, one column of which has interval plots, as a drawing with one line per row."""
    scale = CONTENT_WIDTH / sum(column.width for column in table.columns)
    shapes: list[Shape | Group] = []
    top_y = 0.0
    for row in (None, *table.rows):
        left_x, row_height = 0.0, 14.0
        for index, column in enumerate(table.columns if row is None else table.columns[: len(row.cells)]):
            width = column.width * scale - GUTTER_WIDTH
            if row and (strip := row.cells[index].strip):
                drawing = draw_strip(strip, width)
                group = Group(*drawing.contents)
                group.translate(left_x, top_y - 1.5 - drawing.height)
                shapes.append(group)
                row_height = drawing.height + 3
            elif row or not any(len(other.cells) > index and other.cells[index].strip for other in table.rows):
                style = COLUMN_TITLE_STYLE if row is None else CELL_STYLE._replace(bold=row.cells[index].strong)
                text = style.truncate_text(column.title if row is None else row.cells[index].text, width)
                align = ALIGN_RIGHT if column.numeric else ALIGN_LEFT
                shapes += draw_label(text, left_x + align * width, top_y - 10, style, align) if text else ()
            left_x += column.width * scale
        top_y -= row_height
    return make_drawing(CONTENT_WIDTH, int(-top_y) + 2, (2, 1 - top_y), shapes)
