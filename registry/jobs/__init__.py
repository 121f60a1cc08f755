"""The job queue. A job is created in the transaction that needs it, claimed under a lease, and redispatched until it
finishes.

Celery may lose a message or deliver it twice. Both are harmless, because a message contains only the id of a row.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from celery import current_app, shared_task
from django.conf import settings
from django.db import DatabaseError, OperationalError, connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from kombu.exceptions import OperationalError as BrokerError

from registry import ledger
from registry.core.base.errors import InputError
from registry.models import Cohort, Job

logger = logging.getLogger(__name__)
Kind = Job.Kind
State = Job.State

SHORT_QUEUE, LONG_QUEUE = "short", "long"
QUEUES_BY_KIND = {
    Kind.ACCEPT: SHORT_QUEUE,
    Kind.INSPECT: SHORT_QUEUE,
    Kind.OUTLINE: SHORT_QUEUE,
    Kind.PREFLIGHT: SHORT_QUEUE,
    Kind.OVERLAP: SHORT_QUEUE,
    Kind.NOTIFY: SHORT_QUEUE,
    Kind.DOI: SHORT_QUEUE,
    Kind.RUN: LONG_QUEUE,
    Kind.REPRODUCE: LONG_QUEUE,
}
MAX_ATTEMPTS = {
    Kind.ACCEPT: 3,
    Kind.INSPECT: 3,
    Kind.OUTLINE: 3,
    Kind.PREFLIGHT: 3,
    Kind.OVERLAP: 3,
    Kind.NOTIFY: 8,
    Kind.DOI: 8,
    Kind.RUN: 5,
    Kind.REPRODUCE: 3,
}
UNFINISHED_STATES = (State.QUEUED, State.RUNNING, State.WAITING)
UNAVAILABLE_FAILURE_CODE = "unavailable"
"""`Job.failure` of a job that is waiting for the operator to restore something."""
AWAITING_SITE_CODE = "awaiting-site"
"""`Job.failure` of a job that is waiting for a site's runner."""


class JobError(Exception):
    """A failed attempt with an error code. If `is_final` is true, the job is not retried."""

    def __init__(self, code: str, *, is_final: bool = False) -> None:
        super().__init__(code)
        self.code, self.is_final = code, is_final


class UnavailableError(Exception):
    """A dependency of the worker is unavailable. The job is retried without limit until the operator restores it."""

    def __init__(self, message: str, *, cohort: Cohort | None = None, backoff: bool = False) -> None:
        """Initialize the error with `message`, and with `cohort` if one of its vault files is missing or corrupt.

        With `backoff` or `cohort`, retry intervals double, since each retry adds a decryption to the ledger.
        """
        super().__init__(message)
        self.cohort = cohort
        self.backoff = backoff or cohort is not None


class JobSuspendedError(Exception):
    """The handler has called `JobLease.suspend_for_sites`, and ends its attempt."""


class LeaseLostError(Exception):
    """The worker no longer holds the job's lease."""


def enqueue_job(kind: Kind, subject: object) -> None:
    job = Job.objects.create(kind=kind, subject=str(subject), due_at=_compute_due_time(1))
    transaction.on_commit(lambda: _dispatch_job(job))


def requeue_job(job: Job) -> None:
    """Queue a failed or waiting `job` now. A failed one gets its full number of attempts again."""
    rows = Job.objects.filter(pk=job.pk)
    # `attempts` is the fencing token, so it must never decrease.
    rows.filter(state=State.FAILED).update(
        excused=F("attempts"), requeue_count=F("requeue_count") + 1, created_at=timezone.now(), finished_at=None
    )
    rows.filter(state__in=(State.FAILED, State.WAITING)).update(
        state=State.QUEUED, due_at=_compute_due_time(1), failure="", stage="", percent=0
    )
    transaction.on_commit(lambda: _dispatch_job(job))


def get_job(kind: Kind, subject: object) -> Job | None:
    """Return the job of `kind` for `subject`, or None if there is none."""
    return Job.objects.filter(kind=kind, subject=str(subject)).first()


def dispatch_due_jobs(*, include_not_due: bool = False) -> None:
    """Dispatch the jobs that are unclaimed, due for a retry or past their lease.

    If `include_not_due` is true, dispatch every unfinished job.
    """
    due_jobs = Job.objects.filter(state__in=UNFINISHED_STATES)
    if not include_not_due:
        due_jobs = due_jobs.filter(due_at__lte=timezone.now())
    for job in due_jobs.order_by("pk"):
        if due_jobs.filter(pk=job.pk).update(state=State.QUEUED, due_at=_compute_due_time(1)):
            _dispatch_job(job)


