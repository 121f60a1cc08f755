"""Comparison of one claim with the registered estimate that has the same key."""

from collections.abc import Mapping, Sequence
from typing import Literal

from audits.core.claims.manuscript import Claim
from audits.core.claims.registered_results import RegisteredResults
from audits.core.claims.rounded_numbers import PrintedNumber
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate, Verdict
from registry.core.base.errors import suggest_closest_match
from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.estimate_key import EstimateFilter, EstimateKey

ReleasedValue = tuple[float | None, int | None]
"""A released number, and the decimal places to which it was rounded, or None if it is exact."""

MAX_ALTERNATIVE_MATCHES = 3
_LIMIT_FIELDS = ("lower", "upper")
_DISPLAYED_DECIMALS = (3, 4)
"""The decimal places at which Prespec prints an exact value. A ratio also has two."""
_FIELD_LABELS = {
    "estimate": "The estimate",
    "lower": "The lower limit",
    "upper": "The upper limit",
    "p": "The p value",
    "n": "The number of patients",
    "events": "The number of events",
}


class Values(FrozenModel):
    """An estimate as it was registered."""

    estimate: float | None
    lower: float | None
    upper: float | None
    p: float | None
    n: int | None
    events: int | None
    decimals: dict[str, int] = {}
    """The decimal places to which each number was released. One that is not listed is exact."""


class Lookalike(FrozenModel):
    """The key of another estimate that matches the claimed numbers."""

    metric: str
    where: EstimateFilter


class Comparison(FrozenModel):
    """The result of comparing one claim with the registered results."""

    metric: str
    where: EstimateFilter
    status: Literal["match", "mismatch", "not-registered"]
    registered: Values | None
    detail: str
    vague: bool
    """Whether the claim matches but has too few digits to be informative."""
    matches: list[Lookalike]
    meant: Lookalike | None = None
    """The hypothesis that the claim probably reports, with a key such as `group` omitted."""

    @property
    def key(self) -> EstimateKey:
        return EstimateKey(self.metric, self.where)

    @property
    def intended_key(self) -> EstimateKey:
        """Return the key of the estimate that the claim refers to: `meant` if it is set, otherwise the claim's own.

        The claim's role is checked with this key, so that an omitted filter is not also reported as outcome switching.
        """
        target = self.meant or self
        return EstimateKey(target.metric, target.where)


def compare_claim(claim: Claim, results: RegisteredResults) -> Comparison:
    estimate_key = results.resolve_key(claim.metric, claim.where)
    estimate, stated_numbers = results.find_estimate(estimate_key), claim.get_stated_numbers()
    if estimate is None:
        errors = [_explain_missing_estimate(claim, results)]
    else:
        errors = _list_differences(claim, stated_numbers, estimate, results)
    alternative_matches = (
        _find_alternative_matches(stated_numbers, estimate_key.metric, estimate_key.where, results) if errors else []
    )
    is_imprecise = estimate is not None and not errors and _is_imprecise(stated_numbers, estimate)
    source_names = " or ".join(f"“{results.format_name(match.key)}”" for match in alternative_matches)
    notes = [f"The numbers are those of {source_names}."] if alternative_matches else []
    if is_imprecise:
        notes.append("The claim is too imprecise to verify. Ask for more digits.")
    if estimate is not None and not errors and _has_unreleased_digits(stated_numbers, estimate):
        notes.append("It has more digits than were released, and is checked only to the released precision.")
    intended_key = _find_intended_hypothesis(estimate_key, estimate, alternative_matches, results) if errors else None
    if intended_key:
        missing_keys = ", ".join(
            f"`{key}`" for key in intended_key.where.get_set_fields() if key not in estimate_key.where.get_set_fields()
        )
        notes.append(
            f"If it is the hypothesis on “{results.format_name(intended_key)}”, the claim lacks {missing_keys}."
        )
    return Comparison(
        metric=estimate_key.metric,
        where=estimate_key.where,
        status="not-registered" if estimate is None else "mismatch" if errors else "match",
        registered=estimate and Values.model_validate(estimate, from_attributes=True),
        detail=" ".join(errors + notes),
        vague=is_imprecise,
        matches=[
            Lookalike(metric=other_estimate.metric, where=other_estimate.where)
            for other_estimate in alternative_matches
        ],
        meant=intended_key and Lookalike(metric=intended_key.metric, where=intended_key.where),
    )


