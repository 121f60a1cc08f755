"""Descriptions of eligibility and of missing-input handling, shared by several sections and checklists."""

from typing import NamedTuple

from audits.core.formatting import WITHHELD_TEXT, format_integer, format_list, truncate_middle
from audits.core.report.context import ReportContext
from registry.core.specs.signature import Signature

MAX_LISTED_METHODS = 4


class Imputation(NamedTuple):
    """How `model` handled missing inputs. `patient_count` is a formatted count, or the reason it is unavailable."""

    model: str
    method: str
    patient_count: str

    @property
    def sentence(self) -> str:
        return f"Missing inputs of the {self.model} were {self.method} (patients affected: {self.patient_count})."


def list_imputations(context: ReportContext) -> list[Imputation]:
    """Return an `Imputation` for each model in `context.results` that accepts missing inputs.

    A model is omitted if it imputed the inputs of 0 patients.
    """
    results = context.results
    # Results without this rule were computed before these patients were counted.
    unavailable_text = WITHHELD_TEXT if context.get_finding("imputed-inputs") else "not recorded"
    models = [
        ("signature", results.signature, results.flow.imputed),
        ("comparator", results.comparator, results.flow.comparator_imputed),
    ]
    return [
        Imputation(name, method, unavailable_text if patient_count is None else format_integer(patient_count))
        for name, model, patient_count in models
        if model and patient_count != 0 and (method := describe_imputation_method(model))
    ]


def describe_imputation_method(model: Signature) -> str:
    options = [getattr(step, "missing", None) for step in model.steps]
    imputed_texts = list(dict.fromkeys(f"{option:g}" for option in options if isinstance(option, float)))
    methods = [f"replaced by {format_list(imputed_texts, max_items=MAX_LISTED_METHODS)}"] if imputed_texts else []
    methods += ["replaced by a locked value for each input"] * any(isinstance(option, dict) for option in options)
    return " or ".join([*methods, *(["skipped"] if "skip" in options else [])])


def describe_eligibility(context: ReportContext, max_length: int = 200) -> str:
    """Return the eligible patients as a noun phrase, with the plan's criterion truncated to `max_length`.

    The signature's `population` is ignored, because it does not filter patients.
    """
    arm_qualifier = " in the two arms" if context.results.flow.excluded.get("other_arm") else ""
    if context.plan.include:
        return f"deposited patients{arm_qualifier} with {truncate_middle(context.plan.include, max_length)}"
    return f"all deposited patients{arm_qualifier}"
