"""The combined sampling of the cohorts that contribute to an analysis set."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluations.core.data.errors import MATCHED_SETS_REASON, SamplingDesignError
from evaluations.core.sampling.designs import SamplingDesign
from registry.core.specs.plan import Plan

_PREVALENCE_ADVICE = "Set `prevalence` to the proportion of cases, by the main endpoint, in the sampled population."
_MATCHED_ADVICE = (
    "Choose an odds or hazard ratio or `within_set_concordance`, for the main endpoint in one cohort or pooled over "
    "cohorts. Otherwise the custodian must supply sampling weights (`sampling.weight` in cohort.yaml)."
)


@dataclass(frozen=True)
class SetSampling:
    """An analysis either uses the sampling weights or calls one of the `require_` methods."""

    is_outcome_dependent: bool
    """Whether any cohort was sampled by outcome, so that absolute risks need weights and a resampled variance."""
    needs_weights: bool
    """Whether ratios and discrimination within a cohort need the weights too."""
    has_unequal_weights: bool
    """Whether the weights differ among patients with the same outcome, as they also do between cohorts."""
    has_known_weights: bool
    is_declared: bool
    """Whether any cohort declares `sampling`."""
    has_unweighted_matching: bool
    """Whether any cohort has matched sets and no weights."""
    is_matched: bool
    """Whether every cohort was matched on this endpoint, and either all or none have weights."""

    @property
    def compares_within_sets(self) -> bool:
        """Whether ratios and discrimination are conditional on matched sets, because there are no weights.

        A weighted deposit has one row for each patient, so its sets lack the controls who later became cases. That
        would bias conditional ratios away from 1.
        """
        return self.is_matched and not self.has_known_weights

    @classmethod
    def from_designs(
        cls, designs: Sequence[SamplingDesign], plan: Plan, *, is_main_endpoint: bool, is_invariant_type: bool
    ) -> "SetSampling":
        """Combine `designs`, one for each cohort, into the sampling of an analysis set.

        `plan` determines whether the weights are known. Cohorts are sampled on the main endpoint, which biases every
        other, so `is_main_endpoint` matters. `is_invariant_type` is true if sampling on an endpoint of this type
        leaves its ratios unbiased.
        """
        is_declared = any(design.is_declared for design in designs)
        is_invariant = is_invariant_type and is_main_endpoint and not is_declared
        has_uniform_weighting = len({design.has_known_weights(plan) for design in designs}) <= 1
        is_outcome_dependent = any(design.is_outcome_dependent for design in designs)
        return cls(
            is_outcome_dependent=is_outcome_dependent,
            needs_weights=is_outcome_dependent and not is_invariant,
            has_unequal_weights=is_outcome_dependent and (not is_invariant or len(designs) > 1),
            has_known_weights=all(design.has_known_weights(plan) for design in designs),
            is_declared=is_declared,
            has_unweighted_matching=any(design.is_matched and not design.has_known_weights(plan) for design in designs),
            is_matched=is_declared
            and is_main_endpoint
            and has_uniform_weighting
            and all(design.is_matched for design in designs),
        )

    def _require_matched_weights(self) -> None:
        if self.has_unweighted_matching:
            raise SamplingDesignError(MATCHED_SETS_REASON, _MATCHED_ADVICE)

    def require_prevalence(self) -> None:
        """Raise SamplingDesignError if the weights, which absolute risks need, are unknown."""
        self._require_matched_weights()
        if not self.has_known_weights:
            reason = "A case-control sample gives no absolute risk unless the plan gives a prevalence."
            raise SamplingDesignError(reason, _PREVALENCE_ADVICE)

    def require_weights(self) -> None:
        """Raise SamplingDesignError if the set `needs_weights` and they are unknown."""
        self._require_matched_weights()
        if self.needs_weights and not self.has_known_weights:
            reason = (
                "Case-control sampling biases a time-to-event or secondary endpoint unless the plan gives a prevalence."
            )
            raise SamplingDesignError(reason, _PREVALENCE_ADVICE)

    def require_unweighted(self, test_name: str) -> None:
        """Raise SamplingDesignError if the set `needs_weights`, which the test `test_name` cannot use."""
        if self.needs_weights:
            raise SamplingDesignError(f"{test_name} has no valid form for case-control sampling weights.")
