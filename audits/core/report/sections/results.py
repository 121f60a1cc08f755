"""The Results sections, one per endpoint and horizon.

Each estimate appears in exactly one subsection, except that a note lists the metrics that the design rules out.
"""

from collections.abc import Callable, Iterator, Sequence

from audits.core.formatting import format_exact
from audits.core.report import figures
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Block, Figure, Heading, Paragraph, Section
from audits.core.report.estimates import (
    ARM_LABELS,
    MODEL_LABELS,
    build_comparison_table,
    build_estimate_table,
    group_by_key,
)
from audits.core.report.missing_values import has_imputed_inputs, label_complete_cases
from audits.core.report.sections.added_value import build_added_value_blocks
from audits.core.report.sections.classes import build_class_blocks
from audits.core.report.sections.heterogeneity import build_heterogeneity_blocks
from audits.core.report.sections.measurements import build_agreement_blocks
from audits.core.report.sections.recalibration import build_recalibration_blocks
from audits.core.report.sections.treatment import build_treatment_blocks
from audits.core.report.study_design import split_unsupported_estimates
from evaluations.core.metrics import METRICS
from evaluations.core.results import Curve, Estimate
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter

SubsectionBuilder = Callable[[ReportContext, Sequence[Estimate], Sequence[Curve]], Iterator[Block]]

_IMPUTATION_NOTE = (
    "Estimates that depend on a missing value are pooled over the imputed datasets. “CC” is the complete-case result, "
    "without the patients who have such a value."
)
_FIGURES_NOTE = " The figures show the complete cases. A group's patient and event counts are means over the datasets."
_METRIC_ORDER = {metric: index for index, metric in enumerate(METRICS)}
_MODEL_HEADINGS = {NO_FILTER.replace_fields(model=model): title for model, title in MODEL_LABELS.items()}


def build_results_sections(context: ReportContext) -> Iterator[Section]:
    estimates = group_by_key(context.results.estimates, lambda estimate: _get_outcome_filter(estimate.where))
    curves = group_by_key(context.results.curves, lambda curve: _get_outcome_filter(curve.where))
    headings = (
        _SUBSECTION_HEADINGS
        if context.signature.purpose == "predictive"
        else _SUBSECTION_HEADINGS | {build_treatment_blocks: "By arm"}
    )
    for section_number, outcome in enumerate(estimates, 1):
        supported_estimates, design_notes = split_unsupported_estimates(estimates[outcome])
        estimates_by_subsection = group_by_key(
            sorted(supported_estimates, key=lambda estimate: _METRIC_ORDER[estimate.metric]), _get_subsection_builder
        )
        blocks: list[Block] = [_build_time_frame_note(context, outcome)] if context.get_horizon(outcome) else []
        blocks += [Paragraph(text=note) for note in design_notes]
        if context.results.complete_cases:
            blocks.append(Paragraph(text=_IMPUTATION_NOTE + _FIGURES_NOTE * has_imputed_inputs(context)))
        for build_subsection, heading in headings.items():
            if build_subsection in estimates_by_subsection:
                blocks += [
                    Heading(text=heading),
                    *build_subsection(context, estimates_by_subsection[build_subsection], curves.get(outcome, [])),
                ]
        yield Section(
            key=f"results-{section_number}", title=f"Results: {context.describe_outcome(outcome)}", blocks=blocks
        )


def _build_time_frame_note(context: ReportContext, outcome: EstimateFilter) -> Paragraph:
    censoring_time = context.get_censoring_time(outcome)
    follow_up = f"follow-up to {censoring_time}" if censoring_time else "all follow-up"
    return Paragraph(
        text=f"Risks, the AUC, calibration and classification measures are evaluated at "
        f"{context.get_horizon(outcome)}. Concordance, hazard ratios and log-rank tests use {follow_up}."
    )


def _get_outcome_filter(where: EstimateFilter) -> EstimateFilter:
    return EstimateFilter(endpoint=where.endpoint, horizon=where.horizon)


