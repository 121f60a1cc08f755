"""The client of DataCite's REST API, which registers a DOI for a public study."""

from typing import Any
from urllib.parse import urlsplit

import httpx
from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.core.cache import cache

from registry import jobs, permissions
from registry.models import Study

TIMEOUT_SECONDS = 10
_OUTAGE_KEY = "datacite:unreachable"


def build_metadata(study: Study, doi: str) -> dict[str, Any]:
    """Return the record of the locked `study` with `doi`, in version 4 of DataCite's metadata schema."""
    assert study.locked_at
    plan = study.current_plan
    creators = [
        {"name": author.name, "nameType": "Personal"}
        | ({"affiliation": [{"name": author.institution}]} if author.institution else {})
        for author in dict.fromkeys(study.list_authors())
    ]
    description = (
        f"The registered plan of a validation of the signature “{study.signature.name}”. "
        f"Version {plan.version} has the SHA-256 digest {plan.digest}."
    )
    if any(cohort_use.cohort.spec.simulated for cohort_use in plan.uses.select_related("cohort")):
        description += " The data are simulated."
    return {
        "doi": doi,
        "url": settings.SITE_URL + study.get_absolute_url(),
        "creators": creators or [{"name": study.team.name, "nameType": "Organizational"}],
        "titles": [{"title": study.title}],
        "publisher": {"name": f"Prespec registry at {urlsplit(settings.SITE_URL).hostname}"},
        "publicationYear": str((study.embargo_until or study.locked_at).year),
        "types": {"resourceTypeGeneral": "StudyRegistration", "resourceType": "Statistical analysis plan"},
        "dates": [{"date": study.locked_at.date().isoformat(), "dateType": "Created"}],
        "version": str(plan.version),
        "alternateIdentifiers": [{"alternateIdentifier": study.pk, "alternateIdentifierType": "Prespec study id"}],
        "descriptions": [{"description": description, "descriptionType": "Abstract"}],
        "schemaVersion": "http://datacite.org/schema/kernel-4",
    }


def publish_study(study: Study) -> str:
    """Create or update the findable DOI of `study`, and return it. Raise UnavailableError if it should be retried.

    The DOI is derived from the study's id, so a repeated request cannot create a second one.
    """
    if not permissions.can_read_study(AnonymousUser(), study):
        raise jobs.JobError("not-public", is_final=True)
    if not settings.DATACITE_URL or cache.get(_OUTAGE_KEY):
        raise jobs.UnavailableError("DataCite is not configured on this worker, or was unreachable.", backoff=True)
    doi = study.doi or f"{settings.DATACITE_PREFIX}/{study.pk}".lower()
    try:
        response = httpx.put(
            f"{settings.DATACITE_URL}/dois/{doi}",
            json={"data": {"type": "dois", "attributes": build_metadata(study, doi) | {"event": "publish"}}},
            headers={"Content-Type": "application/vnd.api+json"},
            auth=(settings.DATACITE_REPOSITORY, settings.DATACITE_PASSWORD),
            timeout=TIMEOUT_SECONDS,
        )
    except httpx.HTTPError as error:
        # Deposits and preflights share this queue, and must not wait out one timeout for each study.
        cache.set(_OUTAGE_KEY, True, timeout=settings.JOB_LEASE_SECONDS)
        raise jobs.UnavailableError(f"DataCite cannot be reached: {error!r}", backoff=True) from error
    if not response.is_success:
        message = f"DataCite answered {response.status_code} for {doi}: {response.text[:300]!r}"
        raise jobs.UnavailableError(message, backoff=True)
    return doi
