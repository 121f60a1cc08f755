"""The result of checking a manuscript file. `prespec verify` imports this module, so it has no heavy imports."""

from typing import Literal

from audits.core.claims.checks import Check, Verdict, format_check_lines
from audits.core.claims.comparison import Lookalike, Values
from audits.core.report.document_model import Tone
from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.estimate_key import EstimateFilter

OTHER_SOURCE, EXPLORATORY, MISREPORTED = "other-source", "exploratory", "misreported"
GENERAL_DECISIONS = {
    OTHER_SOURCE: "Not a result of this study",
    EXPLORATORY: "A result that the manuscript calls exploratory",
    MISREPORTED: "A result of this study that was not registered",
}
"""The label of each decision that applies to any unresolved statement. Any other decision is an estimate's key."""
VERDICT_TITLES = {
    "pass": "The manuscript passes",
    "incomplete": "The check is incomplete",
    "fail": "The manuscript does not pass",
}
STATUS_TONES: dict[str, Tone] = {
    **dict.fromkeys(("pass", "match"), "good"),
    **dict.fromkeys(("warn", "incomplete", "unresolved"), "warn"),
    **dict.fromkeys(("fail", "mismatch", "not-registered"), "bad"),
}


class Choice(FrozenModel):
    """A decision that an editor can take on an unresolved statement."""

    decision: str
    label: str


class StatementResult(FrozenModel):
    """One statement of the manuscript, compared with the registered results."""

    number: int
    """The statement's position, from 1. `decisions` refers to it."""
    location: str
    quote: str = ""
    """The sentence or table row. It is left out of the receipt."""
    span: tuple[int, int] = (0, 0)
    """The start and end of the statement in `quote`."""
    printed: str
    """The statement's numbers."""
    name: str
    """The estimate that it reports, in words. Empty if that is unknown."""
    metric: str | None
    where: EstimateFilter
    status: Literal["match", "mismatch", "not-registered", "unresolved"]
    registered: Values | None
    detail: str
    vague: bool
    """Whether the statement matches but has too few digits to be informative."""
    matches: list[Lookalike]
    blocking: bool
    """Whether the statement is unresolved and keeps the verdict `incomplete`."""
    choices: list[Choice] = []
    decision: str | None = None
    """The editor's decision, if the statement was unresolved."""

    def split_quote(self) -> tuple[str, str, str]:
        """Return the parts of `quote` before the statement, of it, and after it."""
        start, end = self.span
        return self.quote[:start], self.quote[start:end], self.quote[end:]

    def format_decision(self) -> str:
        return GENERAL_DECISIONS.get(self.decision or "", self.name)

    def format_detail(self) -> str:
        return f"The editor decided: {self.format_decision()}. {self.detail}".strip() if self.decision else self.detail

    def format_lines(self) -> list[str]:
        subject = ", ".join(filter(None, [self.name, self.printed]))
        choices = " | ".join(choice.decision for choice in self.choices) if self.blocking else ""
        details = filter(
            None, [self.quote and f"“{self.quote}”", self.format_detail(), choices and f"Choices: {choices}"]
        )
        return [f"{self.number}. {self.status}: {subject} ({self.location})", *(f"   {text}" for text in details)]


class SourceFile(FrozenModel):
    """The file or pasted text that was checked."""

    sha256: str
    size: int
    """The size in bytes."""


class DocumentCheckResult(FrozenModel):
    """The result of a journal check of a file. `verdict` is `incomplete` if no check fails and one is incomplete."""

    study: str
    verdict: Verdict
    checks: list[Check]
    claims: list[StatementResult]
    """In the order of the manuscript."""

    def format_text(self) -> str:
        statement_lines = [line for claim in self.claims if claim.format_detail() for line in claim.format_lines()]
        match_count = sum(claim.status == "match" for claim in self.claims)
        summary = f"Statements that match: {match_count} of {len(self.claims)}."
        return "\n".join(
            [*format_check_lines(self.checks), "", *statement_lines, summary, "", f"{self.study}: {self.verdict}"]
        )

    def remove_quotes(self) -> "DocumentCheckResult":
        """Return a copy without the manuscript's words, for a receipt that can be shared before publication."""
        claims = [claim.model_copy(update={"quote": "", "span": (0, 0), "choices": []}) for claim in self.claims]
        return DocumentCheckResult(study=self.study, verdict=self.verdict, checks=self.checks, claims=claims)


class SignedDocumentCheckResult(DocumentCheckResult):
    """The result of a journal check of a file, with a receipt that `prespec verify` checks offline."""

    file: SourceFile
    receipt: str
    pdf: str | None = None
    """The one-page summary in Base64, if it was requested."""
