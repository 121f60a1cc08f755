"""The individual checks of a journal check. `CHECKS` maps each check's API name to its function."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from audits.core.claims.comparison import Comparison, compare_claim
from audits.core.claims.manuscript import Claim, Manuscript
from audits.core.claims.registered_results import VerifiedResults
from audits.core.formatting import format_count, format_list
from evaluations.core import results as evaluation_results
from registry.core.base.frozen_model import FrozenModel
from registry.core.base.ids import find_id
from registry.core.specs.estimate_key import EstimateKey

Status = Literal["pass", "warn", "incomplete", "fail"]
Verdict = Literal["pass", "incomplete", "fail"]
CheckOutcome = tuple[Status, str]
OPTIONAL_DISCLOSURES = ("code", "data", "preprocessing", "models_tried")
CHECK_TITLES = {
    "registered": "Registered and reported",
    "locked-before-unblinding": "Plan locked before unblinding",
    "ledger-proof": "Results in the signed ledger",
    "claims-match": "Numbers as registered",
    "outcome-switching": "No outcome switching",
    "primary-reported": "Primary hypotheses reported",
    "other-evaluations": "Other evaluations cited",
    "audit": "Audit findings reported",
    "disclosures": "Disclosures consistent",
}

_MAX_LISTED_CLAIMS = 4

_DEPOSIT_ORDER_TEXTS = {
    "locked-first": "It was locked before the data of a planned cohort were deposited.",
    "amended-later": "It was first locked before the data of a planned cohort were deposited, and amended afterwards.",
    "deposited-first": "The data of a planned cohort were uploaded before the lock.",
    "redeposited": "The patients of a planned cohort had been deposited in another cohort before the lock.",
}


class Check(FrozenModel):
    check: str
    status: Status
    detail: str

    @property
    def title(self) -> str:
        return CHECK_TITLES[self.check]


class ManuscriptCheckResult(FrozenModel):
    """The result of a journal check. `verdict` is `fail` if any check fails; warnings do not affect it."""

    study: str
    verdict: Literal["pass", "fail"]
    checks: list[Check]
    claims: list[Comparison]
    """In the order of the manuscript's claims."""

    def format_text(self) -> str:
        lines = [*format_check_lines(self.checks), ""]
        for number, claim in enumerate(self.claims, 1):
            if claim.detail:
                lines.append(f"claim {number}, {claim.key}: {claim.status}. {claim.detail}")
        match_count = sum(claim.status == "match" for claim in self.claims)
        return "\n".join(
            [*lines, f"Claims that match: {match_count} of {len(self.claims)}.", "", f"{self.study}: {self.verdict}"]
        )


@dataclass(frozen=True, slots=True)
class CheckedClaim:
    """A claim in a JSON request, or a statement in a file, after its comparison with the registered results."""

    status: Literal["match", "mismatch", "not-registered", "unresolved"]
    location: str
    key: EstimateKey | None
    role: str | None
    claim: Claim | None
    comparison: Comparison | None
    is_blocking: bool = False
    """Whether it is unresolved and may be this study's result."""
    candidates: Sequence[EstimateKey] = ()
    """The estimates that it may report, if it is unresolved."""


@dataclass(frozen=True)
class _CheckContext:
    manuscript: Manuscript
    verified_results: VerifiedResults
    claims: Sequence[CheckedClaim]
    is_exhaustive: bool

    def format_claims(self, claims: Iterable[CheckedClaim]) -> str:
        format_name = self.verified_results.results.format_name
        names = [f"{format_name(claim.key)} ({claim.location})" if claim.key else claim.location for claim in claims]
        names = list(dict.fromkeys(names))
        omitted_count = len(names) - _MAX_LISTED_CLAIMS
        return "; ".join([*names[:_MAX_LISTED_CLAIMS], *[f"and {omitted_count} more"] * (omitted_count > 0)])


def check_manuscript(manuscript: Manuscript, verified_results: VerifiedResults) -> ManuscriptCheckResult:
    comparisons = [compare_claim(claim, verified_results.results) for claim in manuscript.claims]
    claims = [
        CheckedClaim(comparison.status, f"claim {number}", comparison.intended_key, claim.role, claim, comparison)
        for number, (claim, comparison) in enumerate(zip(manuscript.claims, comparisons, strict=True), 1)
    ]
    checks = run_checks(manuscript, verified_results, claims, is_exhaustive=True)
    verdict: Literal["pass", "fail"] = "pass" if derive_verdict(checks) == "pass" else "fail"
    return ManuscriptCheckResult(study=manuscript.study, verdict=verdict, checks=checks, claims=comparisons)


