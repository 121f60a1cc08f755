"""Formatting of estimates as text, table cells and tables."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from audits.core import formatting
from audits.core.estimate_names import iter_qualifiers
from audits.core.formatting import format_field, format_interval, format_rounded
from audits.core.report.axes import build_axis
from audits.core.report.context import PlanContext, ReportContext
from audits.core.report.document_model import Cell, Column, IntervalPlot, Row, Table
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter

MODEL_LABELS: dict[str | None, str] = {
    None: "Signature",
    "comparator": "Comparator",
    "established": "Established factors",
    "extended": "Established factors + signature",
    "recalibrated": "Recalibrated",
}
ARM_LABELS = {EstimateFilter(arm="control"): "Control", EstimateFilter(arm="treated"): "Treated"}
_MAX_LINES_PER_AXIS, _CHARACTERS_PER_LINE = 31, 28
_SUPPRESSED_COUNT_NOTE = "Withheld: differencing this count would disclose a count below the minimum cell size."
OUTCOME_FIELDS = ("endpoint", "horizon")

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def group_by_key(records: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Group `records` by `key`. Groups are in the order in which their keys first appear."""
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)


def format_estimate_name(context: PlanContext, metric: str, where: EstimateFilter, omit: Sequence[str] = ()) -> str:
    """Return the display name of `metric` and `where`, without the fields in `omit` that a table or heading states."""
    title = METRICS[metric].title
    if "hazard_ratio" in metric and context.has_competing_events(where):
        title += " (cause-specific)"
    if (
        METRICS[metric].family == "decisions"
        and where.threshold is None
        and context.get_endpoint_type(where).has_events
    ):
        highest_group = formatting.truncate_middle(context.signature.group_labels[-1], 30)
        title += "" if highest_group.casefold() == "positive" else f" (“{highest_group}” is positive)"
    return ", ".join([title, *iter_qualifiers(where, omit)])


def get_default_decimals(estimate: Estimate) -> int:
    return 2 if METRICS[estimate.metric].scale in ("ratio", "test") or estimate.metric == "median_follow_up" else 3


def format_estimate_value(estimate: Estimate) -> str:
    return format_field(estimate, "estimate", get_default_decimals(estimate))


def format_estimate_interval(estimate: Estimate) -> str:
    if estimate.lower is not None and estimate.upper is None:
        return f"{format_field(estimate, 'lower', get_default_decimals(estimate))} to unbounded"
    return format_interval(estimate, get_default_decimals(estimate))


def format_estimate_inline(estimate: Estimate, alpha: float) -> str:
    """Format `estimate` for a sentence: its value and interval, a test's p-value, or the reason it has no value.

    A p-value keeps enough digits to stay on its side of `alpha`.
    """
    if estimate.estimate is None:
        return f"not reported ({(estimate.reason or '').rstrip('.')})"
    if format_estimate_interval(estimate):
        return f"{format_estimate_value(estimate)} ({format_estimate_interval(estimate)})"
    return format_estimate_value(estimate) if estimate.p is None else formatting.format_p_statement(estimate.p, alpha)


def format_complete_case(context: ReportContext, estimate: Estimate) -> str:
    """Return the complete-case result beside `estimate` in one line, or an empty string if there is none."""
    complete_case = context.find_complete_case(estimate)
    if complete_case is None or estimate.estimate is None:
        return ""
    if complete_case.estimate is None:
        return f"CC: {'not estimable' if complete_case.n is not None else formatting.WITHHELD_TEXT}"
    return f"CC: {format_estimate_inline(complete_case, context.plan.alpha)}"


def get_numeric_detail(estimate: Estimate, key: str) -> float | None:
    detail_value = estimate.details.get(key)
    return detail_value if isinstance(detail_value, int | float) else None


def format_detail(estimate: Estimate, key: str, default_decimals: int = 3) -> str:
    return format_rounded(get_numeric_detail(estimate, key), estimate.decimals.get(f"details.{key}"), default_decimals)


