"""Latency of every page and endpoint in a new registry, and in one with 100,000 studies.

Each request in the permission matrix is sent in each authorized role, and the slowest time is reported. A few
studies are created through the application, and the rest are copies of their rows. Set DATABASE_URL to an empty
database to measure PostgreSQL.

python -m benchmarks.pages
"""

import copy
import os
import statistics
import time
from datetime import timedelta
from typing import Any

import django
from django.core.management import call_command
from django.db import connection, transaction
from django.test.utils import setup_test_environment
from django.urls import reverse
from django.utils import timezone

STUDY_COUNT, SIGNATURE_COUNT, COHORT_COUNT, TEAM_COUNT, ENTRY_COUNT = 100_000, 20_000, 2_000, 5_000, 500_000
REPEAT_COUNT = 2
SLOWEST_ROW_COUNT = 8
ROLES = ("anonymous", "member", "custodian", "operator")


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    setup_test_environment()
    call_command("prepare", verbosity=0)
    from django.conf import settings

    from tests.access.fixtures import create_fixtures
    from tests.access.permission_matrix import list_rule_modules

    settings.RATE_LIMITS = dict.fromkeys(settings.RATE_LIMITS, 10**9)
    fixtures = create_fixtures(timezone.localdate() + timedelta(days=30))
    for module in list_rule_modules():
        getattr(module, "extend_fixtures", id)(fixtures)
    small_ms = _measure_latencies(fixtures)
    _seed_copies(fixtures.study["reported"].study, fixtures.study["reported"].cohort)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE" if connection.vendor == "postgresql" else "ANALYZE")
    large_ms = _measure_latencies(fixtures)
    print(f"| {len(large_ms)} requests on {connection.vendor} | new, ms | {STUDY_COUNT:,} studies, ms |")
    print("| --- | --: | --: |")
    print(f"| the median | {statistics.median(small_ms.values()):.0f} | {statistics.median(large_ms.values()):.0f} |")
    for name in sorted(large_ms, key=large_ms.__getitem__, reverse=True)[:SLOWEST_ROW_COUNT]:
        print(f"| {name} | {small_ms[name]:.0f} | {large_ms[name]:.0f} |")


def _measure_latencies(fixtures: Any) -> dict[str, float]:
    from tests.access.permission_matrix import Outcome, load_access_rules

    max_latencies: dict[str, float] = {}
    for rule in load_access_rules():
        scenarios = [
            scenario
            for scenario in getattr(fixtures, rule.subject).values()
            if rule.get_url_kwargs(scenario) is not None
        ]
        scenarios.sort(key=lambda scenario: scenario.name not in ("reported", "accepted"))
        for role in ROLES:
            for scenario in [
                scenario for scenario in scenarios if rule.get_expected_outcome(scenario, role) == Outcome.ALLOWED
            ][:1]:
                name = f"{rule.method} {rule.url_name}"
                max_latencies[name] = max(
                    max_latencies.get(name, 0), min(_time_request(rule, scenario, role) for _ in range(REPEAT_COUNT))
                )
    return max_latencies


def _time_request(rule: Any, scenario: Any, role: str) -> float:
    from tests.access.permission_matrix import Outcome
    from tests.access.test_access import classify_response, send_request

    url = reverse(rule.url_name, kwargs=rule.get_url_kwargs(scenario))
    with transaction.atomic():
        start = time.perf_counter()
        response = send_request(rule, scenario, role, url)
        milliseconds = 1000 * (time.perf_counter() - start)
        transaction.set_rollback(True)
    assert classify_response(response) == Outcome.ALLOWED, (rule.url_name, role, response.status_code)
    return milliseconds


@transaction.atomic
def _seed_copies(study: Any, cohort: Any) -> None:
    """Bulk-copy `study` and `cohort`, so that the original team, signature and cohort have an average study count."""
    from benchmarks.seed_database import extend_ledger

    def create_copies(row: Any, count: int, get_overrides: Any) -> list[Any]:
        rows = [copy.copy(row) for _ in range(count)]
        for index, row_copy in enumerate(rows):
            vars(row_copy).update(get_overrides(index))
        return type(row).objects.bulk_create(rows, batch_size=2000)

    teams = [study.team, *create_copies(study.team, TEAM_COUNT - 1, lambda index: {"id": f"TM-{index}"})]
    cohorts = [cohort, *create_copies(cohort, COHORT_COUNT - 1, lambda index: {"id": f"CO-{index}"})]
    signatures = [
        study.signature,
        *create_copies(
            study.signature,
            SIGNATURE_COUNT - 1,
            lambda index: {
                "id": f"SG-{index}",
                "team_id": teams[index % TEAM_COUNT].pk,
                "digest": str(index),
                "function_digest": str(index),
            },
        ),
    ]
    embargo = timezone.localdate() + timedelta(days=99)

    def get_signature_fields(index: int) -> dict[str, Any]:
        return {"signature_id": signatures[index % SIGNATURE_COUNT].pk}

    def get_study_fields(index: int) -> dict[str, Any]:
        id_fields = {"id": f"PS-{index}", "plan_id": 10**6 + index, "team_id": teams[index % TEAM_COUNT].pk}
        return get_signature_fields(index) | id_fields | {"embargo_until": embargo if index % 7 == 1 else None}

    create_copies(study, STUDY_COUNT, get_study_fields)
    plan_fields = {"entry_id": None, "proposed_at": timezone.now() - timedelta(days=99)}
    create_copies(
        study.plan,
        STUDY_COUNT,
        lambda index: get_signature_fields(index) | plan_fields | {"id": 10**6 + index, "study_id": f"PS-{index}"},
    )
    cohort_use = study.plan.uses.get()
    create_copies(
        cohort_use,
        STUDY_COUNT,
        lambda index: {"id": None, "plan_id": 10**6 + index, "cohort_id": cohorts[index % COHORT_COUNT].pk},
    )
    create_copies(study.audit, STUDY_COUNT, lambda index: {"study_id": f"PS-{index}"})
    extend_ledger(ENTRY_COUNT)


if __name__ == "__main__":
    main()
