from audits.core.formatting import format_count
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_list
from registry.core.base.power_format import format_power

TARGET_POWER = 0.8


@declare_rule("Insufficient power", value_sources=["power"])
def underpowered(context: RuleContext) -> RuleResult:
    """A primary hypothesis has under 80% power at the usable number of patients, under the effect that it assumes,
    or is unlikely to be estimable at all.

    Why it matters: A small study will probably miss a real effect. If it does succeed, its estimate is likely to be
    too high.

    What to do: Add patients or cohorts before unblinding. Afterwards, interpret an unmet hypothesis as inconclusive.

    Source: Simon, Paik and Hayes (2009), J Natl Cancer Inst 101:1446.
    """
    primary_ids = [hypothesis.id for hypothesis in context.plan.hypotheses if hypothesis.role == "primary"]
    power_by_id = {
        analysis.id: (analysis.power, analysis)
        for analysis in context.power
        if analysis.id in primary_ids and analysis.power is not None
    }
    evidence = {"power": [analysis.model_dump(exclude_none=True) for _, analysis in power_by_id.values()]}
    sentences = [
        f"{analysis.id} has {format_power(power)} power with {format_count(analysis.patients, 'patient')}"
        + (f", and would need about {analysis.patients_needed:,}." if analysis.patients_needed else ".")
        for power, analysis in power_by_id.values()
        if power < TARGET_POWER
    ]
    sentences += [
        f"{analysis.id}: {analysis.reason}"
        for analysis in context.power
        if analysis.id in primary_ids and not analysis.estimable
    ]
    if sentences:
        return make_flagged_result(" ".join(sentences), evidence)
    if unknown_ids := [hypothesis_id for hypothesis_id in primary_ids if hypothesis_id not in power_by_id]:
        reasons = {analysis.reason for analysis in context.power if analysis.id in unknown_ids and analysis.reason}
        return make_not_checked_result(
            " ".join([f"The power of {format_list(unknown_ids)} is not known.", *sorted(reasons)]),
            "Set `assume` in each primary hypothesis to the effect that you expect.",
        )
    min_power = min(0.99, *(power for power, _ in power_by_id.values()))
    return make_passed_result(f"Every primary hypothesis has at least {format_power(min_power)} power.", evidence)
