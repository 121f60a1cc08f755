"""Parsing of one table cell or column heading, and splitting of a row whose cells are separated only by spaces."""

import re
from decimal import Decimal
from typing import Literal

from audits.core.manuscripts.extraction.numbers import (
    INTERVAL_LABEL,
    INTERVAL_NAME,
    LIMITS,
    NUMBER,
    Value,
    find_values,
)
from audits.core.manuscripts.statements import NOT_SIGNIFICANT

ColumnRole = Literal[
    "interval",
    "lower",
    "upper",
    "p",
    "n",
    "events",
    "events/n",
    "n/events",
    "role",
    "verdict",
    "where",
    "study",
    "ignored",
]

_CI = rf"(?:[\d.]+ ?% ?)?(?:{INTERVAL_NAME}|ci|interval)"
_PATIENTS = (
    r"(?:(?:no\.?|number|n)(?: of)? )?(?:patients|women|men|participants|subjects|total)|n|no\.?|number"
    r"|sample size|size"
)
_EVENTS = r"(?:(?:no\.?|number|n)(?: of| with)? )?(?:events?|deaths|cases|recurrences|relapses|metastases)"
_COUNT_SUFFIX = r"(?:,? \(?(?:n|no\.?)\)?)?(?:,? ?\(%\))?"
_HEADING_PATTERNS: dict[ColumnRole, str] = {
    "interval": rf"\(?{_CI}\)?",
    "lower": rf"(?:{_CI} )?(?:lower|low|lcl|ll)(?: (?:limit|bound|{_CI}))*",
    "upper": rf"(?:{_CI} )?(?:upper|ucl|ul)(?: (?:limit|bound|{_CI}))*",
    "p": r"(?:[\w-]+ )?p(?:[- ]?val(?:ue)?s?)?(?:[ ,]+\(?(?:for )?[a-z -]+\)?)?|sig\.?|significance",
    "events/n": rf"(?:{_EVENTS}|n) ?/ ?(?:{_PATIENTS}){_COUNT_SUFFIX}",
    "n/events": rf"(?:{_PATIENTS}) ?[/(] ?(?:{_EVENTS})\)?",
    "n": rf"(?:{_PATIENTS}){_COUNT_SUFFIX}",
    "events": rf"(?:{_EVENTS})(?: (?:by|at|within) \d+ \w+)?{_COUNT_SUFFIX}",
    "role": r"role|(?:analysis|hypothesis) type",
    "verdict": r"verdict|(?:criterion |hypothesis )?met\??|conclusion|decision",
    "where": r"where",
    "study": r"study(?: id)?",
    "ignored": (
        r"notes?|comments?|remarks?|source|s\.?e\.?m?|sd|standard error|std\.? error|z|t|df|wald|β|b|beta"
        r"|coef\w*\.?(?: \(\w+\))?"
        r"|weight.*|missing.*|(?:pre-?specified )?(?:criterion|bound|target).*|methods?|(?:optimal )?cut-?off.*|page"
        r"|ref\.?|%|forest plot|.*prediction interval.*|sites|cohorts|studies|k|(?:τ|tau|i)[²2](?:,? ?\(?%\)?)?|q"
        r"|p.*(?:q test|heterogeneity).*|apparent.*|optimism|predicted.*|expected.*"
    ),
}
_MARKS = r"[*†‡§¶#ᵃᵇᶜᵈᵉᶠᵍʰ]+|(?<![0⁻])[¹²³⁴-⁹](?![⁰¹²³⁴-⁹])(?<![Rχ]²)|\[(?:\d|[a-h])\]|\^[a-h]\^?|(?<=[\d)%]) ?[a-d]$"
_BLANK = r"[-–−.…·]*|n/?a|not applicable"
_REFERENCE = r"(?:1(?:[.·,]0+)? ?)?[(\[]?ref(?:erence|erent|\.)?(?: group| category)?[)\]]?"
_NO_VALUE = r"not[ -]estimable|NE|NR|not reached|withheld"
_ANONYMOUS_LIMITS = re.sub(r"\?P<\w+>", "?:", LIMITS)
_ANONYMOUS_LABEL = re.sub(r"\?P<\w+>", "?:", INTERVAL_LABEL)
_SPACED_CELL_PATTERN = re.compile(
    rf"(?<!\S)(?:\d+ ?/ ?\d+(?: \([\d.·]+%?\))?|{_REFERENCE}|{NUMBER} ?(?:to|–) ?{NUMBER}|{NUMBER}-{NUMBER}"
    rf"|(?:[pP] ?)?(?:[<>≤≥=] ?)?(?:\d{{1,3}}(?:,\d{{3}})+|{NUMBER})[*†‡]*"
    rf"(?: ?[(\[](?:(?:{_ANONYMOUS_LABEL}[ :,]*)?{_ANONYMOUS_LIMITS}|{NUMBER})[)\]])?"
    rf"|(?-i:NS|NA)|{_NO_VALUE}|[-–−…]|\.\.|··|primary|secondary|exploratory|(?:not[ -])?met)[*†‡§ᵃᵇᶜᵈ]*[a-d]?(?!\S)",
    re.IGNORECASE,
)
_COLUMN_HEADING_PATTERN = re.compile(
    rf"{INTERVAL_NAME}|\b(?:[Ee]stimate|[Pp][- ][Vv]alue|Value|Measure|Metric|HR|OR|AUC|P$|p$)\b"
)


