"""The Bland–Altman summary and the plots of a continuous endpoint. Every point is a group of patients."""

from collections.abc import Iterator, Sequence

from audits.core.report.axes import build_axis
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Block, Cell, Chart, Column, Figure, Row, Series, Table
from audits.core.report.estimates import MODEL_LABELS, format_detail, format_estimate_inline, get_numeric_detail
from evaluations.core.results import Curve, Estimate

_LIMIT_KEYS = ("agreement_lower", "agreement_upper")
_DOTTED_STYLE = 2


def build_agreement_blocks(
    context: ReportContext, estimates: Sequence[Estimate], curves: Sequence[Curve]
) -> Iterator[Block]:
    if mean_errors := [estimate for estimate in estimates if _LIMIT_KEYS[0] in estimate.details]:
        rows = [
            Row(
                cells=[
                    Cell(text=MODEL_LABELS[estimate.where.model]),
                    Cell(text=format_estimate_inline(estimate, context.plan.alpha)),
                    Cell(text=" to ".join(format_detail(estimate, key) for key in _LIMIT_KEYS), strong=True),
                ]
            )
            for estimate in mean_errors
        ]
        titles = (f"Mean error ({context.confidence} CI)", "Limits of agreement")
        yield Table(
            title="Bland–Altman summary",
            columns=[Column(title="Model"), *(Column(title=title, numeric=True) for title in titles)],
            rows=rows,
            note="An error is the measurement minus the predicted value. The limits are the mean ± 1.96 SD, and "
            "contain 95% of the errors if those are normal.",
        )
    if charts := list(build_measurement_charts(context, curves)):
        note = "Each point is the mean of a quantile group of the score. No patient is plotted."
        yield Figure(title="Performance plots", charts=charts, note=note)


def _build_group_series(curve: Curve, label: str) -> Series:
    return Series(label=label, shape="points", x=curve.x, y=curve.y, lower=curve.lower, upper=curve.upper)


def build_measurement_charts(context: ReportContext, curves: Sequence[Curve]) -> Iterator[Chart]:
    for curve in curves:
        if curve.kind == "mean-groups":
            yield _build_mean_chart(context, curve)
        elif curve.kind == "error-groups":
            yield _build_error_chart(context, curve)


def _build_mean_chart(context: ReportContext, curve: Curve) -> Chart:
    outcome, limits = context.describe_outcome(curve.where), [*(curve.lower or ()), *(curve.upper or ())]
    series = [_build_group_series(curve, f"Group means, {context.confidence} CI")]
    if context.signature.predicts:
        title, x_axis = "Observed against predicted", build_axis([*curve.x, *limits], "Predicted value")
        y_axis, ends = x_axis.model_copy(update={"title": "Observed value"}), [x_axis.low, x_axis.high]
        series.append(Series(label="Ideal", shape="guide", style=_DOTTED_STYLE, x=ends, y=[*ends]))
    else:
        title, x_axis, y_axis = (
            "Measurement against score",
            build_axis(curve.x, "Score"),
            build_axis(limits, "Observed value"),
        )
    description = f"The mean of {outcome} in {len(curve.x)} quantile groups of the score."
    return Chart(title=title, description=description, x=x_axis, y=y_axis, series=series)


def _build_error_chart(context: ReportContext, curve: Curve) -> Chart:
    x_axis, levels = build_axis(curve.x, "Predicted value"), []
    if (mean_error := context.results.find_estimate("mean_error", curve.where)) and mean_error.estimate is not None:
        limits = (get_numeric_detail(mean_error, key) for key in _LIMIT_KEYS)
        levels = [
            ("Overall mean", 0, mean_error.estimate),
            *zip(("Overall limits", ""), (_DOTTED_STYLE,) * 2, limits, strict=True),
        ]
    guides = [
        Series(label=label, shape="guide", style=style, x=[x_axis.low, x_axis.high], y=[level, level])
        for label, style, level in levels
    ]
    y_values = [0, *(curve.lower or ()), *(curve.upper or ()), *(level for _, _, level in levels)]
    return Chart(
        title="Bland–Altman plot, by group",
        description=f"The mean error and limits of agreement in {len(curve.x)} quantile groups of the score.",
        x=x_axis,
        y=build_axis(y_values, "Observed − predicted"),
        series=[_build_group_series(curve, "Group means and limits"), *guides],
    )
