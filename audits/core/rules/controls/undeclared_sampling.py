from collections.abc import Iterator

from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_list
from evaluations.core.diagnostics.sampling_signs import MIN_CLASS_SIZE
from evaluations.core.diagnostics.schemas import SamplingSigns
from registry.core.specs.cohort import CohortSpec

MIN_OE_RATIO = 2
MIN_ENRICHED_RISK = 0.15
MAX_DEPOSITED_FRACTION = 0.5


@declare_rule("The cohort looks sampled by outcome", diagnostic="sampling_signs", value_sources=["sampling_signs"])
def undeclared_sampling(context: RuleContext) -> RuleResult:
    """A cohort declares no `sampling`, but looks matched or sampled by outcome. It looks matched if the events are
    spread over the levels of a covariate, or over the sites, more evenly than chance allows (p < 0.001). Unless it is
    declared a case-control or convenience sample, there are two more signs: exactly 1 to 5 non-events for each event,
    and a risk of at least 15% that is significantly more than twice the predicted one. One of those two is a minor
    finding, unless under half of the enrolled patients were deposited.

    Why it matters: Sampling by outcome inflates every absolute risk, so a calibrated signature looks miscalibrated.
    Matching removes the part of the discrimination that the matching factors give. Neither is corrected unless the
    design is declared.

    What to do: Ask the custodian how the patients were selected. If they were sampled, deposit the cohort again with
    its weights, subcohort or matched sets (`sampling` in cohort.yaml), and disregard these estimates.

    Source: Janes and Pepe (2008), Biometrics 64:1.
    """
    if all(cohort.sampling for cohort in context.cohorts):
        return make_not_applicable_result("Every cohort declares its sampling design.")
    if not context.endpoint_type.has_events:
        return make_not_applicable_result("The main endpoint has no events, by which patients could be sampled.")
    context.require_evaluation()
    if not context.probes.sampling_signs:
        return make_not_checked_result(
            "There are too few events, or non-events, to recognise a sampling design.",
            f"Supply at least {MIN_CLASS_SIZE} patients with the event, and as many without.",
        )
    signs_by_cohort = {signs.cohort: signs for signs in context.probes.sampling_signs}
    sentences, is_major = [], False
    for cohort, totals in zip(context.cohorts, context.totals, strict=True):
        if (signs := signs_by_cohort.get(cohort.name)) and (clauses := list(_describe_signs(context, cohort, signs))):
            sentences.append(f"In {cohort.name}, {format_list(clauses)}.")
            is_small_sample = totals.patients < MAX_DEPOSITED_FRACTION * (cohort.enrolled or 0)
            is_major |= bool(signs.matched_on) or len(clauses) > 1 or is_small_sample
    if not sentences:
        return make_passed_result("No cohort shows a sign of undeclared sampling or matching.")
    return make_flagged_result(" ".join(sentences), severity=None if is_major else "minor")


def _describe_signs(context: RuleContext, cohort: CohortSpec, signs: SamplingSigns) -> Iterator[str]:
    if signs.matched_on:
        yield f"cases and non-cases look matched on {format_list(signs.matched_on)}"
    if cohort.design in ("case-control", "convenience"):
        return
    if signs.has_whole_ratio:
        yield "the number of non-events is an exact multiple of the number of events"
    cohort_name = cohort.name if len(context.cohorts) > 1 else None
    ratio, risk = (context.find_estimate(metric, cohort=cohort_name) for metric in ("oe_ratio", "risk"))
    if ratio and risk and (ratio.lower or 0) > MIN_OE_RATIO and (risk.estimate or 0) >= MIN_ENRICHED_RISK:
        yield "the event is more than twice as common as the signature predicts"
