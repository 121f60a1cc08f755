"""Models for the metadata and encrypted files of deposited cohorts. They store no patient rows."""

from functools import cached_property
from typing import Any

from django.db import models
from django.utils import timezone

from registry.core.base.errors import Problem
from registry.core.cohorts.cell_size import DEFAULT_MIN_CELL_SIZE
from registry.core.cohorts.totals import Totals
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.stored import load_stored
from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models.fields import DocumentField, SealedField, generate_public_id
from registry.models.user import User


def generate_cohort_id() -> str:
    return generate_public_id("CO")


@enforce_immutability(
    ImmutabilityRule(
        "OLD.accepted_at IS NOT NULL",
        ("id", "depositor_id", "spec_path", "name", "document", "totals_document", "digest", "accepted_at"),
    ),
    ImmutabilityRule(
        "OLD.planned_at IS NOT NULL", ("id", "planned_document", "planned_digest", "planned_at", "expected_on")
    ),
    ImmutabilityRule("OLD.first_upload_at IS NOT NULL", ("first_upload_at",)),
)
class Cohort(models.Model):
    class State(models.TextChoices):
        PLANNED = "planned"
        """The cohort is registered, and has no data. It returns to this state if an upload is rejected or deleted."""
        UPLOADED = "uploaded"
        """A worker is reading the files."""
        DRAFT = "draft"
        """The deposit waits for a custodian to map its columns or to confirm it."""
        ACCEPTED = "accepted"
        REJECTED = "rejected"
        DESTROYED = "destroyed"
        DELETED = "deleted"
        """A draft or rejected deposit was deleted. The row remains because its decryptions refer to it."""

    id = models.CharField(primary_key=True, max_length=14, default=generate_cohort_id, editable=False)
    state = models.CharField(max_length=10, choices=State, default=State.UPLOADED, db_index=True)
    depositor = models.ForeignKey(User, models.PROTECT, related_name="deposits")
    custodians = models.ManyToManyField(User, related_name="cohorts")
    minimum = models.PositiveSmallIntegerField(default=DEFAULT_MIN_CELL_SIZE)
    """The minimum cell size: results on fewer patients are suppressed."""
    spec_path = models.CharField(max_length=300)
    deposited_at = models.DateTimeField(default=timezone.now)

    name = models.CharField(max_length=300, blank=True)
    document = DocumentField(null=True)
    totals_document = DocumentField(null=True)
    exact_totals_document = DocumentField(null=True)
    """Exact totals, visible only to custodians, who use them to check that the files were parsed as intended."""
    categories = DocumentField(default=dict)
    """For each categorical covariate, the labels that are frequent enough to disclose."""
    example_features = DocumentField(default=list)
    """A sample of feature names, which shows investigators whether they are gene symbols or probe ids."""
    assayed_count = models.PositiveIntegerField(null=True)
    """The number of specimens that are in the matrix. Null if there is no matrix, or if 0.1.0 accepted the deposit."""
    reader_notes = DocumentField(default=list)
    """How the files were interpreted. The notes contain no id or cell value."""
    digest = models.CharField(max_length=64, blank=True)
    """The digest of the spec and the files' keyed digests. Keying prevents confirming guessed rows."""
    accepted_at = models.DateTimeField(null=True)
    destroyed_at = models.DateTimeField(null=True)
    rejection = SealedField(null=True)
    twins = models.ManyToManyField("self")
    """Other deposits of the same patients."""

    planned_document = DocumentField(null=True)
    """The spec that was registered before the data existed, and that the deposit must meet. Null if there was none."""
    planned_digest = models.CharField(max_length=64, blank=True, default="", db_index=True)
    planned_at = models.DateTimeField(null=True)
    expected_on = models.DateField(null=True)
    """The date after which a planned cohort's data are overdue."""
    first_upload_at = models.DateTimeField(null=True)
    """The time of the first upload for a planned cohort, whether or not it was accepted."""
    reminded_on = models.DateField(null=True)

    class Meta:
        ordering = ["-deposited_at"]

    def __str__(self) -> str:
        return self.name or self.pk

    def get_absolute_url(self) -> str:
        return f"/cohorts/{self.pk}/"

    @cached_property
    def spec(self) -> CohortSpec:
        """Return the deposit's spec or, until a planned cohort is fulfilled, the planned one."""
        return load_stored(CohortSpec, self.document or self.planned_document)

    @cached_property
    def planned_spec(self) -> CohortSpec:
        return load_stored(CohortSpec, self.planned_document)

    @property
    def planned_record(self) -> dict[str, Any]:
        """Return the document that `planned_digest` covers. Its id distinguishes two cohorts with the same spec."""
        return {"id": self.pk, "spec": self.planned_document}

    @property
    def digests_by_role(self) -> dict[str, str]:
        """Return the digests by which a ledger entry names the deposit, and any planned cohort that it fulfils."""
        return {"cohort": self.digest} | ({"planned": self.planned_digest} if self.planned_digest else {})

    @property
    def awaits_data(self) -> bool:
        return self.planned_at is not None and self.accepted_at is None

    @property
    def is_overdue(self) -> bool:
        return self.awaits_data and self.expected_on is not None and self.expected_on < timezone.localdate()

    def refresh_from_db(self, *args: Any, **kwargs: Any) -> None:
        vars(self).pop("spec", None)  # It changes when a planned cohort is fulfilled.
        super().refresh_from_db(*args, **kwargs)

    @cached_property
    def totals(self) -> Totals:
        """Return the public totals under the current minimum cell size, which may have risen since they were stored."""
        totals = load_stored(Totals, self.totals_document)
        return totals if self.is_public else totals.apply_minimum(self.minimum)

    @property
    def public_totals_document(self) -> dict[str, Any] | None:
        return self.totals_document and self.totals.model_dump(mode="json")

    @property
    def public_provenance(self) -> "models.QuerySet[Provenance]":
        return self.provenance.filter(specimens__gte=1 if self.is_public else self.minimum)

    @property
    def public_assayed_percent(self) -> int | None:
        """Return the percentage of specimens in the feature matrix, rounded to the nearest 10 to hide small counts."""
        return None if self.assayed_count is None else 10 * round(10 * self.assayed_count / self.totals.specimens)

    @property
    def is_public(self) -> bool:
        return bool(self.document and self.document.get("public"))

    @cached_property
    def exact_totals(self) -> Totals:
        return load_stored(Totals, self.exact_totals_document)

    @property
    def problems(self) -> list[Problem]:
        """Return the errors for which the deposit was rejected. They quote cells, so only custodians may see them."""
        return [Problem(**problem) for problem in self.rejection or ()]


