"""The plan and signatures that a study directory submits to a registry. Cohort files are never opened."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.base.files import File
from registry.core.specs.loader import load_spec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature

_REGISTRY_ID = re.compile(r"(CO|SG)-\w{5}-\w{5}", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Submission:
    plan: Plan
    signature: Signature | None = None
    """The signature to register; its id then replaces the path in the plan. The same applies to `comparator`."""
    comparator: Signature | None = None


def read_submission(file: File, cohorts: Sequence[str] = (), development: str | None = None) -> Submission:
    """Read the plan `file` and the signatures that it references by path.

    `cohorts` and `development` are the registry ids that replace the validation and development cohort references.
    """
    plan = load_spec(Plan, file)
    problems, signature, comparator = ProblemCollector(), None, None
    with problems.collect_errors():
        plan = plan.model_copy(update={"cohorts": _resolve_cohort_ids(plan.cohorts, cohorts, file, "cohorts")})
    with problems.collect_errors():
        if not is_registry_id(plan.signature):
            source = file.resolve_sibling(plan.signature)
            signature = replace_development_cohort(load_spec(Signature, source), development, source)
    with problems.collect_errors():
        if plan.comparator and not is_registry_id(plan.comparator):
            comparator = _prepare_comparator(load_spec(Signature, file.resolve_sibling(plan.comparator)))
    problems.raise_if_any()
    return Submission(plan, signature, comparator)


def replace_development_cohort(signature: Signature, cohort: str | None, source: File) -> Signature:
    """Return `signature` with its development cohort path replaced by the registry id `cohort`.

    `source` is the file that an error names.
    """
    reject_several_development_cohorts(signature, source.name)
    reference = signature.development.cohort if signature.development else None
    ids = _resolve_cohort_ids(
        [reference] if reference else [], [cohort] if cohort else [], source, "development.cohort"
    )
    return _set_development_cohort(signature, ids[0]) if ids else signature


def reject_several_development_cohorts(signature: Signature, file_name: str = "") -> None:
    """Raise InputError, naming `file_name`, if `signature` lists more development cohorts than a registry links."""
    if signature.development and (references := signature.development.cohorts):
        message = f"The signature lists {len(references)} development cohorts, but a registry links at most one."
        hint = (
            "Have them deposited as one cohort and name it under `cohort`, or delete `cohorts`. Without a development "
            "cohort, the audit cannot search for shared specimens or replay the recipe."
        )
        raise InputError(Problem("several-development-cohorts", message, hint, file_name, key="development.cohorts"))


def is_registry_id(reference: str) -> bool:
    return bool(_REGISTRY_ID.fullmatch(reference))


def _prepare_comparator(signature: Signature) -> Signature:
    """Return `signature` without a development cohort path: it is unused for a comparator, so needs no deposit."""
    references = signature.development.cohort_references if signature.development else ()
    has_path = len(references) > 1 or not all(map(is_registry_id, references))
    return _set_development_cohort(signature, None) if has_path else signature


def _set_development_cohort(signature: Signature, cohort: str | None) -> Signature:
    assert signature.development
    development = signature.development.model_copy(update={"cohort": cohort, "cohorts": None})
    return signature.model_copy(update={"development": development})


def _resolve_cohort_ids(references: Sequence[str], ids: Sequence[str], source: File, key: str) -> tuple[str, ...]:
    """Return `ids`, or `references` if there are none, in upper case. Raise InputError unless all are registry ids.

    The error names `key` in the file `source`.
    """
    if ids and not len(ids) == len(set(ids)) == len(references):
        message = f"The file references {len(references)} cohort(s), but the number selected is {len(set(ids))}."
        raise InputError(Problem("cohort-count", message, "Select one deposit per cohort.", source.name, key=key))
    if invalid_references := [reference for reference in ids or references if not is_registry_id(reference)]:
        message = f"'{invalid_references[0]}' is not a registry id, and the registry reads only deposited cohorts."
        hint = "Have the cohort deposited, then enter its id in this file, the form, --cohort or --development."
        raise InputError(Problem("not-deposited", message, hint, source.name, key=key))
    return tuple(reference.upper() for reference in ids or references)
