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


@declare_rule("Other plans on the same cohort", value_sources=[])
def repeated_looks(context: RuleContext) -> RuleResult:
    """Other plans have been locked on this cohort by the same team, or for a related signature. They count in any
    state, and even if the cohort was deposited again under another name. Those under embargo are counted but not named.

    Why it matters: Each further analysis increases the probability of a false positive, and the stated error rate
    assumes a single analysis. The best of several attempts overstates what the signature can do.

    What to do: Cite every one of these studies beside this one, and confirm the result on a new cohort.
    """
    if context.history is None:
        return make_not_checked_result(
            "A rehearsal cannot know who else has used the cohort.", "Run the study in a registry."
        )
    analyses = context.history.looks
    if not analyses:
        return make_passed_result(
            "The ledger has no other plan on these cohorts by this team or for a related signature."
        )
    unblinded_count = sum(analysis.unblinded for analysis in analyses)
    study_ids = [analysis.study for analysis in analyses if analysis.study]
    embargo_notes = [f"{len(analyses) - len(study_ids)} under embargo"] if len(study_ids) < len(analyses) else []
    redeposit_note = (
        " The cohort was also deposited under another name."
        if any(analysis.redeposited for analysis in analyses)
        else ""
    )
    return make_flagged_result(
        f"The ledger has {format_count(len(analyses), 'other plan')} on these patients by this team or for a related "
        f"signature ({format_list([*study_ids, *embargo_notes])}), with {unblinded_count} unblinded.{redeposit_note}",
        {"looks": [analysis.model_dump(mode="json") for analysis in analyses]},
    )
