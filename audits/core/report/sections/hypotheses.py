"""The hypotheses and their verdicts."""

import math
import sys
from collections.abc import Sequence
from functools import partial

from audits.core import formatting
from audits.core.report import estimates
from audits.core.report.axes import build_axis
from audits.core.report.context import PlanContext, ReportContext
from audits.core.report.document_model import Axis, Badge, Cell, Column, IntervalPlot, Paragraph, Row, Section, Table
from audits.core.report.sections.confirmation import build_confirmation_tables
from audits.core.supported_precision import extend_decimals
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate, Verdict
from registry.core.base.power_format import format_power
from registry.core.specs.plan import Hypothesis

_BADGES = {
    "met": Badge(text="met", tone="good"),
    "not-met": Badge(text="not met", tone="bad"),
    "not-estimable": Badge(text="not estimable", tone="warn"),
}
MULTIPLICITY_DESCRIPTIONS = {
    "holm": "by Holm's method",
    "bonferroni": "by Bonferroni's method",
    "fixed-sequence": "by testing in a fixed sequence",
    "co-primary": "by requiring all primary hypotheses to be met",
}
_P_AXIS = Axis(low=0.001, high=1, ticks=[0.001, 0.01, 0.1, 1], log=True)


def build_hypotheses_section(context: ReportContext) -> Section:
    plan = context.plan
    success_condition = "all are" if plan.multiplicity == "co-primary" else "at least one is"
    range_clause = " or between its two bounds" * any(hypothesis.between for hypothesis in plan.hypotheses)
    decision_rule = (
        f"A hypothesis is met if its whole {context.confidence} confidence interval lies beyond its bound"
        f"{range_clause}, or if "
        "its test is significant in the declared direction. Multiplicity is controlled "
        f"{MULTIPLICITY_DESCRIPTIONS[plan.multiplicity]}. Of the "
        f"primary hypotheses, the study succeeds if {success_condition} met. All other results are exploratory."
    )
    if any(verdict.decision_method for verdict in context.results.hypotheses):
        decision_rule += (
            " Where a row names a method, that interval or test decided the verdict, and it is the one shown. It can "
            "differ from the conventional interval in Results, which is less accurate in small samples."
        )
    blocks = [
        Paragraph(text=decision_rule),
        build_verdict_table(context, context.results.hypotheses, is_detailed=True),
        _build_power_table(context),
    ]
    blocks += build_confirmation_tables(context.results.confirmations)
    return Section(key="hypotheses", title="Hypotheses", blocks=list(blocks))


def format_claim(context: PlanContext, hypothesis: Hypothesis) -> str:
    where = hypothesis.where
    if METRICS[hypothesis.metric].at_horizon:
        where = where.replace_fields(horizon=context.get_horizon(where))
    name = estimates.format_estimate_name(context, hypothesis.metric, where)
    if hypothesis.above is not None:
        return f"{name}: above {formatting.format_exact(hypothesis.above)}"
    if hypothesis.below is not None:
        return f"{name}: below {formatting.format_exact(hypothesis.below)}"
    if hypothesis.between:
        return f"{name}: between {' and '.join(map(formatting.format_exact, hypothesis.between))}"
    return f"{name}: significant"


def build_verdict_table(context: ReportContext, verdicts: Sequence[Verdict], *, is_detailed: bool) -> Table:
    """Return a table of `verdicts`.

    With `is_detailed=True`, each row has its explanation and its anchor key. Otherwise, as on page one, rows have no
    keys, and only an estimated hypothesis that was not met is explained.
    """
    rows = []
    for verdict in verdicts:
        estimate = context.results.find_estimate(verdict.metric, verdict.where)
        has_failed = verdict.verdict != "met" and estimate is not None and estimate.estimate is not None
        notes = [
            _build_note(verdict, has_explanation=is_detailed or has_failed),
            estimates.format_complete_case(context, estimate).replace("CC:", "Complete cases:") if estimate else None,
        ]
        cells = [
            Cell(
                text=verdict.id if is_detailed else formatting.truncate_middle(verdict.id, 20),
                note=verdict.role,
                strong=True,
            ),
            Cell(text=format_claim(context, verdict), note=" ".join(filter(None, notes))),
            *_build_result_cells(context, verdict, estimate, is_detailed),
            Cell(badge=_BADGES[verdict.verdict]),
        ]
        rows.append(Row(key=f"hypothesis.{verdict.id}" if is_detailed else "", cells=cells))
    columns = [
        Column(title="ID", width=10),
        Column(title="Hypothesis", width=32),
        Column(title="Criterion (shaded)", width=27),
        Column(title=f"Estimate, {context.confidence} CI", width=16, numeric=True),
        Column(title="Verdict", width=15),
    ]
    return Table(columns=columns, rows=rows)


