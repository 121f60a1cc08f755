"""Translation of a model matrix's column names, such as `grade3`, `log(pgr + 1)` or `age:nodes`, to formulas."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from registry.core.base.label_normalization import normalize_label
from registry.core.formula.parser import parse_formula
from registry.core.readers.name_matching import mangle_r_name

CovariateLabels = Mapping[str, Collection[str]]
"""The observed labels of each covariate. A numeric covariate has none."""

_INTERACTION_SEPARATOR = re.compile(r":(?![^(\[]*[)\]])")
_EXPLICIT_FACTOR = re.compile(r"(?:as\.factor|factor|C)\(`?([^()`]+)`?\)(?:\[T\.(.+)\]|(.+))")
_FUNCTION_CALL = re.compile(r"[\w.]+\(.+\)")
_LEVEL_SUFFIX = re.compile(r"\[T\.(.+)\]|[_=](.+)")
"""The level of a dummy variable as patsy, pandas and rms append it. R's `model.matrix` uses no separator."""


def translate_term(term: str, covariates: CovariateLabels) -> str | None:
    """Return the formula of the model term `term`, or None if it is a plain name.

    The caller checks that the formula's inputs exist and that its labels occur.
    """
    factors = _INTERACTION_SEPARATOR.split(term)
    if len(factors) == 1:
        formula = _translate_factor(term, covariates)
    else:
        formula = _translate_observed_level(term, covariates) or " * ".join(
            f"({_translate_factor(factor, covariates) or _quote_name(factor)})" for factor in factors
        )
    with suppress(ValueError):
        if formula and any(parse_formula(formula).iter_input_uses()):
            return formula
    return None


def _translate_factor(factor: str, covariates: CovariateLabels) -> str | None:
    if factor in covariates:
        return None
    if match := _EXPLICIT_FACTOR.fullmatch(factor):
        return _format_comparison(match[1], match[2] or match[3])
    if formula := _translate_observed_level(factor, covariates):
        return formula
    if _FUNCTION_CALL.fullmatch(factor):
        return factor
    # Another cohort may have the level. An upper-case name is skipped, because the gene ERBB2 is not a level of ER.
    prefixes = [
        name for name, labels in covariates.items() if labels and not name.isupper() and factor.startswith(name)
    ]
    if len(prefixes) == 1 and not (level := factor.removeprefix(prefixes[0])).startswith(("_", " ", "[", "=")):
        return _format_comparison(prefixes[0], level)
    return None


def _translate_observed_level(factor: str, covariates: CovariateLabels) -> str | None:
    """Return the comparison for `factor` if exactly one of `covariates` and one of its labels combine to that name."""
    comparisons = []
    for name, labels in covariates.items():
        prefix = next((text for text in (name, f"`{name}`") if factor.casefold().startswith(text.casefold())), "")
        suffix = factor[len(prefix) :]
        match = _LEVEL_SUFFIX.fullmatch(suffix)
        levels = {normalize_label(level) for level in (suffix, *(match.groups() if match else ())) if level}
        comparisons += [
            _format_comparison(name, label)
            for label in (labels if prefix else ())
            if normalize_label(label) in levels or mangle_r_name(name + label) == factor.casefold()
        ]
    return comparisons[0] if len(comparisons) == 1 else None


def _quote_name(name: str) -> str:
    return f"`{name.strip('`')}`"


def _format_comparison(name: str, label: str) -> str:
    quote = '"' if "'" in label else "'"
    return f"{_quote_name(name)} == {quote}{label}{quote}"
