"""What the words around a statement say about its patients, model, endpoint and horizon."""

import re
from dataclasses import dataclass, field
from typing import Any

from audits.core.manuscripts.matching.vocabulary import Mention, Strength, Vocabulary
from audits.core.manuscripts.statements import Statement

OUTCOME_FIELDS = ("endpoint", "horizon")

_GENERIC_MODIFIERS = (
    r"(?:the|this|that|these|our|an?|all|its|their|whole|entire|full|present|current|same|external|independent"
    r"|validation"
    r"|study|analy[sz]ed|included|eligible|evaluable|registered|pre-?specified|primary|locked|prognostic|risk"
    r"|prediction"
    r"|cox|logistic|regression|brier|of|and|in|for|was|at|[\d,]+)"
)
_UNKNOWN_WORD = rf"(?!{_GENERIC_MODIFIERS}\b)[^\W_][\w+'-]*"
_QUALIFIER_PATTERN = re.compile(
    rf"\b(?:in|among|for|within|at|of) (?:{_GENERIC_MODIFIERS} )*(?:{_UNKNOWN_WORD} ){{1,3}}"
    r"(?:patients|women|men|participants|(?:sub)?groups?|arms?|tumou?rs|disease|cent(?:re|er)s?|sites?|hospitals?"
    r"|cohorts?|subset)\b"
    r"|\b(?:patients|women|men|participants|those|tumou?rs)(?: with| without| who| whose| aged| receiving"
    r"| assigned| allocated"
    r"| given| treated| older| younger| under| over| from| classified| randomi[sz]ed| on)\b"
    rf"|\b{_UNKNOWN_WORD} (?:model|scale|grade|alone)\b|\bmodel (?:with|without|based|containing|that)\b"
    rf"|#[^#,;]*?\b(?:with|for|in|at|under|among|without|after|on) (?:{_GENERIC_MODIFIERS} )*{_UNKNOWN_WORD}"
    r"|\b(?:at|in|among) (?:the )?(?-i:[A-Z][a-z]{2})"
    r"|\b(?:excluding|restricted|restricting|subgroups?|subset|remainder|others|rest|ranged|ranging|across)\b",
    re.IGNORECASE,
)
_NON_QUALIFIER_PATTERN = re.compile(
    r"\((?:Table|Fig)[^()]*\)|\b(?:in|see) (?:Table|Fig)\w*|_[ -](?:year|month)s?|\bon average\b"
    r"|\bwith an? (?!(?:\w+ )?(?:model|score))"
    r"|\b(?:in|for|on) (?:the|this|our) (?:[\w-]+ ){0,3}(?:trial|study|series|data(?: ?set)?|population"
    r"|validation(?: \w+)?)\b"
    r"|\b(?:for|in) (?:the )?(?:predict|detect|discriminat|diagnos|distinguish|identif)\w+|\b(?:95% )?CI\b"
)
"""Phrases that look like qualifiers, and do not restrict an estimate."""
_COMPARISON_PATTERN = re.compile(r"[)\]]?,? (?:compared (?:with|to)|versus|vs\.?|against) ")
_TABLE_WORD_PATTERN = re.compile(
    r"estimates?|values?|results?|ci|confidence|intervals?|p|measures?|metrics?|statistics?|performance|discrimination"
    r"|calibration|classification|hypothes[ie]s|secondary|exploratory|post|hoc|h\d+|group|model|score|test|ratio|index"
    rf"|years?|months?|threshold|vs|versus|v|per|sd|rate|patients|to|outcome|endpoint|{_GENERIC_MODIFIERS}",
    re.IGNORECASE,
)


@dataclass
class Constraint:
    values: frozenset[Any]
    strength: Strength


@dataclass
class Qualifiers:
    constraints: dict[str, Constraint] = field(default_factory=dict)
    """The values that each field may have, according to the nearest words that mention it."""
    references: dict[str, set[Any]] = field(default_factory=dict)
    """The values that the estimate is compared with."""
    supported_values: dict[str, set[Any]] = field(default_factory=dict)
    """The values that nearby words make likely."""
    distant_values: dict[str, set[Any]] = field(default_factory=dict)
    """The values that the paragraph or heading mentions."""
    has_unknown_qualifier: bool = False
    """Whether the words restrict the estimate in a way that the vocabulary does not recognise."""
    is_unpaired_series: bool = False
    """Whether the statement is one of several values, and no words say which is which."""
    unknown_filters: dict[str, str] = field(default_factory=dict)
    """The keys in a table's `where` column whose values are not registered."""


