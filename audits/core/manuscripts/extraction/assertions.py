"""Extraction of what a sentence asserts besides estimates: patient and event counts, roles, criteria and verdicts."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from audits.core.manuscripts.extraction.metric_names import (
    DIFFERENCE,
    OTHER_QUANTITY,
    OUTCOME_METRICS,
    MetricMention,
    find_metric_mentions,
)
from audits.core.manuscripts.extraction.numbers import find_values
from audits.core.manuscripts.extraction.prose import CRITERION_PATTERN
from audits.core.manuscripts.statements import Context, Role, Statement, VerdictName

INTEGER = r"(?:\d{1,3}(?:[, ]\d{3})+(?!\d)|\d{1,9})"

_PATIENT_NOUNS = r"patients|women|men|participants|subjects|individuals|people|children|adults"
_EVENT_NOUNS = r"events|deaths|recurrences|relapses|metastases|malignancies|died|relapsed|recurred"
_COUNT_PATTERN = re.compile(
    rf"(?<![\w.·,/–-])(?:[nN] ?= ?(?P<size>{INTEGER})(?![.·]\d|\d)"
    rf"|(?P<count>{INTEGER})(?: [(\[][\d.·]+ ?%[)\]])? (?:(?!of |in |and |to |years? |months? |per )[a-z-]+ ){{0,2}}?"
    rf"(?:(?P<events>{_EVENT_NOUNS}|(?:had|experienced) an? (?:event|recurrence|relapse))"
    rf"|(?P<patients>{_PATIENT_NOUNS})"
    rf"|(?P<analysed>(?:were|could be) (?:analy[sz]ed|included|evaluable)|for (?:the )?analysis))\b)"
)
_EVENT_VERB_PATTERN = re.compile(
    r"(?: [(\[][^)\]]*[)\]])? (?:had )?(?:died|relapsed|recurred|developed|experienced|had an? (?:event"
    r"|recurrence|relapse))"
)
_ROLE_PATTERN = re.compile(
    r"\b(?P<role>primary|secondary|(?:main|principal)(?= (?:outcome measure|hypothes"
    r"|performance measure)))(?: (?:pre-?specified|registered|performance|study|efficacy))? "
    r"(?:(?P<measure>hypothes[ie]s|(?:outcome )?measures?|metrics?|criteri\w+|objectives?|aims?|estimand|test)"
    r"|outcomes?|end[ -]?points?|analys[ie]s|results?|findings?)\b",
    re.IGNORECASE,
)
_APPOSITION_PATTERN = re.compile(r"[ ,:(]*(?:(?:was|were|is|of) )?(?:(?:the|an?) )?(?:[\w'-]+ ){0,2}")
_REGISTRATION_PATTERN = re.compile(
    r"hypothes[ie]s|pre-?(?:specified|defined|registered|set|stated)|registered|\bH\d\b|a priori|in advance|success"
    r"|\b(?:primary|secondary) (?:\w+ )?(?:criteri|objective|aim|end[ -]?point|outcome|target)|(?:the|our|this"
    r"|its) (?:\w+ )?(?:criterion|target)",
    re.IGNORECASE,
)
_NEGATION = r"(?:not|never|n't|fail(?:ed|s|ing)? to|neither|nor|without|cannot)(?: \w+){0,3}? "
_SUCCESS_VERBS = (
    r"(?:met|meets?|meeting|satisf\w+|fulfil\w*|confirm(?:ed|s|ing)?|supported|upheld|(?<=was )(?:achieved"
    r"|reached)|(?<=not )(?:achieved?|reach(?:ed)?))\b"
)
_CROSSING_VERBS = (
    r"(?:exceed(?:s|ed|ing)?|clear(?:s|ed|ing)?|surpass\w*|(?:(?<=was )|(?<=were )|(?<=lay )|(?<=not )|(?<=ly )"
    r"|(?<=well ))above)\b"
)
_FAILURE_PATTERN = re.compile(
    r"\b(?:unmet|missed|missing (?:the|its|our)|f[ae]ll(?:s|ing)? short|(?:was|were) rejected|failed(?! to))\b"
)
_CONDITIONAL_PATTERN = re.compile(
    r"\b(?:if|whether|would|when|unless|had to|was to|were to|must|should|requir\w+|defined as|point estimate"
    r"|null hypothesis|not all|(?:one|two|three|four|\d) of (?:the|our)"
    r"|inclusion|eligibility|hypothes\w+ (?:\(\w+\) )?(?:was|were|is) that|hypothesi[sz]ed)\b",
    re.IGNORECASE,
)
_CLAUSE_BREAK_PATTERN = re.compile(
    r";|\b(?:but|whereas|while|although|though)\b|,? and (?=(?:the |our |both |two )?(?:secondary|H\d))"
)


def parse_integer(text: str) -> int:
    return int(re.sub(r"\D", "", text))


def extract_counts(sentence: str, **fields: Any) -> Iterator[Statement]:
    """Yield each number of patients or events in `sentence`. `fields` are the other fields of each statement."""
    matches = list(_COUNT_PATTERN.finditer(sentence))
    for index, match in enumerate(matches):
        count = parse_integer(match["size"] or match["count"])
        is_events = match["events"] or _EVENT_VERB_PATTERN.match(sentence, match.end())
        start = matches[index - 1].end() if index else 0
        end = matches[index + 1].start() if index + 1 < len(matches) else len(sentence)
        prefix = re.split(r"[;,]| and ", sentence[start : match.start()])[-1]
        suffix = "" if match["size"] else re.split(r"[;,:]| and | of whom ", sentence[match.end() : end])[0]
        yield Statement(
            kind="count",
            n=None if is_events else count,
            events=count if is_events else None,
            quote=sentence,
            span=match.span(),
            context=Context(
                labels=[
                    f"{prefix}#{match[0].lstrip('0123456789, ') if match['count'] else ''}{suffix}".replace("#", "# ")
                ],
                shared=sentence[: match.start()],
            ),
            **fields,
        )


def extract_hypothesis_statements(sentence: str, previous_sentence: str, **fields: Any) -> Iterator[Statement]:
    """Yield each clause of `sentence` that gives a hypothesis's role, criterion or verdict.

    `fields` are the other fields of each statement.
    """
    if not (_REGISTRATION_PATTERN.search(sentence) or _ROLE_PATTERN.search(sentence)):
        return
    masked_sentence = re.sub(r"\([^()]*\)", lambda match: "_" * len(match[0]), sentence)
    breaks = [0, *(match.end() for match in _CLAUSE_BREAK_PATTERN.finditer(masked_sentence)), len(sentence)]
    has_verdicts = fields["section"] in ("results", "discussion") and _REGISTRATION_PATTERN.search(sentence)
    has_success_verb = re.search(rf"\b{_SUCCESS_VERBS}", sentence) or _FAILURE_PATTERN.search(sentence)
    for start, end in pairwise(breaks):
        clause = sentence[start:end]
        mentions = [
            mention for mention in find_metric_mentions(clause) if mention.metric not in (DIFFERENCE, OTHER_QUANTITY)
        ]
        role, role_mention = _find_role(clause, mentions)
        verdict = (
            _find_verdict(clause, _SUCCESS_VERBS if has_success_verb else _CROSSING_VERBS) if has_verdicts else None
        )
        bounds = [
            value.estimate
            for value in find_values(clause)
            if value.estimate and not value.lower and re.search(r"[.·%]", value.estimate)
            if CRITERION_PATTERN.search(clause[: value.start])
        ]
        if role or verdict or bounds:
            yield Statement(
                kind="hypothesis",
                metric=role_mention and role_mention.metric,
                other_metrics=[mention.metric for mention in mentions],
                role=role,
                verdict=verdict,
                bounds=bounds,
                is_tentative=not has_success_verb,
                quote=sentence,
                span=(start, end),
                context=Context(labels=[clause], preceding=previous_sentence),
                **fields,
            )


def _find_role(clause: str, mentions: list[MetricMention]) -> tuple[Role | None, MetricMention | None]:
    """Return the role that `clause` names, and the one of `mentions` to which it gives that role, if any.

    A primary endpoint is usually an event rather than a metric, so it applies only to a metric in apposition.
    """
    matches = list(_ROLE_PATTERN.finditer(clause))
    if len({match["role"].lower() for match in matches}) != 1:
        return None, None
    match = matches[0]
    role: Role = "secondary" if match["role"].lower() == "secondary" else "primary"
    candidates = [mention for mention in mentions if match["measure"] or mention.metric not in OUTCOME_METRICS]
    for mention in sorted(candidates, key=lambda mention: mention.metric in OUTCOME_METRICS):
        if mention.start >= match.end():
            gap = clause[match.end() : mention.start]
            is_qualifier = re.search(r"\b(?:for|in|on) (?:the|our) $", clause[: match.start()], re.IGNORECASE)
            is_apposed = bool(_APPOSITION_PATTERN.fullmatch(gap)) and not is_qualifier
        else:
            gap = clause[mention.end : match.start()]
            is_apposed = bool(
                re.fullmatch(r"(?:,| \(| was| is) ?(?:the|our|an?)? ?(?:pre-?specified |registered )?", gap)
            )
        if is_apposed or (match["measure"] and len(gap) < 120):
            return role, mention
    return role, None


def _find_verdict(clause: str, verbs: str) -> VerdictName | None:
    if _CONDITIONAL_PATTERN.search(clause):
        return None
    if re.search(rf"{_NEGATION}{verbs}|\b(?:[Nn]either|[Nn]one of)\b.*\b{verbs}", clause) or _FAILURE_PATTERN.search(
        clause
    ):
        return "not-met"
    return "met" if re.search(rf"\b{verbs}", clause) else None
