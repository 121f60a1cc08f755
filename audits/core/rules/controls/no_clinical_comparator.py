from audits.core.rules.base import RuleResult, declare_rule, make_flagged_result, make_passed_result
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_list


@declare_rule("No comparison with established predictors", value_sources=[])
def no_clinical_comparator(context: RuleContext) -> RuleResult:
    """The plan names neither established covariates nor a comparator model.

    Why it matters: A signature can predict well and still only duplicate the information in age, stage and grade, at
    far greater cost. This study cannot show that it tells a clinician anything new.

    What to do: Add known clinical predictors to the plan's `covariates`, or a published model as its `comparator`.

    Source: Vickers, Cronin and Begg (2011), BMC Med Res Methodol 11:13.
    """
    comparator_names = [*context.plan.covariates, *([context.comparator.name] if context.comparator else [])]
    if comparator_names:
        return make_passed_result(f"The signature is compared with {format_list(comparator_names)}.")
    return make_flagged_result("The plan compares the signature with no established factor and no published model.")
