"""Prometheus metrics. They are read from the database, so web processes are stateless and report the same values."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import Count, Min, Q, Sum
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from prespec.operations.monitoring.health_checks import run_health_checks
from registry import jobs
from registry.models import Checkpoint, Job


class Metrics(Collector):
    def collect(self) -> Iterator[Metric]:
        errors = run_health_checks()
        check_gauge = GaugeMetricFamily("prespec_check_passing", "1 if the check passes.", labels=["check"])
        for name, error in errors.items():
            check_gauge.add_metric([name], not error)
        yield check_gauge
        if not errors["database"]:
            yield from _collect_queue_metrics()
            yield _collect_failure_metric()
            size = Checkpoint.objects.values_list("size", flat=True).last() or 0
            yield GaugeMetricFamily("prespec_ledger_entries", "The size of the ledger.", size)


def _collect_queue_metrics() -> Iterator[Metric]:
    labels = ["queue", "state"]
    depth_gauge = GaugeMetricFamily("prespec_jobs", "The number of unfinished jobs.", labels=labels)
    age_gauge = GaugeMetricFamily("prespec_oldest_job_age_seconds", "Age of the oldest unfinished job.", labels=labels)
    for queue in (jobs.SHORT_QUEUE, jobs.LONG_QUEUE):
        kinds = [kind for kind, kind_queue in jobs.QUEUES_BY_KIND.items() if kind_queue == queue]
        for state in jobs.UNFINISHED_STATES:
            job_stats = Job.objects.filter(kind__in=kinds, state=state).aggregate(
                n=Count("pk"), oldest=Min("created_at")
            )
            depth_gauge.add_metric([queue, state.value], job_stats["n"])
            age_gauge.add_metric([queue, state.value], _compute_age_seconds(job_stats["oldest"]))
    earliest_due_at = Job.objects.filter(state__in=jobs.UNFINISHED_STATES).aggregate(first=Min("due_at"))["first"]
    delay_gauge = GaugeMetricFamily(
        "prespec_sweeper_delay_seconds",
        "Seconds since the earliest job was due for dispatch.",
        _compute_age_seconds(earliest_due_at),
    )
    yield from (depth_gauge, age_gauge, delay_gauge)


def _collect_failure_metric() -> Metric:
    # A counter must not decrease when a failed job is queued again.
    is_failed = Q(state=Job.State.FAILED)
    failure_count = Count("pk", filter=is_failed) + Sum("requeue_count")
    failed_jobs = Job.objects.filter(is_failed | Q(requeue_count__gt=0))
    failure_count_by_kind = dict(failed_jobs.values_list("kind").annotate(failure_count=failure_count))
    counter = CounterMetricFamily("prespec_failed_jobs", "Jobs that failed permanently.", labels=["kind"])
    for kind in Job.Kind.values:
        counter.add_metric([kind], failure_count_by_kind.get(kind, 0))
    return counter


def _compute_age_seconds(timestamp: datetime | None) -> float:
    return max(0, (timezone.now() - timestamp).total_seconds()) if timestamp else 0
