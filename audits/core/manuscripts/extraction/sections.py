"""Tracking of the section that a paragraph is in, which indicates whose results its numbers are."""

import re
from dataclasses import dataclass

from audits.core.manuscripts.document import CAPTION_PATTERN, Heading
from audits.core.manuscripts.statements import SectionKind

_TITLE_PATTERNS: dict[SectionKind, str] = {
    "results": r"(?:(?:methods|methodology|measurements)(?: and | & |/))?(?:main |principal |key )?(?:results|findings)"
    r"(?: and discussion)?|tables?|figures?|figure (?:legends|captions)|tables and figures",
    "introduction": r"introduction|background(?: and \w+)?|purpose|objectives?|aims?|importance|rationale|context"
    r"|evidence before this study|what is already known(?: on this topic)?",
    "methods": r"(?:(?:materials?|patients|subjects|participants|design) (?:and|&) )?methods?(?: and materials)?"
    r"|methodology|experimental (?:design|procedures)|(?:online|star) methods",
    "discussion": r"discussion|conclusions?(?: and relevance)?|interpretation|limitations|comment",
    "references": r"references|bibliography|literature cited",
    "declarations": r"acknowledge?ments?|funding|declarations?|(?:competing|conflicts? of) interests?|notes"
    r"|data (?:availability|sharing)(?: statement)?|author contributions|(?:trial |study )?registration",
}
_ABSTRACT_TITLES = "abstract|summary"
_ANY_TITLE = "|".join([*_TITLE_PATTERNS.values(), _ABSTRACT_TITLES])
_NUMBERING_PATTERN = re.compile(r"^[#\s]*(?:(?:\d+|[IVX]+)[.)]?\s+)?")
_RUN_IN_PATTERN = re.compile(rf"(?=[A-Z])(?P<title>(?i:{_ANY_TITLE}))(?:\s*[:.—–]\s*|\s+(?=[A-Z]|\d))")


def classify_heading(text: str) -> SectionKind | None:
    """Return the kind of section that the heading `text` starts, or None if it is not a standard title."""
    title = _normalize_title(text)
    if re.fullmatch(_ABSTRACT_TITLES, title):
        return "results"
    return next((kind for kind, pattern in _TITLE_PATTERNS.items() if re.fullmatch(pattern, title)), None)


def _normalize_title(text: str) -> str:
    return _NUMBERING_PATTERN.sub("", text[:100]).strip(" :.").lower()


@dataclass
class SectionTracker:
    """The position of the current paragraph. Text before any standard title is treated as results."""

    kind: SectionKind = "results"
    title: str = "Text"
    subheading: str = ""
    paragraph_count: int = 0
    abstract_kinds: set[SectionKind] | None = None
    """The parts of a structured abstract that have been seen, or None outside the abstract."""

    def enter_heading(self, heading: Heading, is_run_in: bool = False) -> None:
        """Move to the section that `heading` starts. With `is_run_in`, it is the first words of a sentence."""
        kind, title = classify_heading(heading.text), _normalize_title(heading.text)
        self.subheading = "" if kind else heading.text
        if re.fullmatch(_ABSTRACT_TITLES, title):
            self.kind, self.title, self.paragraph_count, self.abstract_kinds = "results", "Abstract", 0, set()
        elif kind and self.abstract_kinds is not None and (is_run_in or self._is_abstract_part(heading, kind)):
            self.kind = kind
            self.abstract_kinds.add(kind)
        elif kind or heading.is_top_level:
            self.kind, self.title = kind or "results", title.capitalize()[:60] or "Text"
            self.paragraph_count, self.abstract_kinds = 0, None

    def _is_abstract_part(self, heading: Heading, kind: SectionKind) -> bool:
        """Return whether `heading`, which starts a section of `kind`, continues a structured abstract."""
        seen_kinds, title = self.abstract_kinds or set(), _normalize_title(heading.text)
        if heading.is_top_level or title in ("discussion", "references") or (self.paragraph_count and not seen_kinds):
            return False
        return kind in ("discussion", "declarations") or not seen_kinds & {"results", "discussion"}

    def enter_sentence(self, sentence: str) -> None:
        """Change section if `sentence` starts with a run-in heading, as in `Results: The AUC was 0.8.`."""
        if (match := _RUN_IN_PATTERN.match(sentence)) and not CAPTION_PATTERN.match(sentence):
            self.enter_heading(Heading(match["title"]), is_run_in=True)

    def format_location(self) -> str:
        is_abstract = self.abstract_kinds is not None
        return self.title if is_abstract else f"{self.title}, paragraph {max(self.paragraph_count, 1)}"