def _dispatch_job(job: Job) -> None:
    try:
        current_app.send_task(job.kind, args=[job.pk], queue=QUEUES_BY_KIND[Kind(job.kind)])
    except (BrokerError, OSError):
        logger.warning("The broker cannot be reached. The scheduler will dispatch job %s again.", job.pk)


def _compute_due_time(lease_count: float) -> datetime:
    return timezone.now() + timedelta(seconds=lease_count * settings.JOB_LEASE_SECONDS)


@dataclass(eq=False)
class JobLease:
    """A worker's lease on one attempt of a job."""

    job: Job
    missed_renewal: bool = False
    _progress_reported_at: float = 0
    _is_refunded: bool = False
    _refund_lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def subject(self) -> str:
        return self.job.subject

    @property
    def timeout_seconds(self) -> float:
        """Return the timeout, in seconds, of the job's sandbox process."""
        return settings.JOB_SECONDS / (1 if QUEUES_BY_KIND[Kind(self.job.kind)] == LONG_QUEUE else 8)

    def report_progress(self, stage: str, completed_steps: int, total_steps: int) -> None:
        if time.monotonic() - self._progress_reported_at > 0.5:
            self._progress_reported_at = time.monotonic()
            self.update(stage=stage[:100], percent=min(100, 100 * completed_steps // max(total_steps, 1)))

    @contextmanager
    def commit_result(self, failure: str = "") -> Iterator[None]:
        """Open the transaction that stores the job's result, and mark the job DONE, or FAILED if `failure` is set.

        Raise LeaseLostError if this worker no longer holds the lease.
        """
        with ledger.write_transaction():
            self.update(state=State.FAILED if failure else State.DONE, failure=failure, finished_at=timezone.now())
            yield

    def update(self, **columns: Any) -> None:
        if not self._filter_leased_job().update(**columns):
            raise LeaseLostError

    def decrement_attempt_count(self) -> None:
        """Exclude this attempt from the job's attempt limit. Idempotent and thread-safe."""
        with self._refund_lock:
            if not self._is_refunded:
                Job.objects.filter(pk=self.job.pk).update(excused=F("excused") + 1)
                self._is_refunded = True

    def suspend_for_sites(self, deadline: datetime) -> None:
        """Set the job to WAITING until `deadline`, without counting this attempt. The last answer requeues it."""
        self.update(state=State.WAITING, due_at=deadline, failure=AWAITING_SITE_CODE)
        self.decrement_attempt_count()

    def requeue_without_penalty(
        self, *, delay_in_leases: float, blocking_cohort: Cohort | None = None, failure: str = ""
    ) -> None:
        """Set the job to WAITING for `delay_in_leases` * JOB_LEASE_SECONDS, without counting this attempt.

        Retry the update every second until the database is available. `blocking_cohort` is the cohort whose file is
        missing or corrupt. `failure` is the error code that is stored on the job.
        """
        while True:
            try:
                self.decrement_attempt_count()
                self._filter_leased_job().update(
                    state=State.WAITING,
                    due_at=_compute_due_time(delay_in_leases),
                    awaits=blocking_cohort,
                    failure=failure,
                )
                return
            except OperationalError:
                connection.close()
                time.sleep(1)

    @contextmanager
    def renew_in_background(self) -> Iterator[None]:
        stop_event = threading.Event()
        threading.Thread(target=self._renew_until, args=[stop_event], daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()

    def _renew_until(self, stop_event: threading.Event) -> None:
        while not stop_event.wait(settings.JOB_LEASE_SECONDS / 4):
            try:
                if self._filter_leased_job().update(due_at=_compute_due_time(1)):
                    self.missed_renewal = False
            except DatabaseError:
                self.missed_renewal = True
                logger.warning("The lease of job %s could not be renewed.", self.job.pk)
            finally:
                connection.close()

    def _filter_leased_job(self) -> QuerySet[Job]:
        return Job.objects.filter(pk=self.job.pk, state=State.RUNNING, attempts=self.job.attempts)


def claim_job(job_id: int) -> JobLease | None:
    """Claim job `job_id` if it is QUEUED, or return None. Exactly one of several concurrent callers succeeds."""
    queued_job = Job.objects.filter(pk=job_id, state=State.QUEUED)
    job = queued_job.first()
    if job is None:
        return None
    job.attempts += 1
    updated_count = queued_job.filter(attempts=job.attempts - 1).update(
        state=State.RUNNING, attempts=job.attempts, due_at=_compute_due_time(1), awaits=None
    )
    return JobLease(job) if updated_count else None


_active_leases: set[JobLease] = set()
_active_leases_lock = threading.Lock()
_shutdown_requested = threading.Event()


def begin_shutdown(*, timeout_seconds: float = 0) -> None:
    """Stop claiming jobs in this process, and refund the attempts in progress, which may still finish.

    Safe to call from a signal handler: the interrupted thread may be inside a transaction, so the refunds are written
    by another thread, which this waits for at most `timeout_seconds`.
    """
    _shutdown_requested.set()
    thread = threading.Thread(target=_refund_active_leases, daemon=True)
    thread.start()
    thread.join(timeout_seconds)


def _refund_active_leases() -> None:
    with _active_leases_lock:
        leases = list(_active_leases)
    try:
        for lease in leases:
            lease.decrement_attempt_count()
    except DatabaseError as error:
        logger.error("Running attempts could not be excluded from the attempt limit at shutdown: %s", error)
    finally:
        connection.close()


@contextmanager
def _hold_lease(job_id: int) -> Iterator[JobLease | None]:
    """Claim job `job_id` and track it for `begin_shutdown`. Yield None if it is not queued or shutdown has begun."""
    with _active_leases_lock:
        lease = None if _shutdown_requested.is_set() else claim_job(job_id)
        if lease:
            _active_leases.add(lease)
    try:
        yield lease
    finally:
        with _active_leases_lock:
            _active_leases.discard(lease)


JobHandler = Callable[[JobLease], None]
FailureCallback = Callable[[str, str], None]
"""A callback that receives the subject and the error code, in the transaction that marks the job as failed."""


def register_task(kind: Kind, *, on_failure: FailureCallback) -> Callable[[JobHandler], Any]:
    """Return a decorator that registers a handler as the Celery task for `kind`, which takes a job id.

    The handler must finish by entering `JobLease.commit_result`. `on_failure` is called if the job fails permanently.
    """

    def decorate(handler: JobHandler) -> Any:
        @shared_task(name=kind.value)
        def run_job(job_id: int) -> None:
            with _hold_lease(job_id) as lease:
                if lease is None:
                    return
                log_context = {
                    "job": job_id,
                    "kind": kind.value,
                    "subject": lease.subject,
                    "attempt": lease.job.attempts,
                }
                logger.info("Claimed.", extra=log_context)
                try:
                    _run_attempt(lease, handler, on_failure)
                except LeaseLostError:
                    logger.warning(
                        "The lease of job %s is no longer held by this worker. The attempt is abandoned.", job_id
                    )
                    if lease.missed_renewal:
                        lease.requeue_without_penalty(delay_in_leases=0)

        return run_job

    return decorate


def _run_attempt(lease: JobLease, handler: JobHandler, on_failure: FailureCallback) -> None:
    attempt, max_attempts = lease.job.attempts - lease.job.excused, MAX_ATTEMPTS[Kind(lease.job.kind)]
    try:
        if attempt > max_attempts:
            raise JobError("worker-lost")
        with lease.renew_in_background(), suppress(JobSuspendedError):
            handler(lease)
        return
    except LeaseLostError:
        raise
    except (UnavailableError, ledger.RolledBackError) as error:
        logger.error("Job %s is blocked and will be retried: %s", lease.job.pk, error)
        cohort, backoff = (error.cohort, error.backoff) if isinstance(error, UnavailableError) else (None, False)
        lease.requeue_without_penalty(
            delay_in_leases=min(2**lease.job.excused, 60) if backoff else 1,
            blocking_cohort=cohort,
            failure=UNAVAILABLE_FAILURE_CODE,
        )
        return
    except InputError as error:
        failure = JobError(error.problems[0].code, is_final=True)
    except JobError as error:
        failure = error
    except Exception as error:
        if _is_outage(error):
            logger.error("Job %s will be retried because the database is unavailable: %s", lease.job.pk, error)
            lease.requeue_without_penalty(delay_in_leases=0.25)
            return
        # Patient rows exist only in the child process, so this traceback cannot contain any.
        logger.exception("Job %s raised an error.", lease.job.pk)
        failure = JobError("internal-error")
    logger.warning("Attempt %s at job %s (%s) failed: %s.", attempt, lease.job.pk, lease.job, failure.code)
    if _shutdown_requested.is_set():
        # The shutdown may have caused the failure, as when a supervisor also kills the child process.
        lease.requeue_without_penalty(delay_in_leases=0)
    elif failure.is_final or attempt >= max_attempts:
        with lease.commit_result(failure.code):
            on_failure(lease.subject, failure.code)
    else:
        lease.update(state=State.WAITING, failure=failure.code, due_at=_compute_due_time(4**attempt / 120))


def _is_outage(error: Exception) -> bool:
    """Return whether `error` means that the database is unreachable, full or shutting down, and not that the job is
    faulty.
    """
    if not isinstance(error, OperationalError):
        return False
    if connection.vendor == "sqlite":
        return getattr(error.__cause__, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_BUSY")
    code = getattr(error.__cause__, "sqlstate", None)  # None if the server did not respond.
    return code is None or code.startswith(("08", "53", "57P"))