def remove_footnote_marks(text: str) -> str:
    return re.sub(_MARKS, "", text).strip()


def classify_column(heading: str) -> ColumnRole | None:
    """Return the role of the column with `heading`, or None if it holds labels or estimates."""
    name = remove_footnote_marks(heading)
    if re.fullmatch(_HEADING_PATTERNS["ignored"], heading, re.IGNORECASE):
        return "ignored"
    return next(
        (role for role, pattern in _HEADING_PATTERNS.items() if re.fullmatch(pattern, name, re.IGNORECASE)), None
    )


def is_column_heading(text: str) -> bool:
    return _COLUMN_HEADING_PATTERN.search(text) is not None


def is_blank(cell: str) -> bool:
    """Return whether `cell` makes no claim: it is empty, a dash, or the reference category of a ratio."""
    return re.fullmatch(f"{_BLANK}|{_REFERENCE}", remove_footnote_marks(cell), re.IGNORECASE) is not None


def parse_value_cell(cell: str) -> Value | None:
    """Return the result in `cell`, or None unless the cell is one estimate, with any interval and p-value."""
    text = remove_footnote_marks(cell).removeprefix("'")
    if re.fullmatch(_NO_VALUE, text, re.IGNORECASE):
        return Value(0, len(cell), "not estimable")
    if re.fullmatch(rf"[<>≤≥] ?{NUMBER}", text):
        return Value(0, len(cell), text)
    if match := re.fullmatch(rf"(?P<estimate>{NUMBER})(?: ?[(\[]| ){LIMITS}[)\]]?", text):
        return Value(0, len(cell), match["estimate"], match["lower"], match["upper"])
    text = re.sub(r"^(?:HR|OR|AUC|C|χ[²2])[ =:]+|^\d+/\d+[ ,;]+\(?|[,;]? ?\(?\d+/\d+\)?$| on \d+ df|, \d+ df", "", text)
    values = find_values(text)
    if not values or values[0].start > 0 or len(re.findall(r"[A-Za-z]{2,}", text[values[0].end :])) > 1:
        return None
    value, *other_values = values
    if re.match(r"[ -]?(?!to\b|SE|SD|p\b|P\b)[A-Za-z]|[-–/:]\d| to ", text[value.end :]) and not value.lower:
        return None
    value.p = value.p or next((other.p for other in other_values if other.p), None)
    value.start, value.end = 0, len(cell)
    return value


def parse_interval_cell(cell: str) -> tuple[str, str] | None:
    match = re.fullmatch(rf"[(\[]? ?(?:{INTERVAL_LABEL}[ :,]*)?{LIMITS} ?[)\]]?", remove_footnote_marks(cell))
    return match and (match["lower"], match["upper"])


def parse_p_cell(cell: str) -> str | None:
    text = remove_footnote_marks(cell).removeprefix("'")
    if re.fullmatch(r"n\.?s\.?|not significant", text, re.IGNORECASE):
        return NOT_SIGNIFICANT
    match = re.fullmatch(rf"(?:[pP] ?)?(?:= ?)?((?:[<>≤≥]=? ?)?{NUMBER})(?: \([^()]*\))?", text)
    return match and match[1].replace(" ", "")


def split_row_text(text: str) -> tuple[str, list[str]]:
    """Split the line `text` into its label and the run of numeric cells that ends it, which may be empty."""
    cells: list[str] = []
    end = len(text)
    for match in reversed(list(_SPACED_CELL_PATTERN.finditer(text))):
        is_label_part = re.search(
            r"(?i)\b(?:grade|stage|group|type|day|year|level|threshold|of|at|[<>≤≥=])\s*$", text[: match.start()]
        )
        if text[match.end() : end].strip() or (
            is_label_part and cells and re.fullmatch(r"[\d.]+%?", match[0]) and _is_level(text, match)
        ):
            break
        cells.insert(0, match[0])
        end = match.start()
    has_number = any(re.search(r"\d", cell) for cell in cells)
    return (text[:end].strip(), cells) if has_number else (text, [])


def _is_level(text: str, match: re.Match[str]) -> bool:
    """Return whether the number in `match` belongs to the word before it in `text`, as in `Grade 3`."""
    return len(match[0]) == 1 or re.search(r"(?i)(?:threshold|of|at|[<>≤≥=])\s*$", text[: match.start()]) is not None


def restore_trailing_zeros(value: Value, has_interval_cell: bool) -> None:
    """Append to the numbers of `value` the trailing zeros that a spreadsheet drops, since 0.66 would match 0.7.

    A number below 1 gets at least two decimal places, and an estimate or limit gets as many as the others of its
    magnitude. With `has_interval_cell`, the limits are text and determine the estimate's precision.
    """
    numbers = {
        name: Decimal(text)
        for name in ("estimate", "lower", "upper", "p")
        if re.fullmatch(r"-?[0-9]{1,9}(\.[0-9]{1,15})?", text := getattr(value, name) or "")
    }
    for name, number in numbers.items():
        if has_interval_cell and name in ("lower", "upper"):
            continue
        decimal_counts = [
            -int(other_number.as_tuple().exponent)
            for other_name, other_number in numbers.items()
            if (other_name == "p") == (name == "p") and other_number.adjusted() == number.adjusted()
        ]
        min_decimal_count = 2 if abs(number) < 1 and (name == "p" or not has_interval_cell) else 0
        setattr(value, name, f"{number:.{max(*decimal_counts, min_decimal_count)}f}")
