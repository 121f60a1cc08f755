"""Terminal summaries of a sample size, and of the outline of a plan on a planned cohort."""

import textwrap

import click

from audits.core.outline import PlanOutline
from audits.core.report import sample_size as wording
from evaluations.core.sample_size.schemas import SampleSize


def format_sample_size(sample_size: SampleSize) -> str:
    lines = [click.style(textwrap.fill(wording.summarize_sample_size(sample_size), 100), bold=True), ""]
    for criterion in sample_size.criteria:
        lines.append(f"{wording.format_criterion_name(criterion)}: {wording.format_target(criterion)}")
        result = criterion.reason or f"{criterion.patients:,} patients"
        result += "" if criterion.events is None else f", {criterion.events:,} events"
        if criterion.achieved is not None:
            result += f"; with the {sample_size.planned_patients:,} planned, {wording.format_achieved(criterion)}"
        lines.append(textwrap.indent(textwrap.fill(result, 96), "    "))
    assumptions = (textwrap.fill(f"- {text}", 100, subsequent_indent="  ") for text in sample_size.assumptions)
    return "\n".join([*lines, "", "Assumptions", *assumptions])


def format_outline(outline: PlanOutline) -> str:
    text = click.style("The plan is valid for its planned data.", bold=True) + " The preflight runs when they exist."
    sample_size = outline.sample_size
    return f"{text}\n\n{format_sample_size(sample_size)}" if sample_size and sample_size.criteria else text
