"""Models for studies, their investigators and their publications."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from django.db import models
from django.utils import timezone

from registry.core.studies.conclusions import Conclusion
from registry.core.studies.lifecycle import FINAL_STATES, StudyState
from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models.fields import DocumentField, build_choices, generate_public_id
from registry.models.signature import Signature
from registry.models.team import Team
from registry.models.user import User

if TYPE_CHECKING:
    from registry.models.plan import Plan

_END_STATE_COLUMNS = (
    "state",
    "plan_id",
    "ended_at",
    "withdrawal_reason",
    "failure",
    "post_hoc",
    "success",
    "conclusion",
)


@dataclass(frozen=True, order=True)
class Author:
    name: str
    institution: str

    def __str__(self) -> str:
        return self.name


def generate_study_id() -> str:
    return generate_public_id("PS")


@enforce_immutability(
    ImmutabilityRule("OLD.locked_at IS NOT NULL", ("id", "team_id", "locked_at")),
    ImmutabilityRule("OLD.unblinded_at IS NOT NULL", ("plan_id", "signature_id", "title", "unblinded_at")),
    ImmutabilityRule(f"OLD.state IN {tuple(map(str, FINAL_STATES))}", _END_STATE_COLUMNS),
    ImmutabilityRule(
        f"OLD.state = '{StudyState.FAILED}'", _END_STATE_COLUMNS, unless=f"NEW.state = '{StudyState.RUNNING}'"
    ),
    ImmutabilityRule("OLD.byline IS NOT NULL", ("byline",)),
    ImmutabilityRule("OLD.doi <> ''", ("doi",)),
)
class Study(models.Model):
    id = models.CharField(primary_key=True, max_length=14, default=generate_study_id, editable=False)
    team = models.ForeignKey(Team, models.PROTECT, related_name="studies")
    state = models.CharField(
        max_length=10, choices=build_choices(StudyState), default=StudyState.DRAFT.value, db_index=True
    )
    plan = models.OneToOneField("registry.Plan", models.PROTECT, null=True, related_name="+")
    """The latest locked version; for a draft, its proposal."""
    proposal = models.OneToOneField("registry.Plan", models.PROTECT, null=True, related_name="+")
    """The unlocked version: a draft's plan or a proposed amendment. Null for a discarded draft."""
    authors = models.ManyToManyField(User, related_name="authored_studies")
    """The users who were team members when any version was locked."""
    byline = DocumentField(null=True)
    """The authors' names and institutions when the study was reported or withdrawn. Null until then."""

    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    locked_at = models.DateTimeField(null=True, db_index=True)
    """The time at which version 1 was locked."""
    unblinded_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True, db_index=True)
    embargo_until = models.DateField(null=True)
    """The date on which the study becomes public."""
    doi = models.CharField(max_length=100, blank=True, default="")
    """The registration's own DOI. Empty until DataCite has accepted it."""
    doi_version = models.PositiveIntegerField(default=0)
    """The last plan version whose metadata were queued for DataCite."""
    withdrawal_reason = models.TextField(blank=True)
    failure = models.CharField(max_length=40, blank=True)
    """A fixed error code, never an exception message."""

    # Copied from the plan, the ledger and the results, so that a list of studies is one query.
    title = models.CharField(max_length=300)
    signature = models.ForeignKey(Signature, models.PROTECT, related_name="studies")
    post_hoc = models.BooleanField(default=False)
    success = models.BooleanField(null=True)
    conclusion = models.CharField(max_length=13, choices=build_choices(Conclusion), blank=True, default="")
    """Empty until the study is reported."""

    class Meta:
        ordering = ["-created_at"]
        verbose_name_plural = "studies"

    def __str__(self) -> str:
        return self.pk

    def get_absolute_url(self) -> str:
        return f"/studies/{self.pk}/"

    def list_authors(self) -> list[Author]:
        """Return the authors in name order: from `byline` if it is set, and otherwise from their accounts."""
        if self.byline is not None:
            return [Author(**author) for author in self.byline]
        return sorted(Author(user.name, user.institution) for user in self.authors.all())

    def freeze_byline(self) -> None:
        """Set `byline` from the authors' accounts, so that later changes to an account do not alter the record."""
        self.byline = [asdict(author) for author in self.list_authors()]

    @property
    def current_plan(self) -> "Plan":
        """Return the study's `plan`, which is null only within the transaction that creates the study."""
        assert self.plan is not None
        return self.plan

    @property
    def has_destroyed_cohort(self) -> bool:
        return self.current_plan.uses.filter(cohort__destroyed_at__isnull=False).exists()

    @property
    def is_embargoed(self) -> bool:
        return self.embargo_until is not None and timezone.localdate() < self.embargo_until


@enforce_immutability(ImmutabilityRule())
class Investigator(models.Model):
    """A current or former member of the study's team. The row is permanent, because past access cannot be undone."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="investigators")
    user = models.ForeignKey(User, models.PROTECT, related_name="investigations")
    joined_at = models.DateTimeField(default=timezone.now)
    """When the user first had access to the study. For a row from version 0.1.0, the earliest possible time."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "user"], name="one_investigator")]

    def __str__(self) -> str:
        return str(self.user)


@enforce_immutability(ImmutabilityRule())
class Publication(models.Model):
    """A paper that reports the study."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="publications")
    doi = models.CharField(max_length=300, db_index=True)
    """In lower case, without a resolver prefix."""
    added_at = models.DateTimeField()

    class Meta:
        ordering = ["added_at"]
        constraints = [models.UniqueConstraint(fields=["study", "doi"], name="one_publication")]

    def __str__(self) -> str:
        return self.doi
