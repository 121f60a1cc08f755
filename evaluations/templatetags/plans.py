"""Template filters that show the plan form's labels in place of plan keys and metric names."""

from django import template

from evaluations.core.metrics import METRICS
from registry.core.base.errors import Problem
from registry.core.studies import plan_labels

register = template.Library()

_METRIC_LABELS = {name: metric.title for name, metric in METRICS.items()} | plan_labels.FIELD_LABELS


@register.filter
def format_plan_problem(problem: Problem) -> str:
    return plan_labels.format_plan_problem(problem, _METRIC_LABELS)


@register.filter
def translate_keys(text: str) -> str:
    return plan_labels.translate_keys(text, _METRIC_LABELS)


@register.filter
def format_metric(name: str) -> str:
    """Return the title of the metric `name`, or `name` itself for the unknown metric of a failed draft."""
    return METRICS[name].title if name in METRICS else name
