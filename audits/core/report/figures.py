"""Conversion of an evaluation's curves to charts."""

import math
from collections.abc import Iterator, Sequence

from audits.core import formatting
from audits.core.estimate_names import format_group_name
from audits.core.report.axes import build_axis, build_unit_axis
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Axis, Chart, Counts, Series
from audits.core.report.estimates import MODEL_LABELS, group_by_key
from evaluations.core.results import Curve
from registry.core.specs.duration import UNITS_PER_YEAR

_MIN_CENSORED_COUNT = 20
_DOTTED_STYLE = 2
_MAX_CURVES_PER_CHART = 6
"""The number of distinct dash patterns."""
_MAX_CONFIDENCE_BANDS = 3
"""More confidence bands than this would overlap and be unreadable."""
_MODEL_STYLES = {model: style for style, model in enumerate(MODEL_LABELS)}


def _select_curves(curves: Sequence[Curve], *kinds: str) -> list[Curve]:
    return [
        curve
        for curve in curves
        if curve.kind in kinds and not curve.where.class_ and any(y_value is not None for y_value in curve.y)
    ]


def _build_diagonal(label: str, end: float = 1) -> Series:
    return Series(label=label, shape="guide", style=_DOTTED_STYLE, x=[0, end], y=[0, end])


def _build_model_series(curve: Curve) -> Series:
    return Series(label=MODEL_LABELS[curve.where.model], style=_MODEL_STYLES[curve.where.model], x=curve.x, y=curve.y)


def build_time_charts(context: ReportContext, curves: Sequence[Curve]) -> Iterator[Chart]:
    """Yield survival or cumulative incidence charts of `curves`.

    Curves over both arms share a chart, up to `_MAX_CURVES_PER_CHART`. Curves by arm get one chart per group.
    """
    time_curves = _select_curves(curves, "survival", "incidence")
    if pooled_curves := [curve for curve in time_curves if not curve.where.arm]:
        by_group = [curve for curve in pooled_curves if curve.where.group] or pooled_curves
        for start_index in range(0, len(by_group), _MAX_CURVES_PER_CHART):
            chart_curves = by_group[start_index : start_index + _MAX_CURVES_PER_CHART]
            yield _build_time_chart(
                context, "", chart_curves, [curve.where.group or "All patients" for curve in chart_curves], by_group
            )
    by_arm = [curve for curve in time_curves if curve.where.arm]
    for group, arm_curves in group_by_key(by_arm, lambda curve: curve.where.group).items():
        title = f", {format_group_name(group)}" if group else ", by arm"
        yield _build_time_chart(context, title, arm_curves, [curve.where.arm or "" for curve in arm_curves], by_arm)


def _build_time_chart(
    context: ReportContext, title: str, curves: Sequence[Curve], labels: Sequence[str], axis_curves: Sequence[Curve]
) -> Chart:
    endpoint = curves[0].where.endpoint or context.plan.endpoints[0]
    if curves[0].kind == "survival":
        method, y_axis = "Kaplan–Meier", build_unit_axis("Event-free survival")
    else:
        y_values = (value for curve in axis_curves for value in (*curve.y, *(curve.upper or ())))
        method, y_axis = "Aalen–Johansen", build_axis([0, 0.01, *y_values], "Cumulative incidence")
    unit = next(unit for unit in UNITS_PER_YEAR if unit.removesuffix("s") in context.plan.horizons[0].lower())
    times = [float(f"{years * UNITS_PER_YEAR[unit]:.4g}") for years in max((curve.x for curve in axis_curves), key=len)]
    stride = _choose_tick_stride(times)
    x_axis = Axis(title=unit.capitalize(), low=0, high=times[-1], ticks=times[::stride])
    styled_curves = list(enumerate(zip(labels, curves, strict=True)))
    has_bands = len(curves) <= _MAX_CONFIDENCE_BANDS and any(curve.lower for curve in curves)
    band_suffix = f", with {context.confidence} CI" * has_bands
    return Chart(
        title=f"{method} curves of {formatting.truncate_middle(endpoint, 60)}{title}{band_suffix}",
        description=(
            f"{method} curves of {endpoint}{title} over {x_axis.high:g} {unit}, for {formatting.format_list(labels)}."
        ),
        x=x_axis,
        y=y_axis,
        series=[
            Series(
                label=label,
                shape="steps",
                style=style,
                x=times[: len(curve.x)],
                y=curve.y,
                lower=curve.lower if has_bands else None,
                upper=curve.upper if has_bands else None,
            )
            for style, (label, curve) in styled_curves
        ],
        at_risk=[
            Counts(label=label, style=style, values=_format_at_risk_counts(curve, len(times), stride))
            for style, (label, curve) in styled_curves
        ],
    )


