"""Matching of the numbers of patients and events that a manuscript states apart from any estimate."""

import re

from audits.core.claims.registered_results import RegisteredResults
from audits.core.manuscripts.matching.attribution import Attribution, attribute_statement
from audits.core.manuscripts.matching.qualifiers import Qualifiers, read_qualifiers
from audits.core.manuscripts.matching.resolution import Resolution
from audits.core.manuscripts.matching.vocabulary import SUBSET_FIELDS, Strength, Vocabulary
from audits.core.manuscripts.statements import Statement

_NEAR_FRACTION = 0.25
"""A count this close to a registered total, and equal to no registered count, is taken to be that total."""
_ANALYSED_PATTERN = re.compile(
    r"\b(?:analy[sz]ed|evaluated|validated \w+(?: \w+){0,3} in|analysis (?:included|comprised)) (?:data (?:from"
    r"|on) |all )?#"
    r"|# (?:\w+ )?(?:were|could be) (?:analy[sz]ed|evaluable|included in the analys)|# (?:\w+ )?for (?:the )?analysis",
    re.IGNORECASE,
)
_COHORT_PATTERN = re.compile(
    r"analy[sz]|includ|evaluab|validat|eligible|enrol|cohort|compris|total|of the #|among #", re.IGNORECASE
)


class CountMatcher:
    def __init__(self, results: RegisteredResults, vocabulary: Vocabulary) -> None:
        self._results, self._vocabulary = results, vocabulary
        flow = results.flow
        stages = (flow.enrolled, flow.deposited, flow.eligible, flow.analysed)
        self._known_counts = {
            *results.other_counts,
            *flow.excluded.values(),
            *(first - second for first in stages for second in (*stages, 0, flow.missing_covariates, flow.events or 0)),
            flow.events,
        }
        for estimate in results.list_estimates():
            self._known_counts |= {estimate.n, estimate.events, (estimate.n or 0) - (estimate.events or 0)}

    def resolve_statement(self, statement: Statement) -> Resolution | None:
        """Return the resolution of the count in `statement`, or None if nothing relates it to a registered count."""
        is_methods = statement.section == "methods"
        if (
            attribute_statement(statement.model_copy(update={"section": "results"} if is_methods else {}))
            is not Attribution.THIS_STUDY
        ):
            return None
        qualifiers = read_qualifiers(statement, self._vocabulary)
        resolutions = [
            self._resolve_count(statement, qualifiers, name, count)
            for name in ("n", "events")
            if (count := getattr(statement, name)) is not None
        ]
        return max(filter(None, resolutions), key=lambda resolution: resolution.status != "match", default=None)

    def _resolve_count(self, statement: Statement, qualifiers: Qualifiers, name: str, count: int) -> Resolution | None:
        noun = "patients" if name == "n" else "events"
        flow, label = self._results.flow, statement.context.labels[0]
        subset = {
            field: constraint.values
            for field, constraint in qualifiers.constraints.items()
            if field in SUBSET_FIELDS and constraint.strength is Strength.CERTAIN and None not in constraint.values
        }
        subset_counts = [
            getattr(estimate, name)
            for estimate in self._results.list_estimates()
            if subset
            and estimate.metric in ("risk", "treatment_hazard_ratio", "auc")
            and getattr(estimate, name) is not None
            if all(estimate.where.get_set_fields().get(field) in subset.get(field, [None]) for field in SUBSET_FIELDS)
        ]
        expected_counts = subset_counts if subset else [flow.analysed if name == "n" else flow.events]
        if count in expected_counts:
            return Resolution(statement, "match")
        if not expected_counts or expected_counts[0] is None:
            return None
        expected_count = expected_counts[0]
        detail = f"The number of {noun} is given as {count:,}, and was {expected_count:,}."
        is_near = abs(count - expected_count) <= max(_NEAR_FRACTION * expected_count, 2)
        is_plain = not qualifiers.has_unknown_qualifier
        is_analysed_count = name == "n" and not subset and _ANALYSED_PATTERN.search(label)
        if count in self._known_counts:
            is_flow_stage = count in (flow.enrolled, flow.deposited, flow.eligible)
            is_wrong = (is_analysed_count and is_flow_stage) or (subset_counts and is_plain and statement.is_in_table)
            return Resolution(statement, "mismatch", detail) if is_wrong else Resolution(statement, "match")
        if statement.section == "methods" and not is_analysed_count:
            return None
        is_total = statement.is_in_table or subset or name == "events" or _COHORT_PATTERN.search(label)
        if (
            is_analysed_count
            or (is_near and is_total and (is_plain or name == "n"))
            or (is_plain and subset and statement.is_in_table)
        ):
            return Resolution(statement, "mismatch", detail)
        if is_near:
            return Resolution(
                statement,
                "unresolved",
                f"No registered count is {count:,}. The nearest total is {expected_count:,} {noun}.",
                is_blocking=True,
            )
        return None
