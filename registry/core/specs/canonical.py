"""The canonical form of a spec: the JSON document that is stored, and whose RFC 8785 bytes are hashed.

A key is left out when it has its default value, so adding an optional key to a spec changes no digest. The exception
is `VERSION_1_KEYS`: the keys with a default that format version 1 always writes. docs/compatibility.md has the rules.
"""

from functools import cache
from typing import Any

from registry.core.specs import cohort, endpoints, groups, plan, recipe, risk, signature
from registry.core.specs.base import Spec
from registry.core.steps import base, centroid, gene_set, linear, nearest_centroid

# Any edit to this table changes the digests of unchanged files. New keys do not belong here.
VERSION_1_KEYS: dict[type[Spec], str] = {
    plan.Plan: "horizons censor_at strata covariates linear subgroups thresholds target_mix multiplicity alpha "
    "resamples seed",
    plan.Hypothesis: "where significant",
    cohort.CohortSpec: "sources sites public simulated designed_for_marker covariates provenance endpoints",
    endpoints.TimeToEvent: "competing desirable",
    endpoints.Binary: "desirable",
    cohort.Treatment: "randomised",
    signature.Signature: "test_vectors reference",
    signature.Development: "sources sites",
    signature.InternalValidation: "claims",
    groups.Groups: "cuts quantiles labels",
    risk.Risk: "baseline_survival",
    base.Step: "kind",
    base.MissingTolerantStep: "max_missing",
    linear.Linear: "center scale intercept",
    centroid.CorrelationStep: "center",
    nearest_centroid.NearestCentroid: "classes",
    gene_set.GeneSet: "genes",
    recipe.Recipe: "candidates covariates select validation",
    recipe.Candidates: "method",
    recipe.Elimination: "drop penalty",
    recipe.Penalised: "penalty",
    recipe.ElasticNet: "l1_ratio",
    recipe.ThresholdGradient: "threshold steps rate",
    recipe.Centroid: "method",
    recipe.Pairs: "pairs among",
    recipe.Dirac: "pathways",
    recipe.Validation: "folds repeats permutations by seed",
}


def build_canonical_document(spec: Spec) -> dict[str, Any]:
    """Return `spec` as a JSON document, omitting each key whose value is its default in `get_omitted_defaults`."""
    document = spec.model_dump(mode="json")
    _remove_defaults(spec, document)
    return document


@cache
def get_omitted_defaults(spec_class: type[Spec]) -> dict[str, Any]:
    """Return, by field name, the value that an absent key has in a canonical document of `spec_class`."""
    always_written_keys = {key for parent in spec_class.__mro__ for key in VERSION_1_KEYS.get(parent, "").split()}
    defaults = {
        name: field.get_default(call_default_factory=True)
        for name, field in spec_class.model_fields.items()
        if not field.is_required() and name not in always_written_keys
    }
    return defaults | {"format": 1} if "format" in defaults else defaults


def _remove_defaults(value: Any, document: Any) -> None:
    if isinstance(value, Spec):
        defaults = get_omitted_defaults(type(value))
        for name, field in type(value).model_fields.items():
            key, field_value = field.alias or name, getattr(value, name)
            if name in defaults and field_value == defaults[name]:
                document.pop(key, None)
            elif key in document:
                _remove_defaults(field_value, document[key])
    elif isinstance(value, dict):
        _remove_defaults(list(value.values()), document.values())
    elif isinstance(value, tuple | list):
        for element, element_document in zip(value, document, strict=True):
            _remove_defaults(element, element_document)
