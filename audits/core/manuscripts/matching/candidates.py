"""The registered estimates that a statement could report, each scored on its numbers and on its words."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from audits.core.claims.comparison import list_matching_fields, matches_estimate
from audits.core.claims.registered_results import RegisteredResults
from audits.core.claims.rounded_numbers import PrintedNumber
from audits.core.manuscripts.extraction.metric_names import C_INDEX
from audits.core.manuscripts.matching.qualifiers import OUTCOME_FIELDS, Qualifiers
from audits.core.manuscripts.matching.vocabulary import Strength
from audits.core.manuscripts.statements import NOT_SIGNIFICANT, Statement
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate
from registry.core.specs.duration import UNITS_PER_YEAR

Numbers = dict[str, PrintedNumber]

_RATIO_PATTERN = re.compile(r"(?:adjusted_|treatment_)?(?:covariate_)?(hazard|odds)_ratio(?:_per_sd)?")
_INTERACTIONS = ("interaction", "interaction_per_sd", "subgroup_interaction")
_CONCORDANCES = ("harrell_c", "uno_c", "auc")
_RELATED_METRICS = {
    C_INDEX: (*_CONCORDANCES, "within_batch_harrell_c", "within_batch_auc", "within_set_concordance"),
    "harrell_c": ("within_batch_harrell_c",),
    "auc": ("within_batch_auc",),
    "interaction": (*_INTERACTIONS, "qualitative_interaction"),
    "delta_harrell_c": ("delta_auc",),
    "nri": ("nri_continuous", "nri_events", "nri_nonevents"),
    "nri_continuous": ("nri_continuous_events", "nri_continuous_nonevents"),
    "likelihood_ratio": _INTERACTIONS,
    "calibration_slope": ("recalibration_slope",),
    "calibration_intercept": ("recalibration_intercept",),
}
"""The other metrics that authors call by each metric's name."""
_DECREASE_PATTERN = re.compile(
    r"reduc|decreas|\b(?:lower\w*|less|fewer|worse|inferior|benefit|survival|fell|favou?r\w*)\b", re.IGNORECASE
)


@dataclass
class Candidate:
    estimate: Estimate
    numbers: Numbers
    """The statement's numbers, in the unit and direction of `estimate`."""
    matching_fields: set[str]
    conflicts: dict[str, Strength]
    """The fields in which the words contradict `estimate`."""
    unsupported_fields: list[str]
    """The fields that restrict `estimate`, and that the words would have had to mention."""
    confirmed_count: int
    """The number of fields that the words confirm."""

    @property
    def is_numeric_match(self) -> bool:
        """Return whether the estimate and limits match. A p-value counts only if it is the statement's one number."""
        return (self.numbers.keys() - {"p"} or self.numbers.keys()) <= self.matching_fields

    @property
    def is_partial_match(self) -> bool:
        """Return whether two of the estimate and its limits match, which is unlikely by chance."""
        return len(self.matching_fields - {"p"}) > 1


def list_family(metric: str, results: RegisteredResults) -> list[str]:
    """Return the metrics in `results` that a manuscript can mean by `metric`, the most literal first."""
    family = [metric, *_RELATED_METRICS.get(metric, ())]
    if ratio := _RATIO_PATTERN.fullmatch(metric):
        family += [name for name in results.metrics if _RATIO_PATTERN.fullmatch(name) and ratio[1] in name]
        family += _INTERACTIONS if any(ratio[1] in name for name in family if name in results.metrics) else ()
    if metric == "harrell_c" and metric not in results.metrics:
        family.append("auc")
    return [name for name in dict.fromkeys(family) if name in results.metrics]


def parse_numbers(statement: Statement, alpha: float) -> Numbers | None:
    """Return the numbers of `statement` by field, or None if one cannot be read. `NS` is a p-value above `alpha`."""
    texts = {name: text for name in ("estimate", "lower", "upper", "p") if (text := getattr(statement, name))}
    if texts.get("p") == NOT_SIGNIFICANT:
        texts["p"] = f">{alpha:g}"
    with suppress(ValueError):
        return {name: PrintedNumber(text) for name, text in texts.items()} or None
    return None


