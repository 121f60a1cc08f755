"""Worker actions that record decryptions and accept or reject a deposit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

from django.db import transaction
from django.db.models import Count

from registry import ledger, notifications
from registry.actions.planned_cohorts import require_fulfilment
from registry.actions.preflights import resume_deferred_preflights
from registry.actions.vault_files import delete_unreferenced_files, discard_files
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.fingerprints import MIN_MATCHES, Sketch, has_same_patients
from registry.core.cohorts.summary import DepositSummary
from registry.core.ledger.digests import compute_digest
from registry.models import Cohort, Decryption, Event, Fingerprint, Provenance, Study


@ledger.write_transaction()
def record_decryption(*, cohort: Cohort, purpose: Decryption.Purpose, study: Study | None) -> None:
    cohort.refresh_from_db()
    if cohort.state == Cohort.State.DESTROYED:
        raise InputError(Problem("destroyed-cohort", f"The data of {cohort.pk} have been destroyed."))
    # Next to a study's entries, the cohort id would disclose which cohort an embargoed study uses.
    subject = ledger.REGISTRY_SUBJECT if study else cohort.pk
    digests = {"cohort": compute_digest(cohort.pk), "purpose": compute_digest([purpose.value, study and study.pk])}
    entry = ledger.append_entry(Event.COHORT_DECRYPTED, subject, digests)
    cohort.decryptions.create(study=study, purpose=purpose, at=entry.time)


@ledger.write_transaction()
def accept_deposit(*, cohort: Cohort, summary: DepositSummary) -> None:
    """Store the immutable `summary` of `cohort`, and link it to earlier deposits of the same patients.

    If `cohort` was planned, queue the preflights that waited for it. Raise InputError if it breaks the contract.
    """
    cohort.refresh_from_db()
    require_fulfilment(cohort, summary)
    spec = summary.spec_document
    cohort.state, cohort.name, cohort.document = Cohort.State.ACCEPTED, spec["name"], spec
    cohort.totals_document = summary.totals.model_dump(mode="json")
    cohort.exact_totals_document = summary.exact_totals.model_dump(mode="json")
    cohort.categories, cohort.example_features = summary.categories, summary.example_features
    cohort.assayed_count, cohort.reader_notes = summary.assayed_count, summary.reader_notes
    cohort.digest = compute_digest({"spec": spec, "files": summary.file_digests})
    cohort.accepted_at = ledger.append_entry(Event.COHORT_ACCEPTED, cohort.pk, cohort.digests_by_role).time
    cohort.save()
    discard_files(cohort.files.exclude(path__in=summary.file_digests))
    for path, file_digest in summary.file_digests.items():
        cohort.files.filter(path=path).update(digest=file_digest)
    Provenance.objects.bulk_create(
        Provenance(cohort=cohort, role=role, label=label, specimens=specimen_count)
        for role, counts in summary.provenance.items()
        for label, specimen_count in counts.items()
    )
    cohort.twins.set(Cohort.objects.filter(pk__in=_find_duplicate_deposits(summary.sketches)))
    Fingerprint.objects.bulk_create(
        Fingerprint(cohort=cohort, view=view, token=token)
        for view, sketch in enumerate(summary.sketches)
        for token in sketch
    )
    text = (
        "The plans that waited for it now get their preflight."
        if cohort.planned_at
        else "Plans can now be written for it."
    )
    notifications.notify_users(cohort.custodians.all(), cohort, "the deposit is accepted", text)
    if cohort.planned_at:
        resume_deferred_preflights()


@ledger.write_transaction()
def reject_deposit(*, cohort: Cohort, problems: Sequence[Problem]) -> None:
    cohort.refresh_from_db()
    cohort.state, cohort.rejection = Cohort.State.REJECTED, [asdict(problem) for problem in problems]
    if cohort.planned_at:
        cohort.state = Cohort.State.PLANNED
        discard_files(cohort.files.all())
    cohort.save()
    ledger.append_entry(Event.COHORT_REJECTED, cohort.pk)
    transaction.on_commit(delete_unreferenced_files, robust=True)
    text = "The uploaded files were deleted. Fix the errors listed on the cohort's page, and deposit them again."
    notifications.notify_users(cohort.custodians.all(), cohort, "the deposit is rejected", text)


def _find_duplicate_deposits(sketches: list[Sketch]) -> set[str]:
    matching_tokens = Fingerprint.objects.filter(token__in={token for sketch in sketches for token in sketch})
    candidates = matching_tokens.values("cohort", "view").annotate(matches=Count("pk")).filter(matches__gte=MIN_MATCHES)
    rows = Fingerprint.objects.filter(cohort__in={row["cohort"] for row in candidates})
    candidate_sketches = defaultdict(list)
    for cohort, view, token in rows.values_list("cohort", "view", "token"):
        candidate_sketches[cohort, view].append(token)
    return {
        cohort
        for (cohort, _), candidate in candidate_sketches.items()
        if any(has_same_patients(sketch, candidate) for sketch in sketches)
    }
