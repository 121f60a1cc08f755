"""Loading of a study's YAML files alone. The cohorts' tables need not exist."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import DiskFile, File
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import load_spec
from registry.core.specs.plan import PLAN_FILE_NAME, Plan
from registry.core.specs.signature import Signature


class StudySpecFiles(NamedTuple):
    plan: Plan
    signature: Signature
    comparator: Signature | None
    cohorts: Sequence[CohortSpec]


def find_plan_file(study_path: Path) -> DiskFile:
    """Return the plan file of `study_path`, which is a study directory or that file."""
    plan_path = study_path if study_path.is_file() else study_path / PLAN_FILE_NAME
    if not plan_path.exists():
        hint = f"Specify a study directory, or create one with `prespec init {study_path}`."
        raise InputError(Problem("no-plan", f"There is no {PLAN_FILE_NAME} at this path.", hint, str(study_path)))
    return DiskFile(plan_path)


def load_study_specs(plan_file: File) -> StudySpecFiles:
    """Load the plan in `plan_file`, and the signatures and cohort specs that it references."""
    plan = load_spec(Plan, plan_file)
    return StudySpecFiles(
        plan=plan,
        signature=load_spec(Signature, plan_file.resolve_sibling(plan.signature)),
        comparator=load_spec(Signature, plan_file.resolve_sibling(plan.comparator)) if plan.comparator else None,
        cohorts=[load_spec(CohortSpec, plan_file.resolve_sibling(path)) for path in plan.cohorts],
    )
