"""Consistency checks between the database tables and the ledger."""

from collections.abc import Iterator
from hashlib import sha256

from django.db.models import Case, CharField, When

from audits.models import SignOff
from evaluations.models import Evaluation
from registry.core.ledger.digests import compute_digest
from registry.core.studies import lifecycle
from registry.core.studies.lifecycle import StudyState, Transition
from registry.models import Cohort, Event, LedgerEntry, Plan, Signature, Study

DocumentDigest = tuple[str, str, str]
"""A document's subject id, role and digest."""

BATCH_SIZE = 200
ROLE_BY_EVENT = {
    Event.SIGNATURE_LOCKED: "signature",
    Event.COHORT_PLANNED: "planned",
    Event.COHORT_ACCEPTED: "cohort",
    Event.PLAN_LOCKED: "plan",
    Event.PLAN_AMENDED: "plan",
    Event.EVALUATION_REPORTED: "results",
    Event.REVIEW_SIGNED: "review",
}
TRANSITION_BY_EVENT = {
    Event.PLAN_LOCKED: Transition.LOCK,
    Event.PLAN_AMENDED: Transition.AMEND,
    Event.STUDY_WITHDRAWN: Transition.WITHDRAW,
    Event.UNBLINDING_REQUESTED: Transition.REQUEST,
    Event.UNBLINDING_APPROVED: Transition.APPROVE,
    Event.UNBLINDING_DECLINED: Transition.DECLINE,
    Event.STUDY_UNBLINDED: Transition.UNBLIND,
    Event.EVALUATION_REPORTED: Transition.REPORT,
    Event.EVALUATION_FAILED: Transition.FAIL,
    Event.EVALUATION_RESUMED: Transition.RESUME,
}


def find_document_errors() -> Iterator[str]:
    ledger_digests, stored_digests = set(_iter_ledger_digests()), set(_iter_stored_digests())
    for subject, role in sorted({(subject, role) for subject, role, _ in ledger_digests ^ stored_digests}):
        yield f"{subject}: the stored {role} document does not match its ledger digest."


def find_state_errors() -> Iterator[str]:
    replayed_states: dict[str, StudyState] = {}
    entries = LedgerEntry.objects.filter(event__in=TRANSITION_BY_EVENT).values_list("index", "subject", "event")
    for index, study, event in entries.iterator(BATCH_SIZE):
        try:
            replayed_states[study] = lifecycle.get_next_state(
                replayed_states.get(study, StudyState.DRAFT), TRANSITION_BY_EVENT[Event(event)]
            )
        except lifecycle.ConflictError as error:
            yield f"{study}: entry {index} is not allowed. {error}"
    stored_states = dict(Study.objects.exclude(state=StudyState.DRAFT).values_list("pk", "state"))
    for study in sorted(replayed_states.keys() | stored_states.keys()):
        if (state := replayed_states.get(study, StudyState.DRAFT)) != stored_states.get(study):
            yield f"{study} is {state} in the ledger, and {stored_states.get(study, 'missing')} in the database."


def _iter_ledger_digests() -> Iterator[DocumentDigest]:
    entries = LedgerEntry.objects.filter(event__in=ROLE_BY_EVENT).values_list("subject", "event", "openings")
    for subject, event, openings in entries.iterator(BATCH_SIZE):
        yield subject, ROLE_BY_EVENT[Event(event)], openings[ROLE_BY_EVENT[Event(event)]]["digest"]


def _iter_stored_digests() -> Iterator[DocumentDigest]:
    # The subject is `Review.reference`, except in sign-offs that predate the account requirement.
    is_under_review_id = When(review__anonymous=True, signed_by__isnull=False, then="review")
    review_subject = Case(is_under_review_id, default="review__study", output_field=CharField())
    documents = {
        "signature": Signature.objects.values_list("pk", "document"),
        "plan": Plan.objects.exclude(version=None).values_list("study", "document"),
        "results": Evaluation.objects.values_list("study", "document"),
        "review": SignOff.objects.values_list(review_subject, "document"),
    }
    for role, rows in documents.items():
        yield from ((subject, role, compute_digest(document)) for subject, document in rows.iterator(BATCH_SIZE))
    for study, canonical_bytes in Evaluation.objects.values_list("study", "canonical").iterator(BATCH_SIZE):
        yield study, "results", sha256(canonical_bytes).hexdigest()
    for cohort in (
        Cohort.objects.exclude(accepted_at=None).select_related("site").prefetch_related("files").iterator(BATCH_SIZE)
    ):
        vault_digests = {file.path: file.digest for file in cohort.files.all()}
        files = cohort.site.file_digests if hasattr(cohort, "site") else vault_digests
        yield cohort.pk, "cohort", compute_digest({"spec": cohort.document, "files": files})
    for cohort in Cohort.objects.exclude(planned_at=None).iterator(BATCH_SIZE):
        yield cohort.pk, "planned", compute_digest(cohort.planned_record)
