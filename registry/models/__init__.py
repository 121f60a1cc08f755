"""The registry's models. Only `registry.actions` writes to them."""

from registry.models.approval import Approval
from registry.models.cohort import Cohort, Fingerprint, Provenance, VaultFile
from registry.models.decryption import Decryption
from registry.models.deposit_draft import DepositDraft
from registry.models.email_outbox import Notice
from registry.models.idempotency_record import CompletedRequest
from registry.models.job import Job
from registry.models.ledger import Checkpoint, Event, LedgerEntry, Node, Stamp
from registry.models.overlap_check import OverlapCheck
from registry.models.plan import CohortUse, Disclosure, Plan, Preflight
from registry.models.second_factor_reset import SecondFactorReset
from registry.models.signature import Relation, Signature
from registry.models.site import Site, SiteKey, SiteTask
from registry.models.study import Investigator, Publication, Study
from registry.models.team import Invitation, Team
from registry.models.token import Token
from registry.models.user import User

__all__ = [
    "Approval",
    "Checkpoint",
    "Cohort",
    "CohortUse",
    "CompletedRequest",
    "Decryption",
    "DepositDraft",
    "Disclosure",
    "Event",
    "Fingerprint",
    "Investigator",
    "Invitation",
    "Job",
    "LedgerEntry",
    "Node",
    "Notice",
    "OverlapCheck",
    "Plan",
    "Preflight",
    "Provenance",
    "Publication",
    "Relation",
    "SecondFactorReset",
    "Signature",
    "Site",
    "SiteKey",
    "SiteTask",
    "Stamp",
    "Study",
    "Team",
    "Token",
    "User",
    "VaultFile",
]
