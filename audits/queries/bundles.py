"""Construction of a study's bundle.zip from the database."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

import rfc8785

from audits.core.bundle import file_format
from audits.core.bundle.anonymous import Statement, write_anonymous_bundle
from audits.core.bundle.deposit_order import COHORT_EVENTS
from audits.core.bundle.ledger_order import APPROVAL_EVENT, LOCK_EVENTS, REPORT_EVENT, LedgerHistory
from audits.core.bundle.writer import BundleContents, PlannedCohortContents, write_bundle
from audits.models import Review
from audits.queries import published_results
from audits.queries.deposit_order import get_planned_cohort_entries
from evaluations.models import Evaluation
from registry import keys, ledger
from registry.core.base.errors import InputError, Problem
from registry.core.ledger.entry import Entry, Opening
from registry.core.studies.lifecycle import StudyState
from registry.models import LedgerEntry, Stamp, Study

# The salts of other entries, such as a sign-off's, must not be disclosed in a bundle.
_DISCLOSED_EVENTS = (*LOCK_EVENTS, APPROVAL_EVENT, REPORT_EVENT, *COHORT_EVENTS)


def build_bundle(study: Study, *, since: int | None = None) -> bytes:
    """Return bundle.zip for the locked `study`, with a consistency proof from ledger size `since` if given."""
    attachments = (
        {file_format.REPORT_FILE_NAME: published_results.get_report_pdf(study)}
        if study.state == StudyState.REPORTED
        else {}
    )
    checkpoint = ledger.get_latest_checkpoint()
    if since is not None and not 0 <= since <= checkpoint.size:
        message = f"since must be between 0 and the ledger size {checkpoint.size}, got {since}."
        raise InputError(Problem("bad-size", message, "Use the size on a checkpoint's second line.", key="since"))
    entries = list(LedgerEntry.objects.filter(subject=study.pk, index__lt=checkpoint.size))
    documents = map(rfc8785.dumps, _iter_documents(study))
    site_releases = study.cohort_releases.exclude(signed_answer=None)
    contents = BundleContents(
        study=study.pk,
        leaves=[bytes(entry.leaf) for entry in entries],
        openings=_get_openings(entries),
        documents={sha256(document).hexdigest(): document for document in documents},
        checkpoint=checkpoint.note,
        tree=ledger.get_tree(checkpoint.size),
        stamps=_find_lock_timestamp(entries, checkpoint.size),
        attachments=attachments,
        planned_cohorts=list(_iter_planned_cohorts(entries, checkpoint.size)),
        site_answers=dict(site_releases.values_list("cohort", "signed_answer")) if attachments else {},
    )
    return write_bundle(contents, keys.load_signer(), keys.load_public_keys(), [since] if since else [])


def build_anonymous_bundle(review: Review, attachments: Mapping[str, bytes]) -> bytes:
    """Return the signed zip archive for the anonymous `review`, with the files `attachments` (content by name).

    It includes the registry's statement on the order of the study's ledger entries.
    """
    ledger_history = _parse_history(list(LedgerEntry.objects.filter(subject=review.study_id)))
    statement = Statement(
        review=review.pk,
        plan_versions=len(ledger_history.locks),
        reported=bool(ledger_history.reports),
        order_valid=not (ledger_history.find_order_error() or ledger_history.find_opening_error()),
    )
    return write_anonymous_bundle(statement, attachments, keys.load_signer(), keys.load_public_keys())


def _parse_history(rows: Sequence[LedgerEntry]) -> LedgerHistory:
    return LedgerHistory([Entry.model_validate_json(bytes(row.leaf)) for row in rows], _get_openings(rows))


def _iter_planned_cohorts(study_entries: Sequence[LedgerEntry], size: int) -> Iterator[PlannedCohortContents]:
    """Yield the planned cohorts that the locks in `study_entries` name, with their entries up to ledger size `size`."""
    for cohort, all_entries in get_planned_cohort_entries(_parse_history(study_entries)).items():
        entries = [entry for entry in all_entries if entry.index < size]
        leaves = [bytes(entry.leaf) for entry in entries]
        yield PlannedCohortContents(cohort.pk, cohort.planned_document, leaves, _get_openings(entries))


def _get_openings(entries: Sequence[LedgerEntry]) -> dict[int, dict[str, Opening]]:
    return {
        entry.index: {role: Opening(**opening) for role, opening in entry.openings.items()}
        for entry in entries
        if entry.event in _DISCLOSED_EVENTS
    }


def _iter_documents(study: Study) -> Iterator[Any]:
    for plan in study.plans.filter(version__isnull=False).select_related("signature", "comparator"):
        yield from (locked_row.document for locked_row in (plan, plan.signature, plan.comparator) if locked_row)
    yield from Evaluation.objects.filter(study=study).values_list("document", flat=True)


def _find_lock_timestamp(entries: Sequence[LedgerEntry], size: int) -> list[tuple[str, bytes]]:
    """Return the first timestamped checkpoint that includes the last lock in `entries`, up to ledger size `size`.

    The result is a list of one (note, timestamp response) pair, or is empty if there is no such checkpoint.
    """
    lock_index = max(entry.index for entry in entries if entry.event in LOCK_EVENTS)
    timestamps = Stamp.objects.filter(pk__gt=lock_index, pk__lte=size).select_related("checkpoint").order_by("pk")[:1]
    return [(timestamp.checkpoint.note, bytes(timestamp.response)) for timestamp in timestamps]
