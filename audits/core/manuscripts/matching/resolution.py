"""The outcome of matching one statement."""

from dataclasses import dataclass, field
from typing import Literal

from audits.core.claims.comparison import Comparison
from audits.core.claims.manuscript import Claim
from audits.core.manuscripts.statements import Role, Statement
from registry.core.specs.estimate_key import EstimateKey

StatementStatus = Literal["match", "mismatch", "not-registered", "unresolved"]


@dataclass
class Resolution:
    statement: Statement
    status: StatementStatus
    detail: str = ""
    claim: Claim | None = None
    comparison: Comparison | None = None
    """The comparison of `claim` with the estimate that the statement was resolved to."""
    key: EstimateKey | None = None
    """The registered estimate or hypothesis that the statement is about."""
    role: Role | None = None
    is_blocking: bool = False
    """Whether the statement is unresolved and may be this study's result, so that the manuscript cannot yet pass."""
    candidates: list[EstimateKey] = field(default_factory=list)
    """The estimates that an unresolved statement most probably reports."""
