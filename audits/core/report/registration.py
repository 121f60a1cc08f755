"""The registry metadata that a report includes. A rehearsal has none."""

from datetime import datetime
from typing import Literal

from registry.core.base.frozen_model import FrozenModel

Category = Literal["A", "B", "C", "D"]


class Amendment(FrozenModel):
    version: int
    """The plan version that this amendment created. The first lock is version 1."""
    locked_at: datetime | None
    digest: str
    reason: str
    diff: str = ""
    """A unified diff against the previous version."""


class Validation(FrozenModel):
    """Another reported study of the same signature."""

    study: str
    category: Category
    """The design category, as returned by `get_design_category`."""
    success: bool
    estimable: bool = True
    """False if its conclusion is `not-estimable`, so that it neither agrees nor disagrees with another study."""
    post_hoc: bool = False
    critical: bool = False
    """Whether its audit has a critical finding."""
    overlaps: bool = False
    """Whether it shares a cohort with this study, or with one that is earlier in the list."""


class Registration(FrozenModel):
    study: str
    """The permanent public id."""
    url: str = ""
    """The URL of the study's page."""
    authors: list[str] = []
    """Empty in an anonymous report."""
    locked_at: datetime | None
    """When the plan was first locked. Every timestamp is None in an anonymous report."""
    unblinded_at: datetime | None
    """When the last custodian approved."""
    plan_digest: str
    """The SHA-256 digest of the plan version that ran."""
    signature_digest: str
    cohort_digests: list[str] = []
    """In the order of the plan's cohorts."""
    amendments: list[Amendment] = []
    post_hoc: bool = False
    resume_count: int = 0
    """The number of times that an operator resumed the run after a failure that released nothing."""
    validations: list[Validation] = []

    @property
    def last_locked_at(self) -> datetime | None:
        """Return when the plan version that ran was locked."""
        return self.amendments[-1].locked_at if self.amendments else self.locked_at
