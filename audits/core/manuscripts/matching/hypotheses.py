"""Matching of what a manuscript says about hypotheses: which was primary, its criterion, and whether it was met."""

import re
from collections.abc import Sequence
from contextlib import suppress

from audits.core.claims.registered_results import RegisteredResults
from audits.core.claims.rounded_numbers import PrintedNumber
from audits.core.formatting import format_exact, format_list
from audits.core.manuscripts.matching.attribution import Attribution, attribute_statement
from audits.core.manuscripts.matching.candidates import list_family
from audits.core.manuscripts.matching.qualifiers import read_qualifiers
from audits.core.manuscripts.matching.resolution import Resolution
from audits.core.manuscripts.matching.vocabulary import Strength, Vocabulary
from audits.core.manuscripts.statements import Statement
from evaluations.core.results import Verdict
from registry.core.specs.estimate_key import NO_FILTER, EstimateKey

_COMPLEMENTS = {"risk": "survival", "survival": "risk"}
_UNIVERSAL_PATTERN = re.compile(r"\b(?:both|all|every|each|neither|none)\b", re.IGNORECASE)
_PRIMARY_ENDPOINT_PATTERN = re.compile(
    r"primary (?:end[ -]?point|outcome) (?:was|is)\b(?P<name>[^,;.]*)", re.IGNORECASE
)


