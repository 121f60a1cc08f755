"""Generator of docs/reference/metrics.md from the metric descriptions in evaluations/core/metrics/."""

from itertools import groupby

from evaluations.core.metrics import METRICS, Metric

INTRODUCTION = """# Metrics

Generated from `evaluations/core/metrics/`. [Statistics](../statistics.md) says who is analysed, when each metric
appears and how verdicts are reached. Where the source is an R function, the tests compare Prespec with it.
"""
HYPOTHESIS_NOTES = {
    "primary": "",
    "secondary": " It cannot be a primary hypothesis.",
    "none": " It cannot be a hypothesis.",
}


def _format_row(metric: Metric) -> str:
    definition = f"**{metric.title}.** {metric.definition}{HYPOTHESIS_NOTES[metric.claim]}"
    return f"| `{metric.name}` | {definition} | {metric.interval or 'None'} | {metric.source} |"


def render_page() -> str:
    lines = [INTRODUCTION]
    for family, metrics in groupby(METRICS.values(), lambda metric: metric.family):
        lines += [f"## {family.replace('-', ' ').capitalize()}", "", "| metric | definition | interval | source |"]
        lines += ["| --- | --- | --- | --- |", *map(_format_row, metrics), ""]
    return "\n".join(lines)
