"""Extraction of registry ids from pasted text. This module has no heavy imports."""

import re

_DASH_TRANSLATION = str.maketrans(dict.fromkeys("‐‑‒–—−", "-"))


def list_ids(text: str, *prefixes: str) -> list[str]:
    """Return each occurrence in `text` of an id that has one of `prefixes`.

    `text` may be a page URL, or contain typographic dashes from a typeset manuscript.
    """
    pattern = rf"\b(?:{'|'.join(prefixes)})(?:-[0-9A-Z]{{5}}){{2}}\b"
    return re.findall(pattern, text.upper().translate(_DASH_TRANSLATION))


def find_id(text: str, *prefixes: str) -> str | None:
    """Return the id in `text` that has one of `prefixes`, or None unless there is exactly one."""
    matches = set(list_ids(text, *prefixes))
    return matches.pop() if len(matches) == 1 else None
