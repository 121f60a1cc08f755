"""Middleware for security headers, rate limits, two-factor enforcement, double submissions and error pages."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.deprecation import MiddlewareMixin
from rest_framework.views import APIView

from registry.accounts import double_submissions, rate_limits, two_factor
from registry.core.studies.lifecycle import ConflictError
from registry.vault.upload_encryption import NotStoredError
from registry.views.base import REPLAY_MESSAGE

Handler = Callable[[HttpRequest], HttpResponse]


def add_security_headers(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", settings.CONTENT_SECURITY_POLICY)
        # A shared cache must not serve an embargoed study or a review link after access is revoked.
        response.headers.setdefault("Cache-Control", "private, no-cache")
        return response

    return middleware


class AccessControlMiddleware(MiddlewareMixin):
    """Middleware that enforces rate limits and two-factor authentication. API views do both after token
    authentication.
    """

    def process_view(self, request: HttpRequest, view: Any, args: Any, kwargs: Any) -> HttpResponse | None:
        if issubclass(getattr(view, "cls", object), APIView):
            return None
        try:
            rate_limits.consume_rate_limit("requests", request)
        except rate_limits.RateLimitError as error:
            return self.process_exception(request, error)
        if not request.user.is_authenticated or not (step := two_factor.get_required_step(request, request.user)):
            return None
        if _is_exempt_from_two_factor(request, step):
            return None
        messages.info(request, "Custodians and operators need two-factor authentication.")
        return redirect_to_login(request.get_full_path(), step)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, rate_limits.RateLimitError):
            response = render(request, "429.html", status=HTTPStatus.TOO_MANY_REQUESTS)
            response["Retry-After"] = error.wait
            return response
        if isinstance(error, ConflictError):
            return render(request, "409.html", {"exception": error}, status=HTTPStatus.CONFLICT)
        if isinstance(error, NotStoredError):
            return render(request, "409.html", {"exception": error}, status=HTTPStatus.INSUFFICIENT_STORAGE)
        return None


class DoubleSubmissionMiddleware(MiddlewareMixin):
    """Middleware that redirects a second submission of an allauth form, without applying it."""

    def process_view(self, request: HttpRequest, view: Any, args: Any, kwargs: Any) -> HttpResponse | None:
        if not view.__module__.startswith("allauth.") or not double_submissions.is_double_submission(request):
            return None
        messages.info(request, REPLAY_MESSAGE)
        return redirect("account" if request.user.is_authenticated else "account_login")


def _is_exempt_from_two_factor(request: HttpRequest, step: str) -> bool:
    """Return whether the requested page is accessible before the two-factor `step` is completed.

    A session that has not verified an existing authenticator must not reach the pages that show or remove it.
    """
    assert request.resolver_match
    url_name = request.resolver_match.url_name or ""
    if step == "mfa_activate_totp":
        return url_name.startswith(("account_", "mfa_"))
    return url_name in (step, "account_logout")
