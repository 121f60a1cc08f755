from audits.core.rules.base import RuleResult, declare_rule, make_flagged_result, make_passed_result
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_list


@declare_rule("A score that depends on the cohort", value_sources=[])
def cohort_dependent_score(context: RuleContext) -> RuleResult:
    """The signature standardises its inputs over the validation cohort, or cuts its groups at that cohort's quantiles,
    or the cohort represents each gene by its most variable probe.

    Why it matters: A patient's result then depends on who else was tested. It cannot be calculated for one patient in
    a clinic, and it changes with the case mix, so what was validated is not a test that anyone can use.

    What to do: Fix the centres, scales, probes and cut points from the development data, and lock those.

    Source: Patil et al. (2015), Bioinformatics 31:2318.
    """
    standardize, groups = context.signature.standardize, context.signature.groups
    quantiles = list(groups.quantiles or ()) if groups else []
    dependencies = []
    if standardize:
        dependencies.append(f"standardises its inputs over the validation cohort ({standardize})")
    if any(cohort.duplicate_features == "most-variable" for cohort in context.cohorts):
        dependencies.append("is scored on the probes that vary most in the validation cohort")
    if quantiles:
        dependencies.append(
            f"cuts its groups at the cohort's own quantiles ({format_list(f'{quantile:g}' for quantile in quantiles)})"
        )
    if dependencies:
        return make_flagged_result(
            f"The signature {format_list(dependencies)}.", {"standardize": standardize, "quantiles": quantiles}
        )
    return make_passed_result("Each specimen's score and group depend on that specimen alone.")