class Footnotes:
    """The numbered footnotes of one table, one per distinct reason for a missing value."""

    def __init__(self) -> None:
        self.reasons: dict[str, int] = {}

    def format_value(self, estimate: Estimate) -> str:
        """Return the value of `estimate`, or a dash, followed by a footnote reference if it has a `reason`."""
        if not estimate.reason:
            return format_estimate_value(estimate)
        return f"{format_estimate_value(estimate)} {self._add_footnote(estimate.reason)}"

    def build_size_cells(self, estimate: Estimate, count_columns: Sequence[Column]) -> list[Cell]:
        """Return cells for the patient and event counts of `estimate`, one for each of `count_columns`.

        If it has a value, a missing count can only have been suppressed by disclosure control, and gets that footnote.
        """
        return [
            Cell(text=f"{formatting.MISSING_VALUE_TEXT} {self._add_footnote(_SUPPRESSED_COUNT_NOTE)}")
            if count is None and estimate.estimate is not None
            else Cell(text=formatting.format_integer(count))
            for count in (estimate.n, estimate.events)[: len(count_columns)]
        ]

    def _add_footnote(self, reason: str) -> str:
        return f"[{self.reasons.setdefault(reason, len(self.reasons) + 1)}]"

    def build_imputed_cell(self, context: ReportContext, estimate: Estimate | None) -> Cell:
        """Return the cell of `build_cell`, with the complete-case result of `estimate` in `context` under it."""
        cell = self.build_cell(estimate, context.plan.alpha)
        complete_case_text = format_complete_case(context, estimate) if estimate else ""
        return cell.model_copy(update={"note": "\n".join(filter(None, [cell.note, complete_case_text]))})

    def build_cell(self, estimate: Estimate | None, alpha: float) -> Cell:
        if estimate is None:
            return Cell()
        p_text = formatting.format_p_statement(estimate.p, alpha) if estimate.p is not None else ""
        return Cell(text=self.format_value(estimate), note=format_estimate_interval(estimate) or p_text)

    def append_to_note(self, note: str = "") -> str:
        reasons = (f"[{number}] {formatting.format_sentence(reason)}" for reason, number in self.reasons.items())
        return "\n".join(filter(None, [note, *reasons]))


def _describe_method(estimate: Estimate) -> str:
    df, failed_count = get_numeric_detail(estimate, "df"), get_numeric_detail(estimate, "failed_resamples")
    df_text = f"{'χ² on ' * (METRICS[estimate.metric].scale == 'test')}{df:g} df" if df else ""
    if residual_df := get_numeric_detail(estimate, "residual_df"):
        df_text = f"F on {df:g} and {residual_df:,.0f} df"
    method_notes = (estimate.method, df_text, f"{failed_count:,.0f} of the resamples failed" if failed_count else "")
    return "; ".join(filter(None, method_notes))


_COUNT_COLUMNS = [Column(title="Patients", width=8.5, numeric=True), Column(title="Events", width=8, numeric=True)]


def _list_count_columns(context: ReportContext, estimates: Sequence[Estimate]) -> list[Column]:
    has_events = any(context.get_endpoint_type(estimate.where).has_events for estimate in estimates)
    return _COUNT_COLUMNS if has_events else _COUNT_COLUMNS[:1]


def build_estimate_table(context: ReportContext, title: str, estimates: Sequence[Estimate], note: str = "") -> Table:
    """Return a table with the heading `title`, one row for each of `estimates`, and `note` below it.

    A calibration metric's p-value is omitted, because it tests against zero and not against the ideal value.
    """
    footnotes, count_columns = Footnotes(), _list_count_columns(context, estimates)
    rows = [
        Row(
            cells=[
                Cell(
                    text=format_estimate_name(context, estimate.metric, estimate.where, OUTCOME_FIELDS),
                    note=_describe_method(estimate),
                ),
                Cell(text=footnotes.format_value(estimate), strong=True),
                Cell(text=format_estimate_interval(estimate), note=format_complete_case(context, estimate)),
                Cell(
                    text=""
                    if estimate.p is None or METRICS[estimate.metric].ideal is not None
                    else formatting.format_p_value(estimate.p, context.plan.alpha)
                ),
                *footnotes.build_size_cells(estimate, count_columns),
            ]
        )
        for estimate in estimates
    ]
    extra_width = 5 * any(row.cells[2].note for row in rows)
    has_p_values = any(row.cells[3].text for row in rows)
    columns = [
        Column(title="Measure", width=48 - extra_width),
        Column(title="Estimate", width=10, numeric=True),
        Column(title=f"{context.confidence} CI", width=17 + extra_width, numeric=True),
        Column(title="p" * has_p_values, width=8.5, numeric=True),
        *count_columns,
    ]
    return Table(title=title, columns=columns, rows=rows, note=footnotes.append_to_note(note))


