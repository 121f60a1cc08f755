"""A study's citation as plain text and BibTeX, and its status badge."""

import re
from html import escape
from typing import NamedTuple

from registry.core.base.frozen_model import FrozenModel

_TEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_"} | {
    "\\": r"\textbackslash{}",
    "{": r"\textbraceleft{}",
    "}": r"\textbraceright{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
}
_COLOURS = {"good": "#17633a", "warn": "#7a4a00", "bad": "#a1231c", "muted": "#52616a"}
_CHARACTER_WIDTH, _PADDING = 6.4, 7


class Citation(FrozenModel):
    text: str
    bibtex: str
    url: str


class BadgeStatus(NamedTuple):
    """The status text of a badge, and the tone that selects its colour."""

    text: str
    tone: str


def collapse_whitespace(text: str) -> str:
    """Return `text` with each run of whitespace and control characters (invalid in XML) replaced by a space."""
    return re.sub(r"[\s\x00-\x1f\ufffe\uffff]+", " ", text).strip()


def build_citation(*, study: str, title: str, authors: list[str], year: int, url: str, doi: str = "") -> Citation:
    title, authors = collapse_whitespace(title).rstrip("."), [collapse_whitespace(name) for name in authors]
    fields = {
        "author": " and ".join(
            f"{{{_escape_tex(name)}}}" if " and " in name else _escape_tex(name) for name in authors
        ),
        "title": f"{{{_escape_tex(title)}}}",
        "year": str(year),
        "howpublished": f"Prespec study {study}",
        "doi": doi,
        "url": url,
    }
    lines = [f"@misc{{{study},", *(f"  {key} = {{{value}}}," for key, value in fields.items() if value), "}"]
    citation_fields = [
        ", ".join(authors).rstrip("."),
        title,
        f"Prespec study {study}, {year}",
        f"https://doi.org/{doi}" if doi else url,
    ]
    return Citation(text=". ".join(filter(None, citation_fields)), bibtex="\n".join(lines), url=url)


def describe_study_status(
    *, state: str, success: bool | None, post_hoc: bool, critical: bool, conclusion: str = ""
) -> BadgeStatus:
    """Return the badge text and tone for a study in `state`.

    `success` means that its primary hypotheses were met; otherwise the text gives `conclusion`, or "not met" if that is
    empty. The tone is `good` only for a success that is not `post_hoc` and has no `critical` finding.
    """
    if success is None:
        return BadgeStatus(f"{state}, post hoc" if post_hoc else state, "muted")
    labels = [
        "post hoc" if post_hoc else "prespecified",
        "met" if success else conclusion.replace("-", " ") or "not met",
    ]
    if critical:
        return BadgeStatus(", ".join([*labels, "critical finding"]), "bad")
    return BadgeStatus(", ".join(labels), "good" if success and not post_hoc else "warn")


def render_badge_svg(study: str, status: BadgeStatus) -> str:
    left_width, right_width = (
        round(len(text) * _CHARACTER_WIDTH) + 2 * _PADDING for text in (f"{study}   ", status.text)
    )
    label = escape(f"Prespec {study}: {status.text}")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left_width + right_width}" height="20" '
        f'role="img" aria-label="{label}">'
        f'<title>{label}</title><rect width="{left_width}" height="20" fill="#17242b"/>'
        f'<rect x="{left_width}" width="{right_width}" height="20" fill="{_COLOURS[status.tone]}"/>'
        '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11" text-anchor="middle">'
        f'<text x="{left_width / 2}" y="14">{escape(study)}</text>'
        f'<text x="{left_width + right_width / 2}" y="14">{escape(status.text)}</text></g></svg>'
    )


def _escape_tex(text: str) -> str:
    return "".join(_TEX_ESCAPES.get(character, character) for character in text)
