"""Models for cohorts that stay at their sites: the runner's registration, its keys and its tasks."""

from django.db import models
from django.utils import timezone

from registry.core.studies.site_refusals import REFUSAL_DESCRIPTIONS
from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models.cohort import Cohort
from registry.models.fields import DocumentField
from registry.models.job import Job
from registry.models.study import Study


@enforce_immutability(ImmutabilityRule(columns=("cohort_id", "file_digests")))
class Site(models.Model):
    """The runner of a cohort whose files the registry does not have."""

    cohort = models.OneToOneField(Cohort, models.PROTECT, primary_key=True, related_name="site")
    file_digests = DocumentField()
    """The digest of each file by path, keyed with a secret that only the site has."""
    last_seen_at = models.DateTimeField(null=True)
    version = models.CharField(max_length=40, blank=True)
    """The release of Prespec that the runner last reported."""

    def __str__(self) -> str:
        return str(self.cohort)

    @property
    def active_key(self) -> "SiteKey | None":
        return self.keys.filter(revoked_at=None).first()


@enforce_immutability(
    ImmutabilityRule(columns=("site_id", "text", "added_at")), ImmutabilityRule("OLD.revoked_at IS NOT NULL")
)
class SiteKey(models.Model):
    site = models.ForeignKey(Site, models.PROTECT, related_name="keys")
    text = models.CharField(max_length=200, unique=True)
    """The public key, as `name+id+base64`."""
    added_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-added_at"]
        constraints = [
            models.UniqueConstraint(fields=["site"], condition=models.Q(revoked_at=None), name="one_active_site_key")
        ]

    def __str__(self) -> str:
        return self.text


class SiteTask(models.Model):
    """A request that a job has made of a site. Nobody can read its answer until the job publishes it."""

    site = models.ForeignKey(Site, models.PROTECT, related_name="tasks")
    job = models.ForeignKey(Job, models.CASCADE, related_name="site_tasks")
    study = models.ForeignKey(Study, models.PROTECT, related_name="+")
    kind = models.CharField(max_length=20)
    document = DocumentField()
    """The fields of the task that do not change between polls."""
    created_at = models.DateTimeField(default=timezone.now)
    refusal = models.CharField(max_length=20, blank=True)
    answer = DocumentField(null=True)
    """The site's signed message."""
    key = models.ForeignKey(SiteKey, models.PROTECT, null=True, related_name="answers")
    """The key that signed `answer`. Null while the task is open."""

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["job", "site", "kind"], name="one_site_task_of_a_kind")]

    def __str__(self) -> str:
        return f"{self.kind} {self.site_id}"

    @property
    def refusal_description(self) -> str:
        return REFUSAL_DESCRIPTIONS.get(self.refusal, "")
