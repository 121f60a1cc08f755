"""The forms of a guided deposit, and the cohort spec that their answers define."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, get_args

from django import forms

from registry.core.cohorts.upload_profile import UploadProfile
from registry.core.specs.cohort import CohortSpec, Design, Provenance
from registry.core.specs.duration import Unit
from registry.core.specs.loader import parse_spec

MAX_ENDPOINTS = 5
_ENDPOINT_KEYS = ("status", "contents", "time", "fallback_time", "unit", "entry", "name", "desirable")
_DESCRIPTION_FIELDS = ("name", "design", "sources", "enrolled", "public", "simulated", "designed_for_marker")
_MATRIX_FIELDS = ("features", "features_sheet", "features_prefix", "feature_map", "duplicate_features")
_SAMPLING_COLUMN_FIELDS = ("weight", "subcohort", "matched_set")
_SAMPLING_FIELDS = (*_SAMPLING_COLUMN_FIELDS, "cohort_size")
_SURVIVAL_MEANINGS = {"event": "Event", "censored": "Censored", "competing": "Competing event"}
_BINARY_MEANINGS = {"positive": "Event", "negative": "No event"}
_OUTCOME_CONTENTS = {"classes": "Classes, such as subtypes", "measurement": "A measurement"}
_FILTER_MEANINGS = {"keep": "Keep the row", "exclude": "Exclude the row"}
_ARM_MEANINGS = {"control": "Control arm", "treated": "Treated arm", "neither": "Neither: ineligible"}


def build_field_name(role: str, *texts: str) -> str:
    """Return a field name made of the prefix `role` and a hash of `texts`, which identify a column or label.

    Unlike an index, the hash cannot later refer to another column or label.
    """
    return f"{role}_{sha256(json.dumps(texts).encode()).hexdigest()[:12]}"


def _build_select(
    label: str,
    choices: Iterable[str] | Mapping[str, str],
    *,
    required: bool = False,
    empty_label: str = "None",
    **options: Any,
) -> forms.ChoiceField:
    pairs = choices.items() if isinstance(choices, Mapping) else ((choice, choice) for choice in choices)
    empty_choice = ("", "Choose…" if required else empty_label)
    return forms.ChoiceField(label=label, choices=[empty_choice, *pairs], required=required, **options)


def _iter_endpoints(answers: Mapping[str, Any]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the number and the fields of each endpoint in the form `answers` that has a status column."""
    for number in range(1, MAX_ENDPOINTS + 1):
        if answers.get(f"status_{number}"):
            yield number, {key: answers.get(f"{key}_{number}") for key in _ENDPOINT_KEYS}


def _build_sampling(answers: Mapping[str, Any]) -> dict[str, Any]:
    return {key: answers[key] for key in _SAMPLING_FIELDS if answers.get(key)}


class SampleTableForm(forms.Form):
    samples = forms.ChoiceField(label="Sample table", help_text="The file with one row per specimen, and the outcomes.")
    sheet = forms.CharField(
        label="Worksheet", required=False, max_length=300, help_text="For an Excel workbook with several worksheets."
    )

    def __init__(self, *, paths: Sequence[str], **options: Any) -> None:
        super().__init__(**options)
        self.fields["samples"].choices = [(path, path) for path in paths]  # type: ignore[attr-defined]