def reject_manuscript(manuscript: Manuscript, reason: str) -> ManuscriptCheckResult:
    """Return a result in which every check of `manuscript` fails. `reason` says why the results are unavailable."""
    claims = [
        Comparison(
            metric=claim.metric,
            where=claim.where,
            status="not-registered",
            registered=None,
            detail=reason,
            vague=False,
            matches=[],
        )
        for claim in manuscript.claims
    ]
    checks = build_rejected_checks(reason)
    return ManuscriptCheckResult(study=manuscript.study, verdict="fail", checks=checks, claims=claims)


def run_checks(
    manuscript: Manuscript, verified_results: VerifiedResults, claims: Sequence[CheckedClaim], *, is_exhaustive: bool
) -> list[Check]:
    """Run every check. `is_exhaustive` is false if `claims` were extracted from prose, which may hold others."""
    context = _CheckContext(manuscript, verified_results, claims, is_exhaustive)
    outcomes = ((name, *check(context)) for name, check in CHECKS.items())
    return [Check(check=name, status=status, detail=detail) for name, status, detail in outcomes]


def build_rejected_checks(reason: str) -> list[Check]:
    return [
        Check(
            check=name,
            status="fail",
            detail=reason if name == "registered" else "This check requires the study's results.",
        )
        for name in CHECKS
    ]


def derive_verdict(checks: Iterable[Check]) -> Verdict:
    statuses = {check.status for check in checks}
    return "fail" if "fail" in statuses else "incomplete" if "incomplete" in statuses else "pass"


def format_check_lines(checks: Iterable[Check]) -> Iterator[str]:
    return (f"{check.status:<5} {check.check}: {check.detail}" for check in checks)


def _check_registration(context: _CheckContext) -> CheckOutcome:
    return "pass", "The study is registered, and its one evaluation is reported."


def _check_lock_order(context: _CheckContext) -> CheckOutcome:
    if context.verified_results.order_error:
        return "fail", context.verified_results.order_error
    if context.verified_results.results.post_hoc:
        message_prefix = (
            "The study is post hoc: the outcomes had been unblinded to its team, or for a related signature"
        )
        if context.manuscript.prespecified:
            return "fail", f"{message_prefix}, before its plan was locked. The manuscript must say so."
        return "warn", f"{message_prefix}, before its plan was locked. The manuscript says so."
    text = "The plan that ran was locked before its unblinding was approved."
    orders = {cohort.order for cohort in context.verified_results.results.deposit_orders}
    return "pass", " ".join([text, *(sentence for order, sentence in _DEPOSIT_ORDER_TEXTS.items() if order in orders)])


def _check_ledger_proof(context: _CheckContext) -> CheckOutcome:
    if context.verified_results.ledger_error:
        return "fail", context.verified_results.ledger_error
    size_text = "" if context.verified_results.anonymous else f", at size {context.verified_results.ledger_size}"
    return "pass", f"The lock and these results are in the signed ledger{size_text}."


def _check_claims_match(context: _CheckContext) -> CheckOutcome:
    if not context.claims:
        return (
            ("fail", "The request contains no claims.")
            if context.is_exhaustive
            else ("incomplete", "No result was found in the text.")
        )
    mismatched_claims, unregistered_claims, imprecise_claims, unresolved_claims = [], [], [], []
    for claim in context.claims:
        if claim.status == "unresolved":
            unresolved_claims += [claim] * claim.is_blocking
        elif claim.status == "not-registered" and claim.role == "exploratory":
            unregistered_claims.append(claim)
        elif claim.status != "match":
            mismatched_claims.append(claim)
        elif claim.comparison and claim.comparison.vague:
            imprecise_claims.append(claim)
    if mismatched_claims:
        return "fail", f"Not as registered: {context.format_claims(mismatched_claims)}."
    if unresolved_claims:
        count_text = format_count(len(unresolved_claims), "statement")
        return "incomplete", f"An editor must resolve {count_text}: {context.format_claims(unresolved_claims)}."
    warnings = [
        f"{label}: {context.format_claims(claims)}."
        for label, claims in (
            ("Exploratory, and not produced by the plan", unregistered_claims),
            ("Too imprecise to verify", imprecise_claims),
        )
        if claims
    ]
    if warnings:
        return "warn", " ".join(warnings)
    return "pass", "Every result matches the registered value at the precision at which it is printed."


