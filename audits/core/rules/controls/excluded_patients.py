from collections.abc import Iterator
from typing import NamedTuple

from audits.core.rules.base import RuleResult, declare_rule, make_flagged_result, make_passed_result
from audits.core.rules.context import RuleContext


class _Exclusion(NamedTuple):
    """An exclusion of `excluded_count` of `total` patients, with the thresholds of a minor and a major finding."""

    excluded_count: int
    total: int
    description: str
    minor_fraction: float
    major_fraction: float | None

    @property
    def sentence(self) -> str:
        return f"{self.excluded_count / self.total:.0%} {self.description} ({self.excluded_count:,} of {self.total:,})."

    def is_at_least(self, fraction: float | None) -> bool:
        return fraction is not None and self.excluded_count >= fraction * max(self.total, 1)


@declare_rule("Many patients excluded", value_sources=["delta_auc", "delta_pearson_r", "delta_kappa"])
def excluded_patients(context: RuleContext) -> RuleResult:
    """At least 20% of the eligible patients have no score or no outcome. It also flags when those and the plan's
    `include` together remove 40% of the deposited patients, or when 40% of those analysed lack a covariate or the
    comparator's score; from 25% these are minor findings. Having 40% of the patients in neither arm is a minor finding.

    Why it matters: The result describes the patients who remain. Those who were excluded can differ in ways that no
    recorded covariate shows, so `specimen-attrition` cannot rule out selection bias.

    What to do: Report why the patients were excluded, and limit the claim to patients like those who were analysed.
    Recover missing inputs and outcomes before unblinding where that is possible.

    Source: Simon, Paik and Hayes (2009), J Natl Cancer Inst 101:1446.
    """
    exclusions = [
        exclusion for exclusion in _iter_exclusions(context) if exclusion.is_at_least(exclusion.minor_fraction)
    ]
    if not exclusions:
        return make_passed_result("No large proportion of the deposited patients is excluded.")
    is_major = any(exclusion.is_at_least(exclusion.major_fraction) for exclusion in exclusions)
    sentences = [
        # A preflight gives no exact count.
        f"At least {exclusion.minor_fraction:.0%} {exclusion.description}."
        if context.evaluation is None
        else exclusion.sentence
        for exclusion in exclusions
    ]
    return make_flagged_result(" ".join(sentences), severity=None if is_major else "minor")


def _iter_exclusions(context: RuleContext) -> Iterator[_Exclusion]:
    patient_flow = context.flow
    other_arm_count = patient_flow.excluded.get("other_arm", 0)
    in_arm_count = patient_flow.deposited - other_arm_count
    unanalysed_count = patient_flow.eligible - patient_flow.analysed
    yield _Exclusion(
        unanalysed_count, patient_flow.eligible, "of the eligible patients have no score or no outcome", 0.2, 0.2
    )
    if patient_flow.eligible < in_arm_count:
        description = "of the patients fail the inclusion criterion or cannot be analysed"
        yield _Exclusion(in_arm_count - patient_flow.analysed, in_arm_count, description, 0.25, 0.4)
    description = "of the analysed patients lack a covariate, and are excluded from the adjusted models"
    yield _Exclusion(patient_flow.missing_covariates, patient_flow.analysed, description, 0.25, 0.4)
    metric = "delta_auc" if context.endpoint_type.has_events else f"delta_{context.discrimination_metric}"
    comparison = context.evaluation.find_estimate(metric, against="comparator") if context.evaluation else None
    if comparison and comparison.n is not None:
        description = "of the analysed patients lack the comparator's score, and are excluded from the comparison"
        yield _Exclusion(patient_flow.analysed - comparison.n, patient_flow.analysed, description, 0.25, 0.4)
    yield _Exclusion(other_arm_count, patient_flow.deposited, "of the deposited patients are in neither arm", 0.4, None)
