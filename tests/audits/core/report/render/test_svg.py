from xml.etree.ElementTree import fromstring

import pytest

from audits.core.report.axes import build_axis, build_unit_axis
from audits.core.report.document_model import Chart, IntervalPlot, Series
from audits.core.report.render.charts import draw_chart, draw_strip
from audits.core.report.render.svg import render_svg

MARKUP = '<script>"&'


def render_chart(*series):
    chart = Chart(title=MARKUP, description=MARKUP, x=build_unit_axis("x"), y=build_unit_axis("y"), series=list(series))
    return fromstring(render_svg(draw_chart(chart), chart.description))


def find_curves(svg):
    return [line for line in svg.iter("polyline") if line.get("stroke-width") == "1.25"]


def test_markup_is_escaped():
    svg = render_chart(Series(label=MARKUP, x=[0, 1], y=[0, 1]))

    assert svg.get("aria-label") == MARKUP
    assert [text.text for text in svg.iter("text")].count(MARKUP) == 2
    assert {element.tag for element in svg.iter()} == {"svg", "g", "text", "path", "polyline"}


def test_svg_has_no_style_attribute_or_id():
    svg = render_chart(Series(x=[0, 1], y=[0, 1], lower=[0, 0.8], upper=[0.2, 1]))
    (confidence_band,) = svg.iter("polygon")

    assert not {"style", "id"} & {name for element in svg.iter() for name in element.attrib}
    assert (confidence_band.get("fill-opacity"), confidence_band.get("stroke")) == ("0.12", "none")


def test_svg_without_description_is_hidden_from_screen_readers():
    svg = fromstring(render_svg(draw_strip(IntervalPlot(axis=build_unit_axis(""), estimate=0.5), 150), ""))

    assert (svg.get("aria-hidden"), svg.get("role")) == ("true", None)
    assert render_chart().get("role") == "img"


def test_log_axis_places_geometric_mean_at_centre():
    strip = IntervalPlot(axis=build_axis([0.1, 10], log=True), estimate=1, lower=0.1, upper=10)
    svg = fromstring(render_svg(draw_strip(strip, 120), ""))
    (marker,) = svg.iter("circle")

    assert float(marker.get("cx")) == 50


def test_curves_have_distinct_dash_patterns():
    svg = render_chart(*(Series(style=style, x=[0, 1], y=[0, 1]) for style in range(6)))

    assert len({line.get("stroke-dasharray") for line in find_curves(svg)}) == 6


def test_suppressed_point_splits_line():
    assert len(find_curves(render_chart(Series(x=[0, 0.2, 0.5, 0.8, 1], y=[1, 0.9, None, 0.5, 0.4])))) == 2


def test_line_below_axis_is_clipped():
    (line,) = find_curves(render_chart(Series(x=[0, 0.2, 0.4, 0.6, 1], y=[1, 0.5, -1, -2, -3])))

    assert len(line.get("points").split(",")) == 3


@pytest.mark.parametrize(("required_side", "is_shaded"), [("above", True), ("below", False)])
def test_shading_is_on_required_side(required_side, is_shaded):
    strip = IntervalPlot(
        axis=build_axis([0.5, 4], log=True), estimate=2, lower=1.5, upper=3, reference=1, wanted=required_side
    )
    svg = fromstring(render_svg(draw_strip(strip, 150), ""))
    (shaded_region,), (marker,) = svg.iter("rect"), svg.iter("circle")
    left_x = float(shaded_region.get("x"))

    assert (left_x < float(marker.get("cx")) < left_x + float(shaded_region.get("width"))) == is_shaded
