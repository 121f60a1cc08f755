"""Conversion of the document model's sections and blocks to Platypus flowables."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from reportlab.graphics.shapes import Drawing
from reportlab.lib.colors import Color
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, HRFlowable, Spacer

from audits.core.report import document_model
from audits.core.report.render.charts import CHART_WIDTH, PLOT_HEIGHT, draw_chart
from audits.core.report.render.page_breaks import MAX_UNSPLIT_HEIGHT, GridRow, build_grid, keep_with_next
from audits.core.report.render.styles import (
    ACCENT_COLOUR,
    BACKGROUND_COLOUR,
    BODY_STYLE,
    CAPTION_STYLE,
    CELL_STYLE,
    COLUMN_TITLE_STYLE,
    CONTENT_WIDTH,
    GREY_COLOUR,
    GUTTER_WIDTH,
    SMALL_STYLE,
    TEXT_COLOUR,
    TONE_COLOURS,
    TextStyle,
)
from audits.core.report.render.tables import build_table
from audits.core.report.render.text import BadgeFlowable, build_text

_SECTION_TITLE_STYLE = TextStyle(15, bold=True)
_HEADING_STYLE = TextStyle(11.3, bold=True, colour=ACCENT_COLOUR)
_FACT_LABEL_STYLE = CELL_STYLE._replace(colour=GREY_COLOUR)
_TILE_PADDING = 9


class _Bookmark(Flowable):
    """An entry in the PDF's outline that points to this flowable's position."""

    def __init__(self, key: str, title: str) -> None:
        super().__init__()
        self.key, self.title = key, title

    def draw(self) -> None:
        self.canv.bookmarkHorizontal(self.key, 0, 0)
        self.canv.addOutlineEntry(self.title, self.key)


def _add_spacing(flowables: Sequence[Flowable], space_before: float = 0, space_after: float = 0) -> Sequence[Flowable]:
    """Set `space_before` and `space_after` around `flowables`, and return them.

    Unlike a `Spacer`, this space is omitted at a page break.
    """
    if flowables:
        flowables[0].spaceBefore, flowables[-1].spaceAfter = space_before, space_after
    return flowables


def build_title(report: document_model.Report) -> list[Flowable]:
    title_style = TextStyle(20 if len(report.title) < 110 else 15, bold=True)
    byline = build_text(report.byline, BODY_STYLE._replace(colour=GREY_COLOUR))
    return [*build_text(report.title, title_style), Spacer(0, 3), *byline, Spacer(0, 9)]


def build_section(section: document_model.Section) -> list[Flowable]:
    title = [_Bookmark(section.key, section.title), *build_text(section.title, _SECTION_TITLE_STYLE)]
    rule = HRFlowable(CONTENT_WIDTH, 1, "butt", ACCENT_COLOUR, spaceBefore=3, spaceAfter=8)
    flowables = [*keep_with_next([*_add_spacing(title, space_before=20), rule])]
    for block in section.blocks:
        flowables += build_block(block)
    flowables[-1].keepWithNext = False
    return flowables


def build_block(block: document_model.Block, plot_height: float = PLOT_HEIGHT) -> Sequence[Flowable]:
    """Return the flowables of `block`. `plot_height` applies to a figure's charts."""
    match block:
        case document_model.Heading():
            return keep_with_next(_add_spacing(build_text(block.text, _HEADING_STYLE), space_before=12, space_after=5))
        case document_model.Paragraph() if block.small:
            return _add_spacing(build_text(block.text, SMALL_STYLE), space_after=8)
        case document_model.Paragraph():
            # A paragraph usually introduces the next block.
            return keep_with_next(_add_spacing(build_text(block.text, BODY_STYLE), space_after=8))
        case document_model.Listing():
            return [_build_listing(block.text)]
        case document_model.Facts():
            rows = list(_iter_fact_rows(block.facts, 112, CONTENT_WIDTH))
            return [build_grid(rows, [112, CONTENT_WIDTH - 112], space_after=8)] if rows else []
        case document_model.Tiles():
            return [_build_tiles(block.tiles)]
        case document_model.Entry():
            return [_build_entry(block)]
        case document_model.Table():
            return [*keep_with_next(build_text(block.title, CAPTION_STYLE)), build_table(block)]
        case document_model.Figure():
            return [*keep_with_next(build_text(block.title, CAPTION_STYLE)), *_build_figure(block, plot_height)]


