"""A journal check on a ledger of a million entries, compared with an empty DRF view.

Both are sent the same body through the whole WSGI application, without socket or client overhead.

python -m benchmarks.speed.journal_check
"""

import io
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from benchmarks.timing import BenchmarkResult

ENTRY_COUNT = 1_000_000
REPEAT_COUNT = 500


def run_benchmarks() -> Iterable[BenchmarkResult]:
    # Use a subprocess: Django can be set up only once per process, and this benchmark needs its own database.
    process = subprocess.run([sys.executable, "-m", __spec__.name], stdout=subprocess.PIPE, check=True)
    seconds = json.loads(process.stdout.splitlines()[-1])
    baseline = ("an empty DRF view", seconds["empty"])
    yield BenchmarkResult("a journal check, with a million ledger entries", seconds["check"], *baseline)
    yield BenchmarkResult("the same, a study's first check in a process", seconds["first"], *baseline)


def measure_checks() -> dict[str, float]:
    os.environ.update(DJANGO_SETTINGS_MODULE="tests.settings")
    from django.conf import settings
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application

    application = get_wsgi_application()
    call_command("prepare", verbosity=0)
    settings.EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
    settings.RATE_LIMITS = dict.fromkeys(settings.RATE_LIMITS, 10**9)
    _add_empty_view()
    body = json.dumps(_build_check_request()).encode()
    from benchmarks.seed_database import extend_ledger

    extend_ledger(ENTRY_COUNT)

    def post_request(path: str) -> bytes:
        request = {
            "REQUEST_METHOD": "POST",
            "PATH_INFO": path,
            "CONTENT_TYPE": "application/json",
            "CONTENT_LENGTH": str(len(body)),
            "HTTP_HOST": "localhost",
            "REMOTE_ADDR": "127.0.0.1",
            "wsgi.url_scheme": "http",
            "wsgi.input": io.BytesIO(body),
        }
        response = application(request, lambda *_: None)
        response.close()
        assert response.status_code == 200, response.content
        return response.content

    from audits.queries import verified_results

    def run_uncached_check() -> None:
        verified_results.parse_documents.cache_clear()
        verified_results.parse_ledger_history.cache_clear()
        post_request("/api/v1/checks/")

    result = json.loads(post_request("/api/v1/checks/"))
    assert result["verdict"] == "pass", result
    assert f"at size {ENTRY_COUNT}" in result["checks"][2]["detail"]
    post_check, post_empty = partial(post_request, "/api/v1/checks/"), partial(post_request, "/api/v1/empty/")
    return _measure_medians({"check": post_check, "empty": post_empty}, REPEAT_COUNT) | _measure_medians(
        {"first": run_uncached_check}, REPEAT_COUNT
    )


def _add_empty_view() -> None:
    from django.urls import path
    from rest_framework.permissions import AllowAny
    from rest_framework.response import Response
    from rest_framework.views import APIView

    from audits.api import urls

    class EmptyView(APIView):
        permission_classes = [AllowAny]

        def post(self, request: Any) -> Response:
            return Response({})

    urls.urlpatterns.insert(0, path("empty/", EmptyView.as_view()))


def _build_check_request() -> dict[str, Any]:
    from tests.support import factories

    cohort = factories.make_cohort(samples=factories.simulate_samples(seed=1, patients=700))
    study = factories.make_study(cohort=cohort, covariates=["age"], subgroups=["grade"])
    estimates = [estimate for estimate in study.evaluation.document["estimates"] if estimate["lower"] is not None][:3]
    claims = [
        {"metric": estimate["metric"], "where": estimate["where"]}
        | {key: f"{estimate[key]:.2f}" for key in ("estimate", "lower", "upper")}
        for estimate in estimates
    ]
    return {"study": study.pk, "claims": claims}


def _measure_medians(functions: dict[str, Callable[[], object]], repeat_count: int) -> dict[str, float]:
    """Return the median seconds of `repeat_count` calls of each of `functions`.

    The calls are interleaved, so that system load affects all functions equally.
    """
    seconds: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(repeat_count):
        for name, function in functions.items():
            start = time.perf_counter()
            function()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(durations) for name, durations in seconds.items()}


if __name__ == "__main__":
    print(json.dumps(measure_checks()))
