"""The outline of a plan: what it will estimate, and on how many patients. It describes no patient."""

from evaluations.core.sample_size.schemas import SampleSize
from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.estimate_key import EstimateFilter

EACH_SITE = "each site"


class PlannedEstimate(FrozenModel):
    metric: str
    where: EstimateFilter
    """Labels are omitted, because they are a cohort's cells: `site` is `EACH_SITE`, and `subgroup` is a covariate."""


class PlanOutline(FrozenModel):
    estimates: list[PlannedEstimate]
    sample_size: SampleSize | None = None
    """The calculation from `planned`. Null unless the plan's only cohort is planned."""