@enforce_immutability(ImmutabilityRule("OLD.digest <> ''", ("cohort_id", "path", "size", "digest")))
class VaultFile(models.Model):
    """An encrypted file of a deposit. The row is retained after the data are destroyed."""

    cohort = models.ForeignKey(Cohort, models.PROTECT, null=True, related_name="files")
    """Null until the deposit commits. The row is created before the file, so that no file is orphaned."""
    created_at = models.DateTimeField(default=timezone.now)
    path = models.CharField(max_length=300)
    size = models.PositiveBigIntegerField()
    digest = models.CharField(max_length=64, blank=True)
    """The keyed digest, verified at every decryption because anyone with the public key could substitute a file."""
    stored_as = models.CharField(max_length=100, blank=True, db_index=True)
    """The file name in the vault, or empty after deletion."""

    class Meta:
        ordering = ["path"]
        constraints = [models.UniqueConstraint(fields=["cohort", "path"], name="one_file_at_a_path")]

    def __str__(self) -> str:
        return self.path


@enforce_immutability(ImmutabilityRule())
class Provenance(models.Model):
    """A site, run date, reagent lot, instrument or batch with enough specimens to be disclosed."""

    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="provenance")
    role = models.CharField(max_length=20)
    label = models.TextField()
    specimens = models.PositiveIntegerField()

    class Meta:
        ordering = ["role", "label"]

    def __str__(self) -> str:
        return self.label


@enforce_immutability(ImmutabilityRule())
class Fingerprint(models.Model):
    """One of a cohort's smallest keyed hashes, used to detect a duplicate deposit of its patients."""

    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="fingerprints")
    view = models.PositiveSmallIntegerField()
    token = models.BigIntegerField(db_index=True)

    def __str__(self) -> str:
        return f"{self.token:x}"
