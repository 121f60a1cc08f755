"""The report context: a study's results and registration, with the queries that report sections share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from audits.core.findings import Finding
from audits.core.report.evidence_level import EvidenceLevel, compute_evidence_level, is_post_hoc
from audits.core.report.registration import Registration
from audits.core.results import Results
from evaluations.core.endpoints import EndpointType, get_endpoint_type
from evaluations.core.results import Estimate
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.duration import Duration
from registry.core.specs.endpoints import Endpoint
from registry.core.specs.estimate_key import COMPLETE_CASE, NO_FILTER, EstimateFilter
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature

_SEVERITIES = ("critical", "major", "minor")


class PlanContext(ABC):
    """The queries that need only a study's specs, which the analysis plan shares with the report."""

    @property
    @abstractmethod
    def plan(self) -> Plan: ...

    @property
    @abstractmethod
    def signature(self) -> Signature: ...

    @property
    @abstractmethod
    def cohorts(self) -> list[CohortSpec]: ...

    @property
    def simulated(self) -> bool:
        return any(cohort.simulated for cohort in self.cohorts)

    @property
    def confidence(self) -> str:
        return f"{100 * (1 - self.plan.alpha):g}%"

    def get_endpoint(self, where: EstimateFilter = NO_FILTER) -> Endpoint:
        return self.cohorts[0].endpoints[where.endpoint or self.plan.endpoints[0]]

    def get_endpoint_type(self, where: EstimateFilter = NO_FILTER) -> EndpointType:
        return get_endpoint_type(self.get_endpoint(where))

    def get_horizon(self, where: EstimateFilter = NO_FILTER) -> Duration | None:
        """Return the horizon of the estimates at `where`, or None if their endpoint has no horizons."""
        return self.get_endpoint_type(where).get_horizon(self.plan, where)

    def get_censoring_time(self, where: EstimateFilter = NO_FILTER) -> Duration | None:
        """Return the time at which concordance, Cox models and log-rank tests censor follow-up, or None.

        `where` selects the endpoint.
        """
        return self.get_endpoint_type(where).get_censoring_time(self.plan, where)

    def has_competing_events(self, where: EstimateFilter = NO_FILTER) -> bool:
        endpoints = (cohort.endpoints[where.endpoint or self.plan.endpoints[0]] for cohort in self.cohorts)
        return any(endpoint.has_competing_events for endpoint in endpoints)

    def describe_outcome(self, where: EstimateFilter = NO_FILTER) -> str:
        """Return the name of the endpoint of `where`, with the horizon if it has one: `relapse at 5 years`."""
        name = where.endpoint or self.plan.endpoints[0]
        return f"{name} at {horizon}" if (horizon := self.get_horizon(where)) else name


@dataclass(frozen=True)
class ReportContext(PlanContext):
    results: Results
    registration: Registration | None

    @property
    def plan(self) -> Plan:
        return self.results.plan

    @property
    def signature(self) -> Signature:
        return self.results.signature

    @property
    def cohorts(self) -> list[CohortSpec]:
        return [cohort.spec for cohort in self.results.cohorts]

    @property
    def post_hoc(self) -> bool:
        return is_post_hoc(self.results, self.registration)

    @cached_property
    def level(self) -> EvidenceLevel:
        return compute_evidence_level(self.results, self.registration)

    def find_complete_case(self, estimate: Estimate) -> Estimate | None:
        """Return the complete-case result that accompanies `estimate`, or None if it is not imputed."""
        if not self.results.complete_cases:
            return None
        return self.results.find_estimate(estimate.metric, estimate.where, analysis=COMPLETE_CASE)

    def get_finding(self, rule: str) -> Finding | None:
        return next((finding for finding in self.results.findings if finding.rule == rule), None)

    def list_flagged_findings(self, *severities: str) -> list[Finding]:
        """Return the flagged findings of `severities`, in that order. The default is all, most severe first."""
        findings = self.results.findings
        return [
            finding for severity in severities or _SEVERITIES for finding in findings if finding.severity == severity
        ]

    def list_computed_estimates(self, *metrics: str) -> list[Estimate]:
        """Return the signature's estimates of `metrics` that have a value, for any subset, excluding other models."""
        signature_estimates = (
            estimate for estimate in self.results.estimates if estimate.metric in metrics and not estimate.where.model
        )
        return [estimate for estimate in signature_estimates if estimate.estimate is not None]
