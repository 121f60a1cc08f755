"""A comparator for a simulated study, and the hypotheses that the signature is not inferior to it."""

from dataclasses import replace

from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.studies.inputs import StudyInputs

NON_INFERIORITY_MARGIN = 0.15
AGE_TERM = "0.03 * (age - 58)"
"""It has a mean of 0 and little prognostic value, so the two tests are about equally accurate but can disagree."""


def add_paired_test(inputs: StudyInputs) -> StudyInputs:
    """Return the simulated study `inputs` as a non-inferiority study against a similar test."""
    document = inputs.signature.to_document()
    document |= {"name": "Simulated current test", "development": None}
    document["steps"][-1]["formula"] += f" + {AGE_TERM}"
    criterion = {"role": "primary", "where": {"against": "comparator"}, "above": -NON_INFERIORITY_MARGIN, "assume": 0}
    plan_fields = {
        "title": "Simulated non-inferiority study of two tests",
        "comparator": "comparator/signature.yaml",
        "hypotheses": [
            {"id": "H1", "metric": "delta_sensitivity"} | criterion,
            {"id": "H2", "metric": "delta_specificity"} | criterion,
        ],
        "multiplicity": "co-primary",
    }
    plan = Plan.model_validate(inputs.plan.to_document() | plan_fields)
    return replace(inputs, plan=plan, comparator=Signature.model_validate(document))
