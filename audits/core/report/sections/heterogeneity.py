"""Results by site, cohort and subgroup, with pooled estimates."""

from collections.abc import Iterator, Sequence

from audits.core import formatting
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Block, Cell, Column, Row, Table
from audits.core.report.estimates import (
    OUTCOME_FIELDS,
    Footnotes,
    build_estimate_table,
    build_forest_table,
    format_detail,
    format_estimate_name,
    get_numeric_detail,
    group_by_key,
)
from evaluations.core.results import QUASI_BINOMIAL_METHOD, Curve, Estimate
from registry.core.specs.estimate_key import EstimateFilter, EstimateKey, split_subgroup

_SUBSET_FIELDS = ("site", "cohort", "subgroup", "pooled")
_MAX_COLUMNS = 5
_FOREST_PLOT_METRICS = (
    ("harrell_c", "auc"),
    ("hazard_ratio_per_sd", "odds_ratio_per_sd"),
    ("oe_ratio",),
    ("pearson_r", "kappa"),
    ("mean_error", "accuracy"),
)
"""In each tuple, the first metric that has estimates gets a forest plot."""


def build_heterogeneity_blocks(
    context: ReportContext, estimates: Sequence[Estimate], _: Sequence[Curve]
) -> Iterator[Block]:
    by_dimension = group_by_key(estimates, lambda estimate: _get_dimension(context, estimate))
    cross_subgroup_estimates = by_dimension.pop("", [])
    for dimension, group_estimates in by_dimension.items():
        yield from _build_dimension_blocks(context, dimension, group_estimates)
    if cross_subgroup_estimates:
        yield build_estimate_table(context, "Across subgroups", cross_subgroup_estimates)


def _get_dimension(context: ReportContext, estimate: Estimate) -> str:
    """Return `site`, `cohort` or `subgroup of <covariate>`, or an empty string if `estimate` spans subgroups."""
    where = estimate.where
    if where.subgroup and estimate.metric != "subgroup_interaction":
        # Results stored before `Estimate.subset` existed have only `where`.
        covariate, _ = split_subgroup(where.subgroup, [*context.plan.subgroups, *context.plan.target_mix])
        return f"subgroup of {covariate}"
    return where.pooled or ("site" if where.site else "cohort" if where.cohort else "")


def _get_level_label(where: EstimateFilter) -> str:
    return "Pooled" if where.pooled else where.site or where.cohort or where.subgroup or ""


def _get_measure_key(estimate: Estimate) -> EstimateKey:
    return EstimateKey(estimate.metric, estimate.where.replace_fields(**dict.fromkeys(_SUBSET_FIELDS)))


