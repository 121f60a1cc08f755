"""Custodian actions on a cohort."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from django.db import OperationalError, transaction

from registry import jobs, ledger, notifications, permissions
from registry.actions.custody import refresh_and_require_custodian
from registry.actions.deposit_drafts import create_draft, invalidate_summary
from registry.actions.idempotency import IdempotencyKey, run_idempotently
from registry.actions.overlap_checks import queue_overlap_checks
from registry.actions.planned_cohorts import start_fulfilment
from registry.actions.unblinding import reject_request
from registry.actions.vault_files import delete_files, delete_unreferenced_files, generate_file_name, store_upload
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cell_size import DEFAULT_MIN_CELL_SIZE, validate_min_cell_size
from registry.core.ledger.digests import compute_digest
from registry.core.studies.lifecycle import ConflictError, StudyState
from registry.models import Cohort, Event, Job, Study, User, VaultFile
from registry.queries.custody import get_other_deposits
from registry.vault.upload_encryption import EncryptedUpload, NotStoredError

MAX_PATH_LENGTH = 300
DEFAULT_SPEC_PATH = "cohort.yaml"


def deposit_cohort(
    *,
    actor: User,
    files: Mapping[str, EncryptedUpload],
    spec_path: str | None = None,
    minimum: int | None = None,
    fulfils: Cohort | None = None,
    mode: Literal["immediate", "draft", "guided"] = "immediate",
    idempotency_key: IdempotencyKey | None = None,
) -> Cohort:
    """Store `files`, keyed by relative path, in the vault, and queue the job that reads them.

    In `mode` "immediate", the job accepts a valid deposit. A "draft" waits for a custodian to confirm it. A "guided"
    deposit is a draft whose spec comes from the custodian's column mapping, so `files` has no cohort.yaml.

    `spec_path` is the path of cohort.yaml in `files`, and `minimum` is the minimum cell size. `actor` must be a vetted
    custodian. A retry with the same `idempotency_key` creates no second cohort.

    If `fulfils` is a planned cohort of `actor`, it receives the files, and keeps its minimum unless `minimum` is set.
    """
    permissions.require_vetted(actor)
    if not all(isinstance(upload, EncryptedUpload) for upload in files.values()):
        raise TypeError("Every value of `files` must be an EncryptedUpload.")
    files = {posixpath.normpath(path): upload for path, upload in files.items()}
    _validate_paths(files)
    spec_path = DEFAULT_SPEC_PATH if mode == "guided" else _find_spec_path(files, spec_path)
    min_cell_size = validate_min_cell_size(DEFAULT_MIN_CELL_SIZE if minimum is None else minimum)
    cohort = fulfils or Cohort(depositor=actor, spec_path=spec_path, minimum=min_cell_size)
    rows = [
        VaultFile(path=path, size=upload.size or 0, stored_as=generate_file_name()) for path, upload in files.items()
    ]
    try:
        VaultFile.objects.bulk_create(rows)
    except OperationalError as error:  # The uploads may have filled a disk that the database shares.
        raise NotStoredError(error) from error
    unattached_files = VaultFile.objects.filter(pk__in=[row.pk for row in rows], cohort=None)

    def create_cohort() -> str:
        if fulfils:
            refresh_and_require_custodian(actor, cohort)
            start_fulfilment(cohort, spec_path)
            set_minimum(actor=actor, cohort=cohort, minimum=minimum or cohort.minimum)
        else:
            cohort.deposited_at = ledger.append_entry(Event.COHORT_DEPOSITED, cohort.pk).time
            cohort.save(force_insert=True)
            cohort.custodians.add(actor)
        unattached_files.update(cohort=cohort)
        if mode == "immediate":
            jobs.enqueue_job(Job.Kind.ACCEPT, cohort.pk)
        else:
            create_draft(cohort, is_guided=mode == "guided")
        return cohort.pk

    try:
        # Store the files outside the write transaction, which blocks all other writers.
        for row in rows:
            store_upload(files[row.path], row.stored_as)
        return Cohort.objects.get(
            pk=run_idempotently(actor=actor, idempotency_key=idempotency_key, action=create_cohort)
        )
    finally:
        # If the vault is unavailable, propagate the original error; a periodic task deletes these rows later.
        with suppress(Exception):
            delete_files(unattached_files)


@ledger.write_transaction()
def set_minimum(*, actor: User, cohort: Cohort, minimum: int) -> None:
    """Set the minimum cell size of `cohort` to `minimum`. `actor` must be one of its custodians.

    Existing approvals retain the previous value.
    """
    refresh_and_require_custodian(actor, cohort)
    if validate_min_cell_size(minimum) != cohort.minimum:
        cohort.minimum = minimum
        cohort.save(update_fields=["minimum"])
        ledger.append_entry(Event.MINIMUM_SET, cohort.pk, {"minimum": compute_digest(minimum)})
        invalidate_summary(cohort)
        queue_overlap_checks(Cohort.objects.filter(pk=cohort.pk))
        text = f"A custodian set the minimum group size to {minimum}. It applies to future approvals."
        notifications.notify_custodians(cohort, "the minimum group size changed", text, exclude=[actor])


@ledger.write_transaction()
def destroy_data(*, actor: User, cohort: Cohort) -> None:
    """Permanently delete the files of `cohort`, retaining its digests, totals, results and history.

    `actor` must be one of its custodians.
    """
    refresh_and_require_custodian(actor, cohort)
    if cohort.state == Cohort.State.DESTROYED:
        return
    if cohort.state != Cohort.State.ACCEPTED:
        raise ConflictError(f"The deposit is {cohort.state}. Only an accepted cohort has data to destroy.")
    # A run that is blocked on a permanently lost file can end only if the cohort is destroyed.
    blocked_study_ids = Job.objects.filter(kind=Job.Kind.RUN, awaits=cohort).values("subject")
    if (
        Study.objects.filter(state=StudyState.RUNNING, plan__uses__cohort=cohort)
        .exclude(pk__in=blocked_study_ids)
        .exists()
    ):
        raise ConflictError(f"An approved study is running on cohort {cohort.pk}. Destroy the data once it has ended.")
    for approval in cohort.approvals.filter(voided_at=None, plan__study__state=StudyState.REQUESTED):
        reject_request(approval.plan.study, approval, actor=actor, reason="The cohort's data were destroyed.")
    cohort.state = Cohort.State.DESTROYED
    cohort.destroyed_at = ledger.append_entry(Event.COHORT_DESTROYED, cohort.pk, {"cohort": cohort.digest}).time
    cohort.save()
    transaction.on_commit(delete_unreferenced_files, robust=True)
    cohort.confidential_evidence.all().delete()
    text = "A custodian destroyed the cohort's data. Its digests, totals, results and history are retained."
    notifications.notify_custodians(cohort, "the data were destroyed", text, exclude=[actor])
    for other_deposit in get_other_deposits(cohort):
        text = (
            f"The data of {cohort.pk}, which has the same patients, were destroyed. Check whether you may keep yours."
        )
        notifications.notify_custodians(other_deposit, "another deposit was destroyed", text, exclude=[actor])


def list_yaml_paths(files: Mapping[str, EncryptedUpload]) -> list[str]:
    return [path for path in files if path.lower().endswith((".yaml", ".yml"))]


def _validate_paths(files: Mapping[str, EncryptedUpload]) -> None:
    if invalid_paths := [path for path in files if len(path) > MAX_PATH_LENGTH or not path.isprintable()]:
        message = (
            f"The file path that starts with {invalid_paths[0][:60]!r} exceeds {MAX_PATH_LENGTH} characters or "
            "contains a non-printable character."
        )
        raise InputError(Problem("bad-path", message, "Rename the file.", key="files"))


def _find_spec_path(files: Mapping[str, EncryptedUpload], requested_path: str | None) -> str:
    yaml_paths = list_yaml_paths(files)
    path = posixpath.normpath(requested_path or (yaml_paths[0] if len(yaml_paths) == 1 else DEFAULT_SPEC_PATH))
    if path not in files:
        hint = "Upload it together with the tables that it references."
        raise InputError(Problem("unreadable-file", "The file is not in the upload.", hint, path, key="files"))
    return path
