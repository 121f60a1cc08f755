"""The signature's added value over the established factors and over a comparator."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from audits.core import formatting
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Block, Cell, Column, Row, Table
from audits.core.report.estimates import MODEL_LABELS, build_comparison_table, build_estimate_table
from audits.core.report.sections.covariate_effects import build_covariate_effect_tables
from evaluations.core.results import Curve, Estimate
from registry.core.specs.estimate_key import EstimateFilter


def build_added_value_blocks(
    context: ReportContext, estimates: Sequence[Estimate], _: Sequence[Curve]
) -> Iterator[Block]:
    if adjusted_estimates := [estimate for estimate in estimates if not estimate.where.against]:
        note = f"Established factors: {formatting.format_list(context.plan.covariates)}."
        yield build_estimate_table(context, "Adjusted for the established factors", adjusted_estimates, note)
        if not (adjusted_estimates[0].where.endpoint or adjusted_estimates[0].where.horizon):
            yield from build_covariate_effect_tables(context)
    differences = [estimate for estimate in estimates if estimate.where.against]
    if differences:
        yield build_comparison_table(context, "Differences between models", differences, _COMPARISON_TITLES)
    for estimate in differences:
        if estimate.metric == "nri" and estimate.details.get("table"):
            yield _build_reclassification_table(context, estimate)


def _get_model_labels(where: EstimateFilter) -> tuple[str, str]:
    """Return the labels of the reference model and the new model in the comparison `where`."""
    return MODEL_LABELS[where.against], MODEL_LABELS["extended" if where.against == "established" else where.model]


_COMPARISON_TITLES = {
    where: "{1} versus {0}".format(*(model.lower() for model in _get_model_labels(where))).capitalize()
    for where in (
        EstimateFilter(against="comparator"),
        EstimateFilter(against="established"),
        EstimateFilter(model="extended", against="comparator"),
    )
}


def _build_reclassification_table(context: ReportContext, estimate: Estimate) -> Table:
    table: Any = estimate.details["table"]
    thresholds = [formatting.format_exact(threshold) for threshold in sorted(context.plan.thresholds)]
    risk_categories = [
        f"Under {thresholds[0]}",
        *(f"{lower_threshold} to under {upper_threshold}" for lower_threshold, upper_threshold in pairwise(thresholds)),
        f"{thresholds[-1]} or more",
    ]
    is_weighted = context.get_endpoint_type(estimate.where).has_censoring
    decimals = estimate.decimals.get("details.table", int(is_weighted))
    rows = []
    for outcome_key, heading in {
        "events": "Patients with the event",
        "nonevents": "Patients without the event",
    }.items():
        rows.append(Row(cells=[Cell(text=heading)]))
        for risk_category, counts in zip(risk_categories, table[outcome_key], strict=True):
            rows.append(
                Row(cells=[Cell(text=risk_category), *(Cell(text=f"{count:,.{decimals}f}") for count in counts)])
            )
    reference_model, new_model = _get_model_labels(estimate.where)
    note = f"Predicted risk by {reference_model.lower()} in the rows, and by {new_model.lower()} in the columns."
    if estimate.where.model or estimate.where.against == "established":
        note += " Unlike the NRI, the counts are not corrected for optimism."
    return Table(
        title=f"Reclassification: {new_model.lower()} versus {reference_model.lower()}",
        columns=[
            Column(title=f"Risk by {reference_model.lower()}", width=1.5),
            *(Column(title=risk_category, numeric=True) for risk_category in risk_categories),
        ],
        rows=rows,
        note=note + (" Counts are weighted for censoring." if is_weighted else ""),
    )
