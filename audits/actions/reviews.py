"""Reviewer actions. None modifies the study, its results or its audit findings.

The link token grants permission, and `actor` is used only to reject authors. Sign-off also needs a verified account.
The report is built before the ledger lock is acquired, since that lock blocks every writer.
"""

from collections.abc import Mapping
from typing import Any

from allauth.account.models import EmailAddress
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from audits.core.review.signed_review import Conclusion, Signer, list_steps_before_sign_off
from audits.models import Comment, Review, SignOff
from audits.queries.review_context import ReviewContext
from evaluations.actions.reproductions import queue_reproduction
from evaluations.models import Reproduction
from registry import ledger, notifications, permissions
from registry.core.base.errors import InputError, Problem, suggest_closest_match
from registry.core.ledger.digests import compute_digest
from registry.core.studies.lifecycle import ConflictError, StudyState
from registry.models import Event, User
from registry.permissions import RequestUser

MAX_COMMENTS = 200
_TEAM_MEMBER_MESSAGE = "You are or were on this study's team, so you cannot review it."


def add_comment(*, actor: RequestUser, review_context: ReviewContext, topic: str, text: str) -> Comment:
    review, topics = review_context.review, review_context.topics
    with ledger.write_transaction():
        _require_editable_review(actor, review)
        if topic not in topics:
            hint = suggest_closest_match(topic, topics) or "Use one of the review's `topics`."
            raise InputError(Problem("unknown-topic", f"The topic '{topic}' is not in the report.", hint, key="topic"))
        if existing_comment := review.comments.filter(topic=topic, text=text).first():
            return existing_comment
        if review.comments.count() >= MAX_COMMENTS:
            raise ConflictError(f"A review can have at most {MAX_COMMENTS} comments.")
        if not review.comments.filter(answered_at=None, decided_at=None).exists():
            _notify_authors(review, "a reviewer has commented", "A reviewer's comment waits for your answer.")
        return review.comments.create(topic=topic, title=topics[topic], text=text)


@ledger.write_transaction()
def decide_comment(*, actor: RequestUser, comment: Comment, disposition: str, reason: str) -> None:
    """Set the `disposition` of `comment` to confirmed or dismissed, and store the reviewer's `reason`.

    The authors need not have answered. `actor` must not be one of them.
    """
    _require_editable_review(actor, comment.review)
    comment.refresh_from_db()
    if (comment.disposition, comment.reason) == (disposition, reason):
        return
    require_undecided(comment)
    comment.disposition, comment.reason, comment.decided_at = disposition, reason, timezone.now()
    comment.save()


def require_undecided(comment: Comment) -> None:
    if comment.decided_at:
        raise ConflictError(f"The comment is already {comment.disposition} and cannot be changed. Add a new comment.")


def rate_items(*, actor: RequestUser, review_context: ReviewContext, judgements: Mapping[str, tuple[str, str]]) -> None:
    """Store `judgements`, a (rating, note) pair by checklist item, in the review of `review_context`.

    Other items are unchanged. An empty rating deletes the item's rating and note. `actor` must not be an author.
    """
    review, items = review_context.review, review_context.items
    with ledger.write_transaction():
        _require_editable_review(actor, review)
        if unknown_items := judgements.keys() - items.keys():
            message = f"'{min(unknown_items)}' is not an item that the reviewer rates."
            raise InputError(Problem("unknown-item", message, "Use one of the review's `items`.", key="item"))
        for item, (rating, note) in judgements.items():
            if rating:
                review.judgements.update_or_create(item=item, defaults={"rating": rating, "note": note})
            elif note:
                message = f"The item '{item}' has a note but no rating."
                raise InputError(Problem("no-rating", message, "Give a rating, or omit the note.", key="rating"))
            else:
                review.judgements.filter(item=item).delete()


@ledger.write_transaction()
def save_sign_off_draft(*, actor: User, review: Review, document: Mapping[str, Any], previous_digest: str) -> None:
    """Store `document`, the values of the sign-off form, as the draft of user `actor` for `review`.

    Raise ConflictError if it would replace a different draft whose digest is not `previous_digest`.
    """
    _require_editable_review(actor, review)
    draft = review.drafts.filter(user=actor).first()
    if draft and draft.document != document and compute_digest(draft.document) != previous_digest:
        raise ConflictError("Nothing was saved, because you saved another draft after you opened this page.")
    review.drafts.update_or_create(user=actor, defaults={"document": document})


