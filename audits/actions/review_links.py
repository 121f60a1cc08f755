"""Authors' actions on a review: creating and revoking its link, and answering its comments."""

import secrets
from datetime import timedelta
from typing import Any

from django.db.models import F
from django.urls import reverse
from django.utils import timezone

from audits.models import Comment, Review
from registry import ledger, notifications, permissions
from registry.actions.studies import refresh_and_require_member
from registry.core.base.errors import InputError, Problem
from registry.core.studies.lifecycle import ConflictError, StudyState
from registry.models import Study, User

DEFAULT_LINK_DAYS, MAX_LINK_DAYS = 90, 365


@ledger.write_transaction()
def create_review_link(
    *, actor: User, study: Study, label: str, anonymous: bool = False, days: int = DEFAULT_LINK_DAYS
) -> tuple[Review, str]:
    """Create a review of `study` that expires in `days`. Return it with its token, of which only a hash is stored.

    `label` must be unique within the study. If `anonymous` is true, the link does not identify the study or its
    authors. `actor` must be a member of the study's team.
    """
    refresh_and_require_member(actor, study)
    if study.state == StudyState.DRAFT:
        raise ConflictError("A draft cannot be reviewed. Lock its plan first.")
    if not 1 <= days <= MAX_LINK_DAYS:
        message = f"days must be between 1 and {MAX_LINK_DAYS}, got {days}."
        raise InputError(Problem("bad-days", message, "Choose an expiry in that range.", key="days"))
    if Review.objects.filter(study=study, label=label).exists():
        raise ConflictError(
            f"The study already has a review link with the label '{label}'. Use a unique label. A link cannot be "
            "shown again, so revoke that one if you did not copy it."
        )
    token = secrets.token_urlsafe(32)
    review = Review.objects.create(
        study=study,
        token_digest=Review.hash_token(token),
        label=label,
        anonymous=anonymous,
        created_by=actor,
        expires_at=timezone.now() + timedelta(days=days),
    )
    return review, token


@ledger.write_transaction()
def revoke_review_link(*, actor: User, review: Review) -> None:
    """Revoke the link of `review`. Its comments and any sign-off's ledger entry are retained.

    `actor` must be a member of the study's team.
    """
    permissions.require_member(actor, review.study.team)
    Review.objects.filter(pk=review.pk, revoked_at=None).update(revoked_at=timezone.now())
    review.refresh_from_db()


def revoke_links_of_removed_members(*, action: str, **_: Any) -> None:
    """Revoke each open link whose creator has left the team, if the `m2m_changed` signal's `action` is a removal.

    The creator has seen the link's token, which would otherwise outlast their access to the study.
    """
    if action not in ("post_remove", "post_clear"):
        return
    now = timezone.now()
    open_reviews = Review.objects.filter(revoked_at=None, expires_at__gt=now)
    reviews = open_reviews.exclude(pk__in=open_reviews.filter(study__team__members=F("created_by")))
    for study in Study.objects.filter(pk__in=reviews.values("study")):
        notifications.queue_email(
            study.team.members.filter(is_active=True).values_list("email", flat=True),
            f"{study.pk}: review links are revoked",
            "A member has left the team, so the review links that they created are revoked. Create new ones if needed.",
            reverse("review-links", args=[study.pk]),
        )
    reviews.update(revoked_at=now)


@ledger.write_transaction()
def answer_comment(*, actor: User, comment: Comment, text: str) -> None:
    permissions.require_member(actor, comment.review.study.team)
    comment.refresh_from_db()
    comment.review.refresh_from_db()
    if comment.answer == text and comment.review.is_open:
        return
    require_answerable(comment)
    comment.answer, comment.answered_by, comment.answered_at = text, actor, timezone.now()
    comment.save()


def require_answerable(comment: Comment) -> None:
    if not comment.review.is_open:
        raise ConflictError("The review link has expired or was revoked, so the reviewer cannot read an answer.")
    if comment.answered_at or comment.decided_at:
        raise ConflictError("The comment cannot be answered: it already has an answer or a reviewer's decision.")
