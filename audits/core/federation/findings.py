"""One audit finding for each rule, from the findings that were made separately on each cohort."""

from collections.abc import Mapping, Sequence

from audits.core.findings import Finding
from audits.core.formatting import format_list
from audits.core.rules import RULES, RuleContext
from audits.core.rules.base import RuleResult, make_flagged_result, make_not_checked_result
from audits.core.rules.controls.specimen_attrition import specimen_attrition
from audits.core.rules.controls.underpowered import underpowered
from audits.core.rules.heterogeneity.absolute_risk_shift import absolute_risk_shift
from audits.core.rules.heterogeneity.single_site import single_site
from audits.core.rules.heterogeneity.site_heterogeneity import site_heterogeneity
from audits.core.rules.leakage.duplicate_samples import duplicate_samples
from audits.core.rules.leakage.shared_identifiers import shared_identifiers

_WHOLE_STUDY_RULES = (single_site, underpowered)
_BETWEEN_COHORT_RULES = (site_heterogeneity, absolute_risk_shift)
_SHARED_ROW_RULES = (duplicate_samples, shared_identifiers)
_PRECEDENCE = ("critical", "major", "minor", "not-checked", "passed", "not-applicable")
_MAX_LISTED_COHORTS = 5


def merge_findings(
    context: RuleContext, findings_by_cohort: Mapping[str, Sequence[Finding]], missing_names: Sequence[str] = ()
) -> list[Finding]:
    """Return the most serious finding of each rule in `findings_by_cohort`, which is keyed by cohort name.

    The rules that compare cohorts run on `context`, the merged study. `missing_names` are the cohorts that did not
    answer.
    """
    merged_findings = []
    for rule in RULES:
        local_findings = {
            name: finding
            for name, findings in findings_by_cohort.items()
            for finding in findings
            if finding.rule == rule.slug
        }
        if len(local_findings) < len(findings_by_cohort):  # A site runs an earlier release, without this rule.
            local_findings |= dict.fromkeys(
                findings_by_cohort.keys() - local_findings.keys(), rule.build_finding(_OUTDATED_RUNNER_RESULT)
            )
        finding = _select_most_serious(local_findings)
        is_flagged = finding.status == "flagged"
        if rule in _WHOLE_STUDY_RULES or (rule in _BETWEEN_COHORT_RULES and not is_flagged):
            finding = rule(context)
        elif rule in _SHARED_ROW_RULES and not is_flagged:
            finding = rule.build_finding(_SEPARATE_ROWS_RESULT)
        elif rule is specimen_attrition and missing_names:
            finding = rule.build_finding(_describe_missing_cohorts(missing_names, finding))
        merged_findings.append(finding)
    return merged_findings


_OUTDATED_RUNNER_RESULT = make_not_checked_result(
    "The site's runner does not have this rule.", "Ask its custodian to upgrade Prespec."
)
_SEPARATE_ROWS_RESULT = make_not_checked_result(
    "The cohorts are held at different sites, so their patients could not be compared with each other. No match was "
    "found within a cohort.",
    "Ask the custodians to confirm that no patient is in two cohorts.",
)


def _describe_missing_cohorts(names: Sequence[str], local_finding: Finding) -> RuleResult:
    summary = (
        f"No results arrived from {format_list(names)} by the plan's deadline. A site can read its results before it "
        "sends them, so the other cohorts may not be representative."
    )
    return make_flagged_result(f"{summary} {local_finding.summary}" if local_finding.status == "flagged" else summary)


def _select_most_serious(findings: Mapping[str, Finding]) -> Finding:
    """Return the most serious of `findings`, keyed by cohort name, with the summary of each that has its status."""
    ranked_findings = sorted(findings.items(), key=lambda pair: _PRECEDENCE.index(pair[1].severity or pair[1].status))
    name, finding = ranked_findings[0]
    summaries = {name: other.summary for name, other in ranked_findings if other.status == finding.status}
    summary = finding.summary
    if len(summaries) < len(findings) or len(set(summaries.values())) > 1:
        sentences = [f"{name}: {text}" for name, text in summaries.items()][:_MAX_LISTED_COHORTS]
        omitted_count = len(summaries) - len(sentences)
        summary = " ".join([*sentences, *([f"Cohorts not listed: {omitted_count}."] if omitted_count else [])])
    quotes = [where.replace_fields(cohort=name) for where in finding.quotes]
    return finding.model_copy(update={"summary": summary, "quotes": quotes})
