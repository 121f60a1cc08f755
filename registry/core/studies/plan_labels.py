"""The plan form's field labels, and the translation of messages for readers who have not seen the YAML files.

One message serves the command line, the API and the pages if it follows two conventions:

- A plan key or a metric name is in backticks, as in "Widen `include`." A page shows the form's label in its place.
- A key of another file is in parentheses that end with the file's name, as in "(`provenance` in cohort.yaml)". A page
  omits the parentheses, so the sentence must be complete without them.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from registry.core.base.errors import Problem
from registry.core.specs.plan import PLAN_FILE_NAME

FIELD_LABELS = {
    "title": "Title",
    "signature": "Signature",
    "cohorts": "Cohorts",
    "comparator": "Comparator",
    "endpoints": "Main endpoint",
    "further_endpoints": "Further endpoints",
    "horizons": "Horizons",
    "include": "Eligible patients",
    "covariates": "Established factors",
    "subgroups": "Subgroups",
    "thresholds": "Decision thresholds",
    "test_harm": "Test harm",
    "recalibrate": "Recalibrate the signature",
    "imputation": "Multiple imputation",
    "datasets": "Imputed datasets",
    "inputs": "Imputed inputs",
    "strata": "Strata",
    "linear": "Linear factors",
    "prevalence": "Prevalence",
    "target_mix": "Target case mix",
    "precision": "Precision targets",
    "censor_at": "Censor at",
    "multiplicity": "Multiplicity",
    "alpha": "Alpha",
    "resamples": "Bootstrap resamples",
    "seed": "Seed",
    "deadline": "Deadline for sites",
    "hypotheses": "Hypotheses",
    "id": "Label",
    "role": "Role",
    "metric": "Metric",
    "where.group": "Group",
    "where": "Additional filter",
    "criterion": "Met when",
    "bound": "Bound",
    "assume": "Assumed true value",
    "disclosures": "Disclosures",
    "funding": "Funding",
    "conflicts": "Competing interests",
    "prior_outcome_access": "Has anyone on the team seen the cohorts' outcomes?",
    "code": "Code availability",
    "data": "Data availability",
    "preprocessing": "Preprocessing",
    "models_tried": "Models tried before this one",
    "assayed_before_plan": "Were the specimens assayed before the plan was written?",
}
"""The label of each field, by its key within the plan, a hypothesis or the disclosures."""

_FILE_REFERENCE = re.compile(r" \(`[^()]*` in \w+\.yaml\)")
_IDENTIFIER_PATTERN = re.compile(r"`(\w+)`")
_HYPOTHESIS_KEY = re.compile(r"hypotheses(?:, (?P<id>.+)|\[(?P<number>\d+)\].*)")


def translate_keys(text: str, labels: Mapping[str, str] = FIELD_LABELS) -> str:
    """Return `text` without its YAML file references, and with each identifier in `labels` replaced by its label."""
    return _IDENTIFIER_PATTERN.sub(
        lambda match: f"“{labels[match[1]]}”" if match[1] in labels else match[0], _FILE_REFERENCE.sub("", text)
    )


def format_plan_problem(problem: Problem, labels: Mapping[str, str] = FIELD_LABELS) -> str:
    """Format `problem` with its plan keys replaced by the form's field `labels`.

    A problem in another file, such as a signature, keeps its keys, because that file has no form.
    """
    if problem.file not in ("", PLAN_FILE_NAME):
        return _FILE_REFERENCE.sub("", str(problem))
    return translate_keys(str(replace(problem, file="", line=None, key=_format_location(problem.key))), labels)


def _format_location(key: str) -> str:
    if match := _HYPOTHESIS_KEY.fullmatch(key):
        return f"Hypothesis {match['id'] or match['number']}"
    return "Endpoints" if key == "endpoints" else FIELD_LABELS.get(key, key)