class ColumnsForm(forms.Form):
    """A form for the role of each column.

    Fields that could invert a result, such as the time unit, have no initial value.
    """

    name = forms.CharField(label="Cohort name", max_length=300)
    design = _build_select(
        "Design", {design: design.replace("-", " ").capitalize() for design in get_args(Design)}, required=True
    )
    sources = forms.CharField(
        required=False, max_length=300, help_text="Accessions and trial ids, separated by commas."
    )
    enrolled = forms.IntegerField(
        label="Patients enrolled", required=False, min_value=1, help_text="With or without a specimen."
    )
    public = forms.BooleanField(required=False, label="The outcomes are already public")
    simulated = forms.BooleanField(required=False, label="The data are simulated")
    designed_for_marker = forms.BooleanField(required=False, label="The trial was designed to test the signature")
    cohort_size = forms.IntegerField(
        label="Patients in the full cohort",
        required=False,
        min_value=1,
        help_text="Required with a subcohort. With weights, only if each is a stratum's size over its sample size.",
    )
    features_sheet = forms.CharField(label="Worksheet of the matrix", required=False, max_length=300)
    features_prefix = forms.CharField(
        label="Column prefix", required=False, max_length=300, help_text="Such as “LFQ intensity” for MaxQuant."
    )
    duplicate_features = _build_select(
        "Combine duplicate features by", {"mean": "Mean", "max": "Maximum", "most-variable": "Most variable"}
    )

    def __init__(self, *, profile: UploadProfile, paths: Sequence[str], **options: Any) -> None:
        super().__init__(**options)
        self.profile, suggestions = profile, profile.suggestions
        names = [column.name for column in profile.columns]
        labelled_names = [column.name for column in profile.columns if column.labels]
        numeric_names = [column.name for column in profile.columns if column.is_numeric]
        outcome_names = [name for name in names if name in (*labelled_names, *numeric_names)]
        fields = self.fields
        fields["id"] = _build_select("Specimen id", names, required=True)
        fields["patient"] = _build_select("Patient id, if there are replicates", names)
        fields["treatment"] = _build_select("Treatment arm", labelled_names)
        fields["filter"] = _build_select("Keep only some rows, such as tumours, by", labelled_names)
        fields["weight"] = _build_select("Sampling weight", numeric_names)
        fields["subcohort"] = _build_select("Subcohort indicator (case-cohort)", labelled_names)
        fields["matched_set"] = _build_select("Matched set", names)
        fields["features"] = _build_select("Matrix", paths)
        fields["feature_map"] = _build_select("Feature map", paths)
        for role in Provenance.model_fields:
            fields[role] = _build_select(role.replace("_", " ").capitalize(), names)
        for role in ("id", "features", "feature_map", *Provenance.model_fields):
            fields[role].initial = suggestions.get(role)
        for number in range(1, MAX_ENDPOINTS + 1):
            fields[f"status_{number}"] = _build_select("Outcome or status", outcome_names, required=number == 1)
            fields[f"contents_{number}"] = _build_select(
                "That column holds", _OUTCOME_CONTENTS, empty_label="An event status"
            )
            fields[f"time_{number}"] = _build_select("Follow-up time, if any", numeric_names)
            fields[f"fallback_time_{number}"] = _build_select("Where that is empty, use", numeric_names)
            fields[f"unit_{number}"] = _build_select("Unit of time", get_args(Unit))
            fields[f"entry_{number}"] = _build_select("Entry time, if delayed", numeric_names)
            fields[f"name_{number}"] = forms.CharField(label="Endpoint name", required=False, max_length=300)
            fields[f"desirable_{number}"] = forms.BooleanField(required=False, label="The event is favourable")
        for role in ("status", "time", "fallback_time"):
            fields[f"{role}_1"].initial = suggestions.get(role)
        fields["name_1"].initial = profile.endpoint_name
        for column in profile.columns:
            kinds = {"number": "Number", "category": "Category"} if column.is_numeric else {"category": "Category"}
            warning = " It may reveal an outcome." if column.may_reveal_outcome else ""
            help_text = f"{column.distinct_count:,} distinct, {column.missing_count:,} missing.{warning}"
            fields[build_field_name("covariate", column.name)] = _build_select(
                column.name, kinds, empty_label="Not used", help_text=help_text
            )

    def group_fields(self) -> dict[str, Any]:
        """Return the bound fields by section of the page. `endpoints` has a list of fields for each endpoint."""
        names_by_section = {
            "description": _DESCRIPTION_FIELDS,
            "specimens": ("id", "patient", "treatment", "filter"),
            "sampling": _SAMPLING_FIELDS,
            "matrix": _MATRIX_FIELDS,
            "provenance": tuple(Provenance.model_fields),
            "covariates": tuple(build_field_name("covariate", column.name) for column in self.profile.columns),
        }
        endpoints = [[self[f"{key}_{number}"] for key in _ENDPOINT_KEYS] for number in range(1, MAX_ENDPOINTS + 1)]
        return {section: [self[name] for name in names] for section, names in names_by_section.items()} | {
            "endpoints": endpoints
        }

    def clean(self) -> None:
        answers, endpoint_names = dict(self.cleaned_data), set()
        for number, endpoint in _iter_endpoints(answers):
            self._validate_outcome_contents(number, endpoint)
            if endpoint["time"] and not endpoint["unit"]:
                self.add_error(f"unit_{number}", "Choose the unit of the follow-up times.")
            if endpoint["fallback_time"] and not endpoint["time"]:
                self.add_error(f"time_{number}", "Choose the first column of follow-up times.")
            elif endpoint["unit"] and not endpoint["time"]:
                self.add_error(f"time_{number}", "Choose the column of follow-up times, or remove the unit.")
            if endpoint["entry"] and endpoint["time"] in ("", endpoint["entry"]):
                self.add_error(f"entry_{number}", "An entry time needs a follow-up time, in another column.")
            if not endpoint["name"] or endpoint["name"] in endpoint_names:
                message = f"The name of endpoint {number} is empty or repeated. Give each endpoint a different name."
                self.add_error(f"name_{number}", message)
            endpoint_names.add(endpoint["name"])
            for column_name in filter(None, (endpoint["status"], endpoint["time"], endpoint["fallback_time"])):
                if column_name == answers.get("filter"):
                    self.add_error("filter", "Rows cannot be selected by an outcome column.")
                if self.cleaned_data.get(field_name := build_field_name("covariate", column_name)):
                    self.add_error(field_name, "An outcome column cannot also be a covariate.")
        self._validate_sampling(answers)

    def _validate_outcome_contents(self, number: int, endpoint: Mapping[str, Any]) -> None:
        column = next(column for column in self.profile.columns if column.name == endpoint["status"])
        if endpoint["contents"] == "measurement" and not column.is_numeric:
            self.add_error(f"contents_{number}", "A measurement needs a column of numbers.")
        elif endpoint["contents"] != "measurement" and not column.labels:
            message = "This column has too many distinct values for a status or classes. Is it a measurement?"
            self.add_error(f"contents_{number}", message)
        elif endpoint["contents"] and (endpoint["time"] or endpoint["desirable"]):
            self.add_error(f"contents_{number}", "Only an event has a follow-up time, or can be favourable.")

    def _validate_sampling(self, answers: Mapping[str, Any]) -> None:
        if answers.get("subcohort") and (answers.get("weight") or answers.get("matched_set")):
            self.add_error("subcohort", "A subcohort determines the weights. Remove the weight and the matched set.")
        elif answers.get("subcohort") and not answers.get("cohort_size"):
            self.add_error("cohort_size", "Enter the number of patients from whom the subcohort was drawn.")
        elif answers.get("cohort_size") and not (answers.get("subcohort") or answers.get("weight")):
            self.add_error("cohort_size", "Choose a subcohort indicator or a sampling weight, or leave this empty.")
        for column_name in filter(None, map(answers.get, _SAMPLING_COLUMN_FIELDS)):
            if self.cleaned_data.get(field_name := build_field_name("covariate", column_name)):
                self.add_error(field_name, "A sampling column reveals the outcome, so it cannot also be a covariate.")


