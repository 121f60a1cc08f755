"""The response to a site's poll: its open tasks, with the ledger proofs that it verifies."""

from audits.core.bundle.file_format import ProvenEntry
from audits.core.bundle.ledger_order import LOCK_EVENTS
from audits.core.federation.messages import UNBLINDING_EVENT, Poll, PollResponse, StudyRecord, Task
from registry import ledger
from registry.core.ledger.merkle import Tree
from registry.models import LedgerEntry, Site, SiteTask
from registry.queries.sites import get_open_tasks

MAX_TASKS_PER_POLL = 20


def build_poll_response(site: Site, poll: Poll) -> PollResponse:
    rows = list(get_open_tasks().filter(site=site).order_by("refusal", "pk")[:MAX_TASKS_PER_POLL])
    # Read after the tasks, so that it covers the entries that created them.
    checkpoint = ledger.get_latest_checkpoint()
    tree, earlier_size = ledger.get_tree(checkpoint.size), poll.ledger_size
    proof = tree.build_consistency_proofs([earlier_size])[earlier_size] if 0 < earlier_size <= checkpoint.size else []
    return PollResponse(
        checkpoint=checkpoint.note,
        consistency=[node_hash.hex() for node_hash in proof],
        tasks=[load_task(row).model_copy(update={"entries": _prove_entries(row.study_id, tree)}) for row in rows],
        record=_find_requested_record(site, poll.study, tree) if poll.study else None,
    )


def load_task(row: SiteTask) -> Task:
    return Task(id=row.pk, kind=row.kind, study=row.study_id, refusal=row.refusal or None, **row.document)


def _find_requested_record(site: Site, study_id: str, tree: Tree) -> StudyRecord | None:
    approval = site.cohort.approvals.filter(plan__study=study_id, voided_at=None).first()
    if approval is None:
        return None
    plan = approval.plan
    return StudyRecord(
        study=study_id,
        plan=plan.document,
        signature=plan.signature.document,
        comparator=plan.comparator.document if plan.comparator else None,
        entries=_prove_entries(study_id, tree),
    )


def _prove_entries(study_id: str, tree: Tree) -> list[ProvenEntry]:
    events = (*LOCK_EVENTS, UNBLINDING_EVENT)
    entries = list(LedgerEntry.objects.filter(subject=study_id, event__in=events, index__lt=tree.size))
    proofs = tree.build_inclusion_proofs(entry.index for entry in entries)
    return [
        ProvenEntry(
            leaf=bytes(entry.leaf).decode(),
            proof=[node_hash.hex() for node_hash in proofs[entry.index]],
            openings=entry.openings,
        )
        for entry in entries
    ]
