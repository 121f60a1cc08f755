"""Background jobs. This table is the authoritative queue; broker messages only wake the workers."""

from django.db import models
from django.utils import timezone

from registry.models.cohort import Cohort


class Job(models.Model):
    class Kind(models.TextChoices):
        """Each value is the name of a Celery task."""

        ACCEPT = "accept"
        INSPECT = "inspect"
        OUTLINE = "outline"
        PREFLIGHT = "preflight"
        OVERLAP = "overlap"
        RUN = "run"
        REPRODUCE = "reproduce"
        NOTIFY = "notify"
        DOI = "doi"

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        WAITING = "waiting"
        DONE = "done"
        FAILED = "failed"

    kind = models.CharField(max_length=10, choices=Kind)
    subject = models.CharField(max_length=20)
    """The id of the cohort, plan, overlap check, study, reproduction or notice, or a draft's job subject."""
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    attempts = models.PositiveIntegerField(default=0)
    """The attempt count, and also the fencing token: only the worker of the latest attempt may write."""
    excused = models.PositiveIntegerField(default=0)
    """Attempts that do not count toward the limit: ended by an outage or a shutdown, or made before a requeue."""
    requeue_count = models.PositiveIntegerField(default=0)
    """The number of times that an operator requeued the job after a failure."""
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField()
    """The time at which the scheduler dispatches the job again. For a running job, the expiry of its lease."""
    finished_at = models.DateTimeField(null=True)
    failure = models.CharField(max_length=40, blank=True)
    awaits = models.ForeignKey(Cohort, models.PROTECT, null=True, related_name="+")
    """The cohort whose file was missing or corrupt in the last attempt. The next attempt clears it."""

    stage = models.CharField(max_length=100, blank=True)
    percent = models.PositiveSmallIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "subject"], name="one_job_for_a_subject")]
        indexes = [models.Index(fields=["state", "due_at"])]

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}"