class ValuesForm(forms.Form):
    """A form for the meaning of each value of the status, treatment and filter columns, with no initial values."""

    def __init__(self, *, profile: UploadProfile, column_answers: Mapping[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self.profile, self.column_answers = profile, column_answers
        self._columns = {column.name: column for column in profile.columns}
        self._sections: list[tuple[str, str, list[str]]] = []
        for number, endpoint in _iter_endpoints(column_answers):
            title, role = f"Endpoint {endpoint['name']}", f"status{number}"
            if endpoint["contents"] == "classes":
                self._add_class_section(title, role, endpoint["status"])
            elif endpoint["contents"] == "measurement":
                self._sections.append((title, endpoint["status"], []))
            else:
                meanings = _SURVIVAL_MEANINGS if endpoint["time"] else _BINARY_MEANINGS
                self._add_section(title, role, endpoint["status"], meanings)
        if column_name := column_answers["treatment"]:
            self.fields["randomised"] = forms.BooleanField(required=False, label="The arms were randomised")
            self._add_section("Treatment arms", "arm", column_name, _ARM_MEANINGS).append("randomised")
        if column_name := column_answers.get("filter"):
            self._add_section("Rows to keep", "filter", column_name, _FILTER_MEANINGS)

    def list_sections(self) -> list[dict[str, Any]]:
        return [
            {"title": title, "column": self._columns[column_name], "fields": [self[name] for name in field_names]}
            for title, column_name, field_names in self._sections
        ]

    def clean(self) -> None:
        if self.errors:
            return
        for name, endpoint in self._build_endpoints().items():
            if "classes" in endpoint or "measurement" in endpoint:
                if len(endpoint.get("classes", ())) == 1:
                    self.add_error(None, f"The endpoint {name} needs at least two classes.")
            elif not (endpoint.get("event") or (endpoint.get("positive") and endpoint.get("negative"))):
                self.add_error(
                    None, f"The endpoint {name} needs an event value and, if it is binary, a no-event value."
                )
        if (treatment := self._build_treatment()) and not (treatment["control"] and treatment["treated"]):
            self.add_error(None, "Choose at least one value for the control arm, and one for the treated arm.")
        if not all(self._build_filter().values()):
            self.add_error(None, "Choose at least one value whose rows are kept.")

    def build_spec(self) -> CohortSpec:
        """Return the cohort spec that this form and `ColumnsForm` define. Raise InputError if it is invalid."""
        answers = self.column_answers
        document = {key: answers.get(key) for key in (*_DESCRIPTION_FIELDS, *_MATRIX_FIELDS, "id", "patient")} | {
            "sources": [source for source in answers["sources"].split(",") if source.strip()],
            "samples": self.profile.samples,
            "samples_sheet": self.profile.sheet,
            "covariates": {
                name: kind for name in self._columns if (kind := answers[build_field_name("covariate", name)])
            },
            "provenance": {role: answers[role] for role in Provenance.model_fields if answers[role]},
            "treatment": self._build_treatment(),
            "filter": self._build_filter(),
            "sampling": _build_sampling(answers),
            "endpoints": self._build_endpoints(),
        }
        return parse_spec(CohortSpec, {key: value for key, value in document.items() if value})

    def _add_section(self, title: str, role: str, column_name: str, meanings: Mapping[str, str]) -> list[str]:
        fields = {
            build_field_name(role, column_name, label): _build_select(f"“{label}” means", meanings, required=True)
            for label in self._columns[column_name].labels
        }
        self.fields.update(fields)
        self._sections.append((title, column_name, field_names := list(fields)))
        return field_names

    def _add_class_section(self, title: str, role: str, column_name: str) -> None:
        fields = {
            build_field_name(role, column_name, label): forms.CharField(
                label=f"“{label}” is in the class named", initial=label, max_length=300
            )
            for label in self._columns[column_name].labels
        }
        self.fields.update(fields)
        self._sections.append((title, column_name, list(fields)))

    def _group_labels(self, role: str, column_name: str, meanings: Iterable[str]) -> dict[str, list[str]]:
        meaning_by_label = {
            label: self.cleaned_data[build_field_name(role, column_name, label)]
            for label in self._columns[column_name].labels
        }
        return {
            meaning: [label for label, value in meaning_by_label.items() if value == meaning] for meaning in meanings
        }

    def _build_endpoints(self) -> dict[str, dict[str, Any]]:
        documents: dict[str, dict[str, Any]] = {}
        for number, endpoint in _iter_endpoints(self.column_answers):
            role, column_name = f"status{number}", endpoint["status"]
            if endpoint["contents"] == "measurement":
                documents[endpoint["name"]] = {"measurement": column_name}
                continue
            if endpoint["contents"] == "classes":
                field_names = (
                    build_field_name(role, column_name, label) for label in self._columns[column_name].labels
                )
                classes = self._group_labels(role, column_name, [self.cleaned_data[name] for name in field_names])
                documents[endpoint["name"]] = {"column": column_name, "classes": classes}
                continue
            if endpoint["time"]:
                columns = {key: endpoint[key] for key in ("time", "unit", "entry", "status") if endpoint[key]}
                meanings = _SURVIVAL_MEANINGS
                if endpoint["fallback_time"]:
                    columns["time"] = [endpoint["time"], endpoint["fallback_time"]]
            else:
                columns, meanings = {"column": endpoint["status"]}, _BINARY_MEANINGS
            labels = self._group_labels(role, column_name, meanings)
            documents[endpoint["name"]] = columns | labels | {"desirable": endpoint["desirable"]}
        return documents

    def _build_filter(self) -> dict[str, list[str]]:
        column_name = self.column_answers.get("filter")
        return {column_name: self._group_labels("filter", column_name, ["keep"])["keep"]} if column_name else {}

    def _build_treatment(self) -> dict[str, Any] | None:
        if not (column_name := self.column_answers["treatment"]):
            return None
        labels = self._group_labels("arm", column_name, ("control", "treated"))
        return {"column": column_name, **labels, "randomised": self.cleaned_data["randomised"]}


class ConfirmDepositForm(forms.Form):
    checked = forms.BooleanField(label="These totals agree with my records, and cohort.yaml may be public")
