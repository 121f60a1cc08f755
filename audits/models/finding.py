"""Findings, as rows that can be searched and commented on."""

from django.db import models

from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models import Cohort, Study
from registry.models.fields import SealedField


@enforce_immutability(ImmutabilityRule())
class Audit(models.Model):
    """A summary of a study's audit, so that other studies' pages need not parse its results."""

    study = models.OneToOneField(Study, models.PROTECT, primary_key=True, related_name="audit")
    category = models.CharField(max_length=1)
    """The evidence category of the study's design, from A to D."""
    critical = models.BooleanField()
    """Whether any finding is critical."""
    simulated = models.BooleanField()
    """Whether any cohort is simulated. The study is then no evidence for or against a study on real patients."""

    def __str__(self) -> str:
        return f"Audit of {self.pk}"


@enforce_immutability(ImmutabilityRule())
class Finding(models.Model):
    study = models.ForeignKey(Study, models.PROTECT, related_name="findings")
    rule = models.CharField(max_length=50)
    title = models.TextField()
    status = models.CharField(max_length=20)
    severity = models.CharField(max_length=10, blank=True)
    summary = models.TextField()

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["study", "rule"], name="one_finding_for_a_rule")]

    def __str__(self) -> str:
        return f"{self.rule}: {self.status}"


class ConfidentialEvidence(models.Model):
    """The specimen ids behind a finding, for one cohort's custodians. It is destroyed with the cohort's data."""

    finding = models.ForeignKey(Finding, models.PROTECT, related_name="confidential")
    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="confidential_evidence")
    evidence = SealedField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Evidence for {self.cohort_id}"
