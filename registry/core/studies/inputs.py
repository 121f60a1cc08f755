"""The inputs of one evaluation: the plan, signatures and cohorts."""

from dataclasses import dataclass, replace

from registry.core.cohorts.cohort import Cohort
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature


@dataclass(frozen=True)
class StudyInputs:
    plan: Plan
    signature: Signature
    cohorts: tuple[Cohort, ...]
    comparator: Signature | None = None
    development: Cohort | None = None

    def remove_outcomes(self) -> "StudyInputs":
        """Return a copy without the outcomes of any cohort, including the development cohort."""
        development_cohort = self.development.remove_outcomes() if self.development is not None else None
        return replace(
            self, cohorts=tuple(cohort.remove_outcomes() for cohort in self.cohorts), development=development_cohort
        )