def _get_subsection_builder(estimate: Estimate) -> SubsectionBuilder:
    where, family = estimate.where, METRICS[estimate.metric].family
    if where.class_:
        return build_class_blocks
    if where.site or where.cohort or where.subgroup or where.pooled or where.mix:
        return build_heterogeneity_blocks
    if family == "treatment" or (family == "groups" and where.arm):
        return build_treatment_blocks
    return {
        "groups": _build_group_blocks,
        "added-value": build_added_value_blocks,
        "recalibration": build_recalibration_blocks,
        "controls": _build_control_blocks,
    }.get(family, _build_performance_blocks)


def _build_performance_blocks(
    context: ReportContext, estimates: Sequence[Estimate], curves: Sequence[Curve]
) -> Iterator[Block]:
    titles = {
        "discrimination": "Discrimination",
        "correlation": "Correlation",
        "agreement": "Agreement of predicted and measured values",
        "calibration": "Calibration",
        "decisions": "Classification and net benefit"
        if context.get_endpoint_type(estimates[0].where).has_events
        else "Classification",
    }
    overall_estimates = [estimate for estimate in estimates if not estimate.where.arm]
    if context.results.comparator:
        yield Paragraph(text=f"The comparator is “{context.results.comparator.name}”.")
    for family, family_estimates in group_by_key(
        overall_estimates, lambda estimate: METRICS[estimate.metric].family
    ).items():
        yield build_comparison_table(
            context,
            titles[family],
            sorted(family_estimates, key=lambda estimate: estimate.where.threshold or 0),
            _MODEL_HEADINGS,
        )
    yield from build_agreement_blocks(context, overall_estimates, curves)
    if by_arm := [estimate for estimate in estimates if estimate.where.arm]:
        yield build_comparison_table(context, "By arm", by_arm, ARM_LABELS)
    charts = [
        *figures.build_roc_charts(context, curves),
        *figures.build_score_charts(context, curves),
        *figures.build_calibration_charts(context, curves),
        *figures.build_decision_charts(context, curves),
    ]
    if charts:
        note = "Curves are evaluated on a fixed grid, not at individual patients' values."
        if any(curve.decimals for curve in curves):
            note = (
                "To protect patients, curves join only a few rounded points, and histogram bins are merged. The area "
                "under the ROC curve as drawn is therefore less than the AUC."
            )
        if context.plan.covariates:
            note += " Models fitted to these patients are not plotted, because their curves would be optimistic."
        if context.plan.test_harm:
            note += f" The signature's net benefit is after a test harm of {format_exact(context.plan.test_harm)}."
        yield Figure(title="Performance plots", charts=label_complete_cases(context, charts), note=note)


def _build_group_blocks(
    context: ReportContext, estimates: Sequence[Estimate], curves: Sequence[Curve]
) -> Iterator[Block]:
    labels = context.signature.group_labels
    yield build_estimate_table(
        context,
        "",
        estimates,
        f"Each group's ratio is relative to the reference group, “{labels[0]}”." if labels else "",
    )
    if charts := list(figures.build_time_charts(context, [curve for curve in curves if not curve.where.arm])):
        yield Figure(title="", charts=label_complete_cases(context, charts))


def _build_control_blocks(
    context: ReportContext, estimates: Sequence[Estimate], curves: Sequence[Curve]
) -> Iterator[Block]:
    yield build_estimate_table(context, "", estimates)
    if charts := list(figures.build_random_signature_charts(context, curves)):
        yield Figure(
            title="", charts=charts, note="Real and random sets are both scored by their first principal component."
        )


_SUBSECTION_HEADINGS: dict[SubsectionBuilder, str] = {
    _build_performance_blocks: "Performance",
    build_class_blocks: "Each class against the rest",
    build_recalibration_blocks: "Recalibration",
    _build_group_blocks: "Absolute risks and effect sizes",
    build_added_value_blocks: "Added value",
    build_treatment_blocks: "Treatment effect",
    build_heterogeneity_blocks: "Heterogeneity",
    _build_control_blocks: "Controls",
}
