"""The inputs of a statistical analysis plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from audits.core.outline import PlanOutline
from audits.core.report.context import PlanContext
from audits.core.report.registration import Amendment
from evaluations.core.results import Power
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.studies.specs import StudySpecFiles


@dataclass(frozen=True)
class AnalysisPlanRegistration:
    study: str
    url: str
    doi: str
    authors: Sequence[str]
    plan_digest: str
    signature_digest: str
    locked_at: datetime | None
    """When version 1 was locked. None for a draft."""
    amendments: Sequence[Amendment]
    post_hoc: bool
    cohort_states: Sequence[str]
    """For each validation cohort, a sentence on when its data were or will be deposited."""


@dataclass(frozen=True)
class AnalysisPlanContext(PlanContext):
    specs: StudySpecFiles
    outline: PlanOutline | None
    """None if the preflight has not listed the plan's estimates."""
    power: Sequence[Power] = ()
    """The preflight's power, on deposited data."""
    registration: AnalysisPlanRegistration | None = None

    @property
    def plan(self) -> Plan:
        return self.specs.plan

    @property
    def signature(self) -> Signature:
        return self.specs.signature

    @property
    def cohorts(self) -> list[CohortSpec]:
        return list(self.specs.cohorts)
