"""Search queries of words and quoted phrases, which match regardless of case and accents."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_TERM_PATTERN = re.compile(r'"([^"]*)"|([^\s"]+)')
_QUOTE_PATTERN = re.compile("[“”„«»]")
_DIACRITIC_PATTERN = re.compile("[\u0300-\u036f]")
_SEPARATOR_PATTERN = re.compile("[\\s_\u2010-\u2015-]+")
# Unicode defines no decomposition for these characters.
_ASCII_TRANSLATION = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th", "\u2019": "'"}
)


@dataclass(frozen=True)
class SearchQuery:
    terms: frozenset[str]
    """The normalized words and phrases."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Split `text` into words and phrases in double quotes. An unpaired quote is ignored."""
        matches = _TERM_PATTERN.findall(_QUOTE_PATTERN.sub('"', text))
        return cls(frozenset(_normalize_text(phrase or word) for phrase, word in matches) - {""})

    def matches_texts(self, texts: Iterable[str]) -> bool:
        """Return whether each term is a substring of one of `texts`. A query with no terms matches nothing."""
        # A normalized term contains no newline, so a phrase cannot span two texts.
        content = "\n".join(map(_normalize_text, texts))
        return bool(self.terms) and all(term in content for term in self.terms)


def _normalize_text(text: str) -> str:
    """Return `text` case-folded, without diacritics, and with a space for each run of spaces, dashes or underscores."""
    if not text.isascii():
        decomposed_text = unicodedata.normalize("NFKD", text).casefold()
        text = _DIACRITIC_PATTERN.sub("", decomposed_text).translate(_ASCII_TRANSLATION)
    return _SEPARATOR_PATTERN.sub(" ", text.lower()).strip()
