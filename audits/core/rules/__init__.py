"""The audit rules. Each is defined in `<family>/<slug>.py`, and registered in `RULES`."""

from audits.core.findings import Finding
from audits.core.rules.context import RuleContext
from audits.core.rules.controls import (
    assay_reproducibility,
    batch_confounding,
    batch_effect,
    excluded_patients,
    imputed_inputs,
    input_shift,
    miscalibration,
    missing_provenance,
    no_added_value,
    no_clinical_comparator,
    no_control_arm,
    no_interaction,
    non_proportional_hazards,
    random_signatures,
    reversed_direction,
    sampled_prevalence,
    short_follow_up,
    specimen_attrition,
    undeclared_sampling,
    underpowered,
)
from audits.core.rules.heterogeneity import (
    absolute_risk_shift,
    case_mix,
    single_site,
    site_heterogeneity,
    subgroup_heterogeneity,
    subgroup_proxy,
)
from audits.core.rules.leakage import (
    cohort_dependent_score,
    duplicate_samples,
    not_prespecified,
    outcome_proxy,
    prior_access,
    repeated_looks,
    resubstitution,
    selection_outside_cv,
    shared_identifiers,
    shared_source,
    trained_on_trial_arm,
)

__all__ = ["RULES", "RuleContext", "run_audit_rules"]

RULES = (
    cohort_dependent_score.cohort_dependent_score,
    duplicate_samples.duplicate_samples,
    not_prespecified.not_prespecified,
    outcome_proxy.outcome_proxy,
    prior_access.prior_access,
    repeated_looks.repeated_looks,
    resubstitution.resubstitution,
    selection_outside_cv.selection_outside_cv,
    shared_identifiers.shared_identifiers,
    shared_source.shared_source,
    trained_on_trial_arm.trained_on_trial_arm,
    assay_reproducibility.assay_reproducibility,
    batch_confounding.batch_confounding,
    batch_effect.batch_effect,
    excluded_patients.excluded_patients,
    imputed_inputs.imputed_inputs,
    input_shift.input_shift,
    miscalibration.miscalibration,
    missing_provenance.missing_provenance,
    no_added_value.no_added_value,
    no_clinical_comparator.no_clinical_comparator,
    no_control_arm.no_control_arm,
    no_interaction.no_interaction,
    non_proportional_hazards.non_proportional_hazards,
    random_signatures.random_signatures,
    reversed_direction.reversed_direction,
    sampled_prevalence.sampled_prevalence,
    short_follow_up.short_follow_up,
    specimen_attrition.specimen_attrition,
    undeclared_sampling.undeclared_sampling,
    underpowered.underpowered,
    absolute_risk_shift.absolute_risk_shift,
    case_mix.case_mix,
    single_site.single_site,
    site_heterogeneity.site_heterogeneity,
    subgroup_heterogeneity.subgroup_heterogeneity,
    subgroup_proxy.subgroup_proxy,
)
"""Every rule, ordered by family and then by name. Findings have the same order."""


def run_audit_rules(context: RuleContext) -> list[Finding]:
    """Return one finding per rule for `context`.

    A rule that did not run has one too, so that no omission is mistaken for a pass.
    """
    return [rule(context) for rule in RULES]
