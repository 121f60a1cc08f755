"""Validation of the order of a study's ledger entries, used by the journal check and the offline verifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from registry.core.ledger.entry import Entry, Opening

# These names are in entries that were published, so they can never change.
LOCK_EVENTS = ("plan-locked", "plan-amended")
APPROVAL_EVENT = "unblinding-approved"
WITHDRAWAL_EVENT = "approval-withdrawn"
REPORT_EVENT = "evaluation-reported"
PLANNED_ROLE_PREFIX = "planned-cohort-"
COHORT_ROLE_PREFIXES = ("cohort-", PLANNED_ROLE_PREFIX, "development")


@dataclass(frozen=True)
class LedgerHistory:
    entries: Sequence[Entry]
    openings: Mapping[int, Mapping[str, Opening]]
    """The openings, keyed by entry index and then by role. Any may be withheld."""

    @cached_property
    def locks(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.event in LOCK_EVENTS]

    @cached_property
    def reports(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.event == REPORT_EVENT]

    @cached_property
    def approvals(self) -> list[Entry]:
        """Return the approvals in effect.

        An amendment voids all earlier approvals, and a withdrawal voids the earlier approvals for its cohort.
        """
        approvals: list[Entry] = []
        for entry in self.entries:
            if entry.event == APPROVAL_EVENT and entry.index > self.locks[-1].index:
                approvals.append(entry)
            elif entry.event == WITHDRAWAL_EVENT:
                cohort_digest = self.get_digest(entry, "cohort")
                approvals = [approval for approval in approvals if self.get_digest(approval, "cohort") != cohort_digest]
        return approvals

    def get_digest(self, entry: Entry, role: str) -> str | None:
        opening = self.openings.get(entry.index, {}).get(role)
        return opening.digest if opening else None

    def find_opening_error(self) -> str:
        """Return an error message if a salt and digest do not match their entry's salted digest, otherwise ""."""
        for entry in self.entries:
            for role, opening in self.openings.get(entry.index, {}).items():
                if entry.digests.get(role) != opening.commitment:
                    return f"The digest given for {role!a} does not match ledger entry {entry.index}."
        return ""

    def find_order_error(self) -> str:
        """Return an error message unless the entries are a prefix of: lock, approval, one run. Otherwise return ""."""
        if any(
            current_entry.index <= previous_entry.index or current_entry.time < previous_entry.time
            for previous_entry, current_entry in pairwise(self.entries)
        ):
            return "The ledger entries are not in order of time."
        if [entry for entry in self.locks if entry.event == LOCK_EVENTS[0]] != self.locks[:1] or not self.locks:
            return "The ledger entries do not begin with one lock of the plan."
        if len(self.reports) > 1:
            return "The study was evaluated more than once."
        return self._find_run_error(self.reports[0]) if self.reports else ""

    def _find_run_error(self, report: Entry) -> str:
        lock = self.locks[-1]
        if lock.index > report.index:
            return "The plan was locked after its results were known."
        if not self.approvals or self.approvals[-1].index > report.index:
            return "The ledger has no unblinding approval between the last lock and the results."
        if len({self.get_digest(entry, "plan") for entry in (lock, *self.approvals, report)} - {None}) > 1:
            return "The digest of the approved and evaluated plan does not match the last locked plan."
        cohort_digests = {self.get_digest(lock, role) for role in lock.digests if role.startswith(COHORT_ROLE_PREFIXES)}
        approved_digests = {self.get_digest(entry, role) for entry in self.approvals for role in ("cohort", "planned")}
        if cohort_digests - {None} - approved_digests:
            return "A cohort was unblinded without its custodian's approval."
        return ""
