"""Page-break rules on top of Platypus: which table rows stay together, and how headings stay with their content."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from reportlab.platypus import Flowable, FrameBreak, KeepTogether, Table
from reportlab.platypus.doctemplate import NullActionFlowable

from audits.core.report.render.fonts import get_main_font_name
from audits.core.report.render.styles import CAPTION_STYLE, CONTENT_WIDTH
from audits.core.report.render.text import build_text

# Platypus raises LayoutError for content that fits no page, so these two limits total less than a page's body.
MAX_UNSPLIT_HEIGHT = 480
_MAX_REPEATED_HEADER_HEIGHT = 130
_MIN_ROW_FRAGMENT_HEIGHT = 60

StyleCommand = tuple[Any, ...]


def measure_height(flowables: Iterable[Flowable]) -> float:
    """Return the total height of `flowables`. As in a frame, adjacent spaces overlap."""
    height = previous_space = 0.0
    for flowable in flowables:
        height += max(flowable.getSpaceBefore() - previous_space, 0) + flowable.wrap(CONTENT_WIDTH, math.inf)[1]
        previous_space = flowable.getSpaceAfter()
        height += previous_space
    return height


def keep_with_next(flowables: Sequence[Flowable]) -> Sequence[Flowable]:
    """Mark `flowables` to stay on the page where the following flowable starts, and return them."""
    for flowable in flowables:
        flowable.keepWithNext = True
    return flowables


class KeepWithStartOfNext(KeepTogether):
    """A `keepWithNext` group whose last flowable only has to start on the same page.

    `KeepTogether` would move a long table to a new page, leaving most of the previous page blank.
    """

    _content: list[Flowable]
    _frame: Any

    def split(self, available_width: float, available_height: float) -> list[Flowable]:
        *leading_flowables, last_flowable = self._content
        # At the end of a document, Platypus would otherwise group the last flowable again in an infinite loop.
        last_flowable.keepWithNext = False
        remaining_height = available_height - measure_height(leading_flowables) - last_flowable.getSpaceBefore()
        can_start_here = (
            self._frame._atTop
            or last_flowable.wrap(available_width, remaining_height)[1] <= remaining_height
            or (remaining_height > 0 and last_flowable.splitOn(self.canv, available_width, remaining_height))
        )
        return [NullActionFlowable() if can_start_here else FrameBreak(), *self._content]


class GridRow(NamedTuple):
    cells: Sequence[Sequence[Flowable]]
    keep_with_next: bool = False
    top_padding: float = 0
    bottom_padding: float = 0

    def measure_height(self) -> float:
        return self.top_padding + max(map(measure_height, self.cells)) + self.bottom_padding


class _Grid(Table):
    """A table that splits within a row only if the row is very tall, and repeats its title after a page break."""

    title = ""
    _argH: list[float]  # noqa: N815
    """The row heights, set by `Table`."""

    def split(self, available_width: float, available_height: float) -> list[Flowable]:
        header_height, first_row_height = sum(self._argH[: self.repeatRows]), self._argH[self.repeatRows]
        self.splitInRow = (
            first_row_height > MAX_UNSPLIT_HEIGHT and available_height - header_height > _MIN_ROW_FRAGMENT_HEIGHT
        )
        fragments = super().split(available_width, available_height)
        if len(fragments) < 2:
            return fragments
        first_part, remainder = fragments
        assert isinstance(remainder, _Grid)
        remainder.title = self.title
        caption = f"{CAPTION_STYLE.truncate_text(self.title, CONTENT_WIDTH - 60)}, continued" if self.title else ""
        return [first_part, FrameBreak(), *build_text(caption, CAPTION_STYLE), remainder]


def build_grid(
    rows: Sequence[GridRow],
    column_widths: Sequence[float],
    commands: Iterable[StyleCommand] = (),
    *,
    has_header: bool = False,
    title: str = "",
    space_after: float = 0,
) -> Table:
    """Return a table of `rows` with the additional `TableStyle` `commands`.

    `column_widths` and `space_after` are in points. After a page break, `title` is repeated and so, if `has_header` is
    true, is the first row.
    """
    row_heights = [row.measure_height() for row in rows]
    repeats_header = has_header and len(rows) > 1 and row_heights[0] <= _MAX_REPEATED_HEADER_HEIGHT
    style: list[StyleCommand] = [
        # The default font is Helvetica, which reportlab does not embed.
        ("FONTNAME", (0, 0), (-1, -1), get_main_font_name()),
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ("LEFTPADDING", (0, 0), (-1, -1), 0),
        *(("TOPPADDING", (0, index), (-1, index), row.top_padding) for index, row in enumerate(rows)),
        *(("BOTTOMPADDING", (0, index), (-1, index), row.bottom_padding) for index, row in enumerate(rows)),
        *(
            ("NOSPLIT", (0, first_row), (0, last_row))
            for first_row, last_row in _iter_unsplit_ranges(rows, row_heights)
        ),
        *commands,
    ]
    grid = _Grid(
        [[tuple(cell) for cell in row.cells] for row in rows],
        list(column_widths),
        row_heights,
        style,
        repeatRows=int(repeats_header),
        hAlign="LEFT",
        spaceAfter=space_after,
    )
    grid.title = title
    return grid


def _iter_unsplit_ranges(rows: Sequence[GridRow], row_heights: Sequence[float]) -> Iterator[tuple[int, int]]:
    """Yield the first and last index of each run of `rows` that must stay on one page.

    A run ends before the sum of its `row_heights` would exceed `MAX_UNSPLIT_HEIGHT`.
    """
    first_index = 0
    for index, row in enumerate(rows):
        is_last_row = index == len(rows) - 1
        if is_last_row or not row.keep_with_next or sum(row_heights[first_index : index + 2]) > MAX_UNSPLIT_HEIGHT:
            if index > first_index:
                yield first_index, index
            first_index = index + 1
