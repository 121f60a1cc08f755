"""Public citation data of a locked study. Under embargo, it has only the fields of the study's public stub."""

from django.conf import settings
from django.db.models import QuerySet

from audits.core.report import citation
from registry.core.studies.lifecycle import StudyState
from registry.models import Study

EMBARGOED_TITLE = "A study under embargo"


def get_citable_studies() -> QuerySet[Study]:
    return Study.objects.exclude(state=StudyState.DRAFT).select_related("audit").prefetch_related("authors")


def get_public_title(study: Study) -> str:
    return EMBARGOED_TITLE if study.is_embargoed else citation.collapse_whitespace(study.title)


def build_study_citation(study: Study) -> citation.Citation:
    assert study.locked_at
    return citation.build_citation(
        study=study.pk,
        title=get_public_title(study),
        authors=[] if study.is_embargoed else [author.name for author in study.list_authors()],
        year=study.locked_at.year,
        url=settings.SITE_URL + study.get_absolute_url(),
        doi=study.doi,
    )


def get_badge_status(study: Study) -> citation.BadgeStatus:
    if study.is_embargoed:
        return citation.BadgeStatus("under embargo", "muted")
    has_critical_finding = study.state == StudyState.REPORTED and study.audit.critical
    return citation.describe_study_status(
        state=study.state,
        success=study.success,
        conclusion=study.conclusion,
        post_hoc=study.post_hoc,
        critical=has_critical_finding,
    )
