"""Construction of a study's statistical analysis plan from the database. Callers must check read permission."""

from datetime import datetime

from django.conf import settings

from audits.core.formatting import format_datetime
from audits.core.outline import PlanOutline
from audits.core.report.analysis_plan import AnalysisPlanContext, AnalysisPlanRegistration, build_analysis_plan
from audits.core.report.document_model import Report
from audits.core.results import Preflight
from audits.queries.published_results import list_amendments
from registry.core.specs.stored import load_stored
from registry.core.studies.lifecycle import ConflictError
from registry.core.studies.specs import StudySpecFiles
from registry.models import Cohort, CohortUse, Study


def build_study_analysis_plan(study: Study) -> Report:
    """Return the analysis plan of the current version of `study`. Raise ConflictError if that is not yet valid."""
    plan = study.current_plan
    preflight = plan.preflight
    if not (plan.locked_at or preflight.permits_lock):
        raise ConflictError(f"The draft has no analysis plan until it passes its preflight (now: {preflight.state}).")
    cohorts = [cohort_use.cohort for cohort_use in plan.uses.filter(role=CohortUse.Role.VALIDATION)]
    specs = StudySpecFiles(
        plan.spec,
        plan.signature.spec,
        plan.comparator.spec if plan.comparator else None,
        [cohort.planned_spec if _was_planned_at(cohort, plan.proposed_at) else cohort.spec for cohort in cohorts],
    )
    registration = AnalysisPlanRegistration(
        study=study.pk,
        url=settings.SITE_URL + study.get_absolute_url(),
        doi=study.doi,
        authors=[author.name for author in study.list_authors()],
        plan_digest=plan.digest,
        signature_digest=plan.signature.digest,
        locked_at=study.locked_at,
        amendments=list_amendments(study),
        post_hoc=study.post_hoc,
        cohort_states=[_describe_data_state(cohort) for cohort in cohorts],
    )
    outline = load_stored(PlanOutline, preflight.outline) if preflight.outline else None
    power = load_stored(Preflight, preflight.document).power if preflight.document else []
    return build_analysis_plan(AnalysisPlanContext(specs, outline, power, registration))


def _was_planned_at(cohort: Cohort, time: datetime) -> bool:
    return cohort.planned_at is not None and (cohort.accepted_at is None or time < cohort.accepted_at)


def _describe_data_state(cohort: Cohort) -> str:
    planned_text = f"Registered as planned {format_datetime(cohort.planned_at)}. " if cohort.planned_at else ""
    if cohort.awaits_data:
        return f"{cohort.pk}. {planned_text}Expected by {cohort.expected_on}."
    return f"{cohort.pk}. {planned_text}Deposited {format_datetime(cohort.accepted_at)}."