def read_qualifiers(statement: Statement, vocabulary: Vocabulary) -> Qualifiers:
    context, qualifiers = statement.context, Qualifiers()
    labels = list(context.labels)
    for name, label in context.filters.items():
        mention = vocabulary.resolve_filter(name, label)
        mentions = (
            [mention] if mention else vocabulary.find_mentions(f"{label} threshold" if name == "threshold" else label)
        )
        _add_mentions(qualifiers, [mention for mention in mentions if mention.field == name], Strength.CERTAIN)
        if name not in qualifiers.constraints and context.is_fully_keyed:
            qualifiers.unknown_filters[name] = label
    for index, label in enumerate(labels):
        mentions = vocabulary.find_mentions(label)
        # A table's row label applies to every value in the row, so only its header can list one label for each.
        if context.series_length > 1 and index == int(statement.is_in_table):
            mentions = _select_series_mentions(statement, mentions, qualifiers)
        _add_mentions(qualifiers, mentions, Strength.CERTAIN)
        qualifiers.has_unknown_qualifier |= _has_unknown_words(label, vocabulary, statement.is_in_table)
    shared_mentions = vocabulary.find_mentions(context.shared)
    if context.series_length > 1 and shared_mentions and not statement.is_in_table:
        shared_mentions = _select_series_mentions(statement, shared_mentions, qualifiers)
    outcome_mentions = [mention for mention in shared_mentions if mention.field in OUTCOME_FIELDS]
    _add_mentions(qualifiers, outcome_mentions, Strength.CERTAIN if statement.is_in_table else Strength.PROBABLE)
    _add_mentions(qualifiers, shared_mentions, Strength.SUPPORTING)
    _add_mentions(qualifiers, vocabulary.find_mentions(context.preceding), Strength.SUPPORTING)
    for mention in vocabulary.find_mentions(context.distant):
        qualifiers.distant_values.setdefault(mention.field, set()).update(mention.values)
    qualifiers.has_unknown_qualifier |= any(
        _has_unknown_words(text, vocabulary, is_label=False) for text in (context.shared, context.preceding)
    )
    return qualifiers


def _select_series_mentions(statement: Statement, mentions: list[Mention], qualifiers: Qualifiers) -> list[Mention]:
    """Return those of `mentions` that apply to `statement`, which is one of several values that share them.

    If a field has one mention for each value, they are paired in order. Otherwise it is unknown which values a subset
    or model applies to, and `qualifiers` records that.
    """
    context = statement.context
    selected_mentions = []
    # In `0.68, compared with 0.65 for the comparator`, the words at the end describe only the last value.
    is_compared = (
        _COMPARISON_PATTERN.match(statement.quote, statement.span[1]) and "respectively" not in statement.quote
    )
    fields = [mention.field for mention in mentions]
    if is_compared and not statement.is_in_table and len(fields) == len(set(fields)):
        value_index = context.labels[0].find("#")
        if any(mention.start > value_index and mention.field not in OUTCOME_FIELDS for mention in mentions):
            return [mention for mention in mentions if mention.start < value_index or mention.field in OUTCOME_FIELDS]
    is_paired = False
    for name in dict.fromkeys(mention.field for mention in mentions):
        candidates = [mention for mention in mentions if mention.field == name and mention.strength]
        if len(candidates) == context.series_length and context.is_series_ordered:
            mention, is_paired = candidates[context.series_index], True
            selected_mentions.append(Mention(name, mention.values, mention.strength, mention.start, mention.end))
        elif name in OUTCOME_FIELDS:
            selected_mentions += candidates
        else:
            values = frozenset(value for mention in mentions if mention.field == name for value in mention.values)
            # With `respectively`, one mention applies to every value.
            is_common = len(candidates) == 1 and "respectively" in statement.quote
            selected_mentions += candidates if is_common else [Mention(name, values, Strength.SUPPORTING)]
    qualifiers.is_unpaired_series |= not is_paired
    return selected_mentions


def _add_mentions(qualifiers: Qualifiers, mentions: list[Mention], max_strength: Strength) -> None:
    """Add to `qualifiers` a constraint from `mentions` for each field that has none, at no more than `max_strength`."""
    constraints: dict[str, Constraint] = {}
    for mention in mentions:
        qualifiers.supported_values.setdefault(mention.field, set()).update(mention.values)
        strength = min(mention.strength, max_strength)
        if strength and mention.is_reference and mention.field not in OUTCOME_FIELDS:
            qualifiers.references.setdefault(mention.field, set()).update(mention.values)
        elif strength:
            constraint = constraints.setdefault(mention.field, Constraint(frozenset(), strength))
            constraint.values |= mention.values
            constraint.strength = max(constraint.strength, strength)
    qualifiers.constraints = constraints | qualifiers.constraints


def _has_unknown_words(text: str, vocabulary: Vocabulary, is_label: bool) -> bool:
    """Return whether `text` has a qualifier that `vocabulary` lacks. With `is_label`, any unrecognised word is one."""
    text = vocabulary.mask_known_words(text)
    if is_label:
        return not all(map(_TABLE_WORD_PATTERN.fullmatch, re.findall(r"[^\W_]{2,}", text)))
    return _QUALIFIER_PATTERN.search(_NON_QUALIFIER_PATTERN.sub("_", text)) is not None
