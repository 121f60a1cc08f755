"""The template tag that renders the sample size of a plan on a planned cohort."""

from typing import Any

from django import template

from audits.core.outline import PlanOutline
from audits.core.report.sample_size import build_sample_size_blocks
from registry.core.specs.stored import load_stored
from registry.models import Preflight

register = template.Library()


@register.inclusion_tag("sample_size/result.html")
def render_sample_size(preflight: Preflight) -> dict[str, Any]:
    sample_size = load_stored(PlanOutline, preflight.outline).sample_size
    return {"blocks": list(build_sample_size_blocks(sample_size)) if sample_size and sample_size.criteria else []}
