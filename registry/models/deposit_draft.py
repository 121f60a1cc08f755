"""The state of a deposit that its custodian has not yet confirmed."""

from django.db import models
from django.utils import timezone

from registry.core.base.errors import Problem
from registry.core.cohorts.summary import DepositSummary
from registry.core.cohorts.upload_profile import UploadProfile
from registry.models.cohort import Cohort
from registry.models.fields import SealedField


class DepositDraft(models.Model):
    """An unconfirmed deposit. Its documents quote cells, so they are encrypted, and are deleted with the row."""

    cohort = models.OneToOneField(Cohort, models.PROTECT, primary_key=True, related_name="draft")
    is_guided = models.BooleanField()
    """Whether the custodian maps the columns on the pages, because the upload has no cohort.yaml."""
    revision = models.PositiveIntegerField(default=0)
    """Incremented by every change. A form names the revision that its page showed."""
    changed_at = models.DateTimeField(default=timezone.now)
    answers = SealedField(default=dict)
    """The cleaned data of each completed form, by step name."""
    profile_document = SealedField(null=True)
    spec_document = SealedField(null=True)
    """The cohort spec that the answers define, or null until every step is completed."""
    summary_document = SealedField(null=True)
    """The summary that confirming would store, or null if the current answers have none."""
    problem_documents = SealedField(default=list)

    def __str__(self) -> str:
        return f"{self.cohort_id}, revision {self.revision}"

    @classmethod
    def get_by_job_subject(cls, job_subject: str) -> "DepositDraft":
        return cls.objects.get(pk=job_subject.partition("/")[0])

    @property
    def job_subject(self) -> str:
        """Return the unique subject id of the job that inspects this revision of the draft."""
        return f"{self.pk}/{self.revision}"

    @property
    def has_spec(self) -> bool:
        return not self.is_guided or self.spec_document is not None

    @property
    def profile(self) -> UploadProfile | None:
        return UploadProfile.model_validate(self.profile_document) if self.profile_document else None

    @property
    def summary(self) -> DepositSummary | None:
        return DepositSummary.model_validate(self.summary_document) if self.summary_document else None

    @property
    def problems(self) -> list[Problem]:
        return [Problem(**problem) for problem in self.problem_documents]

    @property
    def unused_paths(self) -> list[str]:
        """Return the paths of the uploaded files that the spec does not name, which confirmation would delete."""
        summary = self.summary
        return [file.path for file in self.cohort.files.all() if summary and file.path not in summary.file_digests]
