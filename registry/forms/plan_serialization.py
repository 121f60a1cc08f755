"""Conversion between a plan document and flat form values. Each field is named after its key path in the document."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

import yaml
from django.http import QueryDict

from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.base.files import UploadedFile
from registry.core.specs.loader import parse_spec
from registry.core.specs.plan import Disclosures, Imputation, Plan
from registry.core.specs.yaml_parser import read_document

SCALAR_FIELDS = (
    *("title", "signature", "comparator", "censor_at", "include"),
    *("test_harm", "recalibrate", "prevalence", "multiplicity", "alpha", "resamples", "seed", "deadline"),
)
CHECKBOX_FIELDS = ("cohorts", "strata", "covariates", "linear", "subgroups")
COMMA_SEPARATED_FIELDS = ("horizons", "thresholds")
HYPOTHESIS_FIELDS = ("id", "role", "metric", "criterion", "bound", "assume", "where.group", "where")
FormValues = dict[str, Any]


def get_hypothesis_field_name(number: int, suffix: str) -> str:
    return f"hypotheses[{number}].{suffix}"


def convert_to_form_values(document: Mapping[str, Any]) -> FormValues:
    form_values: FormValues = {key: str(document[key]) for key in SCALAR_FIELDS if key in document}
    form_values |= {key: list(document.get(key, ())) for key in CHECKBOX_FIELDS}
    form_values |= {key: ", ".join(map(str, document.get(key, ()))) for key in COMMA_SEPARATED_FIELDS}
    main_endpoint, *additional_endpoints = document.get("endpoints", [""])
    form_values |= {
        "endpoints": main_endpoint,
        "further_endpoints": additional_endpoints,
        "target_mix": _format_inline_mapping(document.get("target_mix")),
        "precision": "\n".join(map(_format_inline_mapping, document.get("precision", ()))),
    }
    if (imputation := document.get("imputation")) is not None:
        form_values["imputation.datasets"] = str(imputation.get("datasets", Imputation().datasets))
        form_values["imputation.inputs"] = "\n".join(imputation.get("inputs", ()))
    for key, value in document.get("disclosures", {}).items():
        form_values[f"disclosures.{key}"] = str(value).lower() if isinstance(value, bool) else value
    for number, hypothesis in enumerate(document.get("hypotheses", ()), start=1):
        form_values |= {
            get_hypothesis_field_name(number, suffix): text for suffix, text in _flatten_hypothesis(hypothesis).items()
        }
    return form_values


def convert_to_form_data(document: Mapping[str, Any]) -> QueryDict:
    """Return the data that a browser would submit for a form that displays `document`."""
    return QueryDict(urlencode(convert_to_form_values(document), doseq=True))


def parse_form_values(form_values: FormValues, hypothesis_count: int, previous_document: Mapping[str, Any]) -> Plan:
    """Parse `form_values` with `hypothesis_count` hypotheses into a Plan, or raise InputError keyed by field name.

    Checkbox values follow their order in `previous_document`, so that saving an unchanged plan preserves its digest.
    """
    problems = ProblemCollector()
    document = _build_document(form_values, hypothesis_count, previous_document, problems)
    with problems.collect_errors():
        _validate_hypothesis_list(document)
    with problems.collect_errors():
        plan = parse_spec(Plan, document)
    if problems.problems:
        raise InputError(*dict.fromkeys(map(_convert_to_field_problem, problems.problems)))
    return plan


def _validate_hypothesis_list(document: Mapping[str, Any]) -> None:
    """Validate the hypothesis ids and roles of `document`, which the spec does only if every hypothesis is valid."""
    placeholders = [
        {"id": row.get("id", f"#{index}"), "role": row.get("role", "secondary"), "metric": "auc", "significant": True}
        for index, row in enumerate(document["hypotheses"])
    ]
    parse_spec(Plan, {**document, "hypotheses": placeholders})


def _convert_to_field_problem(problem: Problem) -> Problem:
    if problem.code == "unknown-key":
        # Only the filter and precision fields let a user of the form type a key.
        noun = "filter" if ".where." in problem.key else "key"
        problem = replace(problem, message=f"There is no {noun} called '{problem.key.rpartition('.')[2]}'.")
    elif problem.code == "missing-key" and problem.key.startswith("precision"):
        problem = replace(problem, message=f"A line has no {problem.key.rpartition('.')[2]}.")
    return replace(problem, key=re.sub(r"\.(above|below|between(\[\d+\])?)$", ".bound", problem.key))


def _build_document(
    form_values: FormValues, hypothesis_count: int, previous_document: Mapping[str, Any], problems: ProblemCollector
) -> dict[str, Any]:
    """Return the plan document for `form_values`, with `hypothesis_count` hypotheses.

    Checkbox values follow their order in `previous_document`. A value that cannot be parsed is omitted, and an error is
    added to `problems`.
    """
    document = {key: form_values[key] for key in SCALAR_FIELDS}
    document |= {key: _restore_order(form_values[key], previous_document.get(key, ())) for key in CHECKBOX_FIELDS}
    document |= {
        key: [element.strip() for element in form_values[key].split(",") if element.strip()]
        for key in COMMA_SEPARATED_FIELDS
    }
    additional_endpoints = _restore_order(form_values["further_endpoints"], previous_document.get("endpoints", ()))
    document["endpoints"] = [name for name in dict.fromkeys([form_values["endpoints"], *additional_endpoints]) if name]
    document["disclosures"] = _drop_empty_values(
        {key: form_values[f"disclosures.{key}"] for key in Disclosures.model_fields}
    )
    with problems.collect_errors():
        document["target_mix"] = _parse_inline_mapping(form_values["target_mix"], "target_mix")
    with problems.collect_errors():
        precision_lines = filter(None, map(str.strip, form_values["precision"].splitlines()))
        document["precision"] = [_parse_inline_mapping(line, "precision") for line in precision_lines]
    imputed_inputs = list(filter(None, map(str.strip, form_values["imputation.inputs"].splitlines())))
    if form_values["imputation.datasets"] or imputed_inputs:
        document["imputation"] = _drop_empty_values(
            {"datasets": form_values["imputation.datasets"], "inputs": imputed_inputs}
        )
    document["hypotheses"] = [
        _parse_hypothesis(form_values, number, problems) for number in range(1, hypothesis_count + 1)
    ]
    return _drop_empty_values(document)


def _flatten_hypothesis(hypothesis: Mapping[str, Any]) -> FormValues:
    where = dict(hypothesis.get("where", {}))
    criterion = next((key for key in ("above", "below", "between") if key in hypothesis), "significant")
    bounds = hypothesis.get("between") or [hypothesis.get(criterion)]
    return {
        **{suffix: str(hypothesis.get(suffix, "")) for suffix in ("id", "role", "metric", "assume")},
        "where.group": where.pop("group", ""),
        "where": _format_inline_mapping(where),
        "criterion": criterion,
        "bound": "" if criterion == "significant" else ", ".join(map(str, bounds)),
    }


def _parse_hypothesis(form_values: FormValues, number: int, problems: ProblemCollector) -> dict[str, Any]:
    row = {suffix: form_values[get_hypothesis_field_name(number, suffix)] for suffix in HYPOTHESIS_FIELDS}
    criterion, bound = row.pop("criterion"), row.pop("bound")
    if (criterion == "significant") == bool(bound):
        message = "A significance test must not have a bound." if bound else "The bound is missing."
        problems.add(Problem("bad-value", message, key=get_hypothesis_field_name(number, "bound")))
        criterion, bound = "significant", ""
    if criterion == "between":
        bound = [text.strip() for text in bound.strip("[]").split(",")]
    group, where = row.pop("where.group"), {}
    with problems.collect_errors():
        where = _parse_inline_mapping(row["where"], get_hypothesis_field_name(number, "where"))
    if group and "group" in where:
        message, hint = "The group is specified twice.", "Remove it from `where`."
        problems.add(Problem("bad-value", message, hint, key=get_hypothesis_field_name(number, "where")))
    return _drop_empty_values(row | {"where": _drop_empty_values({"group": group}) | where, criterion: bound or True})


def _format_inline_mapping(mapping: Mapping[str, Any] | None) -> str:
    text = yaml.safe_dump(mapping or {}, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6)
    return text.strip()[1:-1]


def _parse_inline_mapping(text: str, key: str) -> dict[str, Any]:
    """Parse `text` of the form `name: value, name: value`, with optional braces, or raise InputError for `key`."""
    if not text:
        return {}
    flow_mapping = text if text.startswith("{") else f"{{{text}}}"
    try:
        return read_document(UploadedFile(key, {key: lambda: io.BytesIO(flow_mapping.encode())}))[0]
    except InputError:
        # The parser's own messages describe a YAML file, which the user of the form has not seen.
        message = "The text is not a list of name: value pairs."
        hint = "Give each name once, separate the pairs with commas, and put quotes around a value with punctuation."
        raise InputError(Problem("bad-value", message, hint, key=key)) from None


def _restore_order(selected_names: Sequence[str], previous_order: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*(name for name in previous_order if name in selected_names), *selected_names]))


def _drop_empty_values(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value != ""}
