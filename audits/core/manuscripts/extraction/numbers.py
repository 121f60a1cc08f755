"""The grammar of printed results: estimates, confidence intervals and p-values in running text or a cell."""

import re
from dataclasses import dataclass

from audits.core.manuscripts.statements import NOT_SIGNIFICANT

_UNSIGNED = r"(?:\d{1,12}(?:[.·]\d{1,17})?|[.·]\d{1,17})"
_EXPONENT = r"(?:[eE][-−–+]?\d{1,2}\b| ?[×x*] ?10\^?(?:[-−–]\d{1,3}|⁻[⁰¹²³⁴-⁹]{1,3}))"
NUMBER = rf"(?:[-−–+]|(?<![\d%] )− )?{_UNSIGNED}{_EXPONENT}?(?: ?%)?"
NUMBER_START = r"(?<![\w.·)\]%])(?<!\d,)"
_NUMBER_END = r"(?![\d]|[.·]\d)"
LIMITS = rf"(?P<lower>{NUMBER}) ?(?:to|and|[-−–~,;]) ?(?P<upper>{NUMBER}){_NUMBER_END}"
INTERVAL_NAME = r"(?:C\.?I\.?s?|CrI|(?i:confidence (?:intervals?|limits)|credible intervals?))(?![A-Za-z])"
INTERVAL_LABEL = (
    rf"(?:(?P<level>\d\d(?:\.\d+)?) ?%?[ -]?(?:[A-Za-z-]+ )??{INTERVAL_NAME}"
    rf"|(?<![A-Za-z]){INTERVAL_NAME}(?: ?95 ?%?(?![.\d]))?)"
    rf"(?:,? ?[(\[]?(?:95 ?% ?)?CIs?[)\]]?)?"
)

_LABELLED_INTERVAL_PATTERN = re.compile(
    rf"(?:{INTERVAL_LABEL}|(?<=[(\[])95 ?%(?= ?[,=:]))(?:[ :=,;(\[]|of|was|from|between|ranging){{0,6}}{LIMITS}"
)
_TRAILING_LABEL_PATTERN = re.compile(rf"(?<=[(\[]){LIMITS}[,;]? (?=\d){INTERVAL_LABEL}(?=[)\]])")
_UNLABELLED_INTERVAL_PATTERN = re.compile(
    rf"{NUMBER_START}(?P<estimate>{NUMBER})[*†‡ᵃᵇᶜ]*(?: (?:percentage )?points| years| months|-fold)?"
    rf"(?P<opening> ?[(\[] ?|[,;] ){LIMITS}(?= ?[)\];,]|\.?$|\. )"
)
_OTHER_RANGE_PATTERN = re.compile(
    r"(?:IQR|(?i:range|interquartile range|prediction interval|ranged|ranging))(?:[ :=,(\[\])]|IQR|of|from"
    rf"|was)*{LIMITS}"
    r"|(?:±|\+/-|(?<!per )(?<!1[- ])(?<!one[- ])\b(?:SD|SE|SEM|s\.e\.|s\.d\.|df|I²|I2|τ²|z|Z)(?: ?[=:,] ?"
    rf"| (?=\d))) ?{NUMBER}"
)
_P_VALUE_PATTERN = re.compile(
    r"(?<![A-Za-z])[pP](?:[- ]?(?i:values?))?(?:[ _-]?\(?(?:for )?(?:interaction|int|trend|heterogeneity|difference"
    r"|adj\w*|log-?rank)\)?)?(?: (?:was|of|is))?[ ,:]*"
    rf"(?:(?P<relation>[<>≤≥]=?|less than)|=)? ?(?P<number>(?:[01]?[.·]\d{{1,17}}|\d(?:\.\d+)?(?= ?[eE×x])"
    rf"|1\b){_EXPONENT}?|NS\b|n\.s\.)"
)
_NUMBER_PATTERN = re.compile(rf"{NUMBER_START}{NUMBER}{_NUMBER_END}")
_UNIT_PATTERN = re.compile(r"[ -]?(?:(?:percentage[ -])?(?P<points>points?|pp)|(?P<time>year|month|week|day)s?)\b")
_MAX_ESTIMATE_DISTANCE = 130
_MASK = "\0"
_NORMALIZING_TRANSLATION = str.maketrans(
    dict.fromkeys("‐‑", "-")
    | dict.fromkeys("‒—―", "–")
    | dict.fromkeys("∙⋅", "·")
    | dict.fromkeys("\xad\u200b\ufeff\0", "")
    | {
        "’": "'",
        "‘": "'",
        "∼": "~",
        "⩽": "≤",
        "⩾": "≥",
        "∆": "Δ",
        "％": "%",
        "＜": "<",
        "＝": "=",
        "（": "(",
        "）": ")",
    }
    | {"ﬁ": "fi", "ﬂ": "fl", "ﬀ": "ff", "ﬃ": "ffi", "，": ","}
)


@dataclass
class Value:
    """The numbers of one result, and their position in the text."""

    start: int
    end: int
    estimate: str | None = None
    lower: str | None = None
    upper: str | None = None
    p: str | None = None
    confidence_level: float | None = None
    is_interval_labelled: bool = False
    unit: str | None = None

    @property
    def magnitude(self) -> float | None:
        """Return the estimate as a number, without applying its percent sign."""
        return None if self.estimate is None else parse_number(self.estimate)

    @property
    def is_percentage(self) -> bool:
        return any(text and text.endswith("%") for text in (self.estimate, self.upper))


