"""Detection of text that may identify a study or its authors. Its results are suggestions, which the authors review."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from audits.core.anonymization.generic_words import is_generic

REGISTRY_REFERENCE_PATTERN = re.compile(
    r"\b(?:PS|CO|SG|TM)(?:[-‐‑‒–—−][0-9A-Z]{5}){2}\b|\b[0-9a-f]{64}\b", re.IGNORECASE
)
"""A registry id or a SHA-256 digest. Either is a search key in the public registry, so neither can be approved."""
ACCESSION_PATTERN = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:GSE|GSM|GDS|[SED]R[APRSX]|PRJ[A-Z]{2}|EGA[SD]|PXD|MTBLS|SAM[NED]A?|phs|syn|NCT|ISRCTN|ACTRN"
    r"|DRKS|UMIN|ChiCTR|NTR)[ -]?\d{3,}(?:\.v\d+\.p\d+)?|E-[A-Z]{4}-\d+|\d{4}-\d{6}-\d{2}(?:-\d{2})?)",
    re.IGNORECASE,
)
DATE_PATTERN = re.compile(r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d| UTC)?)?")
STATISTICAL_TERM_PATTERN = re.compile(
    r"(?:Kaplan\W{1,3}Meier|Fine\W{1,3}(?:and )?Gray|Aalen\W{1,3}Johansen|Nelson\W{1,3}Aalen|Mann\W{1,3}Whitney"
    r"|Benjamini\W{1,3}Hochberg|Hosmer\W{1,3}Lemeshow|Mantel\W{1,3}(?:Cox|Haenszel)|Clopper\W{1,3}Pearson"
    r"|(?:Bayes|Bonferroni|Breslow|Brier|Cohen|Cox|DeLong|Efron|Firth|Fisher|Gleason|Gray|Greenwood|Harrell|Holm"
    r"|Kendall|Pearson|Poisson|Rand|Schoenfeld|Spearman|Student|Uno|Wald|Weibull|Welch|Wilcoxon|Wilson|Youden)"
    r"(?:['’]s)?[\s_-]+(?:regressions?|models?|modell?ing|proportional|PH|analys[ie]s|fits?|tests?|exact|t|C|kappa|tau"
    r"|rho|concordance|correlations?|corrections?|index|intervals?|methods?|rank|residuals?|scores?|hazards?))\b",
    re.IGNORECASE,
)

_ADDRESS_SUFFIX_PATTERN = r"[^\s<>\"]*[^\s<>\".,;:!?)\]'’]"
_PATTERNS_BY_DESCRIPTION = {
    "a registry id or digest": REGISTRY_REFERENCE_PATTERN,
    "an email address": re.compile(rf"(?<![\w.+-])[\w.+-]+@[\w-]+\.{_ADDRESS_SUFFIX_PATTERN}"),
    "a web or repository address": re.compile(
        rf"\b(?:[a-z]{{2,8}}://|www\.){_ADDRESS_SUFFIX_PATTERN}"
        rf"|(?<![\w.-])(?:[a-z0-9-]+\.)+(?:[a-z]{{2,}}/{_ADDRESS_SUFFIX_PATTERN}|(?:com|org|net|edu|gov|io|(?:ac|co)\.\w\w)\b)"
        r"|\b(?:github|gitlab|bitbucket|codeberg|hugging ?face)\b[\s:(]+(?:\w+ ){0,2}[\w.-]+/[\w./-]*\w"
        r"|(?<!\w)@\w[\w-]+",
        re.IGNORECASE,
    ),
    "a DOI": re.compile(rf"(?:\bdoi:?\s*)?\b10\.\d{{4,9}}/{_ADDRESS_SUFFIX_PATTERN}", re.IGNORECASE),
    "a publication id": re.compile(
        r"\b(?:PMIDs?|PubMed(?: IDs?)?)[\s:#=_-]*\d{4,9}(?:(?:\s*[,;]\s*|\s+and\s+)\d{6,9})*|\bPMC\s?\d{4,9}"
        r"|\barXiv[\s:]*\d{4}\.\d{4,5}(?:v\d+)?",
        re.IGNORECASE,
    ),
    "a citation": re.compile(
        r"\b[^\W\d_][\w'’-]+ et al\b\.?(?:,? \(\d{4}\)|,? \d{4})?"
        r"|\b(?:19|20)\d\d;\s?\d+(?:\(\d+\))?:\s?e?\d+(?:[-–]\d+)?"
    ),
    "an accession or trial id": ACCESSION_PATTERN,
    "an ORCID iD": re.compile(r"\b\d{4}-\d{4}-\d{4}-\d{3}[\dX]\b"),
    "a date": DATE_PATTERN,
    "a name": re.compile(r"\b(?:Dr|Prof|Professor)\.? [A-Z][\w'’-]+(?: [A-Z][\w'’-]+)?"),
}
_WORD_PATTERN = re.compile(r"[^\W\d_]{2,}")
_NON_IDENTIFYING_WORDS = frozenset(
    """
    biomarker biomarkers breast clinic college consortium custodian de del demo department der dr foundation general
    genomics health inc institute investigator lab laboratory ltd medical medicine national oncology prof research
    school science sciences study team trial trials unit university validation van von
    """.split()  # noqa: SIM905
)
"""Words that occur in many names of people and institutions."""
_ORDINARY_WORDS = frozenset(
    """
    best black blood bone brown case cross day early east field fine gold good gray green grey hall hand head high hill
    hope king lane large little long low major mark marks may mean means mills new north page park power price rank read
    rich rose round sharp short small south stone strong ward weeks wells west white will wise wood young
    """.split()  # noqa: SIM905
)
"""Names that are ordinary words in lower case, or before `_POPULATION_NOUN_PATTERN`."""
_POPULATION_NOUN_PATTERN = re.compile(
    r"[\s-]+(?:wom[ae]n|m[ae]n|patients?|adults?|people|children|age|onset|blood|risk)\b"
)


class Detection(NamedTuple):
    start: int
    end: int
    reason: str


class Detector:
    """Finds addresses, publication ids, accessions and known names in text.

    `names` are those of people, teams, institutions, sites and cohorts. Each is matched whole and word by word, in any
    case and with or without accents.
    """

    def __init__(self, names: Iterable[str]) -> None:
        nfc_names = {unicodedata.normalize("NFC", name.strip()) for name in names}
        words = {word for name in nfc_names for word in _WORD_PATTERN.findall(name)}
        terms = {spelling for term in nfc_names | words if _is_identifying(term) for spelling in _list_spellings(term)}
        alternatives = (r"[\s_-]*".join(map(re.escape, term.split())) for term in sorted(terms, key=len, reverse=True))
        # A capital ends a word too, as in `SmithScore` and `theSmith`.
        start = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
        self._names = re.compile(rf"{start}(?i:{'|'.join(alternatives) or '(?!)'})(?![a-z])")

    def find_identifiers(self, text: str) -> list[Detection]:
        """Return the possible identifiers in `text`, ordered by position, omitting any that is nested in another."""
        matches = [
            Detection(*match.span(), reason)
            for reason, pattern in _PATTERNS_BY_DESCRIPTION.items()
            for match in pattern.finditer(text)
        ]
        detections: list[Detection] = []
        for detection in sorted([*matches, *self._detect_names(text)], key=lambda match: (match.start, -match.end)):
            if not detections or detection.end > detections[-1].end:
                detections.append(detection)
        return detections

    def _detect_names(self, text: str) -> Iterator[Detection]:
        terms = [match.span() for match in STATISTICAL_TERM_PATTERN.finditer(text)]
        for match in self._names.finditer(text):
            in_term = any(start <= match.start() and match.end() <= end for start, end in terms)
            if not in_term and not _is_ordinary_use(match):
                yield Detection(*match.span(), "a name")


def _list_spellings(name: str) -> set[str]:
    nfd_name = unicodedata.normalize("NFD", name)
    return {name, nfd_name, re.sub("[\u0300-\u036f]", "", nfd_name)}


def _is_identifying(term: str) -> bool:
    return term.casefold() in _ORDINARY_WORDS or not (is_generic(term) or term.casefold() in _NON_IDENTIFYING_WORDS)


def _is_ordinary_use(match: re.Match[str]) -> bool:
    word = match[0]
    if word.casefold() not in _ORDINARY_WORDS:
        return word.isascii() and word.islower() and len(word) <= 2
    if "_" in match.string[max(match.start() - 1, 0) : match.end() + 1]:
        return False
    return word.islower() or bool(_POPULATION_NOUN_PATTERN.match(match.string, match.end()))
