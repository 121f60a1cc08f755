"""Custodians' decisions on unblinding."""

from django.db import models

from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models.cohort import Cohort
from registry.models.plan import Plan
from registry.models.user import User


@enforce_immutability(
    ImmutabilityRule(columns=("plan_id", "cohort_id", "requested_at")),
    ImmutabilityRule("OLD.decided_at IS NOT NULL", ("state", "decided_by_id", "decided_at", "reason", "minimum")),
    ImmutabilityRule("OLD.voided_at IS NOT NULL"),
)
class Approval(models.Model):
    """The decision for one cohort in a request to unblind one version of a plan."""

    class State(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        DECLINED = "declined"

    plan = models.ForeignKey(Plan, models.PROTECT, related_name="approvals")
    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="approvals")
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    requested_at = models.DateTimeField()
    decided_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    decided_at = models.DateTimeField(null=True)
    reason = models.TextField(blank=True)
    minimum = models.PositiveSmallIntegerField(null=True)
    """The cohort's minimum cell size at the time of approval."""
    voided_at = models.DateTimeField(null=True)
    """The time at which the request ended without an unblinding, or the approval was withdrawn."""
    withdrawn_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    """The custodian who withdrew this approval. A new pending row then replaces it."""

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["plan", "cohort"], condition=models.Q(voided_at=None), name="one_standing_approval"
            )
        ]

    def __str__(self) -> str:
        return f"{self.cohort_id}: {self.state}"
