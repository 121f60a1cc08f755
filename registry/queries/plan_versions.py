"""The locked versions of a study's plan, with their diffs and receipts."""

from dataclasses import dataclass

from registry import keys, ledger
from registry.core.ledger.lock_receipt import LockReceipt
from registry.core.studies.plan_diff import format_plan_diff
from registry.models import Plan, Study


@dataclass(frozen=True)
class PlanVersion:
    plan: Plan
    diff: str


def list_plan_versions(study: Study) -> list[PlanVersion]:
    plans = list(study.plans.filter(version__isnull=False).order_by("version"))
    return [
        PlanVersion(plan, format_plan_diff(plans[index - 1].document, plan.document) if index else "")
        for index, plan in enumerate(plans)
    ]


def format_proposal_diff(study: Study) -> str:
    return format_plan_diff(study.current_plan.document, study.proposal.document) if study.proposal else ""


def build_lock_receipt(plan: Plan) -> LockReceipt:
    assert plan.entry
    assert plan.version
    receipt = ledger.build_receipt(plan.entry)
    return LockReceipt(
        study=plan.study_id,
        version=plan.version,
        index=plan.entry.index,
        entry=bytes(plan.entry.leaf).decode(),
        openings=plan.entry.openings,
        proof=[node_hash.hex() for node_hash in receipt.proof],
        checkpoint=receipt.checkpoint.note,
        keys=[str(key) for key in keys.load_public_keys()],
    )