def _choose_tick_stride(times: Sequence[float]) -> int:
    """Return the number of grid steps between ticks, preferring even spacing and short labels.

    Ticks must lie on the grid `times`, because the numbers at risk are known only there.
    """
    step_count = len(times) - 1
    strides = range(math.ceil(step_count / 7), max(step_count // 3, 1) + 1)

    def score_stride(stride: int) -> tuple[bool, int, bool]:
        return step_count % stride > 0, len(f"{times[stride]:g}"), 2 * times[stride] % 1 > 0

    return min(strides, key=score_stride)


def _format_at_risk_counts(curve: Curve, point_count: int, stride: int) -> list[str]:
    counts = dict(enumerate(curve.counts or ()))
    return [formatting.format_integer(counts.get(index)) for index in range(0, point_count, stride)]


def build_roc_charts(context: ReportContext, curves: Sequence[Curve]) -> Iterator[Chart]:
    if roc_curves := _select_curves(curves, "roc"):
        curves_with_origin = [curve.model_copy(update={"x": [0, *curve.x], "y": [0, *curve.y]}) for curve in roc_curves]
        where = roc_curves[0].where
        horizon_suffix = f" at {horizon}" if (horizon := context.get_horizon(where)) else ""
        yield Chart(
            # With several cohorts the tabulated AUC is stratified by cohort, so it differs from this curve's area.
            title=f"ROC curve{horizon_suffix}" + ", cohorts combined" * (len(context.cohorts) > 1),
            description=f"ROC curve for {context.describe_outcome(where)}. The tables give the AUC.",
            x=build_unit_axis("1 − specificity"),
            y=build_unit_axis("Sensitivity"),
            series=[*map(_build_model_series, curves_with_origin), _build_diagonal("Chance")],
        )


def _build_histogram_series(curve: Curve, label: str, style: int) -> Series:
    """Return the outline of a histogram whose bin centres are `curve.x`. A suppressed bin leaves a gap.

    `label` is the legend text of the series, and `style` the index of its line style.
    """
    half_width = (curve.x[1] - curve.x[0]) / 2 if len(curve.x) > 1 else 0.5
    bin_edges = [edge for centre in curve.x for edge in (centre - half_width, centre + half_width)]
    step_heights = [proportion for proportion in curve.y for _ in range(2)]
    return Series(label=label, style=style, x=[bin_edges[0], *bin_edges, bin_edges[-1]], y=[0, *step_heights, 0])


def _build_histogram_chart(title: str, x_title: str, y_title: str, series: list[Series], description: str) -> Chart:
    x_axis = build_axis((value for histogram in series for value in histogram.x), x_title, intervals=7)
    y_axis = build_axis((value for histogram in series for value in histogram.y), y_title)
    return Chart(title=title, description=description, x=x_axis, y=y_axis, series=series)


def build_score_charts(context: ReportContext, curves: Sequence[Curve]) -> Iterator[Chart]:
    # A histogram of very few censored patients has tall bars, which would compress the other histograms.
    class_curves = [
        curve
        for curve in _select_curves(curves, "scores")
        if curve.label != "censored" or curve.n >= _MIN_CENSORED_COUNT
    ]
    if class_curves and not context.signature.is_declared:
        series = [
            _build_histogram_series(curve, f"{curve.label.capitalize()} ({curve.n:,})", style)
            for style, curve in enumerate(class_curves)
        ]
        description = f"Histograms of the score, by {context.describe_outcome(class_curves[0].where)}."
        yield _build_histogram_chart(
            "Score distribution, by outcome", "Score", "Proportion of patients", series, description
        )


def build_random_signature_charts(context: ReportContext, curves: Sequence[Curve]) -> Iterator[Chart]:
    for curve in _select_curves(curves, "random-signatures"):
        series = [_build_histogram_series(curve, "Random feature sets", 0)]
        estimate = context.results.find_estimate("random_signatures", curve.where)
        if estimate and estimate.estimate is not None:
            max_proportion = max(proportion or 0 for proportion in curve.y)
            series.append(
                Series(label="The signature's features", style=1, x=[estimate.estimate] * 2, y=[0, max_proportion])
            )
        description = "Histogram of the test statistic of random feature sets, with the signature's statistic marked."
        yield _build_histogram_chart(
            "Comparison with random signatures",
            "Association with the outcome (χ²)",
            "Proportion of random sets",
            series,
            description,
        )


def build_calibration_charts(context: ReportContext, curves: Sequence[Curve]) -> Iterator[Chart]:
    calibration_curves = _select_curves(curves, "calibration", "calibration-groups")
    for where, chart_curves in group_by_key(calibration_curves, lambda curve: curve.where).items():
        max_value = max(value or 0 for curve in chart_curves for value in (*curve.x, *curve.y, *(curve.upper or ())))
        x_axis = build_axis([0, min(max(max_value, 0.01), 1)], "Predicted risk")
        series = [
            Series(
                label="Smoothed" if curve.kind == "calibration" else f"Groups, {context.confidence} CI",
                shape="line" if curve.kind == "calibration" else "points",
                style=0 if curve.kind == "calibration" else 1,
                x=curve.x,
                y=curve.y,
                lower=curve.lower,
                upper=curve.upper,
            )
            for curve in chart_curves
        ]
        title = f"Calibration: {MODEL_LABELS[where.model].lower()}" + (f", {where.arm} arm" if where.arm else "")
        yield Chart(
            title=title,
            description=f"{title}. Observed against predicted risk of {context.describe_outcome(where)}.",
            x=x_axis,
            y=x_axis.model_copy(update={"title": "Observed risk"}),
            series=[*series, _build_diagonal("Ideal", x_axis.high)],
        )


def build_decision_charts(context: ReportContext, curves: Sequence[Curve]) -> Iterator[Chart]:
    strategies = _select_curves(curves, "decision")
    if not strategies:
        return
    x_axis = build_axis([0, *(threshold for curve in strategies for threshold in curve.x)], "Risk threshold")
    max_benefit = max(0.01, *(benefit or 0 for curve in strategies for benefit in curve.y))
    y_axis = build_axis([0, max_benefit], "Net benefit")
    y_axis = y_axis.model_copy(update={"low": -y_axis.high / 8})
    series = [
        Series(label="Treat all", shape="guide", style=_DOTTED_STYLE, x=curve.x, y=curve.y)
        if curve.label
        else _build_model_series(curve)
        for curve in strategies
    ]
    yield Chart(
        title="Decision curve",
        description=(
            f"Net benefit for {context.describe_outcome(strategies[0].where)}, compared with treating all or none."
        ),
        x=x_axis,
        y=y_axis,
        series=[*series, Series(label="Treat none", shape="guide", x=[x_axis.low, x_axis.high], y=[0, 0])],
    )
