"""Treatment effects within the signature's groups, and tests of interaction."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from audits.core.report import figures
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Block, Figure, Paragraph
from audits.core.report.estimates import (
    ARM_LABELS,
    build_comparison_table,
    build_estimate_table,
    build_forest_table,
    format_estimate_name,
    group_by_key,
)
from audits.core.report.missing_values import label_complete_cases
from evaluations.core.results import Curve, Estimate, Pattern


class PatternDescription(NamedTuple):
    name: str
    meaning: str

    def __str__(self) -> str:
        return f"{self.name}. {self.meaning}"


PATTERN_DESCRIPTIONS: dict[Pattern, PatternDescription] = {
    "prognostic-only": PatternDescription(
        "Prognostic only, at most",
        "The effect of treatment is not shown to differ between the groups, so these data give no basis for choosing "
        "treatment by them.",
    ),
    "benefit-differs-in-size": PatternDescription(
        "Benefit in all groups, but of different size", "Every group benefits from treatment, some more than others."
    ),
    "benefit-confined": PatternDescription(
        "Benefit confined to some groups", "The effect of treatment differs, and in at least one no benefit is shown."
    ),
    "no-benefit": PatternDescription(
        "No benefit in any group", "The effect of treatment differs between them, but none is shown to benefit."
    ),
}
_EFFECT_METRICS = ("treatment_hazard_ratio", "treatment_odds_ratio", "risk_difference")


def build_treatment_blocks(
    context: ReportContext, estimates: Sequence[Estimate], curves: Sequence[Curve]
) -> Iterator[Block]:
    where = estimates[0].where
    if context.results.pattern and not (where.endpoint or where.horizon):
        yield Paragraph(text=f"Effect pattern: {PATTERN_DESCRIPTIONS[context.results.pattern]}")
    if risks := [estimate for estimate in estimates if estimate.where.arm]:
        yield build_comparison_table(context, "Outcome by arm", risks, ARM_LABELS)
    overall_estimates = [estimate for estimate in estimates if not estimate.where.arm]
    for metric, effects in group_by_key(
        (estimate for estimate in overall_estimates if estimate.metric in _EFFECT_METRICS),
        lambda estimate: estimate.metric,
    ).items():
        rows = [(estimate.where.group or "All patients", estimate) for estimate in effects]
        higher_is_better = context.get_endpoint(where).desirable
        note = (
            f"Treatment versus control. {'Right' if higher_is_better else 'Left'} of the dashed line favours treatment."
        )
        yield build_forest_table(
            context,
            format_estimate_name(context, metric, effects[0].where, omit=list(effects[0].where.get_set_fields())),
            "Group",
            rows,
            note,
        )
    if tests := [estimate for estimate in overall_estimates if estimate.metric not in _EFFECT_METRICS]:
        yield build_estimate_table(context, "Interaction with treatment", tests)
    if charts := list(figures.build_time_charts(context, [curve for curve in curves if curve.where.arm])):
        yield Figure(title="", charts=label_complete_cases(context, charts))
