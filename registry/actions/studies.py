"""Team actions on a study other than editing its plan, and the checks that all study actions share."""

import re

from django.utils import timezone

from registry import ledger, permissions
from registry.core.base.errors import InputError, Problem
from registry.core.ledger.digests import compute_digest
from registry.core.studies import lifecycle
from registry.core.studies.lifecycle import ConflictError, StudyState, Transition
from registry.models import Event, Publication, Study, User

MAX_REASON_LENGTH = 10_000
_DOI_PATTERN = re.compile(r"(?:(?:https?://)?(?:dx\.|www\.)?doi\.org/|doi:\s*)?(10\.\d{4,9}/[!-~]{1,280})", re.ASCII)


@ledger.write_transaction()
def withdraw_study(*, actor: User, study: Study, reason: str) -> None:
    """Withdraw `study` before its unblinding. It remains public, with `reason`.

    `actor` must be a member of the study's team.
    """
    refresh_and_require_member(actor, study)
    if study.state == StudyState.WITHDRAWN:
        return
    apply_transition(study, Transition.WITHDRAW)
    study.withdrawal_reason = require_reason(reason)
    void_approvals(study)
    digests = {"plan": study.current_plan.digest, "reason": compute_digest(study.withdrawal_reason)}
    study.ended_at = ledger.append_entry(Event.STUDY_WITHDRAWN, study.pk, digests).time
    study.proposal = None
    study.freeze_byline()
    study.save()


@ledger.write_transaction()
def lift_embargo(*, actor: User, study: Study) -> None:
    """End the embargo of `study` today. An embargo can be shortened but never extended.

    `actor` must be a member of the study's team.
    """
    refresh_and_require_member(actor, study)
    if study.is_embargoed:
        study.embargo_until = timezone.localdate()
        study.save()
        ledger.append_entry(Event.EMBARGO_LIFTED, study.pk)


@ledger.write_transaction()
def add_publication(*, actor: User, study: Study, doi: str) -> Publication:
    refresh_and_require_member(actor, study)
    if study.state == StudyState.DRAFT:
        raise ConflictError(f"A draft cannot be cited. Lock the plan of {study.pk} first.")
    doi = normalize_doi(doi)
    if existing_publication := study.publications.filter(doi=doi).first():
        return existing_publication
    entry = ledger.append_entry(Event.PUBLICATION_ADDED, study.pk, {"doi": compute_digest(doi)})
    return study.publications.create(doi=doi, added_at=entry.time)


def normalize_doi(text: str) -> str:
    """Return the DOI in `text`, in lower case and without a resolver URL or `doi:` prefix."""
    match = _DOI_PATTERN.fullmatch(text.strip().lower())
    if not match:
        raise InputError(Problem("bad-doi", f"{text[:100]!r} is not a DOI.", "Use the format 10.1234/abc.", key="doi"))
    return match[1]


def refresh_and_require_member(actor: User, study: Study) -> None:
    """Reload `study` under the write lock, and raise PermissionDenied unless `actor` is a member of its team."""
    study.refresh_from_db()
    permissions.require_member(actor, study.team)


def apply_transition(study: Study, transition: Transition) -> None:
    study.state = lifecycle.get_next_state(study.state, transition)


def void_approvals(study: Study) -> None:
    study.current_plan.approvals.filter(voided_at=None).update(voided_at=timezone.now())


def require_reason(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_REASON_LENGTH:
        hint = f"Enter 1 to {MAX_REASON_LENGTH:,} characters."
        message = f"The reason is empty or too long: it has {len(text.strip()):,} characters."
        raise InputError(Problem("no-reason", message, hint, key="reason"))
    return text.strip()
