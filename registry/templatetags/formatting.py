"""Template filters and tags that format timestamps, states, documents and diffs."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from operator import itemgetter
from typing import Any

import yaml
from django import template
from django.template.defaulttags import querystring
from django.utils.html import format_html, format_html_join

from registry.core.base.power_format import format_power
from registry.core.studies.lifecycle import StudyState
from registry.queries.study_status import STATUS_BY_STATE

register = template.Library()
register.filter(format_power)

_BADGE_CLASSES = {
    "good": ("accepted", "approved", "passed"),
    "info": ("locked", "running", "reported", "uploaded", "planned"),
    "warn": ("requested", "pending", "major", "overdue"),
    "bad": ("failed", "rejected", "declined", "critical"),
}
_DIFF_TAGS = {"+": "ins", "-": "del"}


@register.filter(name="moment")
def format_timestamp(time: datetime) -> str:
    return format_html('<time datetime="{}">{}</time>', time.isoformat(), f"{time.day} {time:%b %Y, %H:%M} UTC")


@register.filter(name="badge")
def render_badge(value: str) -> str:
    css_class = next(
        (css_class for css_class, badge_values in _BADGE_CLASSES.items() if value in badge_values), "muted"
    )
    return format_html('<span class="badge {}">{}</span>', css_class, value.replace("-", " ").capitalize())


@register.filter(name="words")
def humanize_identifier(name: str) -> str:
    return name.replace("_", " ").replace("-", " ").capitalize()


@register.filter(name="pairs")
def list_items(mapping: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Return the items of `mapping`. In a template, `.items` would resolve to a key called `items` if there is one."""
    return list(mapping.items())


@register.filter(name="next_actor")
def get_next_actor(state: str) -> str:
    actor = STATUS_BY_STATE[StudyState(state)].actor
    return "" if actor == "nobody" else f"the {actor}"


@register.filter(name="flagged")
def filter_flagged(findings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the flagged `findings`, most severe first. The severity names sort alphabetically in that order."""
    return sorted((finding for finding in findings if finding["status"] == "flagged"), key=itemgetter("severity"))


@register.filter(name="as_yaml")
def format_yaml(document: Any) -> str:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, default_flow_style=None)


@register.filter(name="as_diff")
def render_diff(diff: str) -> str:
    lines = ((_DIFF_TAGS.get(line[:1], "span"), line) for line in diff.splitlines())
    return format_html('<pre class="diff">{}</pre>', format_html_join("", "<{0}>{1}\n</{0}>", lines))


@register.simple_tag(name="page_address", takes_context=True)
def build_page_url(context: template.RequestContext, number: int, parameter: str) -> str:
    return querystring(context, None, **{parameter or "page": number})


@register.simple_tag(name="once_field")
def render_idempotency_field() -> str:
    """Render a hidden idempotency key, so that resubmitting the form does not repeat its action."""
    return format_html('<input type="hidden" name="once" value="{}">', secrets.token_hex(16))
