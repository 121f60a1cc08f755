"""The words by which a manuscript can refer to one study's groups, arms, models, endpoints and other subsets."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from audits.core.claims.registered_results import RegisteredResults
from audits.core.manuscripts.extraction.metric_names import find_metric_mentions
from registry.core.specs.duration import UNITS_PER_YEAR, Duration
from registry.core.specs.estimate_key import split_subgroup

SUBSET_FIELDS = ("group", "arm", "subgroup", "site", "cohort")
UNREGISTERED = "unregistered"
"""The value of a mention that names an endpoint that the plan does not have."""


class Strength(IntEnum):
    """How far a mention can be trusted."""

    SUPPORTING = 0
    """It can confirm an estimate, and cannot contradict one."""
    PROBABLE = 1
    """An estimate that contradicts it is unresolved."""
    CERTAIN = 2
    """An estimate that contradicts it is a mismatch."""


@dataclass(frozen=True)
class Mention:
    field: str
    """A field of `EstimateFilter`, or `adjusted` or `per_sd`, which distinguish the metrics of one ratio."""
    values: frozenset[Any]
    """The values that the words can mean. None is the field's default, such as all patients or the main endpoint."""
    strength: Strength
    start: int = 0
    end: int = 0
    is_reference: bool = False
    """Whether it names what the estimate is compared with, as `low` does in `high versus low`."""


