"""Pseudonyms such as `Site1`, and their substitution in the labels and the generated text of a study's results."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from audits.core.anonymization.detection import (
    ACCESSION_PATTERN,
    DATE_PATTERN,
    REGISTRY_REFERENCE_PATTERN,
    STATISTICAL_TERM_PATTERN,
)
from audits.core.anonymization.generic_words import is_generic
from audits.core.formatting import WITHHELD_DATE
from audits.core.results import Results
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature

Identifier = tuple[str, str | None]
"""The prefix of a pseudonym, such as `Site`, and the label that it replaces."""

_TOKEN_START_PATTERN = re.compile(r"(?<!\w)(?<!\d\.)\S")
_TOKEN_END_PATTERN = re.compile(r"(?!\w)")
_AMBIGUOUS_LABEL_PATTERN = re.compile(r".|\W*\d{0,4}(?:\.\d+)?\W*", re.ASCII)
"""One character or a small number: it identifies nobody, and in a sentence it cannot be told from a count."""


def assign_pseudonyms(identifiers: Iterable[Identifier]) -> dict[str, str]:
    """Return a pseudonym for each distinct label in `identifiers`, numbered in order within its prefix."""
    pseudonyms: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for prefix, label in identifiers:
        if label and label not in pseudonyms and not (label.isascii() and _AMBIGUOUS_LABEL_PATTERN.fullmatch(label)):
            counts[prefix] += 1
            pseudonyms[label] = f"{prefix}{counts[prefix]}"
    return pseudonyms


def get_provenance_prefix(role: str) -> str:
    """Return the pseudonym prefix for the provenance `role`: `ReagentLot` for `reagent_lot`."""
    return role.title().replace("_", "")


def iter_plan_identifiers(plan: Plan) -> Iterator[Identifier]:
    yield from (("Signature", signature) for signature in (plan.signature, plan.comparator))
    yield from (("Deposit", cohort) for cohort in plan.cohorts)
    yield from (("Site", hypothesis.where.site) for hypothesis in plan.hypotheses)
    yield from (("Cohort", hypothesis.where.cohort) for hypothesis in plan.hypotheses)


def iter_cohort_identifiers(cohort: CohortSpec) -> Iterator[Identifier]:
    yield "Cohort", cohort.name
    yield from (("Site", site) for site in cohort.sites)
    yield from _iter_sources(cohort.sources)


def iter_signature_identifiers(signature: Signature) -> Iterator[Identifier]:
    if signature.development:
        yield from (("Site", site) for site in signature.development.sites)
        yield from _iter_sources(signature.development.sources)


def iter_result_identifiers(results: Results) -> Iterator[Identifier]:
    yield from (("Site", estimate.where.site) for estimate in results.estimates)
    yield from (
        ("Site", site.label)
        for characteristic in results.characteristics
        if characteristic.kind == "site"
        for site in characteristic.values
    )
    for batches in results.probes.batches:
        for variable in batches.variables:
            yield from ((get_provenance_prefix(variable.role), level.label) for level in variable.levels)
    yield from (("Study", analysis.study) for analysis in (results.history.looks if results.history else ()))


def _iter_sources(sources: Iterable[str]) -> Iterator[Identifier]:
    """Yield each of `sources` and each accession within it, because findings quote accessions separately."""
    for source in sources:
        yield from (("Source", label) for label in (source, *ACCESSION_PATTERN.findall(source)))


class Substituter:
    """Replaces whole occurrences of each key of `replacements`, longest first, then any remaining date or id.

    It looks up substrings and builds no regular expression, because a signature can have 20,000 labels.
    """

    def __init__(self, replacements: Mapping[str, str]) -> None:
        self._replacements = replacements
        lengths: defaultdict[str, set[int]] = defaultdict(set)
        for label in replacements:
            # An operator named "other" must not replace that word in a sentence.
            if not (label.isalpha() and label.islower() and is_generic(label)):
                lengths[label[0]].add(len(label))
        self._lengths = {
            first_character: sorted(label_lengths, reverse=True) for first_character, label_lengths in lengths.items()
        }
        self._cache: dict[str, str] = {}

    def substitute_labels(self, text: str) -> str:
        if text not in self._cache:
            substituted_text = self._replacements.get(text) or self._replace_labels(text)
            self._cache[text] = DATE_PATTERN.sub(
                WITHHELD_DATE, REGISTRY_REFERENCE_PATTERN.sub("[id withheld]", substituted_text)
            )
        return self._cache[text]

    def _replace_labels(self, text: str) -> str:
        segments: list[str] = []
        position = 0
        for match in _TOKEN_START_PATTERN.finditer(text):
            start = match.start()
            if start >= position and (label := self._match_label(text, start)):
                segments += [text[position:start], self._replacements[label]]
                position = start + len(label)
        return "".join([*segments, text[position:]])

    def _match_label(self, text: str, start: int) -> str | None:
        for length in self._lengths.get(text[start], ()):
            label = text[start : start + length]
            if label in self._replacements and _TOKEN_END_PATTERN.match(text, start + len(label)):
                # "Site1 model" would reveal that the site is named Cox.
                term = STATISTICAL_TERM_PATTERN.match(text, start)
                return None if term and len(term[0]) > len(label) else label
        return None
