"""Queries on the tasks that sites have not answered."""

from django.db.models import QuerySet

from registry import jobs
from registry.models import Job, SiteTask


def get_open_tasks() -> QuerySet[SiteTask]:
    return SiteTask.objects.filter(key=None, job__state__in=jobs.UNFINISHED_STATES).defer("answer")


def describe_awaited_sites(job: Job) -> str:
    """Return one sentence for each site that `job` waits for, and one for its deadline."""
    tasks_by_site = {task.site_id: task for task in get_open_tasks().filter(job=job).select_related("site__cohort")}
    sentences = []
    for task in tasks_by_site.values():
        seen_at = task.site.last_seen_at
        contact_text = f"last seen {seen_at:%Y-%m-%d %H:%M} UTC" if seen_at else "never seen"
        reason_text = f": {task.refusal_description}" if task.refusal else ""
        sentences.append(f"Waiting for the runner of {task.site.cohort.name} ({contact_text}){reason_text}.")
    deadline_text = f"The wait ends at {job.due_at:%Y-%m-%d %H:%M} UTC."
    return " ".join([*sentences, deadline_text])
