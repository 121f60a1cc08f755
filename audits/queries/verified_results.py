"""Loading and verification of a study's stored results for a journal check.

Every check reads the stored rows and verifies them again. Parsing is cached by content, never by a study's id.
"""

import json
import logging
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from hashlib import sha256
from typing import TYPE_CHECKING, TypedDict

from django.db.models import F, Subquery, TextField
from django.db.models.functions import Cast
from pydantic_core import from_json

from audits.core.bundle.deposit_order import CohortHistory, find_deposit_error
from audits.core.bundle.ledger_order import APPROVAL_EVENT, LOCK_EVENTS, REPORT_EVENT, LedgerHistory
from audits.core.claims.registered_results import OtherEvaluation, RegisteredResults, VerifiedResults
from audits.core.results import Results
from audits.queries.deposit_order import get_planned_cohort_entries
from registry import ledger
from registry.core.ledger.digests import compute_digest
from registry.core.ledger.entry import Entry, Opening
from registry.core.specs.stored import load_stored, upgrade_document
from registry.models import Checkpoint, LedgerEntry, Study
from registry.queries import related_studies

logger = logging.getLogger(__name__)

DOCUMENTS_CACHE_SIZE, HISTORY_CACHE_SIZE = 64, 1024
_STUDY_FIELDS = ("state", "embargo_until", "success", "conclusion", "unblinded_at", "ended_at", "signature")


class _StudyAnnotations(TypedDict):
    """The query annotations on a study that a journal check reads.

    The documents are JSON text, which is parsed only on a cache miss.
    """

    canonical_results: bytes
    results_json: str
    plan_json: str
    checkpoint_note: str
    has_other_evaluations: bool


if TYPE_CHECKING:
    from django_stubs_ext import WithAnnotations

    AnnotatedStudy = WithAnnotations[Study, _StudyAnnotations]

# Building these querysets takes longer than running them, so each check only adds its filter.
_LOCKED_STUDIES = (
    Study.objects.filter(locked_at__isnull=False)
    .only(*_STUDY_FIELDS)
    .annotate(
        canonical_results=F("evaluation__canonical"),
        results_json=Cast("evaluation__document", TextField()),
        plan_json=Cast("plan__document", TextField()),
        checkpoint_note=Subquery(Checkpoint.objects.order_by("-size").values("note")[:1]),
        has_other_evaluations=related_studies.has_other_evaluations(),
    )
    .order_by()
)
_LEDGER_ROWS = LedgerEntry.objects.filter(event__in=(*LOCK_EVENTS, APPROVAL_EVENT, REPORT_EVENT)).values_list(
    "leaf", Cast("openings", TextField())
)


@dataclass(frozen=True)
class _Documents:
    results: RegisteredResults
    results_digests: set[str]
    """The digests of both stored copies of the results: a check reads `canonical`, and pages read `document`."""
    plan_digest: str


def find_study(study_id: str) -> "AnnotatedStudy | None":
    """Return the locked study `study_id`, or None if there is none."""
    return next(iter(_LOCKED_STUDIES.filter(pk=study_id)), None)


def verify_results(study: "AnnotatedStudy") -> VerifiedResults | None:
    """Return the results of a reported `study` and their verification, or None if a row is missing or malformed."""
    try:
        return _verify_stored_rows(study)
    except (ValueError, LookupError, TypeError, AttributeError):
        logger.exception("The stored results, plan or ledger entries of %s are malformed.", study.pk)
        return None


def list_other_evaluations(study: "AnnotatedStudy") -> list[OtherEvaluation]:
    """Return the other unblinded studies of the signature of `study`, or of an equivalent one, in lock order."""
    if not study.has_other_evaluations:
        return []
    other_studies = (
        related_studies.get_studies_of_signature(study.signature_id)
        .filter(unblinded_at__isnull=False)
        .exclude(pk=study.pk)
        .only(*_STUDY_FIELDS)
        .annotate(is_same_team=related_studies.build_shared_investigator_filter(study))
    )
    return [
        OtherEvaluation(
            study=other_study.pk,
            success=other_study.success,
            # A resumed run can report after a study that was unblinded later.
            is_earlier=_is_before(other_study.unblinded_at, study.unblinded_at)
            or _is_before(other_study.ended_at, study.ended_at),
            same_team=other_study.is_same_team,
            embargoed=other_study.is_embargoed,
            conclusion=other_study.conclusion,
        )
        for other_study in other_studies
    ]


