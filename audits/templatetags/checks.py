"""Template filters for the result of a journal check."""

from django import template

from audits.core.formatting import format_p_statement
from audits.core.manuscripts.check_results import STATUS_TONES

register = template.Library()


@register.filter
def get_tone(status: str) -> str:
    return STATUS_TONES[status]


@register.filter
def format_p(p_value: float) -> str:
    return format_p_statement(p_value)
