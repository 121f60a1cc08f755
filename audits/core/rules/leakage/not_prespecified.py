from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext


@declare_rule("Plan locked after the outcomes were seen", severity="critical", value_sources=[])
def not_prespecified(context: RuleContext) -> RuleResult:
    """The study is post hoc: its plan was locked after the cohort's outcomes had been unblinded to one of its team, or
    for a related signature. This is read from the ledger, not from what the authors say.

    Why it matters: A plan that is written with the results in view can be fitted to them, even in good faith. Its
    intervals and p-values do not have their stated error rates.

    What to do: Report the study as exploratory, and lock a plan against a cohort that nobody on the team has seen.

    Source: Simon, Paik and Hayes (2009), J Natl Cancer Inst 101:1446.
    """
    if context.history is None:
        return make_not_checked_result(
            "A rehearsal has no ledger, so nothing shows when the plan was written.",
            "Lock the plan in a registry before anyone on the team sees the outcomes.",
        )
    evidence = {"locked_at": context.history.locked_at.isoformat()}
    if context.history.post_hoc:
        return make_flagged_result(
            f"The plan was locked on {context.history.locked_at:%Y-%m-%d}, after the outcomes had been unblinded to "
            "one of its team or for a related signature.",
            evidence,
        )
    return make_passed_result(
        "The ledger shows no unblinding to this team, or for a related signature, before the lock.", evidence
    )