_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_TIME_NUMBER = rf"(?:\d+(?:\.\d+)?|{'|'.join(_NUMBER_WORDS)})"
_HORIZON_PATTERN = re.compile(
    rf"(?<![\w.·<>≤≥])(?P<numbers>{_TIME_NUMBER}(?:-?,? (?:and |or )?{_TIME_NUMBER})*)[ -]?"
    r"(?P<unit>years?|yrs?|y|months?|mo|weeks?|days?)\b(?! old| of age| or (?:older|younger))",
    re.IGNORECASE,
)
_NOT_HORIZON_PATTERN = re.compile(
    r"(?i)\b(?:age[ds]?|older|younger|median|per|under|over|than|[<>≤≥])\b[^,;#]{0,25}$|[<>≤≥] ?$"
)
_THRESHOLD_PATTERN = re.compile(
    r"(?:thresholds?|cut-?offs?)(?: probabilit\w+)?(?: of|:| =)? \(?(?P<after>[\d.·]*\d ?%?(?:(?:,| and"
    r"|, and) [\d.·]*\d ?%?)*)"
    r"|(?P<before>[\d.·]*\d ?%?) (?:\w+ )?(?:threshold|cut-?off)",
    re.IGNORECASE,
)
_REFERENCE_PATTERN = re.compile(
    r"(?:\b(?:versus|vs?\.?|than|compared (?:with|to)|relative to|against|over|outperform\w+"
    r"|reference(?: group)?(?: was|:)?)"
    r"(?: (?:in|for|with|among|that of|those|the|a|patients|women|men))*) $",
    re.IGNORECASE,
)
_GROUP_SYNONYMS = (
    ("low", "lower", "lowest", "good", "favourable", "favorable"),
    ("high", "higher", "highest", "poor", "unfavourable", "unfavorable"),
    ("intermediate", "medium", "moderate", "middle"),
)
_GROUP_NOUN = (
    r"['\"”]?[- ](?:risk\b(?! of)|(?:sub)?groups?|prognos\w+|scores?|signature|profile|patients|women|men"
    r"|categor\w+|class"
    r"|tertile|strat\w+|call|result)"
)
_ENDPOINT_CONCEPTS = (
    (r"metasta\w*|distant|DMFS|DRFS|TDM", r"(?:distant[- ])?metastasis[- ]free survival"),
    (r"progress\w*|PFS", r"progression[- ]free survival"),
    (
        r"recurr\w*|relaps\w*|RFS|DFS|EFS|disease[- ]free|event[- ]free",
        r"(?:recurrence|relapse|disease)[- ]free survival",
    ),
    (r"deaths?|died|dying|mortality|overall survival|OS", r"overall survival|all-cause mortality"),
)
"""For each kind of endpoint, the words that suggest it, and the phrases that can mean nothing else."""
_GENERIC_WORDS = frozenset(
    """a an and as at based by called classifier cohort data for from gene genes in index model of on risk score set
    signature study test the to trial validation with without""".split()  # noqa: SIM905
)
_ALL_PATIENTS = (
    r"overall(?![- ](?:survival|mortality|accuracy|performance))|all (?:[\d,]+ )?(?:patients|women|men"
    r"|participants)(?! (?:with|who|in)\b)"
    r"|(?:whole|entire|full|total) (?:\w+ )?(?:cohort|population|sample|trial|series)|^all$|^total$"
)
_FIXED_TERMS: tuple[tuple[str, tuple[Any, ...], Strength, str], ...] = (
    (
        "arm",
        ("control",),
        Strength.CERTAIN,
        r"placebo|control(?: arm| group|s\b|$|(?=,))|untreated|observation(?: arm| group| alone)",
    ),
    (
        "arm",
        ("treated",),
        Strength.CERTAIN,
        r"(?<!placebo-)treated(?! with placebo)|(?:treatment|intervention|experimental|active) (?:arm|group)\b",
    ),
    ("model", ("comparator",), Strength.CERTAIN, r"comparator"),
    (
        "model",
        ("comparator", "established"),
        Strength.PROBABLE,
        r"(?:reference|baseline|base|existing|simpler) (?:model|score)",
    ),
    (
        "model",
        ("established", "comparator"),
        Strength.CERTAIN,
        r"(?:established|clinical|clinico-?patholog\w+|conventional|standard)(?: prognostic| clinical| risk)?"
        r"(?: factors| model| variables| covariates| predictors)|covariates alone",
    ),
    ("model", ("extended", None), Strength.CERTAIN, r"(?:extended|combined) model|^extended$"),
    ("model", ("extended", None), Strength.PROBABLE, r"(?:full|updated) model"),
    ("model", (None,), Strength.CERTAIN, r"^signature(?=$| \(|,)"),
    ("model", ("established", "extended"), Strength.SUPPORTING, r"optimism|refitted|add(?:ed|ing)"),
    ("model", ("recalibrated",), Strength.CERTAIN, r"recalibrat\w+"),
    ("model", (None,), Strength.PROBABLE, r"signature|(?:our|new|locked|validated) (?:model|score|classifier)"),
    ("pooled", ("site", "cohort"), Strength.PROBABLE, r"pool\w+|random[- ]effects?|meta-analy\w+|summary estimate"),
    ("mix", ("target",), Strength.CERTAIN, r"standardi[sz]ed to|target (?:mix|population)|reweighted"),
    ("analysis", ("complete-case",), Strength.CERTAIN, r"complete[- ]cases?"),
    ("adjusted", (None,), Strength.CERTAIN, r"unadjusted|uni-?varia\w+|crude|(?:before|without) adjust\w+"),
    ("adjusted", (True,), Strength.CERTAIN, r"(?<!before )(?<!without )adjust\w+(?! p)|multi-?varia\w+|(?-i:a[HO]Rs?)"),
    ("adjusted", (True,), Strength.SUPPORTING, r"independent\w*|(?:accounting|allowing|controlling) for|add(?:ed|ing)"),
    ("per_sd", (True,), Strength.CERTAIN, r"(?:per|each|one|1)[- ](?:\w+[- ])?(?:SD|standard[- ]deviation)|continuous"),
)
_COMBINATION_PATTERN = re.compile(r"\+|\bplus\b|\badd(?:ed|ing|ition)\b|\bcombin\w+|\btogether\b", re.IGNORECASE)
_NEGATION = r"(?:without|no|non|not|lacking|omit\w+|free of|absence of)[- ](?:the |any )?"


