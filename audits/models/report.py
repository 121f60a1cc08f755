"""A study's report.pdf."""

from django.db import models

from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models import Study


@enforce_immutability(ImmutabilityRule())
class Report(models.Model):
    """A study's PDF report. It is generated once, so that a later release cannot change its content."""

    study = models.OneToOneField(Study, models.PROTECT, primary_key=True, related_name="report")
    pdf = models.BinaryField()

    def __str__(self) -> str:
        return f"Report of {self.pk}"
