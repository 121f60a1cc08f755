"""The public, append-only log."""

from django.db import models

from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models.fields import DocumentField


class Event(models.TextChoices):
    SIGNATURE_LOCKED = "signature-locked"
    COHORT_PLANNED = "cohort-planned"
    COHORT_DEPOSITED = "cohort-deposited"
    COHORT_ACCEPTED = "cohort-accepted"
    COHORT_REJECTED = "cohort-rejected"
    COHORT_DECRYPTED = "cohort-decrypted"
    COHORT_DESTROYED = "cohort-destroyed"
    DEPOSIT_DELETED = "deposit-deleted"
    SITE_REGISTERED = "site-registered"
    SITE_KEY_ADDED = "site-key-added"
    SITE_KEY_REVOKED = "site-key-revoked"
    CUSTODY_HANDED_OVER = "custody-handed-over"
    CUSTODIAN_ADDED = "custodian-added"
    CUSTODIAN_REMOVED = "custodian-removed"
    MINIMUM_SET = "minimum-set"
    PLAN_LOCKED = "plan-locked"
    PLAN_AMENDED = "plan-amended"
    STUDY_WITHDRAWN = "study-withdrawn"
    EMBARGO_LIFTED = "embargo-lifted"
    UNBLINDING_REQUESTED = "unblinding-requested"
    UNBLINDING_APPROVED = "unblinding-approved"
    UNBLINDING_DECLINED = "unblinding-declined"
    APPROVAL_WITHDRAWN = "approval-withdrawn"
    STUDY_UNBLINDED = "study-unblinded"
    EVALUATION_REPORTED = "evaluation-reported"
    EVALUATION_FAILED = "evaluation-failed"
    EVALUATION_RESUMED = "evaluation-resumed"
    REPRODUCTION_FINISHED = "reproduction-finished"
    REVIEW_SIGNED = "review-signed"
    PUBLICATION_ADDED = "publication-added"
    SECOND_FACTOR_RESET = "second-factor-reset"
    KEY_ROTATED = "key-rotated"
    ROLLBACK_ACCEPTED = "rollback-accepted"


@enforce_immutability(ImmutabilityRule())
class LedgerEntry(models.Model):
    index = models.PositiveBigIntegerField(primary_key=True)
    leaf = models.BinaryField()
    """The hashed bytes of a serialized `Entry`. The next three columns denormalize it for queries."""
    time = models.DateTimeField()
    event = models.CharField(max_length=30, choices=Event)
    subject = models.CharField(max_length=14)
    openings = DocumentField()
    """The salt and digest of each commitment in `leaf`, by role. Visible only to users who may read the subject."""

    class Meta:
        ordering = ["index"]
        indexes = [models.Index(fields=["subject", "event"])]
        verbose_name_plural = "ledger entries"

    def __str__(self) -> str:
        return f"{self.index}: {self.event} {self.subject}"


@enforce_immutability(ImmutabilityRule())
class Node(models.Model):
    """The hash of a complete subtree."""

    position = models.PositiveBigIntegerField(primary_key=True)
    hash = models.BinaryField()

    def __str__(self) -> str:
        return str(self.position)


@enforce_immutability(ImmutabilityRule())
class Checkpoint(models.Model):
    """The signed root hash of the ledger at one size. Every append creates one."""

    size = models.PositiveBigIntegerField(primary_key=True)
    note = models.TextField()

    def __str__(self) -> str:
        return self.note


@enforce_immutability(ImmutabilityRule())
class Stamp(models.Model):
    """An RFC 3161 authority's response for a checkpoint's note."""

    checkpoint = models.OneToOneField(Checkpoint, models.PROTECT, primary_key=True, related_name="stamp")
    response = models.BinaryField()

    def __str__(self) -> str:
        return f"Stamp at size {self.pk}"
