"""The journal check of a manuscript file or a table of claims, from its extracted statements."""

from collections.abc import Mapping

from audits.core.claims.checks import CheckedClaim, build_rejected_checks, derive_verdict, run_checks
from audits.core.claims.manuscript import Manuscript
from audits.core.claims.registered_results import RegisteredResults, VerifiedResults
from audits.core.manuscripts.check_results import GENERAL_DECISIONS, Choice, DocumentCheckResult, StatementResult
from audits.core.manuscripts.matching.matcher import match_statements
from audits.core.manuscripts.matching.resolution import Resolution
from audits.core.manuscripts.statements import Extraction
from registry.core.specs.estimate_key import NO_FILTER

_NAMES_BY_KIND = {"count": "Number of patients or events", "hypothesis": "Hypothesis"}


def check_document(
    manuscript: Manuscript, extraction: Extraction, verified_results: VerifiedResults, decisions: Mapping[int, str]
) -> DocumentCheckResult:
    """Check the statements in `extraction`, and the declarations in `manuscript`, against `verified_results`.

    `decisions` are the editor's, on unresolved statements by number.
    """
    results = verified_results.results
    resolutions = match_statements(extraction, results, decisions)
    claims = [_build_checked_claim(resolution) for resolution in resolutions.values()]
    checks = run_checks(manuscript, verified_results, claims, is_exhaustive=extraction.is_claims_table)
    statement_results = [
        _build_statement_result(number, resolution, decisions.get(number), results)
        for number, resolution in resolutions.items()
    ]
    return DocumentCheckResult(
        study=manuscript.study, verdict=derive_verdict(checks), checks=checks, claims=statement_results
    )


def reject_document(manuscript: Manuscript, reason: str) -> DocumentCheckResult:
    """Return a result in which every check of `manuscript` fails. `reason` says why the results are unavailable."""
    return DocumentCheckResult(study=manuscript.study, verdict="fail", checks=build_rejected_checks(reason), claims=[])


def _build_checked_claim(resolution: Resolution) -> CheckedClaim:
    statement = resolution.statement
    return CheckedClaim(
        status=resolution.status,
        location=statement.location,
        key=resolution.key,
        role=resolution.role,
        claim=resolution.claim,
        comparison=resolution.comparison,
        is_blocking=resolution.is_blocking,
        candidates=resolution.candidates,
    )


def _build_statement_result(
    number: int, resolution: Resolution, decision: str | None, results: RegisteredResults
) -> StatementResult:
    statement, key, comparison = resolution.statement, resolution.key, resolution.comparison
    labels = {str(key): results.format_name(key) for key in resolution.candidates} | GENERAL_DECISIONS
    is_open = resolution.status == "unresolved" and decision is None
    return StatementResult(
        number=number,
        location=statement.location,
        quote=statement.quote,
        span=statement.span,
        printed=statement.format_numbers(),
        name=results.format_name(key) if key else _NAMES_BY_KIND.get(statement.kind, ""),
        metric=key.metric if key else statement.metric,
        where=key.where if key else NO_FILTER,
        status=resolution.status,
        registered=comparison and comparison.registered,
        detail=resolution.detail,
        vague=bool(comparison and comparison.vague),
        matches=comparison.matches if comparison else [],
        blocking=resolution.is_blocking,
        choices=[Choice(decision=value, label=label) for value, label in labels.items()] if is_open else [],
        decision=decision,
    )
