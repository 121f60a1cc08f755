"""Validation that a plan was locked before its planned cohorts were deposited, for the verifier and journal check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from audits.core.bundle.ledger_order import PLANNED_ROLE_PREFIX, LedgerHistory
from audits.core.history import DepositOrder
from registry.core.ledger.entry import Entry

# These names are in entries that were published, so they can never change.
PLANNING_EVENT, UPLOAD_EVENT, ACCEPTANCE_EVENT = "cohort-planned", "cohort-deposited", "cohort-accepted"
COHORT_EVENTS = (PLANNING_EVENT, UPLOAD_EVENT, ACCEPTANCE_EVENT)


@dataclass(frozen=True)
class CohortHistory(LedgerHistory):
    """The entries of one planned cohort, in order."""

    def find_first_entry(self, event: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.event == event), None)

    @property
    def planned_digest(self) -> str | None:
        registration = self.find_first_entry(PLANNING_EVENT)
        return self.get_digest(registration, "planned") if registration else None


def list_planned_digests(study: LedgerHistory, lock: Entry) -> dict[str, str | None]:
    """Return the digest of each planned cohort in the entry `lock` of `study`, by role."""
    return {role: study.get_digest(lock, role) for role in lock.digests if role.startswith(PLANNED_ROLE_PREFIX)}


def find_last_planned_lock(study: LedgerHistory, cohort: CohortHistory) -> Entry | None:
    """Return the last lock of `study` that names the planned `cohort` and precedes its first upload, or None."""
    upload = cohort.find_first_entry(UPLOAD_EVENT)
    locks = [
        lock
        for lock in study.locks
        if cohort.planned_digest in list_planned_digests(study, lock).values()
        and (upload is None or lock.index < upload.index)
    ]
    return locks[-1] if locks else None


def find_deposit_error(study: LedgerHistory, cohorts: Sequence[CohortHistory], orders: Sequence[DepositOrder]) -> str:
    """Return an error message unless `cohorts` are the planned cohorts of `study`, and were fulfilled. Otherwise "".

    `orders` are the statements in the study's results, which the entries must support.
    """
    cohorts_by_digest = {cohort.planned_digest: cohort for cohort in cohorts if cohort.planned_digest}
    for cohort in cohorts:
        if error := cohort.find_opening_error():
            return error
        if [entry.index for entry in cohort.entries] != sorted({entry.index for entry in cohort.entries}):
            return "The ledger entries of a planned cohort are not in order."
    for lock in study.locks:
        if any(digest not in cohorts_by_digest for digest in list_planned_digests(study, lock).values()):
            return f"The registration of a planned cohort that entry {lock.index} names is missing."
    return _find_run_error(study, cohorts_by_digest, orders) if study.reports else ""


def _find_run_error(
    study: LedgerHistory, cohorts_by_digest: Mapping[str, CohortHistory], orders: Sequence[DepositOrder]
) -> str:
    digests_by_role = list_planned_digests(study, study.locks[-1])
    for digest in digests_by_role.values():
        if not _is_fulfilled(study, cohorts_by_digest[digest or ""]):
            return "The evaluated data are not the deposit that fulfilled the planned cohort."
    for index in (order.cohort_index for order in orders if order.order == "locked-first"):
        claimed_cohort = cohorts_by_digest.get(digests_by_role.get(f"{PLANNED_ROLE_PREFIX}{index + 1}") or "")
        if claimed_cohort is None or find_last_planned_lock(study, claimed_cohort) is not study.locks[-1]:
            return "The results say that the lock preceded the deposit, and the ledger does not show that."
    return ""


def _is_fulfilled(study: LedgerHistory, cohort: CohortHistory) -> bool:
    upload, acceptance = cohort.find_first_entry(UPLOAD_EVENT), cohort.find_first_entry(ACCEPTANCE_EVENT)
    if upload is None or acceptance is None or upload.index > acceptance.index:
        return False
    digests = [cohort.get_digest(acceptance, "cohort"), cohort.planned_digest]
    return cohort.get_digest(acceptance, "planned") == cohort.planned_digest and any(
        approval.index > acceptance.index
        and [study.get_digest(approval, role) for role in ("cohort", "planned")] == digests
        for approval in study.approvals
    )