def _build_listing(text: str) -> Flowable:
    rows = [GridRow([[]], keep_with_next=True, top_padding=5)]
    for line in text.splitlines():
        content = line.lstrip(" ")
        indent = GUTTER_WIDTH + min(4 * (len(line) - len(content)), CONTENT_WIDTH / 2)
        rows.append(GridRow([build_text(content or " ", CELL_STYLE, CONTENT_WIDTH - GUTTER_WIDTH, indent=indent)]))
    rows[-1] = rows[-1]._replace(bottom_padding=6)
    return build_grid(rows, [CONTENT_WIDTH], [("BACKGROUND", (0, 0), (-1, -1), BACKGROUND_COLOUR)], space_after=10)


def _iter_fact_rows(facts: Iterable[document_model.Fact], label_width: float, width: float) -> Iterator[GridRow]:
    for fact in facts:
        label = build_text(fact.label, _FACT_LABEL_STYLE, label_width - GUTTER_WIDTH)
        yield GridRow([label, build_text(fact.text, CELL_STYLE, width - label_width)], True, bottom_padding=2.5)


def _build_entry(entry: document_model.Entry) -> Flowable:
    badge_width, label_width = 66 if entry.badge else 0, 76
    width = CONTENT_WIDTH - badge_width
    badge = [BadgeFlowable(entry.badge, badge_width - 4)] if entry.badge else []
    text = [*build_text(entry.title, CAPTION_STYLE, width), *build_text(entry.text, TextStyle(9.1), width)]
    rows = [
        GridRow([badge, text, []], keep_with_next=True, bottom_padding=3),
        *(row._replace(cells=[[], *row.cells]) for row in _iter_fact_rows(entry.facts, label_width, width)),
    ]
    return build_grid(rows, [badge_width, label_width, width - label_width], space_after=4)


def _build_tiles(tiles: Sequence[document_model.Tile]) -> Flowable:
    column_width = (CONTENT_WIDTH + GUTTER_WIDTH) / len(tiles)
    tile_width = column_width - GUTTER_WIDTH
    build_tile_text = partial(build_text, width=tile_width - _TILE_PADDING, indent=_TILE_PADDING)
    cells, backgrounds = [], []
    for index, tile in enumerate(tiles):
        colour, background = (TEXT_COLOUR, BACKGROUND_COLOUR) if tile.tone == "muted" else TONE_COLOURS[tile.tone]
        cells.append(
            [
                *build_tile_text(tile.label, COLUMN_TITLE_STYLE),
                *build_tile_text(tile.value, TextStyle(15, bold=True, colour=colour)),
                *build_tile_text(tile.note, TextStyle(8)),
            ]
        )
        backgrounds.append(("BACKGROUND", (index, 0), (index, 0), partial(_draw_tile, background, tile_width)))
    column_widths = [*[column_width] * (len(tiles) - 1), tile_width]
    return build_grid([GridRow(cells, top_padding=7, bottom_padding=8)], column_widths, backgrounds, space_after=10)


def _draw_tile(
    colour: Color,
    width: float,
    _table: Flowable,
    canvas: Canvas,
    left_x: float,
    top_y: float,
    _width: float,
    y_offset: float,
) -> None:
    """Draw a tile's rounded background on `canvas`, `width` points wide and filled with `colour`.

    `Table` supplies the arguments from `_table` on. (`left_x`, `top_y`) is the top left corner, and `y_offset` is the
    negated height.
    """
    canvas.setFillColor(colour)
    canvas.roundRect(left_x, top_y + y_offset, width, -y_offset, 4, stroke=0, fill=1)


def _build_figure(figure: document_model.Figure, plot_height: float) -> list[Flowable]:
    width = CHART_WIDTH if len(figure.charts) > 1 else CONTENT_WIDTH * 0.7
    cells: list[list[Drawing]] = [[draw_chart(chart, width, plot_height)] for chart in figure.charts]
    for (drawing,) in cells:
        drawing.renderScale = min(1, (MAX_UNSPLIT_HEIGHT - 10) / drawing.height)
    cells += [[]] * (len(cells) % 2)
    rows = [
        GridRow(cells[index : index + 2], keep_with_next=index + 2 == len(cells), top_padding=4, bottom_padding=4)
        for index in range(0, len(cells), 2)
    ]
    rows.append(GridRow([build_text(figure.note, SMALL_STYLE), []]))
    return [build_grid(rows, [CONTENT_WIDTH - CHART_WIDTH, CHART_WIDTH], title=figure.title, space_after=10)]
