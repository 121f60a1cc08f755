"""Template tags and filters that render a report's charts and released values."""

from functools import lru_cache

from django import template
from django.utils.safestring import SafeString

from audits.core.claims.comparison import Values
from audits.core.formatting import format_rounded
from audits.core.report.document_model import Cell, Chart, Column, IntervalPlot

register = template.Library()

_STRIP_WIDTH = 150


@register.simple_tag
def render_chart_svg(chart: Chart) -> SafeString:
    return SafeString(_render_chart(chart.model_dump_json()))


@register.simple_tag
def render_strip_svg(strip: IntervalPlot) -> SafeString:
    return SafeString(_render_strip(strip.model_dump_json()))


# A reviewer's page renders its report on every request. reportlab is imported on first use, because that is slow.
@lru_cache(maxsize=256)
def _render_chart(chart_json: str) -> str:
    from audits.core.report.render import charts, svg

    chart = Chart.model_validate_json(chart_json)
    return svg.render_svg(charts.draw_chart(chart), chart.description)


@lru_cache(maxsize=2048)
def _render_strip(strip_json: str) -> str:
    from audits.core.report.render import charts, svg

    return svg.render_svg(charts.draw_strip(IntervalPlot.model_validate_json(strip_json), _STRIP_WIDTH), "")


@register.filter
def format_released(record: Values, field: str) -> str:
    """Return `field` of `record` with its released decimal places, or with 4 if it is exact."""
    value = getattr(record, field)
    return "" if value is None else format_rounded(value, record.decimals.get(field), default_decimals=4)


@register.filter
def zip_columns(cells: list[Cell], columns: list[Column]) -> list[tuple[Cell, Column]]:
    return list(zip(cells, columns, strict=True))
