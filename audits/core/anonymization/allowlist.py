"""The fields that an anonymous link shows.

A field added to a model in `ALLOWED_FIELDS_BY_MODEL` is withheld until it is listed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cache
from itertools import pairwise
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel

from audits.core.findings import Finding
from audits.core.report.registration import Amendment, Registration
from audits.core.results import CohortRun, Results
from audits.core.review.summary import Attempt, TimelineEvent
from registry.core.formula.tokens import tokenize_formula
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.duration import Duration
from registry.core.specs.plan import Disclosures, Plan
from registry.core.specs.signature import Development, Signature
from registry.core.steps.onnx import Onnx

T = TypeVar("T")
WITHHELD_TEXT = "Withheld from this anonymous view"


def _split_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


PUBLISHED_RESULT_FIELDS = _split_names(
    """format registered flow estimates hypotheses success pattern curves characteristics findings power plan history
    software confirmations complete_cases"""
)
"""The fields of `Results` in the anonymous results.json."""
ALLOWED_FIELDS_BY_MODEL: dict[type[BaseModel], frozenset[str]] = {
    Plan: _split_names(
        """format title signature cohorts endpoints horizons censor_at include strata covariates linear comparator
        subgroups thresholds test_harm recalibrate imputation
        prevalence target_mix hypotheses precision multiplicity alpha resamples seed deadline disclosures"""
    ),
    Disclosures: _split_names("prior_outcome_access assayed_before_plan preprocessing models_tried"),
    Signature: _split_names(
        """format name purpose benefit population assay specimen standardize steps risk groups
        predicts class_probabilities test_vectors reference
        development"""
    ),
    Development: _split_names("endpoint sources sites trained_on_arm internal_validation recipe"),
    Onnx: _split_names("name kind max_missing missing inputs output index"),
    CohortSpec: _split_names(
        """format name design sources sites enrolled public simulated designed_for_marker duplicate_features covariates
        provenance treatment sampling endpoints"""
    ),
    Results: PUBLISHED_RESULT_FIELDS | _split_names("probes signature comparator cohorts cohort_runs"),
    CohortRun: _split_names("cohort at_site flow characteristics"),
    Registration: _split_names("amendments post_hoc validations resume_count"),
    Amendment: _split_names("version reason"),
    Attempt: _split_names("study state same_signature same_cohort same_team embargoed post_hoc success conclusion"),
    TimelineEvent: _split_names("text"),
}
PASSAGE_LABELS_BY_MODEL: dict[type[BaseModel], dict[str, str]] = {
    Plan: {"title": "Title"},
    Disclosures: {"preprocessing": "Preprocessing", "models_tried": "Models tried"},
    Signature: {"name": "Name", "population": "Population", "assay": "Assay", "specimen": "Specimen"},
    Amendment: {"reason": "Reason"},
}
"""The allowed fields that hold the authors' free text, each with its caption."""

_CONSTANT_FIELDS = _split_names("metric method decision_method rule role state software functions")
_CONSTANT_FIELDS_BY_MODEL: dict[type[BaseModel], set[str]] = {Finding: {"title", "why"}, TimelineEvent: {"text"}}
"""Fields with text that Prespec generates. Like `Literal` fields, they are never pseudonymised."""
_CONSTANT_KEY_FIELDS = _split_names("details decimals evidence excluded")
_FORMULA_FIELDS = _split_names("include formula")
_UNDISPLAYED_FIELDS = _split_names("test_vectors reference")
"""Fields of `Signature` whose length alone is in the report."""


@dataclass(frozen=True)
class FieldMapper:
    """Copies a value with only its allowed fields and with no dates, and maps each string that a user supplied."""

    map_passage: Callable[[str], str]
    map_text: Callable[[str], str]
    """The function applied to a label, or to generated text that may quote labels."""
    map_formula: Callable[[str], str]

    def copy_value(self, value: T, constants: frozenset[Any] = frozenset()) -> T:
        """Return a copy of `value` with only its allowed fields, no dates, and each user-supplied string mapped.

        Strings in `constants` are not mapped.
        """
        result: Any = value
        if isinstance(value, BaseModel):
            model = type(value)
            result = model.model_construct(**{name: self._copy_field(value, name) for name in model.model_fields})
        elif isinstance(value, dict):
            result = {
                self.copy_value(key): self.copy_value(nested_value, constants) for key, nested_value in value.items()
            }
        elif isinstance(value, list | tuple):
            result = type(value)(self.copy_value(nested_value, constants) for nested_value in value)
        elif isinstance(value, date):
            result = None
        elif isinstance(value, str) and not isinstance(value, Duration) and value not in constants:
            result = self.map_text(value)
        return result

    def _copy_field(self, record: BaseModel, name: str) -> Any:
        model, value = type(record), getattr(record, name)
        if value is None or name in _CONSTANT_FIELDS_BY_MODEL.get(model, ()):
            return value
        if model in ALLOWED_FIELDS_BY_MODEL and name not in ALLOWED_FIELDS_BY_MODEL[model]:
            return _withhold_field(model, name, value)
        if name in PASSAGE_LABELS_BY_MODEL.get(model, ()):
            return value and self.map_passage(value)
        if name in _CONSTANT_FIELDS or (model is Signature and name in _UNDISPLAYED_FIELDS):
            return value
        if name in _CONSTANT_KEY_FIELDS:
            return {key: self.copy_value(nested_value) for key, nested_value in value.items()}
        return (
            self.map_formula(value) if name in _FORMULA_FIELDS else self.copy_value(value, _get_literals(model, name))
        )


def list_labels(value: Any) -> list[str]:
    """Return the distinct labels in the allowed fields of `value`, such as a spec."""
    labels: dict[str, None] = {}

    def add_label(text: str) -> str:
        # A subgroup is written `covariate=value`.
        labels.update(dict.fromkeys(formula_side.strip() for formula_side in text.split("=", 1)))
        return text

    def add_formula_labels(formula: str) -> str:
        for token, next_token in pairwise(tokenize_formula(formula)):
            if token.kind in ("word", "name", "label") and next_token.kind != "(":
                add_label(token.text)
        return formula

    FieldMapper(map_passage=str, map_text=add_label, map_formula=add_formula_labels).copy_value(value)
    return list(labels)


def iter_passages(record: BaseModel) -> Iterator[tuple[str, str]]:
    """Yield the caption and the text of each free-text field of `record` that is set."""
    return (
        (caption, text)
        for name, caption in PASSAGE_LABELS_BY_MODEL[type(record)].items()
        if (text := getattr(record, name))
    )


def _withhold_field(model: type[BaseModel], name: str, value: Any) -> Any:
    if isinstance(value, str):
        # Text that was declared must not look as if it were missing.
        return value and WITHHELD_TEXT
    field = model.model_fields[name]
    return None if field.is_required() else field.get_default(call_default_factory=True)


@cache
def _get_literals(model: type[BaseModel], name: str) -> frozenset[Any]:
    return frozenset(_iter_literals(model.model_fields[name].annotation))


def _iter_literals(annotation: Any) -> Iterator[Any]:
    for argument in get_args(annotation):
        yield from [argument] if get_origin(annotation) is Literal else _iter_literals(argument)
