"""URL patterns for the viewsets that DRF's router does not cover."""

from typing import Any

from django.urls import URLPattern, re_path

from registry.api.base import BaseViewSet

ID_PATTERN = f"(?P<id>{BaseViewSet.lookup_value_regex})"


def build_route(pattern: str, viewset: type[BaseViewSet], name: str, **actions: Any) -> URLPattern:
    """Build a URL pattern named "api-" + `name` that routes the regular expression `pattern` to `viewset`.

    `actions` maps HTTP methods to the viewset's method names.
    """
    return re_path(f"^{pattern}$", viewset.as_view(actions), name=f"api-{name}")
