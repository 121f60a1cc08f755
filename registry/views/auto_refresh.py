"""Pages that reload while a job runs, using the `Refresh` header instead of JavaScript."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

REFRESH_INTERVAL_SECONDS = 3


def render_with_auto_refresh(
    request: HttpRequest, template_name: str, context: dict[str, Any], *, is_working: bool
) -> HttpResponse:
    """Render `template_name`, with auto-refresh if `is_working` is true and the query string has no
    `still` parameter.
    """
    should_refresh = is_working and "still" not in request.GET
    response = render(request, template_name, context | {"refreshes": should_refresh})
    if should_refresh:
        response["Refresh"] = REFRESH_INTERVAL_SECONDS
    return response