def _compile_term(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", re.IGNORECASE)


def _build_label_pattern(label: str) -> str:
    """Return a pattern for `label` with any punctuation between its words, and any ending on a long last word."""
    words = [re.escape(word) for word in re.findall(r"[^\W_]+|[<>≤≥+]|-$", label)] or [re.escape(label)]
    if words[-1].isalpha() and len(words[-1]) > 5:
        words[-1] = rf"{words[-1][:-2]}\w*"
    return r"[\W_]{0,3}".join(words)


def _list_distinct_words(name: str, other_name: str) -> list[str]:
    other_words = {*re.findall(r"[^\W_]+", other_name.casefold()), *_GENERIC_WORDS}
    return [word for word in re.findall(r"[^\W_]+", name.casefold()) if word not in other_words and len(word) > 2]


class Vocabulary:
    """A finder of the mentions, in any text, of the subsets and models in `results`."""

    def __init__(self, results: RegisteredResults) -> None:
        self._results = results
        self._values: dict[str, dict[Any, None]] = {}
        for estimate in results.list_estimates():
            for field, value in estimate.where.get_set_fields().items():
                self._values.setdefault(field, {})[value] = None
        terms = [
            *_FIXED_TERMS,
            *((field, (None,), Strength.CERTAIN, _ALL_PATIENTS) for field in SUBSET_FIELDS),
            *self._iter_group_terms(),
            *self._iter_model_terms(),
            *self._iter_endpoint_terms(),
            *self._iter_subgroup_terms(),
            *self._iter_label_terms(),
        ]
        self._terms = [
            (Mention(field, frozenset(values), strength), _compile_term(pattern))
            for field, values, strength, pattern in terms
            if field in self._values or field in ("adjusted", "per_sd", "endpoint")
        ]
        self._cache: dict[str, list[Mention]] = {}
        self._masked_texts: dict[str, str] = {}

    def find_mentions(self, text: str) -> list[Mention]:
        """Return the mentions in `text`, in order. Of overlapping mentions of one field, the longest is returned."""
        if text not in self._cache:
            matches = [
                replace(mention, start=match.start(), end=match.end())
                for mention, pattern in self._terms
                for match in pattern.finditer(text)
            ]
            matches += [*self._iter_horizon_mentions(text), *self._iter_threshold_mentions(text)]
            self._cache[text] = list(_resolve_overlaps(text, matches))
        return self._cache[text]

    def mask_known_words(self, text: str) -> str:
        """Return `text` with underscores in place of its mentions and its names of metrics."""
        if text not in self._masked_texts:
            characters = list(text)
            spans = [(mention.start, mention.end) for mention in self.find_mentions(text)]
            for start, end in [*spans, *((mention.start, mention.end) for mention in find_metric_mentions(text))]:
                characters[start:end] = "_" * (end - start)
            self._masked_texts[text] = "".join(characters)
        return self._masked_texts[text]

    def resolve_filter(self, field: str, label: str) -> Mention | None:
        """Return the mention that a table's column for `field` makes with `label`, if that is a registered value."""
        name = re.sub(r"\s", "", label.casefold())
        values = [value for value in self._values.get(field, ()) if re.sub(r"\s", "", str(value).casefold()) == name]
        if field == "endpoint" and label.casefold() == self._results.plan.endpoints[0].casefold():
            values = [None]
        exact_values = [value for value in values if str(value) == label] or values
        return Mention(field, frozenset(exact_values), Strength.CERTAIN) if values else None

    def _iter_group_terms(self) -> Iterator[tuple[str, tuple[Any, ...], Strength, str]]:
        labels = list(self._values.get("group", ()))
        patterns = {}
        for label in labels:
            word = re.sub(r"[- _]?(?:risk|group|prognosis)$", "", label.casefold()) or label
            synonyms = next((words for words in _GROUP_SYNONYMS if word in words), ())
            has_distinct_synonyms = sum(other.casefold().startswith(synonyms) for other in labels) == 1
            patterns[label] = "|".join([_build_label_pattern(word), *(synonyms if has_distinct_synonyms else ())])
        any_label = "|".join(patterns.values())
        for label, pattern in patterns.items():
            yield "group", (label,), Strength.CERTAIN, rf"(?:group|class|category)[ :=]+(?:{pattern})|^(?:{pattern})$"
            if len(label) > 1 and not label[0].isdigit():
                list_tail = rf"(?=-?,? (?:and |or |versus |vs?\.? |than )?(?:the )?(?:{any_label})\b)"
                prefix = r"(?:(?<=, )|(?<=\()|(?<=as )|(?<=vs )|(?<=vs\. )|(?<=versus )|^)"
                yield "group", (label,), Strength.CERTAIN, rf"(?:{pattern})(?:{_GROUP_NOUN}|{list_tail})"
                yield "group", (label,), Strength.CERTAIN, rf"{prefix}(?:{pattern})(?= ?(?:$|[,():#]|vs|versus))"
                yield "group", (label,), Strength.SUPPORTING, _build_label_pattern(label)
        if {label.casefold() for label in labels} in (
            {"0", "1"},
            {"no", "yes"},
            {"negative", "positive"},
            {"false", "true"},
        ):
            absent_label, present_label = sorted(labels, key=str.casefold)
            words = _list_distinct_words(self._results.signature_name, "") or ["marker"]
            marker = rf"(?:(?:{'|'.join(map(_build_label_pattern, words))})[- ]?)+"
            absence = (
                rf"{_NEGATION}{marker}|{marker}[:,]? ?(?:absent|negative|no)|(?:those|patients|men|women) without"
                r"|^(?:absent|no|negative)$"
            )
            presence = (
                rf"(?:with|had|having) {marker}|{marker}[:,]? ?(?:present|positive|yes)|^(?:present|yes|positive"
                rf"|{marker})$"
            )
            yield "group", (absent_label,), Strength.CERTAIN, absence
            yield "group", (present_label,), Strength.CERTAIN, presence
            yield "group", (present_label,), Strength.SUPPORTING, marker

    def _iter_model_terms(self) -> Iterator[tuple[str, tuple[Any, ...], Strength, str]]:
        signature_name, comparator_name = self._results.signature_name, self._results.comparator_name
        if signature_words := _list_distinct_words(signature_name, comparator_name):
            pattern = rf"(?:(?:{'|'.join(map(re.escape, signature_words))})[- ]?)+"
            yield "model", (None,), Strength.CERTAIN if comparator_name else Strength.PROBABLE, pattern
            yield "model", ("comparator", "established"), Strength.CERTAIN, _NEGATION + pattern
        if comparator_words := _list_distinct_words(comparator_name, signature_name):
            pattern = rf"(?:(?:{'|'.join(map(re.escape, comparator_words))})[- ]?)+"
            yield "model", ("comparator",), Strength.CERTAIN, pattern

    def _iter_endpoint_terms(self) -> Iterator[tuple[str, tuple[Any, ...], Strength, str]]:
        names = self._results.plan.endpoints
        values = {name: name if index else None for index, name in enumerate(names)}
        concept_indices = {
            name: next(
                (index for index, (words, _) in enumerate(_ENDPOINT_CONCEPTS) if _compile_term(words).search(name)),
                None,
            )
            for name in names
        }
        for name in names:
            yield "endpoint", (values[name],), Strength.CERTAIN, _build_label_pattern(name)
        for index, (words, phrases) in enumerate(_ENDPOINT_CONCEPTS):
            if concept_values := tuple(values[name] for name in names if concept_indices[name] == index):
                yield "endpoint", concept_values, Strength.CERTAIN, words
            elif None not in concept_indices.values():
                # Authors use the names of recurrence endpoints loosely, so only death is certain to be distinct.
                death_index = len(_ENDPOINT_CONCEPTS) - 1
                if death_index == index or set(concept_indices.values()) == {death_index}:
                    yield "endpoint", (UNREGISTERED,), Strength.CERTAIN, phrases

    def _iter_subgroup_terms(self) -> Iterator[tuple[str, tuple[Any, ...], Strength, str]]:
        plan = self._results.plan
        subgroups_by_name: dict[str, list[str]] = {}
        for subgroup in self._values.get("subgroup", ()):
            name, level = split_subgroup(subgroup, [*plan.subgroups, *plan.target_mix, *plan.covariates])
            subgroups_by_name.setdefault(name, []).append(subgroup)
            if level is None:
                continue
            name_pattern, level_pattern = _build_label_pattern(name), _build_label_pattern(level)
            pattern = rf"{name_pattern}[ :=,]*{level_pattern}"
            if level.isalpha() and len(level) > 2 and level.casefold() not in ("yes", "low", "high", "none"):
                pattern += rf"|{level_pattern}(?:-?{name[:4]}\w*)?"
            yield "subgroup", (subgroup, name), Strength.CERTAIN, pattern
            if prefixes := {"0": rf"pre-?|{_NEGATION}", "1": "post-?"}.get(level):
                yield "subgroup", (subgroup, name), Strength.PROBABLE, rf"(?:{prefixes}){re.escape(name[:4])}\w*"
        for name, subgroups in subgroups_by_name.items():
            yield "subgroup", tuple(subgroups), Strength.SUPPORTING, rf"(?:pre|post|non)?-?{re.escape(name[:4])}\w*"

    def _iter_label_terms(self) -> Iterator[tuple[str, tuple[Any, ...], Strength, str]]:
        for field in ("site", "cohort", "class"):
            for label in self._values.get(field, ()):
                pattern = _build_label_pattern(label)
                is_distinctive = len(label) > 2 and not label.isdecimal()
                prefix = rf"(?:(?:{field}|centre|center|hospital)[ :]+){'?' * is_distinctive}"
                yield field, (label,), Strength.CERTAIN, f"{prefix}{pattern}|^{pattern}$"
                if is_distinctive and label.isalpha():
                    yield field, (label,), Strength.SUPPORTING, rf"{re.escape(label[:4])}\w+"
        for arm, labels in self._results.arm_labels.items():
            if words := [_build_label_pattern(label) for label in labels if len(label) > 2 and label[0].isalpha()]:
                yield "arm", (arm,), Strength.CERTAIN, "|".join(words)

    def _iter_horizon_mentions(self, text: str) -> Iterator[Mention]:
        horizons = self._results.plan.horizons
        for match in _HORIZON_PATTERN.finditer(text) if horizons else ():
            if _NOT_HORIZON_PATTERN.search(text[: match.start()]):
                continue
            unit = next(unit for unit in UNITS_PER_YEAR if unit[0] == match["unit"][0].lower())
            for number in re.finditer(_TIME_NUMBER, match["numbers"].lower()):
                count = _NUMBER_WORDS.index(number[0]) + 1 if number[0] in _NUMBER_WORDS else float(number[0])
                years = count / UNITS_PER_YEAR[unit]
                values = [
                    horizon if index else None
                    for index, horizon in enumerate(horizons)
                    if abs(horizon.years - years) <= 0.02 * years
                ]
                if 0 < count < 1e5:
                    start, end = match.start() + number.start(), match.start() + number.end()
                    yield Mention(
                        "horizon", frozenset(values or [Duration(f"{count:g} {unit}")]), Strength.CERTAIN, start, end
                    )

    def _iter_threshold_mentions(self, text: str) -> Iterator[Mention]:
        for match in _THRESHOLD_PATTERN.finditer(text) if "threshold" in self._values else ():
            group = "after" if match["after"] else "before"
            for number in re.finditer(r"(\d*[.·]?\d+) ?(%?)", match[group]):
                threshold = round(float(number[1].replace("·", ".")) / (100 if number[2] else 1), 10)
                if 0 < threshold < 1:
                    start = match.start(group) + number.start()
                    yield Mention("threshold", frozenset([threshold]), Strength.CERTAIN, start, start + len(number[0]))


def _resolve_overlaps(text: str, matches: Iterable[Mention]) -> Iterator[Mention]:
    ends: dict[str, int] = {}
    for mention in sorted(matches, key=lambda mention: (mention.start, -mention.end, -mention.strength)):
        if mention.start < ends.get(mention.field, 0):
            continue
        ends[mention.field] = mention.end
        values = mention.values
        if mention.field == "model" and _COMBINATION_PATTERN.search(text):
            # The report's label for the extended model is `Established factors + signature`.
            values = frozenset(["extended"]) if re.search(r"factors \+", text) else values | {"extended", None}
        is_reference = _REFERENCE_PATTERN.search(text, max(mention.start - 50, 0), mention.start) is not None
        yield replace(mention, values=values, is_reference=is_reference)
