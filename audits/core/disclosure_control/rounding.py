"""Round every released number to nearest at a power of ten. A float that has no rule is not released."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from math import sqrt
from typing import Any, TypeVar

from audits.core.disclosure_control.allowlist import ALLOWED_FIELDS, ROUNDING_RULES
from audits.core.findings import Finding
from audits.core.results import Results
from audits.core.supported_precision import (
    extend_decimals,
    get_chi_squared_decimals,
    get_decimals_for_error,
    get_estimate_decimals,
    get_p_decimals,
    get_relative_decimals,
)
from evaluations.core.precision import round_to_decimals
from evaluations.core.results import Characteristic, Estimate, Rounded, Verdict
from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.estimate_key import EstimateKey

R = TypeVar("R", bound=FrozenModel)

_DECIMALS_BY_RULE: dict[str, Callable[[float], int]] = {
    "p_value": get_p_decimals,
    "chi_squared": get_chi_squared_decimals,
    "relative": get_relative_decimals,
    "whole": lambda _: 0,
    "one_decimal": lambda _: 1,
    "two_decimals": lambda _: 2,
    "three_decimals": lambda _: 3,
    # Outside an estimate, for a number that is not a copy of one.
    "like_estimate": get_relative_decimals,
    "three_digits": lambda value: get_relative_decimals(value, 0.01),
}


def round_estimates(estimates: Iterable[Estimate], results: Results) -> list[Estimate]:
    """Round released `estimates`. A hypothesis's estimate and limits keep the digits that show their side of its bound.

    `results` holds the exact estimates, whose patient counts are not suppressed.
    """
    bounds: defaultdict[EstimateKey, list[float]] = defaultdict(list)
    for verdict in results.hypotheses:
        bounds[EstimateKey(verdict.metric, verdict.where)] += verdict.list_bounds()
    return [
        _round_estimate(
            estimate, results.find_estimate(*estimate.key) or estimate, bounds[estimate.key], results.plan.alpha
        )
        for estimate in estimates
    ]


def _round_estimate(estimate: Estimate, exact_estimate: Estimate, bounds: Sequence[float], alpha: float) -> Estimate:
    decimals = _get_limit_decimals(estimate, ("estimate", "lower", "upper"), exact_estimate, bounds)
    if estimate.p is not None:
        decimals["p"] = get_p_decimals(estimate.p, alpha)
    if estimate.se is not None:
        decimals["se"] = get_relative_decimals(estimate.se)
    details, detail_decimals = {}, {}
    for key, value in estimate.details.items():
        rule = ROUNDING_RULES.get(f"details.{key}")
        if not _contains_float(value):
            details[key] = value
        elif rule is not None:
            number = value if isinstance(value, float) else 0.0
            is_like_estimate = rule == "like_estimate"
            precision = (
                get_estimate_decimals(exact_estimate, number) if is_like_estimate else _DECIMALS_BY_RULE[rule](number)
            )
            details[key] = _map_floats(value, partial(round_to_decimals, decimals=precision))
            detail_decimals[f"details.{key}"] = precision
    rounded_estimate = _apply_decimals(estimate, decimals)
    return rounded_estimate.model_copy(update={"details": details, "decimals": decimals | detail_decimals})


def round_verdicts(verdicts: Iterable[Verdict], results: Results) -> list[Verdict]:
    """Return `verdicts` with their p-values and decision intervals rounded.

    `results` supplies the plan's alpha and the exact estimates. No p-value is rounded across alpha, and no limit across
    its hypothesis's bound.
    """
    rounded_verdicts = []
    for verdict in verdicts:
        p_values = {name: p_value for name in ("p", "adjusted_p") if (p_value := getattr(verdict, name)) is not None}
        decimals = {name: get_p_decimals(p_value, results.plan.alpha) for name, p_value in p_values.items()}
        if exact_estimate := results.find_estimate(verdict.metric, verdict.where):
            bounds = verdict.list_bounds()
            decimals |= _get_limit_decimals(verdict, ("decision_lower", "decision_upper"), exact_estimate, bounds)
        rounded_verdicts.append(_apply_decimals(verdict, decimals))
    return rounded_verdicts


def _get_limit_decimals(
    record: Rounded, fields: Iterable[str], exact_estimate: Estimate, bounds: Sequence[float]
) -> dict[str, int]:
    limit_values = {name: value for name in fields if (value := getattr(record, name)) is not None}
    return {
        name: extend_decimals(value, get_estimate_decimals(exact_estimate, value), bounds)
        for name, value in limit_values.items()
    }


def _apply_decimals(record: R, decimals: Mapping[str, int]) -> R:
    field_values = {name: round_to_decimals(getattr(record, name), precision) for name, precision in decimals.items()}
    return record.model_copy(update=field_values | {"decimals": dict(decimals)})


def round_quartiles(characteristic: Characteristic, patient_count: int) -> Characteristic:
    """Round the quartiles of `characteristic` to the standard error of a median, about IQR / √`patient_count`."""
    quartiles = characteristic.quartiles
    if not quartiles or quartiles[0] == quartiles[-1]:
        return characteristic
    decimals = get_decimals_for_error((quartiles[-1] - quartiles[0]) / sqrt(patient_count))
    return characteristic.model_copy(
        update={"quartiles": [round_to_decimals(quartile, decimals) for quartile in quartiles]}
    )


def round_evidence(
    findings: Iterable[Finding], exact_results: Results, released_estimates: Iterable[Estimate]
) -> list[Finding]:
    """Return `findings` with each evidence value rounded by the rule for its key.

    A value copied from an estimate in `exact_results` gets that estimate's precision in `released_estimates`.
    """
    copied_decimals: dict[float, int] = {}
    for estimate in released_estimates:
        original_estimate = exact_results.find_estimate(*estimate.key)
        for name in estimate.decimals.keys() & {"estimate", "lower", "upper"}:
            value, decimals = getattr(original_estimate, name), estimate.decimals[name]
            copied_decimals[value] = min(decimals, copied_decimals.get(value, decimals))

    def round_value(key: str, value: Any) -> Any:
        rule = ROUNDING_RULES.get(f"evidence.{key}")
        if rule == "unrounded":
            return value
        if isinstance(value, dict):
            return {name: round_value(name, nested_value) for name, nested_value in value.items()}
        if isinstance(value, list):
            return [round_value(key, nested_value) for nested_value in value]
        if not isinstance(value, float):
            return value
        if rule == "like_estimate" and value in copied_decimals:
            return round_to_decimals(value, copied_decimals[value])
        return None if rule is None else _round_by_rule(value, rule)

    def round_finding(finding: Finding) -> Finding:
        public_evidence = {
            key: round_value(key, value) for key, value in finding.evidence.items() if key not in finding.confidential
        }
        return finding.model_copy(update={"evidence": finding.evidence | public_evidence})

    return [round_finding(finding) for finding in findings]


def round_remaining_floats(record: R) -> R:
    """Round each float in `record`, at any depth, that its record's `decimals` does not already account for.

    An optional field with no rule in allowed.toml is reset to its default. Raises LookupError for a required one.
    """
    record_type, update = type(record), {}
    if record_type.__name__ not in ALLOWED_FIELDS:
        return record
    for name, field in record_type.model_fields.items():
        value, rule = getattr(record, name), ROUNDING_RULES.get(f"{record_type.__name__}.{name}")
        if rule == "unrounded" or (isinstance(record, Rounded) and name in record.decimals):
            continue
        if not _contains_float(value):
            update[name] = _round_nested_records(value)
        elif rule is not None:
            update[name] = _map_floats(value, lambda number, rule=rule: _round_by_rule(number, rule))  # type: ignore[misc]
        elif field.is_required():
            raise LookupError(
                f"{record_type.__name__}.{name} is a float with no rule under [rounding] in allowed.toml."
            )
        else:
            update[name] = field.get_default(call_default_factory=True)
    return record.model_copy(update=update)


def _round_nested_records(value: Any) -> Any:
    if isinstance(value, FrozenModel):
        return round_remaining_floats(value)
    if isinstance(value, dict):
        return {key: _round_nested_records(nested_value) for key, nested_value in value.items()}
    return type(value)(map(_round_nested_records, value)) if type(value) in (list, tuple) else value


def _round_by_rule(value: float, rule: str) -> float:
    return round_to_decimals(value, _DECIMALS_BY_RULE[rule](value))


def _contains_float(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_contains_float, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float)


def _map_floats(value: Any, function: Callable[[float], float]) -> Any:
    if isinstance(value, dict):
        return {key: _map_floats(nested_value, function) for key, nested_value in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_map_floats(nested_value, function) for nested_value in value)
    return function(value) if isinstance(value, float) else value