def _find_intended_hypothesis(
    estimate_key: EstimateKey,
    estimate: Estimate | None,
    alternative_matches: Sequence[Estimate],
    results: RegisteredResults,
) -> EstimateKey | None:
    """Return the key of a hypothesis that `estimate_key` specifies only partially.

    Return None if there is none, if it is already a hypothesis, or if the claimed numbers match only other estimates.
    `estimate` is the one registered under `estimate_key` in `results`, if any. `alternative_matches` are the other
    estimates that match the claimed numbers.
    """
    if estimate_key in results.hypotheses_by_key:
        return None
    claimed_filters = estimate_key.where.get_set_fields().items()
    candidates = (
        [other_estimate.key for other_estimate in alternative_matches]
        if alternative_matches or estimate
        else results.hypotheses_by_key
    )
    more_specific_keys = (
        other_estimate
        for other_estimate in candidates
        if other_estimate.metric == estimate_key.metric
        and other_estimate.where.get_set_fields().items() > claimed_filters
    )
    return next(
        (other_estimate for other_estimate in more_specific_keys if other_estimate in results.hypotheses_by_key), None
    )


def list_matching_fields(
    stated_numbers: Mapping[str, PrintedNumber], estimate: Estimate, hypotheses: Sequence[Verdict]
) -> set[str]:
    """Return the fields of `stated_numbers` that match `estimate`, or the interval or test of one of `hypotheses`."""
    fields = {
        name
        for name, printed_number in stated_numbers.items()
        if any(
            _matches_value(printed_number, value, estimate.metric)
            for value in (_list_p_values(estimate, hypotheses) if name == "p" else [_get_released(estimate, name)])
        )
    }
    if any(_quotes_decision_interval(stated_numbers, hypothesis) for hypothesis in hypotheses):
        fields |= stated_numbers.keys() & _LIMIT_FIELDS
    return fields


def matches_estimate(printed_number: PrintedNumber, estimate: Estimate) -> bool:
    return _matches_value(printed_number, _get_released(estimate, "estimate"), estimate.metric)


def _matches_value(printed_number: PrintedNumber, released_value: ReleasedValue, metric: str) -> bool:
    """Return whether `released_value`, a value of `metric`, or Prespec's own printing of it rounds to `printed_number`.

    The report prints 0.67497 as 0.675, which an author then rounds to 0.68.
    """
    value, decimals = released_value
    if printed_number.contains_value(value, decimals):
        return True
    if value is None or decimals is not None or printed_number.bound or not printed_number.contains_value(value, 2):
        return False
    is_ratio = metric not in METRICS or METRICS[metric].scale in ("ratio", "test")
    return any(
        printed_number.contains_value(round(value, count)) and not printed_number.is_finer_than(count - 1)
        for count in (*_DISPLAYED_DECIMALS, *[2] * is_ratio)
    )


def _list_counts(estimate: Estimate, name: str, results: RegisteredResults) -> list[int | None]:
    """Return the values that a claim may give for the count `name` of `estimate`: its own, and that of its group.

    A group's hazard ratio is fitted to all patients, but a table's row for the group gives the group's size.
    """
    group_estimate = results.find_estimate(EstimateKey("risk", estimate.where)) if estimate.where.group else None
    return [getattr(record, name) for record in (estimate, group_estimate) if record]


def _list_differences(
    claim: Claim, stated_numbers: Mapping[str, PrintedNumber], estimate: Estimate, results: RegisteredResults
) -> list[str]:
    errors = []
    hypotheses = results.hypotheses_by_key.get(estimate.key, [])
    matching_fields = list_matching_fields(stated_numbers, estimate, hypotheses)
    for name, printed_number in stated_numbers.items():
        if name not in matching_fields:
            released_value = _list_p_values(estimate, hypotheses)[0] if name == "p" else _get_released(estimate, name)
            errors.append(
                f"{_FIELD_LABELS[name]} is given as {printed_number}, "
                f"and {_describe_registered_value(*released_value, printed_number)}."
            )
    for name in ("n", "events"):
        claimed_count = getattr(claim, name)
        if claimed_count is not None and claimed_count not in (counts := _list_counts(estimate, name, results)):
            count_text = "withheld" if counts[-1] is None else counts[-1]
            errors.append(f"{_FIELD_LABELS[name]} is given as {claimed_count}, and was {count_text}.")
    if errors and estimate.estimate is None and estimate.reason:
        errors.append(estimate.reason)
    if claim.verdict and not hypotheses:
        errors.append(f"It is called {claim.verdict}, but no hypothesis about it was registered.")
    # Where hypotheses of both roles share an estimate, a met secondary one must not count as the primary.
    role_hypotheses = [hypothesis for hypothesis in hypotheses if hypothesis.role == claim.role] or hypotheses
    if claim.verdict and role_hypotheses and all(hypothesis.verdict != claim.verdict for hypothesis in role_hypotheses):
        errors.append(f"It is called {claim.verdict}, but {role_hypotheses[0].id} was {role_hypotheses[0].verdict}.")
    return errors


