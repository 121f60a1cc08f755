"""Models for a review link and its comments, ratings and sign-off."""

from hashlib import sha256

from django.db import models
from django.utils import timezone

from audits.core.review.signed_review import ReviewRecord, SignOffEntry
from registry.core.specs.stored import load_stored
from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models import LedgerEntry, Study, User
from registry.models.fields import DocumentField, generate_public_id


def generate_review_id() -> str:
    return generate_public_id("RV")


@enforce_immutability(ImmutabilityRule(columns=("id", "study_id", "token_digest", "anonymous")))
class Review(models.Model):
    """One reviewer's access to one study. The link token authorises the reviewer, who needs an account only to sign."""

    id = models.CharField(primary_key=True, max_length=14, default=generate_review_id, editable=False)
    study = models.ForeignKey(Study, models.PROTECT, related_name="reviews")
    token_digest = models.CharField(max_length=64, unique=True)
    label = models.CharField(max_length=200)
    """The authors' label for the reviewer. The reviewer does not see it."""
    anonymous = models.BooleanField()
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["created_at"]
        constraints = [models.UniqueConstraint(fields=["study", "label"], name="one_review_for_a_label")]

    def __str__(self) -> str:
        return self.pk

    def get_absolute_url(self) -> str:
        """Return the URL of the authors' page. The reviewer's URL contains the token, which is not stored."""
        return f"/studies/{self.study_id}/reviews/{self.pk}/"

    @staticmethod
    def hash_token(token: str) -> str:
        return sha256(token.encode()).hexdigest()

    @property
    def is_open(self) -> bool:
        return self.revoked_at is None and timezone.now() < self.expires_at

    @property
    def reference(self) -> str:
        """Return the study id shown to the reviewer, which is also the ledger subject of the reviewer's actions.

        For an anonymous review it is the review's own id: a reviewer who signs, and then reads the newest entries of
        the public ledger, must not find the study there.
        """
        return self.pk if self.anonymous else self.study_id

    @property
    def is_signed(self) -> bool:
        return hasattr(self, "sign_off")


@enforce_immutability(
    ImmutabilityRule(columns=("review_id", "topic", "title", "text", "written_at")),
    ImmutabilityRule("OLD.answered_at IS NOT NULL", ("answer", "answered_by_id", "answered_at")),
    ImmutabilityRule("OLD.decided_at IS NOT NULL"),
)
class Comment(models.Model):
    """A reviewer's comment, the authors' answer and the reviewer's decision. Each is immutable once written."""

    class Disposition(models.TextChoices):
        CONFIRMED = "confirmed", "Confirm: the concern stands"
        DISMISSED = "dismissed", "Dismiss: the concern is resolved"

    review = models.ForeignKey(Review, models.PROTECT, related_name="comments")
    topic = models.CharField(max_length=400)
    """The report's key for a finding, a hypothesis or a checklist item, or `study`."""
    title = models.TextField()
    """The topic's title, as displayed to the reviewer."""
    text = models.TextField()
    written_at = models.DateTimeField(default=timezone.now)

    answer = models.TextField(blank=True)
    answered_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    answered_at = models.DateTimeField(null=True)

    disposition = models.CharField(max_length=10, choices=Disposition, blank=True)
    reason = models.TextField(blank=True)
    decided_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Comment {self.pk}"

    def get_absolute_url(self) -> str:
        """Return the URL of the comment on the authors' page."""
        return f"{self.review.get_absolute_url()}#comment-{self.pk}"


class Judgement(models.Model):
    """A reviewer's rating of a checklist item that cannot be assessed automatically. It is mutable until sign-off."""

    class Rating(models.TextChoices):
        ADEQUATE = "adequate"
        INADEQUATE = "inadequate"
        UNCLEAR = "unclear"
        NOT_APPLICABLE = "not-applicable"

    review = models.ForeignKey(Review, models.PROTECT, related_name="judgements")
    item = models.CharField(max_length=400)
    rating = models.CharField(max_length=15, choices=Rating)
    note = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["review", "item"], name="one_judgement_of_an_item")]

    def __str__(self) -> str:
        return f"{self.item}: {self.rating}"


class SignOffDraft(models.Model):
    """The saved input of the sign-off form. It belongs to an account, since the authors have the review's link too."""

    review = models.ForeignKey(Review, models.PROTECT, related_name="drafts")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    document = DocumentField()
    """The form's values, by field name."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["review", "user"], name="one_sign_off_draft_per_user")]

    def __str__(self) -> str:
        return f"Draft sign-off of {self.review_id}"


@enforce_immutability(ImmutabilityRule())
class SignOff(models.Model):
    class Recommendation(models.TextChoices):
        SOUND = "sound", "Sound: the results support the claims"
        QUALIFIED = "qualified", "Sound, with qualifications"
        UNSOUND = "unsound", "Unsound: the results do not support the claims"

    review = models.OneToOneField(Review, models.PROTECT, primary_key=True, related_name="sign_off")
    document = DocumentField()
    """The whole review as the reviewer saw it: an `audits.core.review.signed_review.ReviewRecord`."""
    entry = models.OneToOneField(LedgerEntry, models.PROTECT, related_name="+")
    signed_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    """The verified account that signed. No page or API response shows it. Null if sign-off needed no account then."""

    def __str__(self) -> str:
        return f"Sign-off of {self.pk}"

    @property
    def record(self) -> ReviewRecord:
        return load_stored(ReviewRecord, self.document)

    @property
    def signed(self) -> SignOffEntry:
        entry = self.entry
        identity_verified = self.signed_by_id is not None
        return SignOffEntry(
            identity_verified=identity_verified, index=entry.index, time=entry.time, **entry.openings["review"]
        )
