from audits.core.rules.base import RuleResult, declare_rule, make_flagged_result, make_passed_result
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_list


@declare_rule("Outcomes accessible before the lock", basis="declared", value_sources=[])
def prior_access(context: RuleContext) -> RuleResult:
    """Before the lock, the outcomes were public, or were disclosed as seen, or were deposited by one of the
    investigators.

    Why it matters: The lock then proves when the plan was fixed, but not that its authors were blinded. Readers must
    take on trust that the outcomes did not shape the signature or the plan.

    What to do: Say so in the manuscript, and confirm the result on a cohort that an independent custodian holds.

    Source: McShane et al. (2013), Nature 502:317.
    """
    public_cohorts = [cohort.name for cohort in context.cohorts if cohort.public]
    is_access_disclosed = context.plan.disclosures.prior_outcome_access
    is_deposited_by_investigator = context.history is not None and context.history.deposited_by_investigator
    sentences = [
        f"The outcomes of {format_list(public_cohorts)} were already public." if public_cohorts else "",
        "The team discloses that it has seen the outcomes." if is_access_disclosed else "",
        "One of the investigators deposited the outcomes." if is_deposited_by_investigator else "",
    ]
    if any(sentences):
        return make_flagged_result(
            " ".join(filter(None, sentences)),
            {
                "public": public_cohorts,
                "disclosed": is_access_disclosed,
                "deposited_by_investigator": is_deposited_by_investigator,
            },
            basis="verified" if is_deposited_by_investigator else None,
        )
    return make_passed_result("The outcomes were not public, and the team declares that it has not seen them.")