def sign_review(
    *, actor: RequestUser, review_context: ReviewContext, conclusion: Conclusion, disclose_email: bool = False
) -> SignOff:
    """Close the review in `review_context` with `conclusion`, and enter its digest in the ledger.

    The review names the signer `actor` only if `disclose_email` is true.
    """
    review = review_context.review
    review_context.load_report()
    with ledger.write_transaction():
        _require_reviewable(actor, review)
        user = _require_eligible_signer(actor, review)
        if review.is_signed and review.sign_off.signed_by == user and review.sign_off.record.conclusion == conclusion:
            return review.sign_off
        _require_editable_review(actor, review)
        if remaining_steps := list_steps_before_sign_off(record := review_context.build_record()):
            raise ConflictError(f"First {', and '.join(remaining_steps)}.")
        signer = Signer(email=user.email if disclose_email else "")
        document = record.model_copy(update={"conclusion": conclusion, "signer": signer}).model_dump(mode="json")
        digests = {"review": compute_digest(document)} | (
            {"study": compute_digest(review.study_id)} if review.anonymous else {}
        )
        entry = ledger.append_entry(Event.REVIEW_SIGNED, review.reference, digests)
        _notify_authors(review, "a review is signed", "A reviewer has signed off.")
        review.drafts.all().delete()
        return SignOff.objects.create(review=review, document=document, entry=entry, signed_by=user)


def _require_eligible_signer(actor: RequestUser, review: Review) -> User:
    """Return `actor` if they may sign `review`, and otherwise raise `PermissionDenied`.

    Their email address must be verified, and must not belong to a current or former member of the study's team.
    """
    addresses = EmailAddress.objects.filter(verified=True)
    if not isinstance(actor, User) or not addresses.filter(user=actor, email__iexact=actor.email).exists():
        raise PermissionDenied("Sign-off needs an account with a confirmed email address.")
    members = permissions.get_current_and_former_members(review.study.team)
    member_emails = [
        *members.values_list("email", flat=True),
        *addresses.filter(user__in=members).values_list("email", flat=True),
    ]
    signer_emails = addresses.filter(user=actor).values_list("email", flat=True)
    if set(map(_normalize_email, signer_emails)) & set(map(_normalize_email, member_emails)):
        raise PermissionDenied(_TEAM_MEMBER_MESSAGE)
    return actor


def _normalize_email(email: str) -> str:
    """Return `email` in lower case and without a subaddress: `name+tag@host` is delivered to `name@host`."""
    local_part, _, domain = email.lower().rpartition("@")
    return f"{local_part.partition('+')[0]}@{domain}"


@ledger.write_transaction()
def request_review_reproduction(*, review: Review) -> Reproduction:
    _require_open(review)
    return queue_reproduction(study=review.study, ledger_subject=review.reference)


def _require_open(review: Review) -> None:
    review.refresh_from_db()
    if not review.is_open:
        raise PermissionDenied("The review link has expired, or was revoked.")


def _require_reviewable(actor: RequestUser, review: Review) -> None:
    _require_open(review)
    if actor.pk and permissions.get_current_and_former_members(review.study.team).filter(pk=actor.pk).exists():
        raise PermissionDenied(_TEAM_MEMBER_MESSAGE)
    if review.study.state != StudyState.REPORTED:
        raise ConflictError("The study cannot be reviewed until it has been reported.")


def _require_editable_review(actor: RequestUser, review: Review) -> None:
    _require_reviewable(actor, review)
    require_unsigned(review)


def require_unsigned(review: Review) -> None:
    if review.is_signed:
        raise ConflictError("The review has been signed, and cannot change.")


def _notify_authors(review: Review, subject: str, text: str) -> None:
    emails = review.study.team.members.filter(is_active=True).values_list("email", flat=True)
    notifications.queue_email(emails, f"{review.study_id}: {subject}", text, review.get_absolute_url())
