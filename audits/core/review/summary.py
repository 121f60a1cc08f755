"""The schema of a review link's study overview. The page and the API expose only these fields."""

from datetime import date, datetime
from typing import Any

from audits.core.review.signed_review import ReviewRecord, SignOffEntry
from registry.core.base.frozen_model import FrozenModel


class TimelineEvent(FrozenModel):
    day: date | None
    """Null through an anonymous link, like every date and entry number that the public ledger would match."""
    time: datetime | None
    """Null for assays, of which only the day is known."""
    text: str
    entry: int | None
    """Its index in the ledger. Null for what a custodian declared."""


class Version(FrozenModel):
    """One locked version of the plan."""

    version: int
    locked_at: datetime | None
    plan: dict[str, Any]
    reason: str
    diff: str
    """The diff against the previous version."""


class Attempt(FrozenModel):
    """Another study of the same signature, or on the same patients."""

    study: str
    title: str
    """Empty for another team's embargoed study."""
    state: str
    locked_on: date | None
    same_signature: bool
    same_cohort: bool
    same_team: bool
    embargoed: bool
    post_hoc: bool | None
    success: bool | None
    """Null with no result, and under another team's embargo."""
    conclusion: str = ""
    """`met`, `not-met`, `not-estimable` or `inconclusive`. Empty wherever `success` is null."""


class Overview(FrozenModel):
    study: str
    """The study's id or, through an anonymous link, the review's."""
    title: str
    state: str
    post_hoc: bool
    anonymous: bool
    authors: list[str]
    """Empty in an anonymous review."""
    embargo_until: date | None
    """Always null through an anonymous link."""
    expires_at: datetime
    """When the link expires."""
    timeline: list[TimelineEvent]
    versions: list[Version]
    attempts: list[Attempt]
    topics: dict[str, str]
    """The titles of the comment topics, by key."""
    review: ReviewRecord
    signed: SignOffEntry | None