def _check_outcome_switching(context: _CheckContext) -> CheckOutcome:
    results = context.verified_results.results
    promoted_claims, unplanned_claims = [], []
    for claim in context.claims:
        if claim.role not in ("primary", "secondary"):
            continue
        hypotheses = results.hypotheses_by_key.get(claim.key, []) if claim.key else []
        roles = {hypothesis.role for hypothesis in hypotheses}
        if claim.role == "primary" and "primary" not in roles:
            planned_role = "secondary" if roles else "not a hypothesis"
            promoted_claims.append(f"{context.format_claims([claim])} is called primary, but was {planned_role}.")
        elif not roles:
            unplanned_claims.append(f"{context.format_claims([claim])} is called secondary, but was not a hypothesis.")
    if promoted_claims or unplanned_claims:
        return "fail" if promoted_claims else "warn", " ".join(promoted_claims + unplanned_claims)
    if not any(claim.role == "primary" for claim in context.claims):
        primary_names = format_list(f"“{results.format_name(key)}”" for key, _ in _iter_primary_hypotheses(context))
        return (
            "warn",
            f"Not checked: no result is called primary. Confirm that the conclusions rest on {primary_names}.",
        )
    return "pass", "No result is given a higher role than the plan gave it."


def _iter_primary_hypotheses(context: _CheckContext) -> Iterator[tuple[EstimateKey, evaluation_results.Verdict]]:
    for estimate_key, hypotheses in context.verified_results.results.hypotheses_by_key.items():
        yield from ((estimate_key, hypothesis) for hypothesis in hypotheses if hypothesis.role == "primary")


def _check_primary_reported(context: _CheckContext) -> CheckOutcome:
    messages: dict[Status, list[str]] = {"fail": [], "incomplete": []}
    verdicts = []
    for estimate_key, hypothesis in _iter_primary_hypotheses(context):
        verdict = hypothesis.verdict.replace("-", " ")
        verdicts.append(f"{hypothesis.id} was {verdict}")
        roles = {
            claim.role
            for claim in context.claims
            if claim.key == estimate_key and _reports_hypothesis(claim, hypothesis)
        }
        if roles & {"primary", None}:
            continue
        is_unresolved = not roles and _may_be_unresolved(context, estimate_key)
        description = (
            "is reported, but not as primary" if roles else "was not identified" if is_unresolved else "is not reported"
        )
        name = context.verified_results.results.format_name(estimate_key)
        messages["incomplete" if is_unresolved else "fail"].append(
            f"Primary hypothesis {hypothesis.id}, on “{name}”, {description}. It was {verdict}."
        )
    for status, status_messages in messages.items():
        if status_messages:
            return status, " ".join(status_messages)
    return "pass", f"Every primary hypothesis is reported: {_join_items(verdicts)}."


def _may_be_unresolved(context: _CheckContext, estimate_key: EstimateKey) -> bool:
    """Return whether the estimate `estimate_key` may be in the manuscript, although no claim was resolved to it."""
    has_estimates = any(claim.comparison for claim in context.claims)
    return not (has_estimates or context.is_exhaustive) or any(
        claim.is_blocking and (estimate_key in claim.candidates or not claim.candidates) for claim in context.claims
    )


def _reports_hypothesis(checked_claim: CheckedClaim, hypothesis: evaluation_results.Verdict) -> bool:
    """Return whether `checked_claim` states a precise estimate for `hypothesis` or, if that is a test, a p-value.

    Precision is relative to the registered value: `1` or `>0.5` matches 0.65 but is too imprecise.
    """
    claim, comparison = checked_claim.claim, checked_claim.comparison
    if claim is None or comparison is None:
        return False
    registered_values = None if comparison.meant else comparison.registered
    released_value = (
        (registered_values.estimate, registered_values.decimals.get("estimate")) if registered_values else (None, None)
    )
    return bool(
        (claim.estimate and not claim.estimate.is_imprecise_for(*released_value))
        or (hypothesis.significant and claim.p)
    )