def _is_before(first_time: datetime | None, second_time: datetime | None) -> bool:
    return first_time is not None and second_time is not None and first_time < second_time


def _verify_stored_rows(study: "AnnotatedStudy") -> VerifiedResults | None:
    ledger_rows = tuple((bytes(leaf), openings_json) for leaf, openings_json in _LEDGER_ROWS.filter(subject=study.pk))
    history = parse_ledger_history(ledger_rows)
    has_foreign_entry = any(entry.subject != study.pk for entry in history.entries)
    if not study.canonical_results or not history.reports or has_foreign_entry:
        return None
    documents = parse_documents(bytes(study.canonical_results), study.results_json, study.plan_json)
    leaves = {entry.index: leaf for entry, (leaf, _) in zip(history.entries, ledger_rows, strict=True)}
    cohort_histories = []
    for cohort, rows in get_planned_cohort_entries(history).items():
        parsed_rows = parse_ledger_history(tuple((bytes(row.leaf), json.dumps(row.openings)) for row in rows))
        if any(entry.subject != cohort.pk for entry in parsed_rows.entries):
            return None
        cohort_histories.append(CohortHistory(parsed_rows.entries, parsed_rows.openings))
        leaves |= {entry.index: bytes(row.leaf) for entry, row in zip(parsed_rows.entries, rows, strict=True)}
    ledger_size, error = ledger.verify_inclusion(leaves, study.checkpoint_note or "")
    if documents.results_digests != {history.get_digest(history.reports[0], "results")}:
        error = error or "The stored results do not match their ledger digest."
    if documents.plan_digest != history.get_digest(history.reports[0], "plan"):
        error = error or "The stored plan does not match its ledger digest."
    if error:
        documents.results.list_estimates()  # Raises if the altered results are also malformed.
    return VerifiedResults(
        results=documents.results,
        ledger_error=error or history.find_opening_error(),
        order_error=history.find_order_error()
        or find_deposit_error(history, cohort_histories, documents.results.deposit_orders),
        ledger_size=ledger_size,
        other_evaluations=(),
    )


@lru_cache(maxsize=HISTORY_CACHE_SIZE)
def parse_ledger_history(ledger_rows: tuple[tuple[bytes, str], ...]) -> LedgerHistory:
    """Parse `ledger_rows`, each of which is an entry's leaf and the JSON text of its openings (salts and digests)."""
    entries = [Entry.model_validate_json(leaf) for leaf, _ in ledger_rows]
    openings_by_index = {
        entry.index: {role: Opening(**opening) for role, opening in json.loads(openings_json).items()}
        for entry, (_, openings_json) in zip(entries, ledger_rows, strict=True)
    }
    return LedgerHistory(entries, openings_by_index)


@lru_cache(maxsize=DOCUMENTS_CACHE_SIZE)
def parse_documents(canonical_results: bytes, results_json: str, plan_json: str) -> _Documents:
    """Parse a study's stored results, and compute the digests of the results and of `plan_json`.

    `canonical_results` and `results_json` are the two stored copies of the results. Each is digested if they differ.
    """
    canonical_document, document = from_json(canonical_results), from_json(results_json)
    results_digests = {sha256(canonical_results).hexdigest()}
    if document != canonical_document:  # RFC 8785 serialization is slow, and equal documents have equal digests.
        results_digests.add(compute_digest(document))
    document = upgrade_document(Results, canonical_document)
    # Validating the whole document would take most of a check's time, and a check reads little of it.
    flagged_findings = [finding for finding in document["findings"] if finding["status"] == "flagged"]
    outline = {**document, "estimates": [], "curves": [], "probes": {}, "findings": flagged_findings}
    results = RegisteredResults(load_stored(Results, outline), document["estimates"])
    return _Documents(results, results_digests, compute_digest(json.loads(plan_json)))