def _build_note(verdict: Verdict, *, has_explanation: bool) -> str:
    method = verdict.decision_method and f"Method: {verdict.decision_method}."
    return " ".join(filter(None, [verdict.explanation if has_explanation else "", method]))


def _get_decisive_limits(verdict: Verdict, estimate: Estimate) -> tuple[float | None, float | None]:
    """Return the decision interval of `verdict` or, if it has none, the confidence limits of `estimate`.

    An unbounded limit of the decision interval is replaced by the end of the metric's range.
    """
    if verdict.decision_lower is None and verdict.decision_upper is None:
        return estimate.lower, estimate.upper
    minimum, maximum = METRICS[verdict.metric].range
    return (
        minimum if verdict.decision_lower is None else verdict.decision_lower,
        maximum if verdict.decision_upper is None else verdict.decision_upper,
    )


def get_decisive_p(verdict: Verdict, estimate: Estimate) -> float | None:
    """Return the unadjusted p-value that decided `verdict`.

    A `verdict.p` of 1 only records a wrong direction, so `estimate.p` is returned instead.
    """
    return verdict.p if verdict.decision_method and verdict.p not in (None, 1) else estimate.p


def format_decisive_interval(verdict: Verdict, estimate: Estimate) -> str:
    lower_limit, upper_limit = _get_decisive_limits(verdict, estimate)
    if lower_limit is None or upper_limit is None:
        return ""
    has_decision_interval = verdict.decision_lower is not None or verdict.decision_upper is not None
    texts = []
    for name, limit in (("lower", lower_limit), ("upper", upper_limit)):
        decimals = verdict.decimals.get(f"decision_{name}") if has_decision_interval else estimate.decimals.get(name)
        texts.append(_format_limit(limit, decimals, verdict, estimate) if math.isfinite(limit) else "unbounded")
    return " to ".join(texts)


def _format_limit(limit: float, decimals: int | None, verdict: Verdict, estimate: Estimate) -> str:
    """Format `limit`, a confidence limit of `estimate` that was rounded to `decimals` places.

    With `decimals=None` it is exact, and gets enough digits to show which side of the bounds of `verdict` it is on.
    """
    default_decimals = estimates.get_default_decimals(estimate)
    if decimals is None and (bounds := verdict.list_bounds()):
        required_decimals = extend_decimals(limit, default_decimals, bounds)
        decimals = required_decimals if required_decimals > default_decimals else None
    return formatting.format_rounded(limit, decimals, default_decimals)


def _build_result_cells(
    context: ReportContext, verdict: Verdict, estimate: Estimate | None, is_detailed: bool
) -> list[Cell]:
    if estimate is None or estimate.estimate is None:
        return [Cell(note=(estimate and estimate.reason) or ""), Cell(text=formatting.MISSING_VALUE_TEXT)]
    format_p_statement = partial(formatting.format_p_statement, alpha=context.plan.alpha)
    adjusted_p_text = ""
    if verdict.adjusted_p is not None and format_p_statement(verdict.adjusted_p) != format_p_statement(verdict.p):
        adjusted_p_text = f"adjusted {format_p_statement(verdict.adjusted_p)}"
    if METRICS[verdict.metric].scale == "test":
        return _build_test_cells(context, verdict, estimate, adjusted_p_text)
    is_decisive = is_detailed or verdict.verdict != "met"
    # An interaction is decided by its likelihood-ratio p-value, which can disagree with its Wald interval.
    p_text = (
        format_p_statement(get_decisive_p(verdict, estimate)) if verdict.significant and estimate.p is not None else ""
    )
    note = "\n".join(
        filter(None, [format_decisive_interval(verdict, estimate), p_text, adjusted_p_text if is_decisive else ""])
    )
    return [
        Cell(strip=_build_strip(verdict, estimate)),
        Cell(text=estimates.format_estimate_value(estimate), note=note, strong=True),
    ]


