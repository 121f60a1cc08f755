"""Extraction of the estimates in one sentence, each with its metric and its clause."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from audits.core.manuscripts.extraction import metric_names
from audits.core.manuscripts.extraction.metric_names import (
    DIFFERENCE,
    OTHER_QUANTITY,
    OUTCOME_METRICS,
    MetricMention,
    is_plausible,
    is_test,
)
from audits.core.manuscripts.extraction.numbers import Value, find_unit, find_values
from audits.core.manuscripts.statements import Context, Statement

CRITERION_PATTERN = re.compile(
    r"(?:[<>≤≥]=?|\b(?:above|below|exceed(?:s|ed|ing)?|(?:greater|higher|more|less|lower|better) than|at least|at most"
    r"|(?:bound|boundary|target|criterion|benchmark|minimum|margin|goal|floor|bar)(?: value)?(?: of| was)?"
    r"|(?:pre-?specified|registered|predefined|required)(?: \w+){0,2}? (?:threshold|value|level|limit) of"
    r"|pre-?specified|registered|required))(?: the| an?)?[ ,(]*$",
    re.IGNORECASE,
)
"""The words before a number that is a criterion, and not a result."""

_SENTENCE_BREAK_PATTERN = re.compile(
    r"(?<!\bvs)(?<!\bal)(?<!\bFig)(?<!\be\.g)(?<!\bi\.e)(?<!\bNo)(?<!\bno)(?<!\bcf)(?<!\bv)(?<!\bref)(?<!C\.I)"
    r"[.?!][”\"]?(?:[⁰¹²³⁴-⁹,⁻]*|(?<=[a-z)]\.)\d{1,2}(?:[,–-]\d{1,2})*) (?=[A-Z(“\"]|\d+[ ,]\D)"
)
_PARAMETER_PATTERN = re.compile(
    r"\b(?:thresholds?(?: probabilit\w+)?|cut-?offs?(?: values?)?|alpha|α|level|assum\w+(?: \S+){0,4}"
    r"|anticipated(?: \S+){0,3}"
    r"|ideal(?: value)?|perfect|null(?: value)?|chance|over|under|within|up to|between|per|every|version"
    r"|from \S+ to(?= \S+ (?:for|at) ))"
    r"(?: of| was| were| is| =|:|,)? ?\(?$",
    re.IGNORECASE,
)
_NON_RESULT_SUFFIX_PATTERN = re.compile(
    r" ?(?:of\b|(?:risk |decision )?(?:threshold|cut-?off)|power|level|CI|confidence|or (?:more|less|higher|lower"
    r"|above)"
    r"|(?:[mµμnp]?g|[cmµμ]m|m[lL]|kg|fmol|U|IU)\b|/|[-–]\d|[A-Za-z]{2}(?<! ..)|-(?!fold)[a-z])"
)
_LINK_PATTERN = re.compile(
    r"(?:[=:,;(\[)\]~≈/]|\b(?:was|were|is|are|of|to|from|by|and|vs\.?|versus|v|with|at|only|reach(?:ed|ing)|about"
    r"|approximately|respectively|being|remained|against|than))\s*$"
)
_LIST_SEPARATOR_PATTERN = re.compile(r"[ ,;/]*(?:(?:and|or|vs\.?|versus|v\.?|compared (?:with|to)|(?P<to>to|[–-])) ?)?")
_CONNECTOR_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r";",
        r"\b(?:whereas|while|but|although)\b",
        r",? (?:as )?(?:compared (?:with|to)|versus|vs\.?|against|and|than|to)(?= (?:an? |only |the )?\(?$)",
        r", (?:and|(?:as )?compared (?:with|to)|versus|against)\b",
        r"\band\b",
        r",",
        r"\b(?:compared (?:with|to)|versus|vs\b\.?|than|against)",
        r"\b(?:with|to)\b",
    )
]
"""The words that separate the clauses of two values, in order of precedence."""
_UNBREAKABLE_PATTERN = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|-,? (?:and )?|(?<=\d),? and (?=\d)")
"""Parentheses, and lists such as `5- and 10-year`."""
_TEST_STATISTIC_PATTERN = re.compile(
    r"(?:χ ?[²2]?|chi-?squared?|(?<![cC][- ])statistic|X²)(?: ?\(\d+\)|[₀-₉]+)?(?: value)?[ =:,]*(?:of |was )?$"
)
_PRONOUN_PATTERN = re.compile(
    r"\b(?:[Ii]t|corresponding (?:value|figure|estimate))(?: [\w -]{0,60})? (?:was|(?:fell|rose) to) $"
)
_OUTCOME_VERB_PATTERN = re.compile(
    r"\b(?:(?P<survival>(?:were|remained) (?:still )?(?:alive|free|\w+-free)|survived)|died|relapsed|recurred"
    r"|progressed)\b"
)
_MAX_CLAUSE_LENGTH = 400
_MAX_TIGHT_DISTANCE = 110


@dataclass
class _Result:
    value: Value
    mention: MetricMention | None = None
    metric: str | None = None
    is_tentative: bool = False
    other_metrics: list[str] = field(default_factory=list)


def split_sentences(text: str) -> list[str]:
    ends = [0, *(match.end() for match in _SENTENCE_BREAK_PATTERN.finditer(text)), len(text)]
    return [text[start:end].strip() for start, end in pairwise(ends) if text[start:end].strip()]


def extract_estimates(sentence: str, previous_metric: str | None, context: Context, **fields: Any) -> list[Statement]:
    """Return the estimates and numerals in `sentence`.

    An interval with no metric in its sentence takes `previous_metric`, that of the previous sentence. `context` has
    the text around the sentence, and `fields` are the other fields of each statement.
    """
    values = find_values(sentence) if re.search(r"\d ?%|[.·]\d|follow|point|\bNS\b", sentence) else []
    if not values:
        return []
    mentions = metric_names.find_metric_mentions(sentence)
    results: list[_Result] = []
    numerals = []
    for value in values:
        value.unit = find_unit(sentence, value)
        if value.estimate is None and value.lower is None:
            _add_p_value(sentence, value, mentions, results)
        elif result := _build_result(sentence, value, mentions, results, previous_metric):
            results.append(result)
        elif re.search(r"[.·]\d|%", value.estimate or ""):
            numerals.append(
                Statement(
                    kind="numeral", estimate=value.estimate, quote=sentence, span=(value.start, value.end), **fields
                )
            )
    series = _group_series(sentence, results)
    for members in series:
        _assign_listed_metrics(sentence, members, mentions, results)
    return [*_iter_statements(sentence, series, context, fields), *numerals]


def _build_result(
    sentence: str, value: Value, mentions: list[MetricMention], results: list[_Result], previous_metric: str | None
) -> _Result | None:
    """Return `value` with its metric, or None if it is not a result. `results` are the earlier ones in `sentence`."""
    mention = _select_mention(sentence, value, mentions, results)
    metric = _resolve_metric(sentence, value, mention, mentions, previous_metric) if mention else None
    if (
        value.is_percentage
        and metric in (None, *OUTCOME_METRICS)
        and (outcome := _find_outcome(sentence, value, results))
    ):
        is_estimate = value.lower or re.search(r"\b(?:[Aa]t|[Bb]y|[Ww]ithin) \w+ (?:years?|months)", sentence)
        return _Result(value, outcome, outcome.metric) if is_estimate else None
    other_metrics = [other.metric for other in mentions if other.metric not in (metric, DIFFERENCE, OTHER_QUANTITY)]
    result = _Result(value, mention, metric, other_metrics=other_metrics)
    if mention and metric:
        result.is_tentative = not _is_tightly_linked(sentence, result, results)
    if value.lower is not None:
        if mention is None and previous_metric and is_plausible(previous_metric, value):
            result.metric, result.is_tentative = previous_metric, not _PRONOUN_PATTERN.search(sentence, 0, value.start)
        is_summary = re.search(r"\b(?:median|mean|IQR|range|aged?)\b", sentence[: value.start], re.IGNORECASE)
        return result if result.metric or value.is_interval_labelled or not is_summary else None
    return result if metric and _is_bare_result(sentence, result) else None


def _find_outcome(sentence: str, value: Value, results: list[_Result]) -> MetricMention | None:
    """Return the verb that makes `value` a risk or a survival probability, as in `94% of patients were alive`.

    It may be that of the last of `results`, as in `compared with 73% of the others`.
    """
    if not sentence.startswith(" of ", value.end):
        return None
    if match := _OUTCOME_VERB_PATTERN.search(sentence, value.end):
        return MetricMention("survival" if match["survival"] else "risk", *match.span())
    return results[-1].mention if results and results[-1].metric in OUTCOME_METRICS else None


def _select_mention(
    sentence: str, value: Value, mentions: list[MetricMention], results: list[_Result]
) -> MetricMention | None:
    """Return the one of `mentions` that names the metric of `value`: usually the nearest before it in `sentence`."""
    candidates = [mention for mention in mentions if is_plausible(mention.metric, value)]
    following = next((mention for mention in candidates if mention.start >= value.start), None)
    if following and following.metric not in (DIFFERENCE, "risk_difference"):
        gap = sentence[value.end : following.start]
        if following.metric in OUTCOME_METRICS:
            is_attached = gap == " " and value.is_percentage
        else:
            is_attached = gap in (" ", "-", " for ") or following.start < value.end
        # In `an AUC of 0.8 for sensitivity`, the value has a name already.
        if is_attached and (gap != " for " or not any(mention.end <= value.start for mention in candidates)):
            return following
    preceding = [mention for mention in candidates if mention.end <= value.start]
    has_statistic = _TEST_STATISTIC_PATTERN.search(sentence, 0, value.start)
    preceding = [mention for mention in preceding if is_test(mention.metric) == bool(has_statistic)]
    if not (value.is_percentage or 0 <= (value.magnitude or 0) <= 1):
        preceding = [mention for mention in preceding if mention.metric not in OUTCOME_METRICS]
    last_end = results[-1].value.end if results else 0
    ranked = sorted(preceding, key=lambda mention: _rank_mention(sentence, value, mention, last_end, results))
    if ranked:
        return ranked[-1]
    is_near = following and following.start - value.end < 40 and value.is_percentage and value.lower
    return following if is_near and following and following.metric in OUTCOME_METRICS else None


def _rank_mention(
    sentence: str, value: Value, mention: MetricMention, last_end: int, results: list[_Result]
) -> tuple[bool, bool, int]:
    """Return a sort key that is highest for the `mention` most likely to name the metric of `value`.

    `last_end` is the end of the last of `results`, which are the earlier ones in `sentence`.
    """
    gap = sentence[mention.end : value.start]
    is_adjacent = re.fullmatch(r"[ =:,(\[)\]]*(?:(?:of|was|were) )?", gap) is not None
    is_used = any(result.mention is mention for result in results)
    is_closed = is_used and _has_unmatched_closing_bracket(gap) and not _is_in_brackets(sentence, value.start)
    if mention.metric in OUTCOME_METRICS:
        is_specific = value.is_percentage and (is_used or mention.start >= last_end > 0)
    elif mention.metric in (DIFFERENCE, OTHER_QUANTITY, "accuracy", "interaction"):
        is_specific = is_adjacent or is_used or (mention.metric != DIFFERENCE and len(gap) < 25)
    else:
        is_specific = True
    return not is_closed, is_specific, mention.start


def _has_unmatched_closing_bracket(text: str) -> bool:
    depth = 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if depth < 0:
            return True
    return False


def _is_in_brackets(text: str, index: int) -> bool:
    return sum((character in "([") - (character in ")]") for character in text[:index]) > 0


def _resolve_metric(
    sentence: str, value: Value, mention: MetricMention, mentions: list[MetricMention], previous_metric: str | None
) -> str | None:
    """Return the metric that `mention` names for `value`. A difference takes its metric from the other `mentions`."""
    if mention.metric == OTHER_QUANTITY:
        return None
    if mention.metric == DIFFERENCE:
        earlier_metrics = [other.metric for other in reversed(mentions) if other.start < value.start]
        earlier_metrics.sort(key=lambda metric: metric in OUTCOME_METRICS)
        differences = map(metric_names.get_difference_metric, [*earlier_metrics, previous_metric or ""])
        return next(filter(None, differences), None)
    is_change = re.search(r"\bby (?:only |about )?$", sentence[: value.start]) or re.match(
        r"(?: percentage points?| points?)? (?:higher|lower|greater)\b", sentence[value.end :]
    )
    is_difference = is_change or (value.unit == "points" and mention.metric in OUTCOME_METRICS)
    return (is_difference and metric_names.get_difference_metric(mention.metric)) or mention.metric


def _is_tightly_linked(sentence: str, result: _Result, earlier_results: list[_Result]) -> bool:
    """Return whether the metric of `result` is named close to it, or to one of `earlier_results` that it continues."""
    assert result.mention
    previous_result = earlier_results[-1] if earlier_results else None
    if previous_result and previous_result.mention is result.mention:
        gap = sentence[previous_result.value.end : result.value.start]
        is_same_notation = previous_result.value.is_percentage == result.value.is_percentage
        return not previous_result.is_tentative and is_same_notation and len(gap) <= _MAX_TIGHT_DISTANCE
    gap = sentence[result.mention.end : result.value.start]
    if result.value.lower is None and result.metric in (*OUTCOME_METRICS, "accuracy", "risk_difference"):
        return (
            len(gap) < (90 if result.value.is_percentage else 60)
            and re.search(r"(?:^|\b(?:was|were|of|rates?)|[:,(]) ?$", gap) is not None
        )
    return len(gap) <= _MAX_TIGHT_DISTANCE and ";" not in gap


def _is_bare_result(sentence: str, result: _Result) -> bool:
    """Return whether `result`, which has no interval, is a result rather than a criterion, count or parameter."""
    assert result.mention
    value = result.value
    prefix = sentence[max(value.start - 70, 0) : value.start]
    if result.metric == "median_follow_up":
        return value.unit not in (None, "points") and not re.search(r"\d", sentence[result.mention.end : value.start])
    if not re.search(r"[.·]\d|%", value.estimate or "") and value.unit != "points":
        return False
    is_count_share = value.is_percentage and re.search(r"\d(?: [a-z]+){0,3} [(\[]$", prefix)
    if is_count_share and not re.search(r"\d(?:/| of )\d+ [(\[]$", prefix):
        return False
    if CRITERION_PATTERN.search(prefix) or _PARAMETER_PATTERN.search(prefix) or re.search(r"\d[-–]$", prefix):
        return False
    if result.mention.start >= value.end:
        return True
    is_adjacent = not sentence[result.mention.end : value.start].strip()
    has_link = is_adjacent or _LINK_PATTERN.search(prefix) or _TEST_STATISTIC_PATTERN.search(prefix)
    return bool(has_link) and not _NON_RESULT_SUFFIX_PATTERN.match(sentence, value.end)


def _add_p_value(sentence: str, value: Value, mentions: list[MetricMention], results: list[_Result]) -> None:
    """Add the p-value `value` to the last of `results`, or as a result of its own if it belongs to a named test."""
    if re.search(
        r"significan\w+ (?:\w+ ){0,3}(?:at|as|if|when) |\b(?:considered|deemed)\b|[*†] ?$", sentence[: value.start]
    ):
        return
    last_result = results[-1] if results else None
    start = last_result.value.end if last_result else 0
    tests = [
        mention
        for mention in mentions
        if (is_test(mention.metric) or mention.metric == "interaction")
        and (
            start <= mention.start < value.end
            or re.fullmatch(r",? (?:by |for )?(?:the )?", sentence[value.end : mention.start])
        )
    ]
    test = tests[-1] if tests else None
    is_same_metric = test is None or (last_result is not None and last_result.metric == test.metric)
    if last_result and last_result.value.p is None and is_same_metric and value.start - start < 70:
        last_result.value.p = value.p
        if value.start - start < 25:
            last_result.value.end = value.end
    else:
        results.append(_Result(value, test, test.metric if test else None))


def _group_series(sentence: str, results: list[_Result]) -> list[list[_Result]]:
    """Group the consecutive `results` that only a conjunction separates in `sentence`."""
    for earlier, later in pairwise(list(results)):
        # In `(p=0.003, HR 1.99)`, the p-value precedes its estimate.
        gap = sentence[earlier.value.end : (later.mention.start if later.mention else later.value.start)]
        if earlier.value.estimate is None and not earlier.metric and not later.value.p and gap in (", ", "; "):
            later.value.p = earlier.value.p
            results.remove(earlier)
    series: list[list[_Result]] = []
    for result in results:
        previous_value = series[-1][-1].value if series else None
        gap = sentence[previous_value.end : result.value.start].lstrip(")]") if previous_value else ""
        if previous_value and result.value.estimate and _LIST_SEPARATOR_PATTERN.fullmatch(gap):
            series[-1].append(result)
        else:
            series.append([result])
    return series


def _assign_listed_metrics(
    sentence: str, members: list[_Result], mentions: list[MetricMention], results: list[_Result]
) -> None:
    """Pair the values in `members` with a list of as many metrics, as in `PPV and NPV were 60% and 90%`."""
    start = members[0].value.start
    previous_end = max((result.value.end for result in results if result.value.end <= start), default=0)
    listed: list[MetricMention] = []
    for mention in mentions:
        if previous_end <= mention.start < start and mention.metric != DIFFERENCE:
            is_listed = listed and re.fullmatch(
                r"[ ,/)]*(?:and )?(?:the |an? )?", sentence[listed[-1].end : mention.start]
            )
            if listed and listed[-1].metric == mention.metric:
                listed[-1] = replace(listed[-1], end=mention.end)
            elif is_listed or mention.metric not in OUTCOME_METRICS:
                listed = [*listed, mention] if is_listed else [mention]
    if len(listed) < 2:
        return
    for index, member in enumerate(members):
        if len(listed) == len(members):
            metric = listed[index].metric
            member.metric = None if metric == OTHER_QUANTITY else metric
            member.other_metrics = []
        else:
            member.is_tentative = True


def _find_clause_break(gap: str) -> tuple[int, int]:
    """Return where the earlier clause ends and the later one starts in `gap`, the text between their values.

    Without a connector, as in `25% in the high group (HR 4.3)`, the words belong to both.
    """
    masked_gap = _UNBREAKABLE_PATTERN.sub(lambda match: "_" * len(match[0]), gap)
    match = next(filter(None, (pattern.search(masked_gap) for pattern in _CONNECTOR_PATTERNS)), None)
    return match.span() if match else (len(gap), 0)


def _iter_statements(
    sentence: str, series: list[list[_Result]], context: Context, fields: dict[str, Any]
) -> Iterator[Statement]:
    starts, ends = [0], []
    for earlier, later in pairwise(series):
        gap_start = earlier[-1].value.end
        break_start, break_end = _find_clause_break(sentence[gap_start : later[0].value.start])
        ends.append(gap_start + break_start)
        starts.append(gap_start + break_end)
    ends.append(len(sentence))
    for members, start, end in zip(series, starts, ends, strict=False):
        first_value, last_value = members[0].value, members[-1].value
        inner_words = " ".join(re.findall(r"(?:at|in|for) [^(]+(?=\()", sentence[first_value.start : last_value.end]))
        prefix = sentence[max(start, first_value.start - _MAX_CLAUSE_LENGTH) : first_value.start]
        clause = f"{prefix}# {inner_words}{sentence[last_value.end : end][:_MAX_CLAUSE_LENGTH]}"
        is_range = any(
            re.search(r"\bto\b|[–-]", sentence[earlier.value.end : later.value.start].replace("compared to", ""))
            for earlier, later in pairwise(members)
        )
        has_one_metric = len({member.metric for member in members}) == 1
        for index, member in enumerate(members):
            value = member.value
            series_fields = {"series_index": index, "series_length": len(members), "is_series_ordered": not is_range}
            yield Statement(
                metric=member.metric,
                **{
                    name: getattr(value, name)
                    for name in ("estimate", "lower", "upper", "p", "confidence_level", "unit")
                },
                quote=sentence,
                span=(value.start, value.end),
                is_tentative=member.is_tentative,
                other_metrics=list(dict.fromkeys(member.other_metrics)),
                context=context.model_copy(
                    update={"labels": [clause], "shared": sentence[: series[0][0].value.start] if start else ""}
                    | (series_fields if has_one_metric else {})
                ),
                **fields,
            )
