"""Matching of a stated estimate. The numbers select the registered candidates, and the words confirm or contradict."""

import re
from dataclasses import replace
from typing import Any

from audits.core.claims.comparison import compare_claim
from audits.core.claims.manuscript import Claim
from audits.core.claims.registered_results import RegisteredResults
from audits.core.manuscripts.extraction.metric_names import C_INDEX, get_difference_metric, is_test
from audits.core.manuscripts.matching.attribution import Attribution, attribute_statement, is_called_exploratory
from audits.core.manuscripts.matching.candidates import Candidate, CandidateFinder, Numbers, list_family, parse_numbers
from audits.core.manuscripts.matching.qualifiers import Qualifiers, read_qualifiers
from audits.core.manuscripts.matching.resolution import Resolution
from audits.core.manuscripts.matching.vocabulary import Strength, Vocabulary
from audits.core.manuscripts.statements import Statement
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate
from registry.core.specs.estimate_key import NO_FILTER, EstimateKey

MAX_CANDIDATES = 8

_UNREADABLE_DETAIL = "The numbers cannot be read."
_SIGNIFICANCE_PATTERN = re.compile(
    r"(?P<negation>\b(?:not|no|non|without|nor|neither|failed to)\b[- ](?:\w+ ){0,3}"
    r"|\bin)?(?<!clinically )significan(?:t|tly|ce)\b"
)


def _is_crude_proportion(candidate: Candidate, statement: Statement) -> bool:
    """Return whether `statement` gives the share of the patients of `candidate` with the event, in place of a risk."""
    estimate = candidate.estimate
    if estimate.metric != "risk" or candidate.unsupported_fields or candidate.numbers.keys() != {"estimate"}:
        return False
    is_named_estimate = (
        re.search("Kaplan|cumulative|risk of|year risk", statement.quote) or statement.context.is_fully_keyed
    )
    return (
        not is_named_estimate
        and bool(estimate.n and estimate.events)
        and candidate.numbers["estimate"].contains_value((estimate.events or 0) / (estimate.n or 1))
    )