class HypothesisMatcher:
    def __init__(self, results: RegisteredResults, vocabulary: Vocabulary) -> None:
        self._results, self._vocabulary = results, vocabulary
        self._hypotheses = [
            (key, hypothesis) for key, hypotheses in results.hypotheses_by_key.items() for hypothesis in hypotheses
        ]

    def resolve_statement(self, statement: Statement, earlier_resolutions: Sequence[Resolution]) -> Resolution | None:
        """Return the resolution of `statement`, or None if it asserts nothing that was registered.

        `earlier_resolutions` are those of the estimates in its sentence and before it.
        """
        if (
            attribute_statement(statement.model_copy(update={"section": "results"})) is Attribution.ELSEWHERE
            and not statement.metric
        ):
            return None
        own_keys = [
            resolution.key
            for resolution in earlier_resolutions
            if resolution.key and resolution.statement.quote == statement.quote
            if statement.span[0] <= resolution.statement.span[0] < statement.span[1]
        ]
        resolutions = [self._resolve_role(statement, own_keys)]
        if statement.verdict or statement.bounds:
            hypotheses = self._identify_hypotheses(statement, own_keys, earlier_resolutions)
            resolutions += [self._resolve_bounds(statement, hypotheses), self._resolve_verdict(statement, hypotheses)]
        order = ("mismatch", "unresolved", "match")
        return min(filter(None, resolutions), key=lambda resolution: order.index(resolution.status), default=None)

    def _filter_by_words(self, statement: Statement, metrics: Sequence[str]) -> list[tuple[EstimateKey, Verdict]]:
        """Return the hypotheses on any of `metrics` whose subset the words of `statement` do not contradict."""
        names = {name for metric in metrics for name in (*list_family(metric, self._results), _COMPLEMENTS.get(metric))}
        constraints = read_qualifiers(statement, self._vocabulary).constraints
        return [
            (key, hypothesis)
            for key, hypothesis in self._hypotheses
            if key.metric in names or key.metric.removeprefix("delta_") in names
            if all(
                key.where.get_set_fields().get(field) in constraint.values
                for field, constraint in constraints.items()
                if constraint.strength is Strength.CERTAIN
                and (field == "endpoint" or (field == "group" and key.where.group and key.metric in _COMPLEMENTS))
            )
        ]

    def _resolve_role(self, statement: Statement, own_keys: list[EstimateKey]) -> Resolution | None:
        """Resolve the role that `statement` gives a metric or endpoint. `own_keys` are the estimates in its clause."""
        if not statement.role:
            return None
        if not statement.metric:
            return self._resolve_primary_endpoint(statement)
        family = list_family(statement.metric, self._results)
        keys = [key for key in own_keys if key.metric in family]
        hypotheses = self._filter_by_words(statement, statement.other_metrics)
        matching_keys = [
            key for key, hypothesis in hypotheses if hypothesis.role == statement.role and (key in own_keys or not keys)
        ]
        key = next(iter(matching_keys or keys or [key for key, _ in hypotheses]), None)
        if not key and statement.role == "secondary":
            return None
        # The check of outcome switching compares the role with the plan's.
        key = key or EstimateKey(family[0] if family else statement.metric, NO_FILTER)
        is_registered = bool(matching_keys) or (
            statement.role == "secondary" and key not in self._results.hypotheses_by_key
        )
        if is_registered:
            return Resolution(statement, "match", key=key, role=statement.role if matching_keys else None)
        registered_names = format_list(
            self._results.format_name(key) for key, hypothesis in self._hypotheses if hypothesis.role == "primary"
        )
        return Resolution(
            statement,
            "mismatch",
            f"It is called {statement.role}. The plan's primary measure is: {registered_names}.",
            key=key,
            role=statement.role,
        )

    def _resolve_primary_endpoint(self, statement: Statement) -> Resolution | None:
        match = _PRIMARY_ENDPOINT_PATTERN.search(statement.context.labels[0])
        mentions = self._vocabulary.find_mentions(match["name"]) if match else []
        endpoints = {value for mention in mentions if mention.field == "endpoint" for value in mention.values}
        primary_endpoints = {key.where.endpoint for key, hypothesis in self._hypotheses if hypothesis.role == "primary"}
        if not endpoints or endpoints & primary_endpoints:
            return Resolution(statement, "match") if endpoints else None
        names = format_list(sorted(name or self._results.plan.endpoints[0] for name in primary_endpoints))
        return Resolution(statement, "mismatch", f"The plan's primary endpoint is: {names}.")

    def _identify_hypotheses(
        self, statement: Statement, own_keys: list[EstimateKey], earlier_resolutions: Sequence[Resolution]
    ) -> list[Verdict]:
        """Return the hypotheses that `statement` can be about, by the most direct evidence that there is."""
        clause = statement.context.labels[0]
        with_role = [
            (key, hypothesis) for key, hypothesis in self._hypotheses if statement.role in (None, hypothesis.role)
        ]
        nearby_keys = [
            resolution.key
            for resolution in earlier_resolutions[-8:]
            if resolution.statement.location == statement.location and resolution.key in self._results.hypotheses_by_key
            if resolution.statement.quote in (statement.quote, statement.context.preceding)
        ]
        evidence = (
            [
                hypothesis
                for _, hypothesis in self._hypotheses
                if len(hypothesis.id) > 1
                and re.search(rf"\b{re.escape(hypothesis.id)}\b", clause)
                and not hypothesis.id.isalpha()
            ],
            [hypothesis for key, hypothesis in with_role if key in own_keys],
            [pair[1] for pair in self._filter_by_words(statement, statement.other_metrics) if pair in with_role],
            [hypothesis for _, hypothesis in with_role if _has_bound(statement, hypothesis.list_bounds())],
            [
                hypothesis
                for key, hypothesis in with_role
                if key in nearby_keys and not _UNIVERSAL_PATTERN.search(clause)
            ],
            [hypothesis for _, hypothesis in with_role if statement.role or re.search("hypothes", clause)],
        )
        return next(filter(None, evidence), [])

    def _resolve_bounds(self, statement: Statement, hypotheses: list[Verdict]) -> Resolution | None:
        bounds = [bound for hypothesis in hypotheses for bound in hypothesis.list_bounds()]
        if not statement.bounds or not bounds or any(hypothesis.significant for hypothesis in hypotheses):
            return None
        if _has_bound(statement, [*bounds, *(1 - bound for bound in bounds)]):
            return Resolution(statement, "match")
        plan = self._results.plan
        other_values = [
            plan.alpha,
            0.8,
            *plan.thresholds,
            *(bound for _, other in self._hypotheses for bound in other.list_bounds()),
        ]
        if _has_bound(statement, [value for value in other_values if value != 0.8 or "power" in statement.quote]):
            return None
        detail = (
            f"The criterion is given as {statement.bounds[0]}, and was registered as "
            f"{format_list(map(format_exact, bounds))}."
        )
        return Resolution(statement, "mismatch", detail)

    def _resolve_verdict(self, statement: Statement, hypotheses: list[Verdict]) -> Resolution | None:
        if statement.is_tentative:
            # `Exceeded` means that a criterion was met only if it is a lower bound.
            hypotheses = [hypothesis for hypothesis in hypotheses if hypothesis.above is not None]
        if not statement.verdict or not hypotheses:
            return None
        contradicted = [
            hypothesis for hypothesis in hypotheses if (hypothesis.verdict == "met") != (statement.verdict == "met")
        ]
        if not contradicted:
            return Resolution(statement, "match")
        detail = " ".join(
            f"Hypothesis {hypothesis.id} was {hypothesis.verdict.replace('-', ' ')}." for hypothesis in contradicted
        )
        if len(contradicted) == len(hypotheses) or _UNIVERSAL_PATTERN.search(statement.context.labels[0]):
            return Resolution(statement, "mismatch", detail)
        return Resolution(
            statement, "unresolved", f"It is not clear which hypothesis is meant. {detail}", is_blocking=True
        )


def _has_bound(statement: Statement, values: Sequence[float]) -> bool:
    """Return whether one of the criteria that `statement` gives is one of `values`."""
    with suppress(ValueError):
        return any(
            abs(float(PrintedNumber(text).value or 0) - value) < 1e-9 for text in statement.bounds for value in values
        )
    return False
