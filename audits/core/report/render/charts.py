"""Charts and forest-plot rows as `reportlab.graphics` drawings, for both the PDF and SVG. y increases upwards."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise
from typing import Any

from reportlab.graphics.charts.axes import XValueAxis, YValueAxis
from reportlab.graphics.charts.utils import nextRoundNumber
from reportlab.graphics.shapes import Circle, Drawing, Group, Polygon, PolyLine, Rect, Shape, String
from reportlab.lib.colors import Color, HexColor

from audits.core.formatting import format_exact
from audits.core.report.document_model import Axis, Chart, IntervalPlot, Series
from audits.core.report.render.fonts import get_main_font_name, make_printable, split_font_runs
from audits.core.report.render.styles import (
    ACCENT_COLOUR,
    ALIGN_CENTRE,
    ALIGN_LEFT,
    ALIGN_RIGHT,
    BORDER_COLOUR,
    GREY_COLOUR,
    TEXT_COLOUR,
    TONE_COLOURS,
    TextStyle,
)

CHART_WIDTH = 244.0
PLOT_HEIGHT = 138.0
_PLOT_LEFT = 36
_TICK_STYLE, _LABEL_STYLE, _TITLE_STYLE = TextStyle(7.5, colour=GREY_COLOUR), TextStyle(8), TextStyle(8.6, bold=True)
_GRID_COLOUR = HexColor("#e8ebef")
_LINE_HEIGHT = 10.5

# The Okabe–Ito palette without yellow. Dash patterns and markers also distinguish the series in greyscale.
_COLOURS = tuple(map(HexColor, ("#0072b2", "#d55e00", "#17242b", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")))
_DASH_PATTERNS = ((), (4.5, 2), (1.2, 1.8), (6, 1.8, 1.2, 1.8), (8, 3), (2.5, 2.5))
_MARKER_VERTEX_COUNTS = (12, 4, 3, 5)

Point = tuple[float, float]


def compute_tick_step(span: float, interval_count: int) -> float:
    """Return the smallest step of 1, 2 or 5 times a power of ten that covers `span` in `interval_count` steps."""
    # The tolerance stops floating-point error from selecting the next larger step.
    return nextRoundNumber(span / interval_count * (1 - 1e-9))


class _Scale:
    """A reportlab axis widget that spans `length` points from the origin, with the limits and ticks of `axis`.

    A log axis is a linear axis of logarithms, because reportlab's log axes have ticks only at powers of the base.
    """

    def __init__(self, widget: Any, axis: Axis, length: float) -> None:
        """Configure `widget` to draw `axis` over `length` points.

        `widget` is an `XValueAxis` or a `YValueAxis`, whose type stubs omit most attributes.
        """
        self.widget, self.axis, self.length = widget, axis, length
        self._transform = math.log if axis.log else float
        widget.setPosition(0, 0, length)
        widget.valueMin, widget.valueMax = self._transform(axis.low), self._transform(axis.high)
        widget.valueSteps = [self._transform(tick) for tick in axis.ticks]
        # The widget's own labels are several times slower to draw than strings.
        widget.visibleLabels = False
        widget.strokeColor, widget.strokeWidth = GREY_COLOUR, 0.5
        widget.configure([[widget.valueMin, widget.valueMax]])

    def project_value(self, value: float) -> float:
        """Return the coordinate of `value`, clamped to the axis limits."""
        return self.widget.scale(self._transform(min(max(value, self.axis.low), self.axis.high)))


def _build_x_scale(axis: Axis, length: float) -> _Scale:
    scale = _Scale(XValueAxis(), axis, length)
    scale.widget.tickDown = 2.5
    return scale


def _build_y_scale(axis: Axis, length: float, grid_length: float) -> _Scale:
    scale = _Scale(YValueAxis(), axis, length)
    widget = scale.widget
    # The ticks extend across the plot as grid lines.
    widget.visibleAxis, widget.tickLeft, widget.tickRight, widget.strokeColor = False, 0, grid_length, _GRID_COLOUR
    return scale


def _draw_x_axis(scale: _Scale) -> Iterator[Shape]:
    yield scale.widget.draw()
    for tick in scale.axis.ticks:
        yield from draw_label(format_exact(tick), scale.project_value(tick), -10.5, _TICK_STYLE, ALIGN_CENTRE)


def _draw_y_axis(scale: _Scale) -> Iterator[Shape]:
    yield scale.widget.draw()
    for tick in scale.axis.ticks:
        yield from draw_label(format_exact(tick), -4, scale.project_value(tick) - 2.4, _TICK_STYLE, ALIGN_RIGHT)


def make_drawing(width: float, height: int, origin: Point, shapes: Iterable[Shape]) -> Drawing:
    """Return a drawing of `shapes`, `width` by `height` points. Their coordinates are relative to `origin`."""
    group = Group(*shapes)
    group.translate(*origin)
    # reportlab's SVG renderer truncates the size to integers. Its default font, Times, would not be embedded in a PDF.
    return Drawing(math.floor(width), height, group, initialFontName=get_main_font_name())


def _flatten_points(points: Iterable[Point]) -> list[float]:
    return [round(coordinate * 100) / 100 for coordinate in chain.from_iterable(points)]


def _draw_polyline(points: Iterable[Point], colour: Color, width: float, dashes: Sequence[float] = ()) -> PolyLine:
    return PolyLine(_flatten_points(points), strokeColor=colour, strokeWidth=width, strokeDashArray=dashes)


def _draw_polygon(points: Iterable[Point], colour: Color) -> Polygon:
    return Polygon(_flatten_points(points), fillColor=colour, strokeColor=None)


def draw_label(
    text: str, anchor_x: float, baseline_y: float, style: TextStyle, align: float = ALIGN_LEFT
) -> Iterator[String]:
    """Yield a `String` in `style` for each font that `text` needs, anchored at (`anchor_x`, `baseline_y`).

    `align` is the fraction of the text's width that is left of `anchor_x`. `String` does not parse markup.
    """
    anchor_x -= align * style.measure_width(text)
    for font_name, run in split_font_runs(text, style.bold):
        yield String(
            round(anchor_x, 2),
            round(baseline_y, 2),
            run,
            fontName=font_name,
            fontSize=style.size,
            fillColor=style.colour,
        )
        anchor_x += style.measure_width(run)


def _get_colour(style: int) -> Color:
    return _COLOURS[style % len(_COLOURS)]


def _draw_marker(centre_x: float, centre_y: float, style: int) -> Polygon:
    vertex_count = _MARKER_VERTEX_COUNTS[style % len(_MARKER_VERTEX_COUNTS)]
    radius = 1.9 + 3 / vertex_count
    angles = (2 * math.pi * vertex / vertex_count for vertex in range(vertex_count))
    vertices = ((centre_x + radius * math.sin(angle), centre_y + radius * math.cos(angle)) for angle in angles)
    return _draw_polygon(vertices, _get_colour(style))


def _draw_series_line(points: Sequence[Point], series: Series) -> PolyLine:
    colour, width = (GREY_COLOUR, 0.6) if series.shape == "guide" else (_get_colour(series.style), 1.25)
    return _draw_polyline(points, colour, width, _DASH_PATTERNS[series.style % len(_DASH_PATTERNS)])


def _iter_complete_runs(
    x_values: Sequence[float], *columns: Sequence[float | None]
) -> Iterator[list[tuple[float, ...]]]:
    """Yield each run of consecutive rows of `x_values` and `columns` that contains no None."""
    for has_missing, rows in groupby(zip(x_values, *columns, strict=True), lambda row: None in row):
        if not has_missing:
            yield list(rows)


def _clip_below(minimum: float, coordinates: Sequence[float | None]) -> list[float | None]:
    """Return `coordinates` with None for each point that is below `minimum` and has no neighbour at or above it.

    The line then stops at the chart's lower edge. Clamped points would appear to run along that edge.
    """
    is_inside = [value is not None and value >= minimum for value in coordinates]
    return [value if any(is_inside[max(index - 1, 0) : index + 2]) else None for index, value in enumerate(coordinates)]


class _Plot:
    """The plot area of `chart`, with the origin at its bottom left corner."""

    def __init__(self, chart: Chart, width: float, height: float) -> None:
        self.x, self.y = _build_x_scale(chart.x, width), _build_y_scale(chart.y, height, width)

    def _project_points(self, rows: Sequence[tuple[float, ...]], column: int, series: Series) -> list[Point]:
        points = [(self.x.project_value(row[0]), self.y.project_value(row[column])) for row in rows]
        if series.shape != "steps":
            return points
        return [
            points[0],
            *(vertex for (_, previous_y), end in pairwise(points) for vertex in ((end[0], previous_y), end)),
        ]

    def draw_intervals(self, series: Series) -> Iterator[Shape]:
        if series.lower is None or series.upper is None:
            return
        colour = _get_colour(series.style)
        for rows in _iter_complete_runs(series.x, series.lower, series.upper):
            lower_points, upper_points = self._project_points(rows, 1, series), self._project_points(rows, 2, series)
            if series.shape in ("points", "marked-line"):
                yield from (
                    _draw_polyline(endpoints, colour, 0.6) for endpoints in zip(lower_points, upper_points, strict=True)
                )
            else:
                yield _draw_polygon([*lower_points, *reversed(upper_points)], colour.clone(alpha=0.12))

    def draw_values(self, series: Series) -> Iterator[Shape]:
        for rows in _iter_complete_runs(series.x, _clip_below(self.y.axis.low, series.y)):
            points = self._project_points(rows, 1, series)
            if series.shape != "points":
                yield _draw_series_line(points, series)
            if series.shape in ("points", "marked-line"):
                yield from (_draw_marker(point_x, point_y, series.style) for point_x, point_y in points)

    def draw_axes(self) -> Iterator[Shape]:
        yield from (*_draw_y_axis(self.y), *_draw_x_axis(self.x))
        x_title, y_title = (_LABEL_STYLE.truncate_text(scale.axis.title, scale.length) for scale in (self.x, self.y))
        yield from draw_label(x_title, self.x.length / 2, -22, _LABEL_STYLE, ALIGN_CENTRE)
        rotated_title = Group(*draw_label(y_title, self.y.length / 2, 28, _LABEL_STYLE, ALIGN_CENTRE))
        rotated_title.rotate(90)
        yield rotated_title


def _draw_legend_symbol(series: Series, left_x: float, centre_y: float) -> Iterator[Shape]:
    if series.shape != "points":
        yield _draw_series_line([(left_x, centre_y), (left_x + 16, centre_y)], series)
    if series.shape in ("points", "marked-line"):
        yield _draw_marker(left_x + 8, centre_y, series.style)


def _draw_legend(chart: Chart, left_x: float, right_x: float, top_y: float) -> tuple[list[Shape], float]:
    """Return the shapes of the legend of `chart`, and the y coordinate of its bottom edge.

    Its entries are in rows from `left_x` to `right_x`, below `top_y`.
    """
    shapes: list[Shape] = []
    entry_x, bottom_y = math.inf, top_y
    for series in (series for series in chart.series if series.label):
        text = _LABEL_STYLE.truncate_text(series.label, right_x - left_x - 20)
        entry_width = 20 + _LABEL_STYLE.measure_width(text)
        if entry_x + entry_width > right_x:
            entry_x, bottom_y = left_x, bottom_y - _LINE_HEIGHT
        shapes += [
            *_draw_legend_symbol(series, entry_x, bottom_y + 5.5),
            *draw_label(text, entry_x + 20, bottom_y + 3, _LABEL_STYLE),
        ]
        entry_x += entry_width + 10
    return shapes, bottom_y


def _draw_at_risk_table(chart: Chart, scale: _Scale, top_y: float) -> tuple[list[Shape], float]:
    """Return the shapes of the numbers at risk of `chart`, drawn below `top_y`, and their lowest y coordinate.

    `scale` positions the columns. Each row is identified by its curve's dash pattern, so that labels of any length
    appear only in the legend.
    """
    row_y = top_y - 1
    shapes: list[Shape] = [*draw_label("Number at risk", -_PLOT_LEFT, row_y, _TICK_STYLE._replace(bold=True))]
    for counts in chart.at_risk:
        row_y -= 9.5
        shapes += _draw_legend_symbol(Series(style=counts.style, x=[], y=[]), -_PLOT_LEFT, row_y + 2.4)
        for tick, count in zip(chart.x.ticks, counts.values, strict=True):
            shapes += draw_label(count, scale.project_value(tick), row_y, TextStyle(_TICK_STYLE.size), ALIGN_CENTRE)
    return shapes, row_y - 5


def _wrap_title(title: str, width: float) -> list[str]:
    """Return the lines of `title`, wrapped at the largest character count at which each fits in `width` points."""
    title = make_printable(title, _TITLE_STYLE.bold)
    max_length = min(len(title), int(width / _TITLE_STYLE.size * 2.5))
    candidates = (textwrap.wrap(title, length) for length in range(max_length, 0, -1))
    return next((lines for lines in candidates if all(_TITLE_STYLE.measure_width(line) <= width for line in lines)), [])


def draw_chart(chart: Chart, width: float = CHART_WIDTH, plot_height: float = PLOT_HEIGHT) -> Drawing:
    plot = _Plot(chart, width - _PLOT_LEFT - 10, plot_height)
    title_lines = _wrap_title(chart.title, width - 1)
    top_y = plot_height + 7 + _LINE_HEIGHT * len(title_lines)
    shapes: list[Shape] = []
    for line_index, line in enumerate(title_lines):
        shapes += draw_label(line, -_PLOT_LEFT, top_y - _TITLE_STYLE.size - _LINE_HEIGHT * line_index, _TITLE_STYLE)
    shapes += plot.draw_axes()
    shapes += chain.from_iterable(map(plot.draw_intervals, chart.series))
    shapes += chain.from_iterable(map(plot.draw_values, chart.series))
    at_risk_table, bottom_y = _draw_at_risk_table(chart, plot.x, -27) if chart.at_risk else ([], -27)
    legend, bottom_y = _draw_legend(chart, -_PLOT_LEFT if chart.at_risk else 0, width - _PLOT_LEFT - 1, bottom_y)
    height = math.ceil(top_y - bottom_y)
    return make_drawing(width, height, (_PLOT_LEFT, height - top_y), [*shapes, *at_risk_table, *legend])


def draw_strip(strip: IntervalPlot, width: float) -> Drawing:
    """Return the drawing of `strip`, one row of a forest plot, `width` points wide."""
    is_criterion = bool(strip.wanted or strip.bounds)
    scale, height = _build_x_scale(strip.axis, width - 20), 14 if is_criterion else 11
    shapes: list[Shape] = []
    line_positions = [scale.project_value(value) for value in strip.bounds or (strip.reference,) if value is not None]
    if is_criterion and line_positions:
        left_x = 0 if strip.wanted == "below" else line_positions[0]
        right_x = scale.length if strip.wanted == "above" else line_positions[-1]
        shaded_region = Rect(left_x, 0, right_x - left_x, height)
        shaded_region.setProperties({"fillColor": TONE_COLOURS["good"][1], "strokeColor": None})
        shapes.append(shaded_region)
    line_colour = TEXT_COLOUR if is_criterion else GREY_COLOUR
    shapes += [_draw_polyline([(x, 0), (x, height)], line_colour, 0.7, (2, 1.5)) for x in line_positions]
    if strip.labelled:
        shapes += _draw_x_axis(scale)
    else:
        shapes.append(_draw_polyline([(0, height / 2), (scale.length, height / 2)], BORDER_COLOUR, 0.3))
    shapes += _draw_interval(strip, scale, height / 2)
    axis_height = 12 if strip.labelled else 0
    return make_drawing(width, height + axis_height, (10, axis_height), shapes)


def _draw_interval(strip: IntervalPlot, scale: _Scale, centre_y: float) -> Iterator[Shape]:
    if strip.estimate is None:
        return
    estimate_x = scale.project_value(strip.estimate)
    if strip.lower is not None and strip.upper is not None:
        left_x, right_x = scale.project_value(strip.lower), scale.project_value(strip.upper)
        if strip.pooled:
            yield _draw_polygon(
                [(left_x, centre_y), (estimate_x, centre_y - 4), (right_x, centre_y), (estimate_x, centre_y + 4)],
                TEXT_COLOUR,
            )
        else:
            yield _draw_polyline([(left_x, centre_y), (right_x, centre_y)], ACCENT_COLOUR, 1.4)
        if strip.lower < strip.axis.low:
            yield _draw_polygon(
                [(left_x - 4, centre_y), (left_x + 1, centre_y - 2.6), (left_x + 1, centre_y + 2.6)], ACCENT_COLOUR
            )
        if strip.upper > strip.axis.high:
            yield _draw_polygon(
                [(right_x + 4, centre_y), (right_x - 1, centre_y - 2.6), (right_x - 1, centre_y + 2.6)], ACCENT_COLOUR
            )
    if not strip.pooled and strip.axis.low <= strip.estimate <= strip.axis.high:
        yield Circle(round(estimate_x, 2), centre_y, 2.6, fillColor=ACCENT_COLOUR, strokeColor=None)
