"""Formatting of numbers, timestamps and lists, for reports, findings, pages and the command line."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime

from audits.core.supported_precision import CONVENTIONAL_ALPHA, get_p_decimals
from evaluations.core.precision import infer_decimals, round_to_decimals
from evaluations.core.results import Rounded

WITHHELD_DATE = "[date withheld]"
MISSING_VALUE_TEXT = "–"
WITHHELD_TEXT = "withheld"
_MAX_FIXED_DECIMALS = 8
_MAX_FIXED_MAGNITUDE = 1e6
_MIN_PRINTED_P = 0.001


def format_number(value: float | None, decimals: int = 3) -> str:
    """Format `value` with `decimals` decimal places, or as a dash if it is None.

    Values of 10 or more get fewer places, and values that would round to zero get more. Magnitudes from 1e6, and
    between 1e-12 and 1e-5, use scientific notation.
    """
    if value is None:
        return MISSING_VALUE_TEXT
    magnitude = abs(value)
    if magnitude >= _MAX_FIXED_MAGNITUDE or 1e-12 < magnitude < 1e-5:
        return f"{value:.1e}".replace("-", "−")
    if magnitude >= 10:
        decimals = min(decimals, 1 if magnitude < 1000 else 0)
    elif 1e-5 <= magnitude < 10**-decimals:
        decimals = -math.floor(math.log10(magnitude))
    return f"{value:z,.{decimals}f}".replace("-", "−")


def format_rounded(value: float | None, decimals: int | None, default_decimals: int = 3) -> str:
    """Format `value` rounded to exactly `decimals` places, which may be negative.

    `decimals=None` marks a value that disclosure control has not rounded. It gets about `default_decimals` places.
    """
    if value is None or decimals is None:
        return format_number(value, default_decimals)
    value = round_to_decimals(value, decimals)
    if decimals > _MAX_FIXED_DECIMALS or abs(value) >= _MAX_FIXED_MAGNITUDE:
        return f"{value:.15g}".replace("-", "−") if abs(value) < 1 else f"{value:.0e}".replace("-", "−")
    return f"{value:z,.{max(decimals, 0)}f}".replace("-", "−")


def format_field(record: Rounded, field: str, default_decimals: int = 3) -> str:
    """Format the scalar `field` of `record` at its released precision. `default_decimals` applies if it is exact."""
    return format_rounded(getattr(record, field), record.decimals.get(field), default_decimals)


def format_interval(record: Rounded, default_decimals: int = 3, fields: tuple[str, str] = ("lower", "upper")) -> str:
    """Format the limits in `fields` of `record` as `a to b`. Return an empty string if either is null.

    `default_decimals` applies to a limit that disclosure control has not rounded.
    """
    if any(getattr(record, field) is None for field in fields):
        return ""
    return " to ".join(format_field(record, field, default_decimals) for field in fields)


def format_exact(value: float) -> str:
    """Format a user-specified `value`, such as a bound or a threshold, to 10 significant digits."""
    return f"{value:.10g}".replace("-", "−")


def format_integer(value: float | None) -> str:
    return MISSING_VALUE_TEXT if value is None else f"{value:,.0f}"


def format_count(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}"


def format_percent(proportion: float | None) -> str:
    if proportion is None:
        return MISSING_VALUE_TEXT
    return "> 99%" if proportion >= 0.995 else f"{proportion:z.0%}".replace("-", "−")


def format_p_value(p: float | None, alpha: float = CONVENTIONAL_ALPHA) -> str:
    """Format `p` as disclosure control releases it, so that it reads the same in a finding, a table and a rehearsal.

    That is one significant digit, or as many as keep it on its side of `alpha` and of 0.05.
    """
    if p is None:
        return MISSING_VALUE_TEXT
    rounded_p, min_printed_p = round_to_decimals(p, get_p_decimals(p, alpha)), min(_MIN_PRINTED_P, alpha)
    if rounded_p < min_printed_p:
        return f"< {format_exact(min_printed_p)}"
    return format_rounded(rounded_p, max(infer_decimals(rounded_p), 1))


def format_p_statement(p: float | None, alpha: float = CONVENTIONAL_ALPHA) -> str:
    """Format `p` for a sentence, as `p = 0.03` or `p < 0.001`, with enough digits to keep it on its side of `alpha`."""
    text = format_p_value(p, alpha)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def format_datetime(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if time else WITHHELD_DATE


def format_date(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d}" if time else WITHHELD_DATE


def format_list(phrases: Iterable[str], max_items: int | None = None) -> str:
    """Join `phrases` as `a, b and c`. If more than one would follow the first `max_items`, give only their count."""
    phrase_list = list(phrases)
    if max_items is not None and len(phrase_list) > max_items + 1:
        phrase_list = [*phrase_list[:max_items], f"{len(phrase_list) - max_items:,} more"]
    return " and ".join(filter(None, [", ".join(phrase_list[:-1]), *phrase_list[-1:]]))


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_sentence(text: str) -> str:
    return text if not text or text.endswith((".", "?", "!", "。")) else f"{text}."


def truncate_sentences(text: str, max_length: int) -> str:
    """Return the leading complete sentences of `text` that fit in `max_length` characters.

    Truncating within a sentence could join a number to the words of another, so it is done only if no sentence fits.
    """
    if len(text) <= max_length:
        return text
    sentence_end = text.rfind(". ", 0, max_length)
    return f"{text[: sentence_end + 1]} …" if sentence_end > 0 else truncate_middle(text, max_length)


def truncate_middle(text: str, max_length: int) -> str:
    """Collapse the whitespace of `text`, and truncate it to about `max_length` characters by removing the middle.

    Use it for text that appears in full elsewhere. The end is retained because long names often differ there.
    """
    text = " ".join(text.split())
    return text if len(text) <= max_length else f"{text[: max_length * 3 // 4]}…{text[-(max_length // 4) :]}"