def _check_other_evaluations(context: _CheckContext) -> CheckOutcome:
    cited_ids = {study.upper() for study in context.manuscript.cites}
    uncited_evaluations = [
        evaluation
        for evaluation in context.verified_results.other_evaluations
        if not evaluation.study or evaluation.study.upper() not in cited_ids
    ]
    if not context.verified_results.other_evaluations:
        return "pass", "The registry has no other evaluation of this signature."
    if not uncited_evaluations:
        return "pass", "Every other evaluation of this signature is cited."
    description_by_conclusion = {"not-estimable": "not estimable", "inconclusive": "inconclusive"}
    description_by_success = {True: "succeeded", False: "did not meet its primary hypotheses", None: "no public result"}
    summary = _join_items(
        f"{evaluation.study or 'one under embargo'} "
        f"({description_by_conclusion.get(evaluation.conclusion) or description_by_success[evaluation.success]})"
        for evaluation in uncited_evaluations
    )
    # Authors must cite failed evaluations that are earlier than theirs or by the same team.
    failure_count = sum(
        evaluation.success is False and (evaluation.is_earlier or evaluation.same_team)
        for evaluation in uncited_evaluations
    )
    detail = f"Other evaluations of this signature are not cited: {summary}."
    # Count embargoed studies regardless of result, or the check's status would disclose it.
    embargoed_count = sum(
        evaluation.study is None and evaluation.is_earlier and evaluation.same_team
        for evaluation in uncited_evaluations
    )
    # Matching a registry id would let an anonymous reviewer find the authors' other studies by trying ids.
    cited_id_count = sum(bool(find_id(study, "PS")) for study in cited_ids)
    if context.verified_results.anonymous and cited_id_count >= max(1, failure_count + embargoed_count):
        return "warn", f"An anonymous link cannot match cited study ids. Check that these are cited: {summary}."
    if embargoed_count:
        return "fail", (
            f"{detail} An earlier one by some of the same investigators is under embargo. Send the authors' review "
            "link with the check. If it is another team's, also cite it by the name that the review page gives it."
        )
    return "fail" if failure_count else "warn", detail


def _check_audit_findings(context: _CheckContext) -> CheckOutcome:
    # `_check_lock_order` already reports a post hoc study.
    flagged_findings = [
        finding for finding in context.verified_results.results.flagged_findings if finding.rule != "not-prespecified"
    ]
    serious_findings = [finding for finding in flagged_findings if finding.severity != "minor"]
    if not serious_findings:
        return "pass", f"The audit has no critical or major finding, and {len(flagged_findings)} minor."
    summary = _join_items(f"{finding.rule} ({finding.severity})" for finding in serious_findings)
    unreported_findings = [
        finding.rule
        for finding in serious_findings
        if finding.severity == "critical" and finding.rule not in context.manuscript.acknowledges
    ]
    if unreported_findings:
        return "fail", f"The audit flagged {summary}. The manuscript must report {_join_items(unreported_findings)}."
    return "warn", f"The audit flagged {summary}."


def _check_disclosures(context: _CheckContext) -> CheckOutcome:
    disclosures = context.verified_results.results.plan.disclosures
    undeclared_names = [name for name in OPTIONAL_DISCLOSURES if getattr(disclosures, name) is None]
    disclosure_text = "Funding and conflicts were declared" + (
        f". Not declared: {_join_items(undeclared_names)}." if undeclared_names else "."
    )
    if disclosures.prior_outcome_access and context.manuscript.prior_outcome_access is False:
        return "fail", f"The manuscript denies prior access to the outcomes, which the plan declared. {disclosure_text}"
    if disclosures.prior_outcome_access:
        return "warn", f"The authors declared that they had seen the outcomes. {disclosure_text}"
    if context.manuscript.prior_outcome_access:
        return "warn", f"The manuscript admits prior access to the outcomes, which the plan denied. {disclosure_text}"
    return "pass", f"The authors declared that they had not seen the outcomes. {disclosure_text}"


def _join_items(phrases: Iterable[str]) -> str:
    return ", ".join(phrases)


CHECKS: dict[str, Callable[[_CheckContext], CheckOutcome]] = {
    "registered": _check_registration,
    "locked-before-unblinding": _check_lock_order,
    "ledger-proof": _check_ledger_proof,
    "claims-match": _check_claims_match,
    "outcome-switching": _check_outcome_switching,
    "primary-reported": _check_primary_reported,
    "other-evaluations": _check_other_evaluations,
    "audit": _check_audit_findings,
    "disclosures": _check_disclosures,
}
