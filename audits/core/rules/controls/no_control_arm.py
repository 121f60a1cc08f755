from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_list


@declare_rule(
    "A predictive claim with no randomised comparison",
    severity="critical",
    basis="declared",
    diagnostic="arms",
    value_sources=[],
)
def no_control_arm(context: RuleContext) -> RuleResult:
    """The signature claims to predict who benefits from a treatment, but no cohort compares randomised arms. It is a
    major finding if only some of the cohorts do.

    Why it matters: Patients who do well on a treatment might have done as well without it. Only a randomised control
    arm can distinguish benefit from a good prognosis, or from the reasons for which doctors chose the treatment.

    What to do: Validate in a cohort that declares randomised arms (`treatment` with `randomised: true` in cohort.yaml),
    or make the claim prognostic.

    Source: Ballman (2015), J Clin Oncol 33:3968.
    """
    if context.signature.purpose != "predictive":
        return make_not_applicable_result("The signature makes no claim about benefit from treatment.")
    unrandomised_cohorts = [
        cohort.name for cohort in context.cohorts if not (cohort.treatment and cohort.treatment.randomised)
    ]
    if unrandomised_cohorts:
        return make_flagged_result(
            "The signature is claimed to predict benefit, but there are no randomised arms in "
            f"{format_list(unrandomised_cohorts)}.",
            {"cohorts": unrandomised_cohorts},
            severity=None if len(unrandomised_cohorts) == len(context.cohorts) else "major",
        )
    if empty_arms := [arm for arm in ("control", "treated") if arm not in context.probes.arms]:
        return make_flagged_result(
            f"No patient of the {empty_arms[0]} arm could be analysed.", {"arm": empty_arms[0]}, basis="verified"
        )
    return make_passed_result("Treated patients are compared with randomised controls.")