class EstimateMatcher:
    def __init__(self, results: RegisteredResults, vocabulary: Vocabulary) -> None:
        self._results, self._vocabulary, self._finder = results, vocabulary, CandidateFinder(results)

    def resolve_statement(self, statement: Statement) -> Resolution:
        numbers = parse_numbers(statement, self._results.plan.alpha)
        if numbers is None or (
            statement.is_tentative and statement.is_in_table and not statement.estimate and not statement.lower
        ):
            return self._leave_unresolved(statement, _UNREADABLE_DETAIL, [])
        qualifiers = read_qualifiers(statement, self._vocabulary)
        family = list_family(statement.metric, self._results) if statement.metric else []
        if (
            statement.context.is_fully_keyed
            and statement.metric in self._results.metrics
            and statement.context.labels[0] == statement.metric
        ):
            family = [statement.metric]
        matches = self._finder.list_candidates(statement, numbers, qualifiers, family, must_match=True)
        matches.sort(key=self._rank_candidate)
        if all(match.conflicts for match in matches):
            other_metrics = self._list_other_metrics(statement, family)
            other_matches = self._finder.list_candidates(statement, numbers, qualifiers, other_metrics, must_match=True)
            matches += sorted(other_matches, key=self._rank_candidate)
        accepted = next((match for match in matches if self._is_confirmed(match, statement, qualifiers, family)), None)
        if accepted and not qualifiers.unknown_filters:
            return self._compare_candidate(statement, accepted, qualifiers)
        candidates = sorted(
            self._finder.list_candidates(statement, numbers, qualifiers, family), key=self._rank_candidate
        )
        return self._resolve_difference(statement, numbers, qualifiers, candidates, matches)

    def resolve_as(self, statement: Statement, key: EstimateKey) -> Resolution:
        """Compare `statement` with the estimate `key`, which an editor has chosen for it."""
        numbers = parse_numbers(statement, self._results.plan.alpha)
        assert numbers
        qualifiers = Qualifiers()
        candidates = self._finder.list_candidates(statement, numbers, qualifiers, [key.metric])
        candidate = next(candidate for candidate in candidates if candidate.estimate.key == key)
        return self._compare_candidate(statement, candidate, qualifiers)

    def _rank_candidate(self, candidate: Candidate) -> tuple[int, ...]:
        """Return a sort key that is lowest for the candidate that the words, and then the numbers, best identify."""
        estimate = candidate.estimate
        return (
            sum(candidate.conflicts.values()),
            len(candidate.unsupported_fields),
            not candidate.is_partial_match,
            -candidate.confirmed_count,
            -len(candidate.matching_fields),
            estimate.key not in self._results.hypotheses_by_key,
            len(estimate.where.get_set_fields()),
        )

    def _list_other_metrics(self, statement: Statement, family: list[str]) -> list[str]:
        """Return the metrics outside `family` whose estimates `statement` may report, if its metric was misread."""
        if statement.metric is None or statement.is_tentative:
            metrics = list(self._results.metrics)
        elif statement.is_in_table:
            metrics = []
        else:
            difference = get_difference_metric(statement.metric)
            has_difference = difference and re.search(
                r"differ|improv|increas|gain|higher|lower|\bby\b", statement.quote
            )
            metrics = list_family(difference, self._results) if difference and has_difference else []
        return [metric for metric in metrics if metric not in family]

    def _is_confirmed(self, match: Candidate, statement: Statement, qualifiers: Qualifiers, family: list[str]) -> bool:
        """Return whether the words allow `statement` to report `match`, whose numbers it has."""
        is_specific = len(match.numbers.keys() - {"p"}) > 1
        metric = match.estimate.metric
        is_named = metric in family or any(
            metric in list_family(other, self._results) for other in statement.other_metrics
        )
        if match.conflicts or not (is_named or is_specific or statement.metric or "p" in match.numbers):
            return False
        if metric not in family and statement.metric and not (is_named or is_specific or metric.startswith("delta_")):
            return False
        if not match.unsupported_fields:
            return True
        if statement.context.is_fully_keyed:
            return False
        if is_specific:
            return qualifiers.has_unknown_qualifier or qualifiers.is_unpaired_series
        # One short number equals some subset's by chance, so only a contrast of a few values can explain it.
        is_contrast = qualifiers.is_unpaired_series or (qualifiers.has_unknown_qualifier and statement.is_in_table)
        is_arm = qualifiers.has_unknown_qualifier and match.unsupported_fields == ["arm"]
        return is_arm or (is_contrast and match.unsupported_fields in (["model"], ["arm"], ["group"]))

    def _resolve_difference(
        self,
        statement: Statement,
        numbers: Numbers,
        qualifiers: Qualifiers,
        candidates: list[Candidate],
        matches: list[Candidate],
    ) -> Resolution:
        """Resolve `statement`, whose `numbers` belong to none of the `candidates` that its words allow.

        `matches` are the estimates that do have those numbers.
        """
        attribution = attribute_statement(statement)
        allowed = [
            candidate
            for candidate in candidates
            if not candidate.conflicts
            if "interaction" not in candidate.estimate.metric
            or "interaction" in statement.quote.lower()
            or "interaction" in (statement.metric or "")
        ]
        if crude := next((candidate for candidate in allowed if _is_crude_proportion(candidate, statement)), None):
            return Resolution(
                statement,
                "match",
                "It is the crude proportion, without adjustment for censoring.",
                key=crude.estimate.key,
            )
        altered = next(
            (candidate for candidate in allowed if candidate.is_partial_match and not candidate.is_numeric_match), None
        )
        has_evidence = altered is not None or any(match.is_partial_match for match in matches)
        shortlist = [*matches, *candidates]
        if attribution is Attribution.ELSEWHERE:
            return self._leave_unresolved(
                statement, "It appears to be another study's figure, or an assumption.", shortlist
            )
        if (statement.metric is None or statement.is_tentative or attribution is Attribution.UNCLEAR) and not (
            has_evidence and candidates
        ):
            detail = "No registered estimate has these numbers, and it is not clear what they refer to."
            return self._leave_unresolved(statement, detail, shortlist)
        if doubtful := next((match for match in matches if self._is_doubtful(match, qualifiers)), None):
            detail = (
                f"The numbers are those of: {self._results.format_name(doubtful.estimate.key)}. The text may "
                "mean another."
            )
            return self._leave_unresolved(statement, detail, shortlist)
        intended = altered or next(iter(allowed), None)
        is_identified = (
            intended
            and not qualifiers.unknown_filters
            and (
                has_evidence
                or not (qualifiers.has_unknown_qualifier or intended.unsupported_fields)
                or (intended.confirmed_count > 0 and not is_called_exploratory(statement))
            )
        )
        if intended and is_identified:
            if is_called_exploratory(statement) and not (
                statement.is_in_table or has_evidence or intended.confirmed_count
            ):
                return self._leave_unresolved(
                    statement, "It is called exploratory, and differs from the registered estimate.", shortlist
                )
            return self._compare_candidate(statement, intended, qualifiers)
        return self._report_unregistered(statement, numbers, matches)

    def _is_doubtful(self, match: Candidate, qualifiers: Qualifiers) -> bool:
        """Return whether the words neither confirm `match` nor certainly exclude it."""
        if match.conflicts:
            return max(match.conflicts.values()) < Strength.CERTAIN
        return bool(match.unsupported_fields) and (qualifiers.has_unknown_qualifier or qualifiers.is_unpaired_series)

    def _report_unregistered(self, statement: Statement, numbers: Numbers, matches: list[Candidate]) -> Resolution:
        metric = statement.metric or ""
        title = "C-index" if metric == C_INDEX else self._results.format_name(EstimateKey(metric, NO_FILTER))
        source = next((match for match in matches if match.is_partial_match), None)
        if source:
            detail = f"The numbers are those of another estimate: {self._results.format_name(source.estimate.key)}."
            return Resolution(statement, "mismatch", detail)
        role = "exploratory" if is_called_exploratory(statement) else statement.role
        return Resolution(statement, "not-registered", f"The plan produced no such estimate ({title}).", role=role)

    def _leave_unresolved(self, statement: Statement, detail: str, shortlist: list[Candidate]) -> Resolution:
        keys = [candidate.estimate.key for candidate in shortlist if candidate.estimate.estimate is not None]
        if detail != _UNREADABLE_DETAIL:
            keys = [*keys[:MAX_CANDIDATES], *(self._results.hypotheses_by_key if not keys else ())]
        is_blocking = attribute_statement(statement) is not Attribution.ELSEWHERE
        return Resolution(
            statement, "unresolved", detail, is_blocking=is_blocking, candidates=list(dict.fromkeys(keys))
        )

    def _compare_candidate(self, statement: Statement, candidate: Candidate, qualifiers: Qualifiers) -> Resolution:
        estimate, numbers = self._find_equivalent_hypothesis(candidate.estimate), dict(candidate.numbers)
        is_foreign_p = "p" in numbers and len(numbers) > 1 and not self._has_p_value(estimate)
        foreign_p = numbers.pop("p") if is_foreign_p and "p" not in candidate.matching_fields else None
        fields: dict[str, Any] = {name: getattr(statement, name) for name in ("n", "events", "role", "verdict")}
        fields.update(numbers)
        claim = Claim.model_construct(metric=estimate.metric, where=estimate.where, **fields)
        comparison = compare_claim(claim, self._results)
        resolution = Resolution(
            statement, comparison.status, comparison.detail, claim, comparison, estimate.key, statement.role
        )
        if resolution.status != "match":
            is_other_source = attribute_statement(statement) is Attribution.ELSEWHERE and not candidate.is_partial_match
            return (
                self._leave_unresolved(statement, comparison.detail, [candidate])
                if is_other_source and qualifiers != Qualifiers()
                else resolution
            )
        if error := self._check_level(statement) or self._check_significance(statement, estimate):
            return replace(resolution, status="mismatch", detail=error)
        if foreign_p is not None:
            return self._check_foreign_p(resolution, {"p": foreign_p}, qualifiers)
        return resolution

    def _find_equivalent_hypothesis(self, estimate: Estimate) -> Estimate:
        """Return `estimate`, or a hypothesis's estimate that is the same result under another key.

        Sensitivity at a threshold that is also the signature's cut point is registered both with and without it.
        """
        for key in () if estimate.key in self._results.hypotheses_by_key else self._results.hypotheses_by_key:
            other = self._results.find_estimate(key)
            is_same_subset = key.where.replace_fields(threshold=estimate.where.threshold) == estimate.where
            if other and key.metric == estimate.metric and is_same_subset and other.estimate == estimate.estimate:
                return other
        return estimate

    def _has_p_value(self, estimate: Estimate) -> bool:
        return estimate.p is not None and (estimate.metric not in METRICS or METRICS[estimate.metric].ideal is None)

    def _check_foreign_p(self, resolution: Resolution, numbers: Numbers, qualifiers: Qualifiers) -> Resolution:
        """Check a p-value that follows an estimate with no test of its own, as in `0.8 versus 0.7 (p = 0.03)`."""
        assert resolution.key
        statement, metric = resolution.statement, resolution.key.metric
        related_metrics = [
            get_difference_metric(metric),
            *(
                ("logrank", "gray", "hazard_ratio", "odds_ratio")
                if metric in ("risk", "survival")
                else ("likelihood_ratio",)
            ),
        ]
        metrics = [name for name in related_metrics if name in self._results.metrics]
        tests = self._finder.list_candidates(statement, numbers, qualifiers, metrics)
        if any(test.is_numeric_match for test in tests):
            return resolution
        detail = f"The estimate matches, but no registered test of it has the p-value {numbers['p']}."
        if any(test.estimate.p is not None and test.estimate.metric == related_metrics[0] for test in tests) or (
            resolution.key in self._results.hypotheses_by_key or metric in ("risk", "survival")
        ):
            return replace(resolution, status="mismatch", detail=detail)
        return replace(resolution, status="unresolved", detail=detail, is_blocking=True)

    def _check_level(self, statement: Statement) -> str:
        level = 100 * (1 - self._results.plan.alpha)
        if statement.confidence_level is None or abs(statement.confidence_level - level) < 0.06:
            return ""
        return f"The interval is called a {statement.confidence_level:g}% interval, and was registered at {level:g}%."

    def _check_significance(self, statement: Statement, estimate: Estimate) -> str:
        """Return an error if the clause of `statement` calls `estimate` significant and it is not, or the reverse."""
        clause = (
            "" if statement.is_in_table or statement.context.series_length > 1 else " ".join(statement.context.labels)
        )
        matches = list(_SIGNIFICANCE_PATTERN.finditer(clause))
        if (
            len(matches) != 1
            or not self._has_p_value(estimate)
            or (statement.lower is None and not is_test(estimate.metric) and not statement.p)
        ):
            return ""
        hypotheses = self._results.hypotheses_by_key.get(estimate.key, [])
        p_values = [estimate.p, *(hypothesis.adjusted_p for hypothesis in hypotheses if hypothesis.significant)]
        outcomes = {p_value <= self._results.plan.alpha for p_value in p_values if p_value is not None}
        is_called_significant = not matches[0]["negation"]
        if is_called_significant in outcomes or re.search(r"borderline|approach|trend|short of|marginal|miss", clause):
            return ""
        return (
            f"It is called {'significant' if is_called_significant else 'not significant'}, and its p-value was "
            f"{estimate.p:.2g}."
        )
