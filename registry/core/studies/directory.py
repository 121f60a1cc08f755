"""Loading of a study from a directory or an upload: plan.yaml and all the files that it references."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

from registry.core.base.concurrency import run_in_background
from registry.core.base.errors import InputError, ProblemCollector
from registry.core.base.files import DiskFile, File
from registry.core.cohorts.loader import load_cohort
from registry.core.cohorts.pooling import load_pooled_cohort
from registry.core.specs.loader import load_spec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.specs.yaml_parser import read_document
from registry.core.studies.inputs import StudyInputs
from registry.core.studies.specs import find_plan_file

P = ParamSpec("P")
T = TypeVar("T")


def load_study(study_path: Path) -> StudyInputs:
    """Load the study at `study_path`, which is a study directory or a plan file."""
    return load_plan(find_plan_file(study_path))


def has_planned_cohort(plan_file: File) -> bool:
    """Return whether `plan_file` references a cohort with `planned` and no `samples`. Unreadable files are ignored."""
    with suppress(InputError):
        documents = [read_document(file)[0] for file in _list_referenced_files(plan_file, "cohorts")]
        return any("planned" in document and "samples" not in document for document in documents)
    return False


def is_cohort_file(path: Path) -> bool:
    """Return whether `path` is a cohort spec, judging by its keys and not its file name."""
    return path.is_file() and not {"samples", "planned"}.isdisjoint(read_document(DiskFile(path))[0])


def load_plan(file: File) -> StudyInputs:
    """Load the plan `file` with its signatures and cohorts. Raise one InputError with the problems of all files."""
    problems = ProblemCollector()

    def try_load(load: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        with problems.collect_errors():
            return load(*args, **kwargs)
        return None

    plan = try_load(load_spec, Plan, file)
    signature = comparator = load_development = None
    for source in _list_referenced_files(file, "signature")[:1]:
        signature = try_load(load_spec, Signature, source)
        if signature and signature.development and signature.development.cohort_references:
            development_files = list(map(source.resolve_sibling, signature.development.cohort_references))
            load_development = run_in_background(partial(load_pooled_cohort, development_files))
    for source in _list_referenced_files(file, "comparator")[:1]:
        comparator = try_load(load_spec, Signature, source)
    cohorts = [try_load(load_cohort, source) for source in _list_referenced_files(file, "cohorts")]
    development_cohort = try_load(load_development) if load_development else None
    problems.raise_if_any()
    assert plan is not None
    assert signature is not None
    return StudyInputs(
        plan, signature, tuple(cohort for cohort in cohorts if cohort is not None), comparator, development_cohort
    )


def _list_referenced_files(plan_file: File, key: str) -> list[File]:
    """Return the files that `plan_file` references under `key`.

    The plan is not validated, because its errors would mask the errors in those files.
    """
    paths = read_document(plan_file)[0].get(key)
    path_list = paths if isinstance(paths, list) else [paths]
    return [plan_file.resolve_sibling(path.strip()) for path in path_list if isinstance(path, str) and path.strip()]
