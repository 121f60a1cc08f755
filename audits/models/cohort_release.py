"""The results of one cohort in a study whose cohorts were analysed separately."""

from django.db import models

from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models import Cohort, Study
from registry.models.fields import DocumentField


@enforce_immutability(ImmutabilityRule())
class CohortRelease(models.Model):
    study = models.ForeignKey(Study, models.PROTECT, related_name="cohort_releases")
    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="+")
    document = DocumentField()
    """The cohort's own results.json, after disclosure control."""
    signed_answer = DocumentField(null=True)
    """The site's message that contained `document`. Null for a deposited cohort."""

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["study", "cohort"], name="one_release_for_a_cohort")]

    def __str__(self) -> str:
        return f"{self.study_id}: {self.cohort_id}"
