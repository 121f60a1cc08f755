"""The audit log of cohort decryptions."""

from django.db import models

from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models.cohort import Cohort
from registry.models.study import Study


@enforce_immutability(ImmutabilityRule())
class Decryption(models.Model):
    class Purpose(models.TextChoices):
        DEPOSIT = "deposit"
        PREFLIGHT = "preflight"
        COMPARISON = "comparison"
        EVALUATION = "evaluation"
        REPRODUCTION = "reproduction"
        UPKEEP = "upkeep"

    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="decryptions")
    study = models.ForeignKey(Study, models.PROTECT, null=True, related_name="decryptions")
    purpose = models.CharField(max_length=12, choices=Purpose)
    at = models.DateTimeField()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.cohort_id} for a {self.purpose}"
