"""The input of every rule: estimates, summaries and declarations, with no patient-level rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from audits.core.history import History
from evaluations.core.diagnostics.schemas import Diagnostics
from evaluations.core.endpoints import EndpointType, get_endpoint_type
from evaluations.core.results import Estimate, Evaluation, Flow, Power
from evaluations.core.sampling import get_sampling_design
from evaluations.core.screening import OutcomeCopy
from registry.core.cohorts.totals import Totals
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Development, Signature


class OutcomesUnavailableError(Exception):
    """A rule requested outcomes during a preflight, which has none."""


@dataclass(frozen=True, kw_only=True)
class RuleContext:
    plan: Plan
    signature: Signature
    comparator: Signature | None = None
    cohorts: Sequence[CohortSpec]
    totals: Sequence[Totals]
    """The totals of each cohort."""
    development_cohort: CohortSpec | None = None
    flow: Flow
    evaluation: Evaluation | None
    """The evaluation, or None in a preflight."""
    blind_estimates: Sequence[Estimate] = ()
    """A preflight's outcome-free estimates. They have had no disclosure control, so a finding must not quote them."""
    power: Sequence[Power]
    probes: Diagnostics
    history: History | None = None
    """The registry history, or None in a rehearsal."""
    outcome_copies: Sequence[OutcomeCopy] = ()
    """The columns that the plan reads and that copy an outcome. Empty in a preflight, which fails if it finds one."""

    @property
    def development(self) -> Development:
        """Return the signature's `development` declaration, or an empty one if it has none."""
        return self.signature.development or Development()

    @property
    def endpoint_type(self) -> EndpointType:
        """Return the type of the main endpoint."""
        return get_endpoint_type(self.cohorts[0].endpoints[self.plan.endpoints[0]])

    @property
    def has_outcome_dependent_sampling(self) -> bool:
        return any(get_sampling_design(cohort).is_outcome_dependent for cohort in self.cohorts)

    @property
    def has_unweighted_matching(self) -> bool:
        """Return whether any cohort has matched sets and no sampling weights, so that no absolute risk is estimated."""
        return any(cohort.sampling and not cohort.sampling.has_weights for cohort in self.cohorts)

    @property
    def has_delayed_entry(self) -> bool:
        """Return whether any cohort declares entry times for the main endpoint."""
        return any(cohort.endpoints[self.plan.endpoints[0]].entry_column for cohort in self.cohorts)

    @property
    def discrimination_metric(self) -> str:
        """Return the name of the main endpoint's discrimination metric, such as `auc`."""
        return self.endpoint_type.discrimination_metric

    @property
    def effect_per_sd_metric(self) -> str:
        return f"{self.endpoint_type.ratio_metric}_per_sd"

    @property
    def has_multiple_sites_or_cohorts(self) -> bool:
        """Return whether results can be split by site or by cohort."""
        return len(self.cohorts) > 1 or self.cohorts[0].provenance.site is not None

    def require_evaluation(self) -> Evaluation:
        """Return the evaluation. In a preflight, raise `OutcomesUnavailableError`, making the rule `not-checked`."""
        if self.evaluation is None:
            raise OutcomesUnavailableError
        return self.evaluation

    def find_estimate(self, metric: str, where: EstimateFilter = NO_FILTER, **filter_fields: Any) -> Estimate | None:
        """Return the estimate of `metric` for `where` and `filter_fields`, or None if it is not planned or has no
        value.
        """
        estimate = self.require_evaluation().find_estimate(metric, where, **filter_fields)
        return estimate if estimate is not None and estimate.estimate is not None else None

    def list_computed_across(self, key: str, metric: str, where: EstimateFilter = NO_FILTER) -> list[Estimate]:
        """Return the computed estimates of `metric` for `where` with any value of the field `key`, such as `site`."""
        return [estimate for estimate in self.list_declared_across(key, metric, where) if estimate.estimate is not None]

    def list_declared_across(self, key: str, metric: str, where: EstimateFilter) -> list[Estimate]:
        """Return the estimates of `metric` for `where` with any value of `key`, including those with no value."""
        return [
            estimate
            for estimate in self.require_evaluation().estimates
            if estimate.metric == metric
            and getattr(estimate.where, key) is not None
            and estimate.where.replace_fields(**{key: None}) == where
        ]
