from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.data_overlap import find_shared_sources, get_development_sources
from audits.core.rules.phrases import format_list


@declare_rule("One source for development and validation", basis="declared", value_sources=[])
def shared_source(context: RuleContext) -> RuleResult:
    """The development and the validation data draw on one accession or trial.

    Why it matters: Even with no patient in common, two parts of one study share its hospitals, its selection and its
    laboratory. Whatever biased the signature there will seem to confirm it.

    What to do: Call the result an internal validation, and validate on patients who were collected independently.

    Source: Simon, Paik and Hayes (2009), J Natl Cancer Inst 101:1446.
    """
    if common_sources := find_shared_sources(context):
        return make_flagged_result(
            f"Development and validation both draw on {format_list(common_sources)}.", {"sources": common_sources}
        )
    if not get_development_sources(context):
        return make_not_checked_result(
            "The signature does not say where its development data came from.",
            "List their accessions or trial ids in the signature (`development.sources` in signature.yaml).",
        )
    if cohorts_without_sources := [cohort.name for cohort in context.cohorts if not cohort.sources]:
        return make_not_checked_result(
            f"No source is given for {format_list(cohorts_without_sources)}.",
            "Have each cohort list its accessions or trial ids (`sources` in cohort.yaml).",
        )
    return make_passed_result(
        f"The development data ({format_list(get_development_sources(context).values())}) are not among the cohorts' "
        "sources."
    )
