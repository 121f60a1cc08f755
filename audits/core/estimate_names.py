"""The display names of estimates, for reports and journal checks."""

from collections.abc import Iterator, Sequence

from audits.core.formatting import truncate_middle
from registry.core.specs.estimate_key import EstimateFilter

_QUALIFIER_TEMPLATES = {
    "arm": "{} arm",
    "subgroup": "{}",
    "site": "site {}",
    "cohort": "cohort {}",
    "pooled": "pooled over {}s",
    "threshold": "threshold {}",
    "model": "{} model",
    "against": "against the {} model",
    "mix": "in the {} mix",
    "endpoint": "{}",
    "horizon": "at {}",
    "class": "class {}",
    "analysis": "{} analysis",
}


def format_group_name(label: str) -> str:
    label = truncate_middle(label, 80)
    return f"group {label}" if len(label) == 1 or label[0].isdigit() else f"{label} group"


def iter_qualifiers(where: EstimateFilter, omit: Sequence[str] = ()) -> Iterator[str]:
    """Yield a phrase for each field that is set in `where`, except those in `omit`."""
    for key, value in where.get_set_fields().items():
        if key == "group" and key not in omit:
            yield format_group_name(value)
        elif key not in omit:
            yield _QUALIFIER_TEMPLATES[key].format(truncate_middle(str(value), 80))
