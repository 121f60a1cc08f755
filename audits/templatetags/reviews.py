"""The template tag for the comment control beside each topic of a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from audits.core.review.signed_review import CommentThread

register = template.Library()


@dataclass(frozen=True)
class CommentControls:
    topics: Mapping[str, str]
    threads: Sequence[CommentThread]
    form_url: str
    """The URL of the comment form. Empty once the review is signed."""


@register.simple_tag
def render_comment_control(controls: CommentControls, topic: str) -> SafeString:
    """Return a link to the comment form for `topic`, and a link to its first comment if it has any.

    `controls` holds the form's URL and the review's comments.
    """
    links = SafeString()
    if controls.form_url:
        url = f"{controls.form_url}?{urlencode({'topic': topic})}"
        links += format_html('<a href="{}" aria-label="Comment on {}">Comment</a>', url, controls.topics[topic])
    if comment_ids := [thread.id for thread in controls.threads if thread.topic == topic]:
        links += format_html('<a class="badge info" href="#comment-{}">{} sent</a>', comment_ids[0], len(comment_ids))
    return format_html('<span class="comment-control">{}</span>', links) if links else links
