"""Checklist types, and factories for the functions that answer their items."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from audits.core.formatting import format_list, format_sentence, truncate_middle
from audits.core.report.context import ReportContext

ChecklistStatus = Literal["verified", "declared", "missing", "for the reviewer"]


class ChecklistAnswer(NamedTuple):
    status: ChecklistStatus
    text: str = ""


AnswerFunction = Callable[[ReportContext], ChecklistAnswer]


def defer_to_reviewer(_: ReportContext) -> ChecklistAnswer:
    """Return the default checklist answer, for an item that belongs in the manuscript or requires judgement."""
    return ChecklistAnswer("for the reviewer")


class ChecklistItem(NamedTuple):
    number: str
    question: str
    answer: AnswerFunction = defer_to_reviewer


class Checklist(NamedTuple):
    key: str
    title: str
    source: str
    items: tuple[ChecklistItem, ...]


def build_declared_answer(text: str | None, key: str) -> ChecklistAnswer:
    """Return a `declared` answer that quotes `text`, or a `missing` answer that names `key` if `text` is empty."""
    return (
        ChecklistAnswer("declared", format_sentence(truncate_middle(text, 160)))
        if text
        else ChecklistAnswer("missing", f"`{key}` was not provided.")
    )


def make_disclosure_check(name: str) -> AnswerFunction:
    return lambda context: build_declared_answer(getattr(context.plan.disclosures, name), f"disclosures.{name}")


def make_constant_check(status: ChecklistStatus, text: str) -> AnswerFunction:
    """Return a check that gives `status` and `text`, for a property that holds for every evaluation by design."""
    return lambda _: ChecklistAnswer(status, text)


def make_audit_check(*rules: str) -> AnswerFunction:
    """Return a check that gives the worst status among the findings of `rules`.

    The status is never `verified` if a rule was flagged or not checked.
    """

    def check_findings(context: ReportContext) -> ChecklistAnswer:
        findings = [finding for rule in rules if (finding := context.get_finding(rule))]

        def format_rules(status: str) -> str:
            return format_list(finding.rule for finding in findings if finding.status == status)

        if format_rules("flagged"):
            return ChecklistAnswer("for the reviewer", f"Flagged: {format_rules('flagged')}.")
        if format_rules("not-checked"):
            return ChecklistAnswer("missing", f"Not checked: {format_rules('not-checked')}.")
        if not format_rules("passed"):
            return ChecklistAnswer("for the reviewer", "No audit rule applies.")
        is_declared = any(finding.basis == "declared" for finding in findings if finding.status == "passed")
        return ChecklistAnswer("declared" if is_declared else "verified", f"Passed: {format_rules('passed')}.")

    return check_findings


def require_review(check: AnswerFunction) -> AnswerFunction:
    """Return `check` with its status replaced by `for the reviewer`, for relevant but inconclusive evidence."""
    return lambda context: ChecklistAnswer("for the reviewer", check(context).text)


def combine_checks(*checks: AnswerFunction) -> AnswerFunction:
    """Return a check that gives the answer with the worst status among `checks`."""
    status_order = ("missing", "for the reviewer", "declared", "verified")
    return lambda context: min(
        (check(context) for check in checks), key=lambda item_result: status_order.index(item_result.status)
    )


def make_estimate_check(*metrics: str, text: str, fallback_text: str) -> AnswerFunction:
    return lambda context: (
        ChecklistAnswer("verified", text)
        if context.list_computed_estimates(*metrics)
        else ChecklistAnswer("missing", fallback_text)
    )
