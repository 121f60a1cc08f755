"""The audit log of second-factor resets."""

from django.db import models

from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models.user import User


@enforce_immutability(ImmutabilityRule())
class SecondFactorReset(models.Model):
    user = models.ForeignKey(User, models.PROTECT, related_name="second_factor_resets")
    reset_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    """The operator, or null if the management command was used."""
    reason = models.TextField()
    reset_at = models.DateTimeField()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.user_id} at {self.reset_at}"
