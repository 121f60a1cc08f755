"""The comparison of a deposit with the planned cohort that it fulfils."""

from collections.abc import Iterator
from typing import Any

from registry.core.base.errors import InputError, Problem
from registry.core.specs.cohort import CohortSpec

CONTRACT_KEYS = ("design", "designed_for_marker", "simulated", "covariates", "treatment", "sampling", "endpoints")
_EXTENSIBLE_KEYS = ("covariates", "endpoints")
"""A deposit may add entries to these: a locked plan names those that it uses."""
_UNFORESEEABLE_KEYS = ("sampling.cohort_size",)


def require_contract_met(planned: CohortSpec, deposited: CohortSpec, file_name: str) -> None:
    """Raise InputError with each difference between the `planned` and `deposited` specs in `CONTRACT_KEYS`.

    The problems are located in the file `file_name`.
    """
    planned_document, deposited_document = (spec.model_dump(mode="json") for spec in (planned, deposited))
    problems = [
        Problem(
            "contract-broken",
            f"The planned cohort has {_format_value(expected)}, and the deposit has {_format_value(actual)}.",
            "Make the deposit match, or deposit it as a new cohort.",
            file_name,
            key=key_path,
        )
        for key in CONTRACT_KEYS
        for key_path, expected, actual in _iter_differences(key, planned_document[key], deposited_document[key])
    ]
    if problems:
        raise InputError(*problems)


def _iter_differences(key_path: str, expected: Any, actual: Any) -> Iterator[tuple[str, Any, Any]]:
    if key_path in _UNFORESEEABLE_KEYS:
        return
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected if key_path in _EXTENSIBLE_KEYS else expected | actual:
            yield from _iter_differences(f"{key_path}.{key}", expected.get(key), actual.get(key))
    elif _sort_labels(key_path, expected) != _sort_labels(key_path, actual):
        yield key_path, expected, actual


def _sort_labels(key_path: str, value: Any) -> Any:
    # The order of time columns is their precedence. Every other list is a set of labels.
    return sorted(value) if isinstance(value, list) and not key_path.endswith((".time", ".end")) else value


def _format_value(value: Any) -> str:
    if value is None or value == []:
        return "none"
    if isinstance(value, dict):
        return "a definition"
    if isinstance(value, bool):
        return str(value).lower()
    return ", ".join(f"'{element}'" for element in (value if isinstance(value, list) else [value]))
