"""Comparisons of a plan with the results that are already released on its patients."""

from django.db import models

from registry.core.base.errors import Problem
from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models.fields import DocumentField
from registry.models.plan import Plan


@enforce_immutability(ImmutabilityRule("OLD.finished_at IS NOT NULL"))
class OverlapCheck(models.Model):
    """One comparison. It records only the outcome: no set of patients, and no other study's id."""

    plan = models.ForeignKey(Plan, models.PROTECT, related_name="overlap_checks")
    release_count = models.PositiveIntegerField(null=True)
    """How many studies had reported on the plan's patients. Null until the check finishes, and if its job failed."""
    minimum = models.PositiveSmallIntegerField(null=True)
    problem_documents = DocumentField(default=list)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Overlap check of plan {self.plan_id}"

    @property
    def problems(self) -> list[Problem]:
        return [Problem(**problem) for problem in self.problem_documents]