def build_comparison_table(
    context: ReportContext, title: str, estimates: Sequence[Estimate], headings: Mapping[EstimateFilter, str]
) -> Table:
    """Return a table of `estimates` with the heading `title`, with one row per measure.

    `headings` maps each column's filter to its heading. A filter that has no estimate gets no column.
    """
    column_fields = {key for column_filter in headings for key in column_filter.get_set_fields()}

    def get_column_filter(estimate: Estimate) -> EstimateFilter:
        return NO_FILTER.replace_fields(**{key: getattr(estimate.where, key) for key in column_fields})

    estimates_by_column = group_by_key(estimates, get_column_filter)
    column_filters = [column_filter for column_filter in headings if column_filter in estimates_by_column]
    if column_filters == [NO_FILTER]:
        return build_estimate_table(context, title, estimates)
    footnotes, rows = Footnotes(), []
    for (metric, where), row_estimates in group_by_key(
        estimates, lambda estimate: (estimate.metric, estimate.where.replace_fields(**dict.fromkeys(column_fields)))
    ).items():
        by_column = {get_column_filter(estimate): estimate for estimate in row_estimates}
        label = Cell(
            text=format_estimate_name(context, metric, where, OUTCOME_FIELDS),
            note=_describe_method(
                min(row_estimates, key=lambda estimate: column_filters.index(get_column_filter(estimate)))
            ),
        )
        rows.append(
            Row(
                cells=[
                    label,
                    *(
                        footnotes.build_imputed_cell(context, by_column.get(column_filter))
                        for column_filter in column_filters
                    ),
                ]
            )
        )
    columns = [
        Column(title="Measure", width=40),
        *(Column(title=headings[column_filter], width=17, numeric=True) for column_filter in column_filters),
    ]
    patient_counts = (
        max((estimate.n for estimate in estimates_by_column[column_filter] if estimate.n is not None), default=None)
        for column_filter in column_filters
    )
    rows.append(
        Row(cells=[Cell(text="Patients"), *(Cell(text=formatting.format_integer(count)) for count in patient_counts)])
    )
    note = f"Under each estimate is its {context.confidence} CI, or a test's p-value."
    if any(
        "established" in (column_filter.model, column_filter.against) or column_filter.model == "extended"
        for column_filter in column_filters
    ):
        note += " Models with the established factors were fitted to these patients, and are corrected for optimism."
    if any(column_filter.model == "recalibrated" for column_filter in column_filters):
        note += " The recalibrated model was fitted to these patients, and is corrected for optimism."
    return Table(title=title, columns=columns, rows=rows, note=footnotes.append_to_note(note))


def _list_axis_limits(estimates: Sequence[Estimate], is_ratio: bool) -> list[float]:
    """Return the confidence limits of `estimates` that the shared axis must span.

    Widths are on the log scale if `is_ratio` is true. An interval over 2.5 times the median width is excluded and drawn
    with arrows. Otherwise one small site would compress all the other intervals.
    """
    intervals = [
        (estimate.lower, estimate.upper)
        for estimate in estimates
        if estimate.lower is not None and estimate.upper is not None
    ]
    widths = [
        math.log(max(upper_limit, 1e-9) / max(lower_limit, 1e-9)) if is_ratio else upper_limit - lower_limit
        for lower_limit, upper_limit in intervals
    ]
    max_width = 2.5 * statistics.median(widths or [0])
    return [limit for limits, width in zip(intervals, widths, strict=True) if width <= max_width for limit in limits]


def _build_strips(estimates: Sequence[Estimate], rows_per_axis: int) -> list[IntervalPlot]:
    """Return forest-plot rows for `estimates` of one metric, on a shared axis.

    The axis is drawn under the last row and every `rows_per_axis` rows above it, so that each page has one.
    """
    metric = METRICS[estimates[0].metric]
    reference = metric.ideal if metric.null is None else metric.null
    is_ratio = metric.scale == "ratio"
    shared_axis = build_axis(
        [*(estimate.estimate for estimate in estimates), *_list_axis_limits(estimates, is_ratio), reference],
        log=is_ratio,
    )
    return [
        IntervalPlot(
            axis=shared_axis,
            estimate=estimate.estimate,
            lower=estimate.lower,
            upper=estimate.upper,
            reference=reference,
            pooled=estimate.where.pooled is not None,
            labelled=offset % rows_per_axis == 0,
        )
        for offset, estimate in enumerate(estimates, 1 - len(estimates))
    ]


def build_forest_table(
    context: ReportContext, title: str, heading: str, estimates: Sequence[tuple[str, Estimate]], note: str = ""
) -> Table:
    """Return a forest plot of `estimates`, which are (label, estimate) pairs of one metric, as a table.

    `heading` is the heading of the label column. `title` is printed above the table, and `note` below it.
    """
    lines_per_row = 1 + max(len(label) for label, _ in estimates) // _CHARACTERS_PER_LINE
    strips = _build_strips([estimate for _, estimate in estimates], max(_MAX_LINES_PER_AXIS // lines_per_row, 1))
    footnotes, count_columns = Footnotes(), _list_count_columns(context, [estimate for _, estimate in estimates])
    rows = [
        Row(
            cells=[
                Cell(text=label, strong=strip.pooled),
                *footnotes.build_size_cells(estimate, count_columns),
                Cell(strip=strip),
                Cell(text=footnotes.format_value(estimate), strong=True),
                Cell(text=format_estimate_interval(estimate), note=format_complete_case(context, estimate)),
            ]
        )
        for (label, estimate), strip in zip(estimates, strips, strict=True)
    ]
    columns = [
        Column(title=heading, width=25),
        *count_columns,
        Column(title="Forest plot", width=33),
        Column(title="Estimate", width=9.5, numeric=True),
        Column(title=f"{context.confidence} CI", width=16, numeric=True),
    ]
    return Table(title=title, columns=columns, rows=rows, note=footnotes.append_to_note(note))
