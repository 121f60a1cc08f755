"""Persistence of an evaluation's results and findings."""

from typing import Any

from audits.core.report.evidence_level import get_design_category, has_critical_finding, is_post_hoc
from audits.core.results import Results
from audits.core.runner.requests import MergedResults
from audits.models import Audit, CohortRelease, ConfidentialEvidence, Finding
from evaluations.actions.evaluations import report_evaluation
from registry import ledger
from registry.jobs import UnavailableError
from registry.models import SiteKey, Study


@ledger.write_transaction()
def publish_results(
    *, study: Study, document: dict[str, Any], confidential: dict[str, dict[str, Any]], min_cell_size: int
) -> None:
    """Store the estimates, findings, state and ledger entry of `study` in one transaction.

    `document` is its results.json after disclosure control at `min_cell_size`. `confidential` is the
    confidential evidence, keyed by cohort id, then by rule.
    """
    results = Results.model_validate(document)
    report_evaluation(study=study, document=document, minimum=min_cell_size)
    Audit.objects.create(
        study=study,
        category=get_design_category(results, post_hoc=is_post_hoc(results, None)),
        critical=has_critical_finding(results),
        simulated=any(cohort_id.spec.simulated for cohort_id in results.cohorts),
    )
    findings = Finding.objects.bulk_create(
        Finding(
            study=study,
            severity=finding.severity or "",
            **finding.model_dump(include={"rule", "title", "status", "summary"}),
        )
        for finding in results.findings
    )
    ConfidentialEvidence.objects.bulk_create(
        ConfidentialEvidence(finding=finding, cohort_id=cohort_id, evidence=evidence_by_rule[finding.rule])
        for finding in findings
        for cohort_id, evidence_by_rule in confidential.items()
        if finding.rule in evidence_by_rule
    )


@ledger.write_transaction()
def store_cohort_releases(*, study: Study, merged_results: MergedResults) -> None:
    """Store what each cohort of `study` released. Call this in the transaction that publishes its results.

    Raise UnavailableError, so that the run is retried, if a site's key has been revoked since its answer was read.
    """
    keys = {run.key for run in merged_results.results.cohort_runs if run.key}
    if SiteKey.objects.filter(text__in=keys, revoked_at=None).count() < len(keys):
        raise UnavailableError(f"The key of a site of {study.pk} was revoked during its run. The run will be retried.")
    CohortRelease.objects.bulk_create(
        CohortRelease(
            study=study,
            cohort_id=cohort_id,
            document=results.model_dump(mode="json"),
            signed_answer=merged_results.signed_answers.get(cohort_id),
        )
        for cohort_id, results in merged_results.results_by_cohort.items()
    )
