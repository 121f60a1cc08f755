"""Queries for a reported study's results, registration and report. Callers must check read permission."""

from collections import defaultdict

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.db.models import QuerySet

from audits.core.report.registration import Amendment, Registration, Validation
from audits.core.results import Results
from audits.models import Report
from registry import permissions
from registry.core.specs.stored import load_stored
from registry.core.studies.conclusions import Conclusion
from registry.core.studies.lifecycle import StudyState
from registry.models import CohortUse, Event, LedgerEntry, Study
from registry.queries.plan_versions import list_plan_versions


def load_results(study: Study) -> Results:
    return load_stored(Results, study.evaluation.document)


def list_amendments(study: Study) -> list[Amendment]:
    return [
        Amendment(
            version=version.plan.version,
            locked_at=version.plan.locked_at,
            digest=version.plan.digest,
            reason=version.plan.reason,
            diff=version.diff,
        )
        for version in list_plan_versions(study)[1:]
    ]


def build_registration(study: Study, visible_studies: QuerySet[Study] | None = None) -> Registration:
    """Return the registration of `study`, citing only validations in `visible_studies` (default: public studies)."""
    plan = study.current_plan
    cohort_uses = plan.uses.filter(role=CohortUse.Role.VALIDATION)
    return Registration(
        study=study.pk,
        url=settings.SITE_URL + study.get_absolute_url(),
        authors=[author.name for author in study.list_authors()],
        locked_at=study.locked_at,
        unblinded_at=study.unblinded_at,
        plan_digest=plan.digest,
        signature_digest=study.signature.digest,
        cohort_digests=list(cohort_uses.values_list("cohort__digest", flat=True)),
        amendments=list_amendments(study),
        post_hoc=study.post_hoc,
        resume_count=LedgerEntry.objects.filter(subject=study.pk, event=Event.EVALUATION_RESUMED).count(),
        validations=_list_other_validations(
            study, permissions.get_readable_studies(AnonymousUser()) if visible_studies is None else visible_studies
        ),
    )


def get_report_pdf(study: Study) -> bytes:
    """Return the stored PDF report of `study`, rendering and storing it on first use.

    The worker calls this after the results commit, so that a rendering error cannot roll them back.
    """
    report = Report.objects.filter(study=study).first()
    if report is None:
        from audits.core.report.build import build_report
        from audits.core.report.pdf import render_pdf

        pdf = render_pdf(build_report(load_results(study), build_registration(study)))
        report, _ = Report.objects.get_or_create(study=study, defaults={"pdf": pdf})
    return bytes(report.pdf)


def _list_other_validations(study: Study, visible_studies: QuerySet[Study]) -> list[Validation]:
    other_studies = visible_studies.filter(
        state=StudyState.REPORTED, signature__function_digest=study.signature.function_digest
    )
    other_studies = (
        other_studies.filter(audit__simulated=study.audit.simulated).exclude(pk=study.pk).order_by("unblinded_at")
    )
    cohort_uses = CohortUse.objects.filter(role=CohortUse.Role.VALIDATION)
    cohort_ids_by_plan: defaultdict[int | None, set[str]] = defaultdict(set)
    rows = cohort_uses.filter(plan__in=other_studies.values("plan")) | cohort_uses.filter(plan=study.plan_id)
    for plan, cohort_id, duplicate_id in rows.values_list("plan", "cohort", "cohort__twins"):
        cohort_ids_by_plan[plan] |= {cohort_id, str(duplicate_id or cohort_id)}
    seen_cohort_ids, validations = set(cohort_ids_by_plan[study.plan_id]), []
    for other_study in other_studies.select_related("audit"):
        validations.append(
            Validation(
                study=other_study.pk,
                category=other_study.audit.category,
                success=other_study.success,
                estimable=other_study.conclusion != Conclusion.NOT_ESTIMABLE,
                post_hoc=other_study.post_hoc,
                critical=other_study.audit.critical,
                overlaps=bool(seen_cohort_ids & cohort_ids_by_plan[other_study.plan_id]),
            )
        )
        seen_cohort_ids |= cohort_ids_by_plan[other_study.plan_id]
    return validations
