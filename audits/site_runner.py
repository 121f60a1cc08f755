"""The `Runner` for a cohort that stays at its site. It stores a task, which the site's runner polls for and answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

from django.utils import timezone

from audits.core.federation.messages import Answer
from audits.core.runner.requests import Request, ResponseT, StudyRequest
from registry import ledger
from registry.core.base.errors import InputError, Problem
from registry.jobs import JobLease, JobSuspendedError
from registry.models import Cohort, Site, SiteTask, Study


class NoAnswerError(InputError):
    """A site did not answer by the deadline."""


@dataclass(frozen=True)
class SiteRunner:
    lease: JobLease
    study: Study
    site: Site

    def execute(self, request: Request[ResponseT]) -> ResponseT:
        """Return the site's response to `request`, for its own cohort. Call `suspend_until_answered` first.

        Raise InputError with the site's problems, or NoAnswerError if it has not answered.
        """
        assert isinstance(request, StudyRequest)
        task, name = self.get_task(request), self.site.cohort.name
        if task.answer is None:
            reason = f": {task.refusal_description}" if task.refusal else ""
            message = f"The runner of {name} did not answer by the plan's deadline{reason}."
            raise NoAnswerError(Problem("site-did-not-answer", message, "Ask its custodian to start it."))
        answer = Answer.model_validate(task.answer["document"])
        if answer.problems:
            raise InputError(*answer.problems)
        return cast(ResponseT, request.parse_response(answer.response))

    def get_task(self, request: StudyRequest) -> SiteTask:
        """Return this job's task for the kind of `request`, creating it on the first call."""
        if self.site.cohort.state != Cohort.State.ACCEPTED:
            raise InputError(Problem("destroyed-cohort", f"The data of {self.site.pk} have been destroyed."))
        defaults = {"study": self.study, "document": lambda: _build_task_document(request)}
        return self.site.tasks.get_or_create(job=self.lease.job, kind=request.kind, defaults=defaults)[0]


def suspend_until_answered(runners: Sequence[SiteRunner], request: StudyRequest, timeout: timedelta) -> None:
    """Send `request` to each of `runners`. Raise JobSuspendedError unless all have answered or `timeout` has passed.

    The time counts from the first call, or from a later resumption of the job. One site's problems end the wait.
    """
    # Answers are stored under the same lock, so none can arrive between this check and the suspension.
    with ledger.write_transaction():
        tasks = [runner.get_task(request) for runner in runners]
        answers = [task.answer for task in tasks]
        if None not in answers or any(answer["document"]["problems"] for answer in answers if answer):
            return
        lease = runners[0].lease
        if timezone.now() >= (deadline := max(lease.job.created_at, tasks[0].created_at) + timeout):
            return
        lease.suspend_for_sites(deadline)
    raise JobSuspendedError


def _build_task_document(request: StudyRequest) -> dict[str, Any]:
    study = request.study
    other_signatures = getattr(request, "other_signatures", {})
    return request.model_dump(mode="json", include={"min_cell_size", "history"}) | {
        "plan": study.plan.to_document(),
        "signature": study.signature.to_document(),
        "comparator": study.comparator.to_document() if study.comparator else None,
        "other_signatures": {pk: signature.to_document() for pk, signature in other_signatures.items()},
    }
