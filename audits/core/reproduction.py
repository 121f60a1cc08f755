"""Comparison of stored results with those of a second run, before any disclosure control is applied to the second.

Every stored value must be found in the second run, at the precision to which it was stored. Values that were withheld,
values that a later release adds, and wording are ignored. The result therefore does not depend on the current
disclosure rules, and reveals nothing that was not released.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from audits.core.disclosure_control.diagnostics import POOLED_LEVEL_LABEL
from audits.core.results import Results
from evaluations.core.precision import infer_decimals, is_consistent
from evaluations.core.results import INVERSE_VARIANCE_KEY
from registry.core.specs.stored import upgrade_document

Document = Mapping[str, Any]

_OPTIONAL_SECTIONS = ("complete_cases", "group_characteristics", "covariate_effects")
"""The sections that results of version 0.1.0 lack."""
CURVE_DECIMALS = 4
"""Curves are computed to this precision, so another processor can move a point by one unit of it."""
MIN_SIGNIFICANT_DIGITS = 3
"""An estimate without `decimals` is exact, or was rounded to this many digits by format version 1."""


def find_differing_sections(stored_document: Document, recomputed_results: Results) -> list[str]:
    """Return the keys of the results.json `stored_document` whose values `recomputed_results` does not reproduce."""
    stored_document, recomputed_document = (
        upgrade_document(Results, stored_document),
        recomputed_results.model_dump(mode="json"),
    )
    comparisons: dict[str, Callable[[Any, Any], bool]] = {
        "flow": _is_contained,
        "characteristics": _is_contained,
        "estimates": _are_estimates_reproduced,
        "complete_cases": lambda stored, recomputed: not stored or _are_estimates_reproduced(stored, recomputed),
        "group_characteristics": _is_contained,
        "covariate_effects": lambda stored, recomputed: not stored or _are_estimates_reproduced(stored, recomputed),
        "hypotheses": _are_verdicts_reproduced,
        "success": _is_contained,
        "pattern": lambda pattern, recomputed_pattern: pattern in (None, recomputed_pattern),
        "curves": _are_curves_reproduced,
        "probes": _is_contained,
        "findings": _are_findings_reproduced,
    }
    return [
        key
        for key, is_reproduced in comparisons.items()
        if not is_reproduced(
            stored_document.get(key) if key in _OPTIONAL_SECTIONS else stored_document[key], recomputed_document[key]
        )
    ]


def _are_estimates_reproduced(stored_estimates: Sequence[Document], recomputed_estimates: Sequence[Document]) -> bool:
    def is_reproduced(estimate: Document, recomputed_estimate: Document) -> bool:
        if estimate["method"].startswith("REML") and (
            reml_result := recomputed_estimate["details"].get(INVERSE_VARIANCE_KEY)
        ):
            # Format version 1 pooled sparse counts by REML, whose result the second run has in its details.
            recomputed_estimate = {
                **recomputed_estimate,
                **reml_result,
                "details": recomputed_estimate["details"] | reml_result,
            }
        return _are_numbers_reproduced(
            estimate, recomputed_estimate, ("estimate", "lower", "upper", "se", "p")
        ) and _are_keys_contained(estimate, recomputed_estimate, ("n", "events", "details"))

    return bool(stored_estimates) and _match_records(
        stored_estimates, recomputed_estimates, ("metric", "where"), is_reproduced
    )


def _are_verdicts_reproduced(stored_verdicts: Sequence[Document], recomputed_verdicts: Sequence[Document]) -> bool:
    def is_reproduced(verdict: Document, recomputed_verdict: Document) -> bool:
        # The p-values of two different tests are not comparable. Their verdicts must still agree.
        is_same_test = verdict.get("decision_method") == recomputed_verdict.get("decision_method")
        keys = ("p", "adjusted_p", "decision_lower", "decision_upper") if is_same_test else ()
        return verdict["verdict"] == recomputed_verdict["verdict"] and _are_numbers_reproduced(
            verdict, recomputed_verdict, keys
        )

    return len(stored_verdicts) == len(recomputed_verdicts) and _match_records(
        stored_verdicts, recomputed_verdicts, ("id",), is_reproduced
    )


def _are_findings_reproduced(stored_findings: Sequence[Document], recomputed_findings: Sequence[Document]) -> bool:
    def is_reproduced(finding: Document, recomputed_finding: Document) -> bool:
        is_same_conclusion = all(finding[key] == recomputed_finding[key] for key in ("status", "severity"))
        # Predicted power describes the plan and the decision method, and is not a result.
        evidence = {key: value for key, value in finding["evidence"].items() if key != "power"}
        return is_same_conclusion and _is_contained(evidence, recomputed_finding["evidence"])

    # Disclosure control never removes a finding, so an empty list means that the audit is missing.
    return bool(stored_findings) and _match_records(stored_findings, recomputed_findings, ("rule",), is_reproduced)


def _are_curves_reproduced(stored_curves: Sequence[Document], recomputed_curves: Sequence[Document]) -> bool:
    def is_reproduced(curve: Document, recomputed_curve: Document) -> bool:
        def is_same_point(point: Document, recomputed_point: Document) -> bool:
            return _is_contained(point["counts"], recomputed_point["counts"]) and all(
                _is_coordinate_reproduced(point[key], recomputed_point[key], curve.get("decimals", {}).get(key))
                for key in keys
            )

        # Disclosure control rounds the bin width of this histogram, which moves every bin's centre.
        has_rounded_grid = curve["kind"] == "random-signatures" and curve.get("decimals")
        keys = ("y",) if has_rounded_grid else ("x", "y", "lower", "upper")
        points = [point for point in _list_points(curve) if not _is_interpolated(curve["kind"], point)]
        return curve["n"] == recomputed_curve["n"] and _is_subsequence(
            points, _list_points(recomputed_curve), is_same_point
        )

    return _match_records(stored_curves, recomputed_curves, ("kind", "where", "label"), is_reproduced)


def _list_points(curve: Document) -> list[Document]:
    columns = {key: curve[key] or [None] * len(curve["x"]) for key in ("x", "y", "lower", "upper", "counts")}
    return [dict(zip(columns, coordinates, strict=True)) for coordinates in zip(*columns.values(), strict=True)]


def _is_interpolated(kind: str, point: Document) -> bool:
    """Return whether disclosure control interpolates `point` in a curve of `kind`: any ROC point, or a merged bin."""
    return kind == "roc" or (kind == "scores" and point["counts"] is None)


def _is_coordinate_reproduced(stored_value: float | None, recomputed_value: float | None, decimals: int | None) -> bool:
    if stored_value is None or recomputed_value is None:
        return stored_value is None
    unit = 10.0**-CURVE_DECIMALS
    return any(is_consistent(recomputed_value + offset, stored_value, decimals) for offset in (0, -unit, unit))


def _are_numbers_reproduced(stored_record: Document, recomputed_record: Document, keys: Iterable[str]) -> bool:
    def get_decimals(key: str) -> int | None:
        if key in stored_record.get("decimals", {}):
            return stored_record["decimals"][key]
        if stored_record[key] == 0:
            return None
        return max(
            infer_decimals(stored_record[key]),
            MIN_SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(abs(stored_record[key]))),
        )

    return all(
        stored_record.get(key) is None or is_consistent(recomputed_record[key], stored_record[key], get_decimals(key))
        for key in keys
    )


def _match_records(
    stored_records: Sequence[Document],
    recomputed_records: Sequence[Document],
    key_fields: Sequence[str],
    is_reproduced: Callable[[Document, Document], bool],
) -> bool:
    """Return whether each of `stored_records` satisfies `is_reproduced` with its match in `recomputed_records`.

    Records match if their `key_fields` are equal.
    """

    def get_key(record: Document) -> tuple[Any, ...]:
        key_values = (record[field] for field in key_fields)
        return tuple(frozenset(value.items()) if isinstance(value, dict) else value for value in key_values)

    recomputed_by_key = {get_key(record): record for record in recomputed_records}
    return all(
        get_key(record) in recomputed_by_key and is_reproduced(record, recomputed_by_key[get_key(record)])
        for record in stored_records
    )


def _are_keys_contained(stored_record: Document, recomputed_record: Document, keys: Iterable[str]) -> bool:
    return all(_is_contained(stored_record[key], recomputed_record.get(key)) for key in keys)


def _is_contained(stored_value: Any, recomputed_value: Any) -> bool:
    """Return whether the JSON value `stored_value` is `recomputed_value` with parts omitted and floats rounded.

    Strings are labels or wording, and are not compared.
    """
    if stored_value is None or isinstance(stored_value, str):
        return True
    if isinstance(stored_value, dict):
        return isinstance(recomputed_value, dict) and _are_keys_contained(stored_value, recomputed_value, stored_value)
    if isinstance(stored_value, list):
        elements = [
            element
            for element in stored_value
            if not (isinstance(element, dict) and element.get("label") == POOLED_LEVEL_LABEL)
        ]
        return isinstance(recomputed_value, list) and _is_subsequence(elements, recomputed_value, _is_contained)
    if isinstance(stored_value, float) and isinstance(recomputed_value, int | float):
        return is_consistent(recomputed_value, stored_value, infer_decimals(stored_value))
    return stored_value == recomputed_value


def _is_subsequence(
    stored_elements: Sequence[Any], recomputed_elements: Sequence[Any], is_match: Callable[[Any, Any], bool]
) -> bool:
    remaining_items = iter(recomputed_elements)
    return all(any(is_match(element, candidate) for candidate in remaining_items) for element in stored_elements)
