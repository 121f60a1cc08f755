from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.data_overlap import index_by_normalized_name
from audits.core.rules.phrases import format_list
from registry.core.specs.cohort import CohortSpec


@declare_rule("Validated at one site", severity="minor", diagnostic="batches", value_sources=["cohorts"])
def single_site(context: RuleContext) -> RuleResult:
    """All the validation patients come from one site, or only from sites at which the signature was developed.

    Why it matters: Patients, treatment and the handling of specimens differ between hospitals. This study cannot show
    that the signature generalises to other sites.

    What to do: Limit the claim to this setting, and validate elsewhere.

    Source: Riley et al. (2016), BMJ 353:i3140.
    """
    sites_by_cohort = [_list_sites(context, cohort, is_development=False) for cohort in context.cohorts]
    sites = index_by_normalized_name(site for names in sites_by_cohort for site in names)
    development_sites = (
        _list_sites(context, context.development_cohort, is_development=True) if context.development_cohort else []
    )
    has_only_development_sites = (
        sites.keys() <= index_by_normalized_name([*context.development.sites, *development_sites]).keys()
    )
    evidence = {"sites": len(sites), "only_development_sites": has_only_development_sites}
    basis = "verified" if all(cohort.provenance.site for cohort in context.cohorts) else "declared"
    if len(sites) == 1 or has_only_development_sites:
        if cohorts_without_sites := [
            cohort.name for cohort, names in zip(context.cohorts, sites_by_cohort, strict=True) if not names
        ]:
            return make_not_checked_result(
                f"No site is given for {format_list(cohorts_without_sites)}.",
                "Have each cohort declare its sites (`sites` or `provenance.site` in cohort.yaml).",
            )
        development_note = ", where the signature was also developed" if has_only_development_sites else ""
        # One of several sites may have a single patient, so naming it would disclose a cell of that patient's row.
        sites_text = format_list(sites.values()) if len(sites) == 1 else f"one of {len(sites)} sites"
        return make_flagged_result(f"Every patient comes from {sites_text}{development_note}.", evidence, basis=basis)
    return make_passed_result(f"The patients come from {len(sites)} sites.", evidence, basis=basis)


def _list_sites(context: RuleContext, cohort: CohortSpec, *, is_development: bool) -> list[str]:
    recorded_sites = [
        level.label
        for batches in context.probes.batches
        if (batches.cohort, batches.development) == (cohort.name, is_development)
        for variable in batches.variables
        if variable.role == "site"
        for level in variable.levels
    ]
    return recorded_sites or list(cohort.sites)