def _build_dimension_blocks(context: ReportContext, dimension: str, estimates: Sequence[Estimate]) -> Iterator[Block]:
    measures = group_by_key(sorted(estimates, key=lambda estimate: estimate.where.pooled is not None), _get_measure_key)
    heading = dimension.split()[0].capitalize()
    for metrics in _FOREST_PLOT_METRICS:
        if plotted_key := next((key for metric in metrics for key in measures if key.metric == metric), None):
            rows = [(_get_level_label(estimate.where), estimate) for estimate in measures.pop(plotted_key)]
            yield build_forest_table(
                context,
                f"{format_estimate_name(context, *plotted_key, OUTCOME_FIELDS)}, by {dimension}",
                heading,
                rows,
                _describe_pooled_data(rows, dimension),
            )
    remaining_measures = list(measures.items())
    table_count = -(-len(remaining_measures) // _MAX_COLUMNS)
    for table_index in range(table_count):
        table_measures = remaining_measures[
            table_index * len(remaining_measures) // table_count : (table_index + 1)
            * len(remaining_measures)
            // table_count
        ]
        yield _build_measure_table(
            context, f"{'Further' if table_index else 'Other'} measures, by {dimension}", heading, dict(table_measures)
        )
    if pooled_estimates := [estimate for estimate in estimates if estimate.where.pooled]:
        yield _build_pooling_table(context, dimension, pooled_estimates)


def _describe_pooled_data(rows: Sequence[tuple[str, Estimate]], dimension: str) -> str:
    """Return a note on the data in the pooled estimate, the last of `rows`, or "" if they are exactly the other rows.

    `dimension` is the pooled unit, such as `site`.
    """
    pooled_estimate = rows[-1][1]
    if not pooled_estimate.where.pooled or (unit_count := get_numeric_detail(pooled_estimate, "k")) is None:
        return ""
    if unit_count == len(rows) - 1 and sum(estimate.n or 0 for _, estimate in rows[:-1]) == pooled_estimate.n:
        return ""
    return (
        f"The pooled estimate is based on {unit_count:,.0f} {dimension}s, including any too small to be shown. "
        f"Its patient and event counts cover every {dimension}."
    )


def _build_measure_table(
    context: ReportContext, title: str, heading: str, measures: dict[EstimateKey, list[Estimate]]
) -> Table:
    """Return a table with one row per site, cohort or subgroup, and one column per key of `measures`.

    `title` is the table's title, and `heading` is the heading of its first column.
    """
    footnotes, rows = Footnotes(), []
    sorted_estimates = sorted(
        (estimate for group_estimates in measures.values() for estimate in group_estimates),
        key=lambda estimate: estimate.where.pooled is not None,
    )
    for (level, is_pooled), group_estimates in group_by_key(
        sorted_estimates, lambda estimate: (_get_level_label(estimate.where), bool(estimate.where.pooled))
    ).items():
        by_measure = {_get_measure_key(estimate): estimate for estimate in group_estimates}
        rows.append(
            Row(
                cells=[
                    Cell(text=level, strong=is_pooled),
                    *(footnotes.build_imputed_cell(context, by_measure.get(key)) for key in measures),
                ]
            )
        )
    columns = [
        Column(title=heading, width=1.5),
        *(Column(title=format_estimate_name(context, *key, OUTCOME_FIELDS), numeric=True) for key in measures),
    ]
    return Table(title=title, columns=columns, rows=rows, note=footnotes.append_to_note())


def _build_pooling_table(context: ReportContext, dimension: str, pooled_estimates: Sequence[Estimate]) -> Table:
    footnotes, rows = Footnotes(), []
    for estimate in pooled_estimates:
        limits = (format_detail(estimate, key, 2) for key in ("prediction_lower", "prediction_upper"))
        texts = (
            formatting.MISSING_VALUE_TEXT
            if get_numeric_detail(estimate, "prediction_lower") is None
            else " to ".join(limits),
            formatting.format_integer(get_numeric_detail(estimate, "k")),
            format_detail(estimate, "tau2"),
            formatting.format_percent(get_numeric_detail(estimate, "i2")),
            format_detail(estimate, "q", 1),
            formatting.format_p_value(get_numeric_detail(estimate, "p")),
        )
        rows.append(
            Row(
                cells=[
                    Cell(text=format_estimate_name(context, *_get_measure_key(estimate), OUTCOME_FIELDS)),
                    footnotes.build_imputed_cell(context, estimate),
                    *(Cell(text=text) for text in texts),
                ]
            )
        )
    widths = {
        "Pooled": 15,
        "Prediction interval": 16,
        f"{dimension.capitalize()}s": 8,
        "τ²": 8,
        "I²": 7,
        "Q": 7,
        "p (Q test)": 9,
    }
    columns = [
        Column(title="Measure", width=30),
        *(Column(title=title, width=width, numeric=True) for title, width in widths.items()),
    ]
    note = (
        "Random effects by REML, with the Hartung–Knapp interval. Probabilities are pooled as logits and ratios as "
        "logs, "
        f"and τ² is on that scale. The prediction interval is for the true value in a new {dimension}."
    )
    if not context.get_endpoint_type(pooled_estimates[0].where).has_events:
        note += " Correlations and kappa are pooled as Fisher's z, and the RMSE and mean absolute error as logs."
    if any(estimate.method.startswith(QUASI_BINOMIAL_METHOD) for estimate in pooled_estimates):
        note += (
            f" Where a {dimension} has few events, or few patients without one, proportions and observed / expected "
            "are pooled from their counts by a quasi-binomial model."
        )
    return Table(title=f"Pooled over {dimension}s", columns=columns, rows=rows, note=footnotes.append_to_note(note))
