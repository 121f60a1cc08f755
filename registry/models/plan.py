"""The versions of a study's plan."""

from functools import cached_property

from django.db import models
from django.utils import timezone

from registry.core.base.errors import Problem
from registry.core.specs import plan as specs
from registry.core.specs.stored import load_stored
from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models.cohort import Cohort
from registry.models.fields import DocumentField
from registry.models.signature import Signature
from registry.models.study import Study
from registry.models.user import User


@enforce_immutability(
    ImmutabilityRule(columns=("study_id", "document", "digest", "signature_id", "comparator_id")),
    ImmutabilityRule("OLD.locked_at IS NOT NULL"),
)
class Plan(models.Model):
    """One version of a plan. Its content is immutable even before the lock: an edit creates a new row and preflight."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="plans")
    document = DocumentField()
    digest = models.CharField(max_length=64, db_index=True)
    signature = models.ForeignKey(Signature, models.PROTECT, related_name="plans")
    comparator = models.ForeignKey(Signature, models.PROTECT, null=True, related_name="plans_as_comparator")
    proposed_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    proposed_at = models.DateTimeField(default=timezone.now)

    version = models.PositiveIntegerField(null=True)
    """The version number, starting at 1. Null until the plan is locked."""
    locked_at = models.DateTimeField(null=True)
    entry = models.OneToOneField("registry.LedgerEntry", models.PROTECT, null=True, related_name="+")
    reason = models.TextField(blank=True)
    """The reason for amending the previous version."""

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["study", "version"], name="one_plan_for_a_version")]

    def __str__(self) -> str:
        return self.digest

    @cached_property
    def spec(self) -> specs.Plan:
        return load_stored(specs.Plan, self.document)


@enforce_immutability(ImmutabilityRule())
class CohortUse(models.Model):
    """A plan's reference to a validation or development cohort."""

    class Role(models.TextChoices):
        VALIDATION = "validation"
        DEVELOPMENT = "development"

    plan = models.ForeignKey(Plan, models.PROTECT, related_name="uses")
    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="uses")
    role = models.CharField(max_length=12, choices=Role)

    class Meta:
        ordering = ["id"]  # The plan's own order, then the development cohort.

    def __str__(self) -> str:
        return f"{self.cohort_id} for {self.role}"


@enforce_immutability(ImmutabilityRule())
class Disclosure(models.Model):
    """The mandatory disclosures of a plan, denormalized into searchable columns."""

    plan = models.OneToOneField(Plan, models.PROTECT, primary_key=True, related_name="disclosure")
    funding = models.TextField()
    conflicts = models.TextField()
    prior_outcome_access = models.BooleanField()

    def __str__(self) -> str:
        return f"Disclosures of plan {self.pk}"


@enforce_immutability(ImmutabilityRule("OLD.finished_at IS NOT NULL"))
class Preflight(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        DEFERRED = "deferred"
        """The plan is valid for its planned cohorts, and can be locked. The preflight runs once they have data."""
        PASSED = "passed"
        FAILED = "failed"

    plan = models.OneToOneField(Plan, models.PROTECT, primary_key=True, related_name="preflight")
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    document = DocumentField(null=True)
    """The preflight's result document, after statistical disclosure control."""
    outline = DocumentField(null=True)
    """The plan's estimates and sample size. Null until they are known, and for a preflight that 0.1.0 ran."""
    refusal = DocumentField(default=list)
    finished_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Preflight of plan {self.pk}"

    @property
    def permits_lock(self) -> bool:
        return self.state in (self.State.PASSED, self.State.DEFERRED)

    @property
    def problems(self) -> list[Problem]:
        """Return the errors of a failed preflight, with row-level details redacted."""
        return [Problem(**problem) for problem in self.refusal]