def normalize_text(text: str) -> str:
    """Return `text` with single spaces, and with one spelling of each dash, quotation mark and ligature."""
    text = " ".join(text.translate(_NORMALIZING_TRANSLATION).split())
    # After a positive number, two hyphens are TeX's en dash and not a dash and a minus sign.
    return re.sub(r"(?<![-−–\d.])([\d.]+)--(?=\d)", r"\1–", text)


def parse_number(text: str) -> float:
    """Return the value of `text`, which matches `NUMBER`, without applying its percent sign."""
    text = text.translate(str.maketrans("−–⁻·⁰¹²³⁴⁵⁶⁷⁸⁹", "---.0123456789", " %^<>≤≥="))
    return float(re.sub(r"[×x*]10", "e", text))


def find_values(text: str) -> list[Value]:
    """Return the results in `text` in order: each estimate with its interval, each other number, and each p-value."""
    values = [_build_p_value(match) for match in _P_VALUE_PATTERN.finditer(text)]
    text = _OTHER_RANGE_PATTERN.sub(lambda match: _MASK * len(match[0]), _mask_values(text, values))
    for pattern in (_TRAILING_LABEL_PATTERN, _LABELLED_INTERVAL_PATTERN):
        for match in pattern.finditer(text):
            values.append(_build_labelled_value(text, match))
            estimate_end = values[-1].start + len(values[-1].estimate or "")
            text = _mask_span(_mask_span(text, *match.span()), values[-1].start, estimate_end)
    unlabelled_values = list(filter(None, map(_build_unlabelled_value, _UNLABELLED_INTERVAL_PATTERN.finditer(text))))
    values += unlabelled_values
    values += [
        Value(*match.span(), match[0]) for match in _NUMBER_PATTERN.finditer(_mask_values(text, unlabelled_values))
    ]
    return _remove_nested_numbers(sorted(values, key=lambda value: value.start))


def find_unit(text: str, value: Value) -> str | None:
    """Return the unit that follows the estimate or the interval of `value` in `text`: `points`, or a unit of time."""
    estimate_end = value.start + len(value.estimate or "")
    match = _UNIT_PATTERN.match(text, estimate_end) or _UNIT_PATTERN.match(text, value.end)
    return match and ("points" if match["points"] else f"{match['time']}s")


def _remove_nested_numbers(values: list[Value]) -> list[Value]:
    """Remove from `values` the numbers between an estimate and its interval, such as the 5 of `0.7 at 5 years (CI`."""
    output_values: list[Value] = []
    for value in values:
        if output_values and value.start < output_values[-1].end:
            output_values[-1].p = output_values[-1].p or value.p
        else:
            output_values.append(value)
    return output_values


def _mask_span(text: str, start: int, end: int) -> str:
    return text[:start] + _MASK * (end - start) + text[end:]


def _mask_values(text: str, values: list[Value]) -> str:
    for value in values:
        text = _mask_span(text, value.start, value.end)
    return text


def _build_p_value(match: re.Match[str]) -> Value:
    if match["number"][0] in "Nn":
        return Value(*match.span(), p=NOT_SIGNIFICANT)
    return Value(*match.span(), p=(match["relation"] or "").replace("less than", "<") + match["number"])


def _build_labelled_value(text: str, match: re.Match[str]) -> Value:
    """Return the interval in `match` with its estimate, which is the nearest suitable number before it in `text`."""
    value = Value(match.start(), _skip_closing_bracket(text, match), None, match["lower"], match["upper"])
    value.is_interval_labelled, value.confidence_level = True, float(match["level"]) if match["level"] else None
    lower_limit, upper_limit = parse_number(match["lower"]), parse_number(match["upper"])
    candidates = list(_NUMBER_PATTERN.finditer(text, max(match.start() - _MAX_ESTIMATE_DISTANCE, 0), match.start()))
    for index, candidate in enumerate(reversed(candidates)):
        gap = text[candidate.end() : match.start()]
        is_inside = lower_limit <= parse_number(candidate[0]) <= upper_limit
        is_adjacent = index == 0 and re.fullmatch(r"[\s\0,;:(\[)*†‡]*(?:(?:with|and) an? )?", gap)
        is_decimal = re.search(r"[.·%]", candidate[0])
        if (is_inside and (is_decimal or is_adjacent or _UNIT_PATTERN.match(gap))) or (is_adjacent and is_decimal):
            value.start, value.estimate = candidate.start(), candidate[0]
            break
    return value


def _build_unlabelled_value(match: re.Match[str]) -> Value | None:
    estimate, lower_limit, upper_limit = (parse_number(match[name]) for name in ("estimate", "lower", "upper"))
    is_bracketed = match["opening"].strip() in "(["
    is_inside = lower_limit <= estimate <= upper_limit
    separator = match.string[match.end("lower") : match.start("upper")].strip()
    is_decimal = all(re.search(r"[.·]", match[name]) for name in ("estimate", "lower", "upper"))
    if is_bracketed:
        is_interval = separator != "and" and (is_inside or (is_decimal and lower_limit < upper_limit))
    else:
        is_interval = separator not in ("and", ",", ";") and (is_inside or is_decimal)
    if not is_interval or not re.search(r"[.·%]", match[0]):
        return None
    end = match.end() + (is_bracketed and match.string[match.end() : match.end() + 1] in ")]")
    return Value(match.start(), end, match["estimate"], match["lower"], match["upper"])


def _skip_closing_bracket(text: str, match: re.Match[str]) -> int:
    """Return the end of `match`, after the bracket that closes it if the interval has brackets of its own."""
    is_bracketed = text[max(match.start() - 1, 0) : match.start()] in ("(", "[") or (
        text[match.start("lower") - 1] in "(["
    )
    return match.end() + (is_bracketed and text[match.end() : match.end() + 1] in (")", "]"))
