"""Matching of all of a manuscript's statements, with an editor's decisions on those that are unresolved."""

from collections.abc import Mapping
from dataclasses import replace

from audits.core.claims.registered_results import RegisteredResults
from audits.core.manuscripts.check_results import GENERAL_DECISIONS, MISREPORTED, OTHER_SOURCE
from audits.core.manuscripts.matching.candidates import parse_numbers
from audits.core.manuscripts.matching.counts import CountMatcher
from audits.core.manuscripts.matching.estimates import EstimateMatcher
from audits.core.manuscripts.matching.hypotheses import HypothesisMatcher
from audits.core.manuscripts.matching.resolution import Resolution
from audits.core.manuscripts.matching.vocabulary import Vocabulary
from audits.core.manuscripts.statements import Extraction, Statement
from registry.core.base.errors import InputError, Problem


def match_statements(
    extraction: Extraction, results: RegisteredResults, decisions: Mapping[int, str]
) -> dict[int, Resolution]:
    """Return the resolution of each statement in `extraction` that asserts something, by its number from 1.

    `decisions` gives the editor's decision on unresolved statements, by number. Raise InputError if one is invalid.
    """
    vocabulary = Vocabulary(results)
    estimate_matcher, count_matcher = EstimateMatcher(results, vocabulary), CountMatcher(results, vocabulary)
    hypothesis_matcher = HypothesisMatcher(results, vocabulary)
    resolutions: dict[int, Resolution] = {}
    estimate_resolutions: list[Resolution] = []
    for index, statement in enumerate(extraction.statements):
        resolution = None
        if statement.kind == "estimate":
            resolution = estimate_matcher.resolve_statement(statement)
            estimate_resolutions.append(resolution)
        elif statement.kind == "count":
            resolution = count_matcher.resolve_statement(statement)
        elif statement.kind == "hypothesis":
            resolution = hypothesis_matcher.resolve_statement(statement, estimate_resolutions)
        if resolution:
            resolutions[index] = resolution
    resolutions |= _find_unlabelled_primaries(extraction.statements, estimate_resolutions, results)
    numbered_resolutions = {number: resolutions[index] for number, index in enumerate(sorted(resolutions), 1)}
    for number, decision in decisions.items():
        numbered_resolutions[number] = _apply_decision(
            numbered_resolutions.get(number), number, decision, estimate_matcher
        )
    return numbered_resolutions


def _find_unlabelled_primaries(
    statements: list[Statement], resolutions: list[Resolution], results: RegisteredResults
) -> dict[int, Resolution]:
    """Return, by index, the numerals in `statements` that equal a primary estimate that none of `resolutions` has."""
    reported_keys = {resolution.key for resolution in resolutions}
    unresolved: dict[int, Resolution] = {}
    for key, hypotheses in results.hypotheses_by_key.items():
        estimate = results.find_estimate(key)
        if key in reported_keys or estimate is None or all(hypothesis.role != "primary" for hypothesis in hypotheses):
            continue
        detail = f"It equals the primary estimate ({results.format_name(key)}), but the text does not name it."
        for index, statement in enumerate(statements):
            numbers = parse_numbers(statement, results.plan.alpha) if statement.kind == "numeral" else None
            if numbers and numbers["estimate"].contains_value(estimate.estimate, estimate.decimals.get("estimate")):
                unresolved[index] = Resolution(statement, "unresolved", detail, is_blocking=True, candidates=[key])
    return unresolved


def _apply_decision(resolution: Resolution | None, number: int, decision: str, matcher: EstimateMatcher) -> Resolution:
    if resolution is None or resolution.status != "unresolved":
        message = f"Statement {number} is not unresolved, so it takes no decision."
        raise InputError(Problem("bad-decision", message, "Check the manuscript again.", key="decisions"))
    if decision == OTHER_SOURCE:
        return replace(resolution, is_blocking=False, candidates=[], detail="")
    if decision in GENERAL_DECISIONS:
        role = resolution.role if decision == MISREPORTED else "exploratory"
        return Resolution(resolution.statement, "not-registered", "The plan produced no such estimate.", role=role)
    key = next((key for key in resolution.candidates if str(key) == decision), None)
    if key is None:
        hint = f"Use one of: {', '.join([*GENERAL_DECISIONS, *map(str, resolution.candidates)])}."
        raise InputError(
            Problem("bad-decision", f"Statement {number} has no choice '{decision}'.", hint, key="decisions")
        )
    return matcher.resolve_as(resolution.statement, key)
