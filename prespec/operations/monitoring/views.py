"""The /healthz, /readyz and /metrics endpoints. They expose only counts and check names, without authentication."""

import logging
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, HttpResponseNotFound, JsonResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from prespec.operations.monitoring.health_checks import ESSENTIAL_CHECKS, run_health_checks
from prespec.operations.monitoring.metrics import Metrics
from registry.views.middleware import Handler

logger = logging.getLogger(__name__)


@never_cache
def report_liveness(request: HttpRequest) -> HttpResponse:
    """Return a successful response without checking dependencies, since a restart would not repair them."""
    return JsonResponse({"status": "ok"})


@never_cache
def report_readiness(request: HttpRequest) -> HttpResponse:
    errors = run_health_checks()
    failed_checks = [name for name, error in errors.items() if error]
    for name in failed_checks:
        logger.warning("The %s check fails: %s", name, errors[name])
    if set(failed_checks) & set(ESSENTIAL_CHECKS):
        return JsonResponse({"status": "unavailable", "failed": failed_checks}, status=HTTPStatus.SERVICE_UNAVAILABLE)
    return JsonResponse({"status": "degraded" if failed_checks else "ok", "failed": failed_checks})


@never_cache
def export_metrics(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(Metrics()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


urlpatterns = [
    path("healthz", report_liveness, name="health"),
    path("readyz", report_readiness, name="readiness"),
    path("metrics", export_metrics, name="metrics"),
]


def serve_monitoring_first(get_response: Handler) -> Handler:
    """Return middleware that serves the monitoring endpoints and passes other requests to `get_response`.

    Probes use plain HTTP on a private address, which later middleware would redirect, reject or rate-limit.
    """
    views = {f"/{route.pattern}": route.callback for route in urlpatterns}

    def middleware(request: HttpRequest) -> HttpResponse:
        view = views.get(request.path_info)
        if view and "X-Forwarded-For" in request.headers:  # A public request, forwarded by the proxy.
            return HttpResponseNotFound()
        return (view or get_response)(request)

    return middleware