class CandidateFinder:
    def __init__(self, results: RegisteredResults) -> None:
        self._results = results
        self._fields_by_metric = {
            metric: {name for estimate in results.list_by_metric(metric) for name in estimate.where.get_set_fields()}
            for metric in results.metrics
        }

    def list_candidates(
        self,
        statement: Statement,
        numbers: Numbers,
        qualifiers: Qualifiers,
        metrics: list[str],
        *,
        must_match: bool = False,
    ) -> list[Candidate]:
        """Return a candidate for each estimate of `metrics` or, with `must_match`, each that has `numbers`."""
        candidates = []
        for metric in metrics:
            variants = list(_iter_variants(statement, numbers, metric, qualifiers))
            values = [variant["estimate"] for variant in variants if must_match and "estimate" in variant]
            for estimate in self._results.list_by_metric(metric):
                if values and not any(matches_estimate(value, estimate) for value in values):
                    continue
                hypotheses = self._results.hypotheses_by_key.get(estimate.key, [])
                scored_variants = [
                    (list_matching_fields(variant, estimate, hypotheses), variant) for variant in variants
                ]
                matching_fields, variant = max(scored_variants, key=lambda scored_variant: len(scored_variant[0]))
                candidate = Candidate(estimate, variant, matching_fields, {}, [], 0)
                if candidate.is_numeric_match or not must_match:
                    self._score_words(candidate, qualifiers, statement)
                    candidates.append(candidate)
        return candidates

    def _score_words(self, candidate: Candidate, qualifiers: Qualifiers, statement: Statement) -> None:
        estimate = candidate.estimate
        for name, value in self._get_attributes(estimate, qualifiers).items():
            # The words that name a model also name the reference model of a difference.
            source = "model" if name == "against" and name not in qualifiers.constraints else name
            constraint = qualifiers.constraints.get(source)
            allowed_values = set(constraint.values) if constraint else set()
            strength = constraint.strength if constraint else Strength.SUPPORTING
            references = qualifiers.references.get(source, set())
            if source != name:
                allowed_values = (references or allowed_values) - {None, "extended"}
                strength = Strength.CERTAIN
            elif (
                name == "group"
                and _RATIO_PATTERN.fullmatch(estimate.metric)
                and not re.search("treatment|covariate", estimate.metric)
            ):
                allowed_values, strength = self._get_ratio_groups(candidate, allowed_values, references, strength)
            if name == "horizon" and not self._depends_on_horizon(estimate):
                allowed_values &= {None, *self._results.plan.horizons}
            is_supported = value in allowed_values or value in qualifiers.supported_values.get(source, ())
            if allowed_values and value not in allowed_values:
                candidate.conflicts[name] = strength
            elif is_supported and (value is not None or allowed_values):
                candidate.confirmed_count += 1
            elif value is not None and self._has_unrestricted_version(estimate, name):
                is_inherited = name in OUTCOME_FIELDS or statement.is_in_table
                if not (is_inherited and value in qualifiers.distant_values.get(name, ())):
                    candidate.unsupported_fields.append(name)

    def _get_attributes(self, estimate: Estimate, qualifiers: Qualifiers) -> dict[str, Any]:
        """Return the value of each field that can distinguish `estimate` from another that has the same name."""
        metric, set_fields = estimate.metric, estimate.where.get_set_fields()
        names = {*self._fields_by_metric[metric], *OUTCOME_FIELDS}
        if "against" in names and "model" not in set_fields:
            names.discard("model")
        attributes = {name: set_fields.get(name) for name in names}
        if _RATIO_PATTERN.fullmatch(metric) and not metric.startswith("treatment_"):
            is_per_sd, is_covariate = metric.endswith("_per_sd"), "covariate_" in metric
            if any(name.startswith("adjusted_") for name in self._results.metrics):
                attributes["adjusted"] = metric.startswith("adjusted_") or None
            attributes["per_sd"] = is_per_sd or None
            if is_covariate or (is_per_sd and "per_sd" not in qualifiers.supported_values):
                attributes["group"] = None
        return attributes

    def _get_ratio_groups(
        self, candidate: Candidate, subjects: set[Any], references: set[Any], strength: Strength
    ) -> tuple[set[Any], Strength]:
        """Return the groups whose ratio a statement can report, given its `subjects` and `references`, and how surely.

        A ratio is registered under the group that is compared with the reference group, which has no ratio itself.
        """
        reference_group = self._results.reference_group
        if subjects == {None}:
            return set(), strength
        if subjects != {reference_group}:
            if any(number.is_converted for number in candidate.numbers.values()):
                return {reference_group}, Strength.CERTAIN
            return subjects - {reference_group}, strength
        if any(number.is_converted for number in candidate.numbers.values()):
            return references, strength
        return subjects, Strength.CERTAIN if references else Strength.PROBABLE

    def _depends_on_horizon(self, estimate: Estimate) -> bool:
        is_at_horizon = estimate.metric in METRICS and METRICS[estimate.metric].at_horizon
        return is_at_horizon or (self._results.plan.censor_at == "horizon" and estimate.metric != "median_follow_up")

    def _has_unrestricted_version(self, estimate: Estimate, name: str) -> bool:
        """Return whether the plan also produced `estimate` without the restriction in its field `name`."""
        if name in ("adjusted", "per_sd"):
            return name == "adjusted"
        if "covariate_" in estimate.metric:
            return True
        fields = estimate.where.get_set_fields()
        fields.pop(name)
        return self._results.has_filter(estimate.metric, fields)


