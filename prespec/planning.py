"""Loading of a study directory whose cohorts need not have data, for the sample size and the analysis plan."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import DiskFile
from registry.core.cohorts.cohort import Cohort
from registry.core.specs.plan import PLAN_FILE_NAME
from registry.core.studies.specs import StudySpecFiles, find_plan_file, load_study_specs

if TYPE_CHECKING:
    from audits.core.outline import PlanOutline
    from evaluations.core.sample_size.assumptions import Assumptions


@dataclass(frozen=True)
class LocalStudy:
    plan_file: DiskFile
    specs: StudySpecFiles

    def load_development_cohort(self) -> Cohort | None:
        """Return the signature's development cohort if it must supply the score's distribution, and otherwise None."""
        from registry.core.cohorts.pooling import load_pooled_cohort
        from registry.core.studies.submissions import is_registry_id

        development, planned = self.specs.signature.development, self.specs.cohorts[0].planned
        references = development.cohort_references if development and planned and not planned.score else ()
        if not references or any(map(is_registry_id, references)):
            return None
        signature_file = self.plan_file.resolve_sibling(self.specs.plan.signature)
        return load_pooled_cohort([signature_file.resolve_sibling(path) for path in references])

    def build_assumptions(self) -> "Assumptions":
        from evaluations.core.sample_size.assumptions import Assumptions

        plan, [cohort, *other_cohorts] = self.specs.plan, self.specs.cohorts
        if other_cohorts:
            message = f"The sample size is calculated for one cohort, and the plan has {len(plan.cohorts)}."
            hint = "Describe them together as one planned cohort."
            raise InputError(Problem("several-cohorts", message, hint, PLAN_FILE_NAME, key="cohorts"))
        if cohort.planned is None:
            hint = "Add `planned`, with at least `event_rate`. For existing data, `prespec check` gives the power."
            raise InputError(Problem("not-planned", "The cohort has no `planned`.", hint, plan.cohorts[0]))
        return Assumptions(plan, self.specs.signature, cohort, cohort.planned, self.load_development_cohort())

    def build_outline(self) -> "PlanOutline":
        from audits.core.outlining import outline_planned_study
        from evaluations.core.simulation.data_requirements import DataRequirements

        return outline_planned_study(DataRequirements(*self.specs), self.load_development_cohort())


def load_local_study(study_path: Path) -> LocalStudy:
    """Load the YAML files of the study directory or plan file at `study_path`."""
    plan_file = find_plan_file(study_path)
    return LocalStudy(plan_file, load_study_specs(plan_file))


def load_planned_study(study_path: Path) -> LocalStudy | None:
    """Return the study at `study_path` if one of its cohorts is planned, and otherwise None."""
    from registry.core.studies.directory import has_planned_cohort

    return load_local_study(study_path) if has_planned_cohort(find_plan_file(study_path)) else None
