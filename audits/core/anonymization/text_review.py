"""The passages and labels that authors review before an anonymous link shows them, and their decisions."""

from collections.abc import Mapping

from audits.core.anonymization.detection import REGISTRY_REFERENCE_PATTERN
from audits.core.anonymization.redaction import REDACTION_MARKER, is_redaction_of
from registry.core.base.errors import InputError, Problem
from registry.core.base.frozen_model import FrozenModel

PENDING_APPROVAL_TEXT = "[awaiting the authors' approval]"


class Suggestion(FrozenModel):
    text: str
    reason: str


class Passage(FrozenModel):
    """Free text by the authors, such as the title or an answer."""

    id: str
    caption: str
    original: str
    suggestions: list[Suggestion]
    """The parts that may identify the study or its authors."""
    suggested: str
    """`original` with each of `suggestions` redacted."""
    shown: str | None
    """What anonymous links show. Null while the passage awaits approval, and is withheld."""


class Label(FrozenModel):
    """The name of a step, feature, covariate, category, group, endpoint or hypothesis."""

    label: str
    pseudonym: str
    suggested: bool
    """Whether it may identify the study or its authors."""
    hidden: bool | None
    """Whether `pseudonym` replaces it. Null while it awaits approval, and is replaced."""


class Decisions(FrozenModel):
    passages: dict[str, str] = {}
    """By passage id, the text to show: the original, with any parts replaced by `[redacted]`."""
    labels: dict[str, bool] = {}
    """By label, whether its pseudonym replaces it."""

    def merge(self, newer_decisions: "Decisions") -> "Decisions":
        return Decisions(passages=self.passages | newer_decisions.passages, labels=self.labels | newer_decisions.labels)


class TextReview(FrozenModel):
    """All the text of a study that needs the authors' approval."""

    passages: list[Passage]
    labels: list[Label]
    pseudonyms: dict[str, str]
    """Sites, cohorts, sources and other provenance labels, which are always replaced, with their pseudonyms."""

    @property
    def pending_count(self) -> int:
        pending_passage_count = sum(passage.shown is None for passage in self.passages)
        return pending_passage_count + sum(label.hidden is None for label in self.labels)

    def validate_decisions(self, decisions: Decisions) -> None:
        """Raise `InputError` unless `decisions` refer to known passages and labels, and only remove text."""
        originals = {passage.id: passage.original for passage in self.passages}
        problems = [
            problem for key, text in decisions.passages.items() if (problem := _find_problem(key, text, originals))
        ]
        problems += [
            Problem("unknown-label", f"The study has no label {label!r}.", "Use one of its `labels`.", key="labels")
            for label in sorted(decisions.labels.keys() - {known_label.label for known_label in self.labels})
        ]
        if problems:
            raise InputError(*problems)


def _find_problem(passage_id: str, text: str, originals: Mapping[str, str]) -> Problem | None:
    key = f"passages.{passage_id}"
    if passage_id not in originals:
        return Problem(
            "unknown-passage", "The study has no passage with this id.", "Use one of its `passages`.", key=key
        )
    if not is_redaction_of(text, originals[passage_id]):
        hint = f"Replace what you remove with {REDACTION_MARKER}, and leave the rest as it is."
        return Problem("not-a-redaction", "The text differs from the original by more than redaction.", hint, key=key)
    if match := REGISTRY_REFERENCE_PATTERN.search(text):
        message = f"{match[0]} is a registry id or digest, which leads to a public page."
        return Problem("registry-reference", message, f"Replace it with {REDACTION_MARKER}.", key=key)
    return None
