"""A snapshot of a study's registry history at run time. A rehearsal has none."""

from datetime import datetime
from typing import Literal

from registry.core.base.frozen_model import FrozenModel

Order = Literal["locked-first", "amended-later", "deposited-first", "redeposited"]


class DepositOrder(FrozenModel):
    """The order of the plan's lock and the first upload of a cohort that was registered as planned."""

    cohort_index: int
    """The index of the cohort in the plan."""
    order: Order
    """`amended-later` if only an earlier version preceded the upload. `redeposited` if this version did, but another
    deposit of the same patients preceded it."""
    planned_patients: int
    has_earlier_assays: bool = False
    """Whether a public assay date in the cohort's provenance precedes the lock."""


class RelatedAnalysis(FrozenModel):
    """Another plan on one of this study's cohorts, by the same team or for a related signature."""

    study: str | None = None
    """The study id. Null under embargo, as are its state and times, which would identify its public stub."""
    state: str | None = None
    locked_at: datetime | None = None
    unblinded_at: datetime | None = None
    unblinded: bool = False
    same_team: bool
    related_signature: bool
    redeposited: bool = False
    """Whether the cohort was deposited under another name, and recognised by its fingerprint."""


class History(FrozenModel):
    locked_at: datetime
    """The lock time of the plan version that ran."""
    unblinded_at: datetime | None = None
    looks: list[RelatedAnalysis] = []
    post_hoc: bool = False
    """Whether the plan was locked after the outcomes were unblinded to a team member, or for a related signature."""
    deposited_by_investigator: bool = False
    deposit_orders: list[DepositOrder] = []
    """One for each validation cohort that was planned."""