def _build_test_cells(context: ReportContext, verdict: Verdict, estimate: Estimate, adjusted_p_text: str) -> list[Cell]:
    """Return the plot and value cells of `verdict`, whose `estimate` is a significance test.

    A test has no interval, so its p-value is plotted against alpha. `adjusted_p_text` is the value cell's note.
    """
    decisive_p = verdict.p if verdict.adjusted_p is None else verdict.adjusted_p
    plotted_p = None if decisive_p is None else max(decisive_p, _P_AXIS.low)
    strip = IntervalPlot(axis=_P_AXIS, estimate=plotted_p, reference=context.plan.alpha, wanted="below", labelled=True)
    is_wrong_direction = verdict.p == 1 and "direction" in verdict.explanation
    text = (
        estimates.format_estimate_value(estimate)
        if estimate.p is None
        else formatting.format_p_statement(get_decisive_p(verdict, estimate), context.plan.alpha)
    )
    return [
        Cell(strip=strip),
        Cell(text=text, note="in the wrong direction" if is_wrong_direction else adjusted_p_text, strong=True),
    ]


def _build_strip(verdict: Verdict, estimate: Estimate) -> IntervalPlot:
    metric = METRICS[verdict.metric]
    lower_limit, upper_limit = _get_decisive_limits(verdict, estimate)
    minimum = 0 if metric.scale == "ratio" else -math.inf
    limits = (lower_limit, estimate.estimate, upper_limit, *verdict.list_bounds())
    finite_limits = [limit for limit in limits if limit is not None and minimum < limit < math.inf] or [1.0]
    if metric.scale == "ratio":
        axis_min, axis_max = min(finite_limits) / 1.1, max(finite_limits) * 1.1
    else:
        margin = (max(finite_limits) - min(finite_limits)) / 8
        axis_min, axis_max = min(finite_limits) - margin, max(finite_limits) + margin
    if metric.scale == "probability":
        axis_min, axis_max = max(axis_min, 0), min(axis_max, 1)
    return IntervalPlot(
        axis=build_axis([axis_min, axis_max], log=metric.scale == "ratio", intervals=4),
        estimate=estimate.estimate,
        lower=None if lower_limit is None else max(lower_limit, -sys.float_info.max),
        upper=None if upper_limit is None else min(upper_limit, sys.float_info.max),
        reference=verdict.bound,
        wanted=verdict.side,
        bounds=verdict.between,
        labelled=True,
    )


def _build_power_table(context: ReportContext) -> Table:
    assumed_values = {hypothesis.id: hypothesis.assume for hypothesis in context.plan.hypotheses}
    rows = []
    for power in context.results.power:
        assumed_value = assumed_values[power.id]
        numbers = (
            formatting.MISSING_VALUE_TEXT if assumed_value is None else formatting.format_exact(assumed_value),
            formatting.format_integer(power.patients),
            formatting.format_integer(power.events),
            formatting.MISSING_VALUE_TEXT if power.power is None else format_power(power.power),
            formatting.format_integer(power.patients_needed),
        )
        rows.append(Row(cells=[Cell(text=power.id, note=power.reason or ""), *(Cell(text=text) for text in numbers)]))
    titles = ("Assumed value", "Patients", "Events", "Power", "N for 80% power")
    columns = [Column(title="Hypothesis", width=2.2), *(Column(title=title, numeric=True) for title in titles)]
    has_censoring = any(
        context.get_endpoint_type(hypothesis.where).has_censoring for hypothesis in context.plan.hypotheses
    )
    note = "Events are the expected number in these patients" + (", over all follow-up." if has_censoring else ".")
    if context.results.complete_cases:
        note += " Power is that of the complete cases, which imputation can only increase."
    if not any(context.get_endpoint_type(hypothesis.where).has_events for hypothesis in context.plan.hypotheses):
        index, note = 1 + titles.index("Events"), ""
        del columns[index]
        rows = [Row(cells=row.cells[:index] + row.cells[index + 1 :]) for row in rows]
    return Table(title="Power, calculated from cohort totals only", columns=columns, rows=rows, note=note)
