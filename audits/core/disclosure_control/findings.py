"""Remove the summary and evidence of findings that quote suppressed values. Statuses and severities do not change."""

from collections.abc import Collection, Iterable

from audits.core.findings import Finding
from audits.core.rules import RULES
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter, EstimateKey


def release_findings(
    findings: Iterable[Finding],
    *,
    suppressed_keys: Collection[EstimateKey],
    changed_diagnostics: Collection[str],
    is_below_minimum: bool,
    replacement_summary: str,
    keep_confidential: bool,
) -> list[Finding]:
    """Return `findings`, with `replacement_summary` and no public evidence in each that quotes a suppressed value.

    A rule declares the metrics and diagnostics that it quotes in `value_sources`, and one that does not is always
    redacted. If `is_below_minimum`, the whole study has too few patients, so every quoted value counts as suppressed.

    The suppressed values are the estimates in `suppressed_keys` and the diagnostics in `changed_diagnostics`.
    Confidential evidence is retained only if `keep_confidential` is true.
    """
    sources_by_rule = {rule.slug: rule.value_sources for rule in RULES}

    def quotes_suppressed_value(finding: Finding) -> bool:
        if finding.status == "not-applicable":
            return False
        if (sources := sources_by_rule.get(finding.rule)) is None:
            return True
        filters = (NO_FILTER, EstimateFilter(against="comparator"), *finding.quotes)
        return any(
            is_below_minimum
            or source in changed_diagnostics
            or any(EstimateKey(source, where) in suppressed_keys for where in filters)
            for source in sources
        )

    released_findings = []
    for finding in findings:
        confidential_evidence = {key: value for key, value in finding.evidence.items() if key in finding.confidential}
        public_evidence = {key: value for key, value in finding.evidence.items() if key not in confidential_evidence}
        update: dict[str, object] = {}
        if quotes_suppressed_value(finding):
            public_evidence, update = {}, {"summary": replacement_summary, "quotes": []}
        evidence = public_evidence | (confidential_evidence if keep_confidential else {})
        released_findings.append(finding.model_copy(update=update | {"evidence": evidence}))
    return released_findings
