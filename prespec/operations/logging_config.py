"""Structured logging: one JSON object per line on standard error.

Logs contain no patient rows, because no process that logs has access to them. They contain the route name instead of
the request URL, which may include a review token or a password reset token.
"""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime

from django.http import HttpRequest, HttpResponse
from structlog.processors import JSONRenderer, format_exc_info
from structlog.stdlib import ExtraAdder, ProcessorFormatter
from structlog.typing import EventDict, WrappedLogger

EXTRA_FIELDS = ("method", "route", "status_code", "milliseconds", "job", "kind", "subject", "attempt")
"""The allowlist of keys that are copied from a log record's `extra`."""

logger = logging.getLogger("prespec.requests")


def build_json_formatter() -> logging.Formatter:
    """Return a formatter for the records of Prespec and its libraries. Tracebacks contain no local variables."""
    return ProcessorFormatter(
        foreign_pre_chain=[_add_record_fields, _replace_path_with_route, ExtraAdder(allow=EXTRA_FIELDS)],
        processors=[ProcessorFormatter.remove_processors_meta, format_exc_info, _rename_exception, JSONRenderer()],
    )


def log_requests(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        start_time = time.monotonic()
        response = get_response(request)
        response_fields = {
            "status_code": response.status_code,
            "milliseconds": round(1000 * (time.monotonic() - start_time)),
        }
        logger.info(
            "Request completed.", extra={"method": request.method, "route": _get_route_name(request), **response_fields}
        )
        return response

    return middleware


def _add_record_fields(_logger: WrappedLogger, _method_name: str, event: EventDict) -> EventDict:
    record = event["_record"]
    return {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "process": record.process,
        "message": event.pop("event"),
        **event,
    }


def _replace_path_with_route(_logger: WrappedLogger, _method_name: str, event: EventDict) -> EventDict:
    """Replace the request path in the message of the log `event` with the route name.

    Django ends its messages about a request with that path.
    """
    if isinstance(request := getattr(event["_record"], "request", None), HttpRequest):
        escaped_path = request.path.encode("unicode_escape").decode()
        event["message"] = event["message"].replace(f": {escaped_path}", f": {_get_route_name(request)}")
    return event


def _rename_exception(_logger: WrappedLogger, _method_name: str, event: EventDict) -> EventDict:
    if "exception" in event:
        event["traceback"] = event.pop("exception")
    return event


def _get_route_name(request: HttpRequest) -> str:
    return request.resolver_match.view_name if request.resolver_match else "(no route)"
