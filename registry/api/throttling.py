"""A DRF throttle backed by the registry's rate limits."""

from typing import TYPE_CHECKING

from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from registry.accounts import rate_limits

if TYPE_CHECKING:
    from rest_framework.views import APIView


class Throttle(BaseThrottle):
    """A throttle that applies the view's `throttle_scope`, or the `requests` limit if the view has none."""

    def allow_request(self, request: Request, view: "APIView") -> bool:
        rate_limits.consume_rate_limit(getattr(view, "throttle_scope", None) or "requests", request)
        return True