def _quotes_decision_interval(stated_numbers: Mapping[str, PrintedNumber], verdict: Verdict) -> bool:
    """Return whether every confidence limit in the claimed `stated_numbers` matches the decision interval of `verdict`.

    A claim must not take one limit from that interval and the other from the estimate's confidence interval.
    """
    limits = [
        (stated_numbers[name], _get_released(verdict, f"decision_{name}"))
        for name in _LIMIT_FIELDS
        if name in stated_numbers
    ]
    return all(
        released_value[0] is not None and _matches_value(printed_number, released_value, verdict.metric)
        for printed_number, released_value in limits
    )


def _get_released(record: Estimate | Verdict, field: str) -> ReleasedValue:
    return getattr(record, field), record.decimals.get(field)


def _list_p_values(estimate: Estimate, hypotheses: Sequence[Verdict]) -> list[ReleasedValue]:
    """Return the p-values that a claim may quote: that of `estimate`, and the raw and adjusted ones of `hypotheses`."""
    p_values = [_get_released(estimate, "p")]
    p_values += [_get_released(hypothesis, field) for hypothesis in hypotheses for field in ("p", "adjusted_p")]
    available_values: list[ReleasedValue] = [
        (p_value, decimals) for p_value, decimals in p_values if p_value is not None
    ]
    return (
        available_values
        if available_values and (estimate.estimate is not None or estimate.p is not None)
        else [(None, None)]
    )


def _describe_registered_value(value: float | None, decimals: int | None, printed_number: PrintedNumber) -> str:
    if value is None:
        return "no value was registered"
    if decimals is not None:
        return f"was registered as {value:.{max(decimals, 0)}f}"
    # Enough digits to show why 0.6444 does not round to 0.645.
    digits = next(digits for digits in range(3, 18) if not printed_number.contains_value(float(f"{value:.{digits}g}")))
    return f"was registered as {value:.{digits}g}"


def _is_imprecise(stated_numbers: Mapping[str, PrintedNumber], estimate: Estimate) -> bool:
    return any(
        printed_number.is_imprecise_for(*_get_released(estimate, name))
        for name, printed_number in stated_numbers.items()
        if name != "p"
    )


def _has_unreleased_digits(stated_numbers: Mapping[str, PrintedNumber], estimate: Estimate) -> bool:
    return any(
        printed_number.is_finer_than(estimate.decimals.get(name))
        for name, printed_number in stated_numbers.items()
        if name != "p"
    )


def _explain_missing_estimate(claim: Claim, results: RegisteredResults) -> str:
    if claim.metric not in results.metrics:
        return f"The plan produced no such metric. {suggest_closest_match(claim.metric, results.metrics)}".strip()
    return (
        "The plan produced no estimate with that `where`. It did produce "
        f"“{results.format_name(results.list_by_metric(claim.metric)[0].key)}”."
    )


def _find_alternative_matches(
    stated_numbers: Mapping[str, PrintedNumber], metric: str, where: EstimateFilter, results: RegisteredResults
) -> list[Estimate]:
    if all(printed_number.value is None for printed_number in stated_numbers.values()):
        return []
    candidates = results.list_by_metric(metric)
    if len(stated_numbers) > 1:  # One short number matches some other metric by chance.
        candidates = candidates + results.list_by_filter(where)
    for name, printed_number in stated_numbers.items():
        candidates = [
            other_estimate
            for other_estimate in candidates
            if printed_number.contains_value(*_get_released(other_estimate, name))
        ]
    return [other_estimate for other_estimate in candidates if other_estimate.key != (metric, where)][
        :MAX_ALTERNATIVE_MATCHES
    ]