def _iter_variants(statement: Statement, numbers: Numbers, metric: str, qualifiers: Qualifiers) -> Iterator[Numbers]:
    """Yield the readings of `numbers`, which `statement` prints, as values of `metric`: first the most literal."""
    scale = METRICS[metric].scale if metric in METRICS else "ratio"
    values = {name: number for name, number in numbers.items() if name != "p" and number.value is not None}
    has_percent_sign = any(number.percent for number in values.values())
    exceeds_one = any(abs(float(number.value or 0)) > 1 for number in values.values() if not number.percent)
    percentages = {name: PrintedNumber(f"{number}%") for name, number in values.items() if not number.percent}
    is_percentage = statement.unit == "points" or (
        exceeds_one and (has_percent_sign or scale == "probability" or metric == "risk_difference")
    )
    numbers = numbers | percentages if is_percentage else numbers
    yield numbers
    if has_percent_sign and not is_percentage:
        yield numbers | percentages
    if metric == "median_follow_up" and statement.unit in UNITS_PER_YEAR:
        yield numbers | {
            name: number.map_values(lambda value: value / UNITS_PER_YEAR[statement.unit or ""])
            for name, number in values.items()
        }
    is_difference = metric.startswith("delta_") or metric == "risk_difference"
    is_comparator_subject = "model" in qualifiers.references and None in qualifiers.references["model"]
    if is_difference and (_DECREASE_PATTERN.search(statement.quote) or is_comparator_subject):
        yield _reverse_direction(numbers, lambda value: -value)
    if scale == "ratio" and qualifiers.references.get("group") and all(number.low > 0 for number in values.values()):
        yield _reverse_direction(numbers, lambda value: 1 / value)


def _reverse_direction(numbers: Numbers, convert: Callable[[float], float]) -> Numbers:
    """Return `numbers` after the decreasing function `convert`, which exchanges the lower and upper limits."""
    names = {"estimate": "estimate", "lower": "upper", "upper": "lower"}
    return {
        names.get(name, name): number.map_values(convert) if name in names else number
        for name, number in numbers.items()
    }
