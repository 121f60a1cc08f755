"""Queries for confidential evidence: the specimen ids behind a study's findings."""

from django.db.models import QuerySet

from audits.models import ConfidentialEvidence
from registry import permissions
from registry.models import Study
from registry.permissions import RequestUser


def get_confidential_evidence(user: RequestUser, study: Study) -> QuerySet[ConfidentialEvidence]:
    """Return the confidential evidence of `study` for the cohorts of which `user` is a custodian."""
    evidence = ConfidentialEvidence.objects.filter(
        finding__study=study, cohort__in=permissions.get_custodian_cohorts(user)
    )
    return evidence.select_related("finding")
