"""Content negotiation that ignores `Accept`. Each endpoint has one media type, so a PDF request never gets a 406."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rest_framework.negotiation import DefaultContentNegotiation

if TYPE_CHECKING:
    from rest_framework.renderers import BaseRenderer


class SingleRendererNegotiation(DefaultContentNegotiation):
    def select_renderer(self, request: Any, renderers: Iterable["BaseRenderer"], format_suffix: Any = None) -> Any:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type
