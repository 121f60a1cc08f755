"""Generator of docs/reference/rules.md from the rules' docstrings."""

import re
from itertools import groupby

from audits.core.rules import RULES
from audits.core.rules.base import Rule

INTRODUCTION = """# Rules

Generated from the docstrings under `audits/core/rules/`. [The audit](../audit.md) says how to read a finding, what
"significant" means here, and the smallest flaw that each rule detects.
"""
FAMILY_TITLES = {"leakage": "Leakage", "controls": "Missing controls", "heterogeneity": "Heterogeneity"}
HEADING_PATTERN = re.compile(r"^(Why it matters|What to do|Source):")


def _render_rule(rule: Rule) -> list[str]:
    paragraphs = [HEADING_PATTERN.sub(r"**\1:**", paragraph) for paragraph in rule.paragraphs]
    return [f"### {rule.slug}", f"*{rule.title}.* Usual severity: {rule.severity}.", *paragraphs]


def render_page() -> str:
    rows = [f"| [`{rule.slug}`](#{rule.slug}) | {rule.title} | {rule.severity} |" for rule in RULES]
    blocks = [INTRODUCTION.strip(), "\n".join(["| rule | flags | severity |", "| --- | --- | --- |", *rows])]
    for family, rules in groupby(RULES, lambda rule: rule.family):
        blocks += [f"## {FAMILY_TITLES[family]}", *(block for rule in rules for block in _render_rule(rule))]
    return "\n\n".join(blocks) + "\n"
