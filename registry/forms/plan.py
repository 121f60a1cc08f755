"""The guided plan form. Its choices come from the selected signature and cohorts; the `Plan` spec validates it."""

from collections.abc import Iterable, Mapping
from itertools import count, takewhile
from typing import Any, get_args

from django import forms
from django.http import QueryDict

from registry import permissions
from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.specs.plan import Disclosures, Plan
from registry.core.studies.plan_labels import FIELD_LABELS
from registry.core.studies.plan_merge import PlanMerge, generate_hypothesis_id
from registry.core.studies.submissions import Submission
from registry.forms.choices import MAX_RECENT_CHOICES, Choices, list_cohort_choices, list_signature_choices
from registry.forms.fields import MultilineTextField, add_team_field
from registry.forms.plan_serialization import (
    HYPOTHESIS_FIELDS,
    convert_to_form_values,
    get_hypothesis_field_name,
    parse_form_values,
)
from registry.models import Cohort, User
from registry.queries.planned_cohorts import IS_USABLE

_DEFAULTS = {key: Plan.model_fields[key].default for key in ("censor_at", "multiplicity", "alpha", "resamples", "seed")}
_COHORT_DEPENDENT_FIELDS = ("endpoints", "further_endpoints", "covariates", "subgroups", "strata", "linear")
_YES_NO_CHOICES = [("false", "No"), ("true", "Yes")]
_CRITERION_CHOICES = [
    ("above", "The interval is above"),
    ("below", "The interval is below"),
    ("between", "The interval is between"),
    ("significant", "It is significant"),
]


class PlanForm(forms.Form):
    """The plan form. Submitting it with the `update` button re-renders it with new choices or hypothesis rows."""

    def __init__(
        self, *, user: User, document: Mapping[str, Any], metrics: Any, data: QueryDict | None = None, **options: Any
    ) -> None:
        self.document, self.is_unfinished = document, data is not None and "update" in data
        options["initial"] = convert_to_form_values(_DEFAULTS | dict(document))
        self.hypothesis_count = max(1, len(document.get("hypotheses", ())))
        was_started = get_hypothesis_field_name(1, "id") in (options["initial"] if data is None else data)
        if data is not None:
            data, self.hypothesis_count = _update_hypothesis_rows(data, options["initial"])
        super().__init__(data=data, empty_permitted=self.is_unfinished, use_required_attribute=False, **options)

        signature_ids = self._get_current_values("signature")
        signature = permissions.get_readable_signatures(user).filter(pk__in=signature_ids).first()
        cohorts = Cohort.objects.filter(IS_USABLE, pk__in=self._get_current_values("cohorts"))
        self.specs = [cohort.spec for cohort in cohorts]
        self._parent_fields = dict.fromkeys(_COHORT_DEPENDENT_FIELDS, "cohorts") if self.specs else {}
        if signature:
            hypothesis_numbers = range(1, self.hypothesis_count + 1)
            self._parent_fields |= {
                get_hypothesis_field_name(number, "where.group"): "signature" for number in hypothesis_numbers
            }
        self.removal_problems: list[Problem] = []
        """One problem for each field from which a value was removed, because the cohorts or signature lack it."""
        self.is_started = was_started or bool(self.specs and signature_ids)
        signatures = list_signature_choices(user, signature_ids + self._get_current_values("comparator"))
        self._add_reference_fields(signatures, list_cohort_choices(user, self._get_current_values("cohorts")))
        add_team_field(self, user)
        self._add_analysis_fields()
        for number in range(1, self.hypothesis_count + 1):
            self._add_hypothesis_fields(number, metrics, signature.spec.group_labels if signature else ())
        self._add_settings_fields()
        self._add_disclosure_fields()

    def has_changed(self) -> bool:
        """Return False, which with `empty_permitted` makes Django skip validation on an `update` submission."""
        return False

    def build_submission(self) -> Submission:
        """Return the submitted plan, or raise InputError with all its problems.

        Each of `removal_problems` counts as a problem, so that the user sees which values were removed.
        """
        problems = ProblemCollector()
        with problems.collect_errors():
            plan = parse_form_values(self.cleaned_data, self.hypothesis_count, self.document)
        if self.removal_problems:
            removed_keys = {problem.key for problem in self.removal_problems}
            other_problems = [problem for problem in problems.problems if problem.key not in removed_keys]
            raise InputError(*self.removal_problems, *other_problems)
        problems.raise_if_any()
        return Submission(plan)

    def add_merge_errors(self, merge: PlanMerge, saved_document: Mapping[str, Any]) -> None:
        """Add an error to each field that conflicts in `merge`, quoting its value in `saved_document`."""
        saved_values = convert_to_form_values(saved_document)
        saved_values["endpoints"] = ", ".join(saved_document["endpoints"])
        for key in merge.conflicting_keys:
            change = f"changed this to “{saved_values[key]}”" if saved_values.get(key) else "cleared this"
            self.add_error(key, f"The other edit {change}. The field has your value: keep it or change it.")
        for number, hypothesis in enumerate(merge.document["hypotheses"], start=1):
            if hypothesis["id"] in merge.conflicting_hypothesis_ids:
                message = f"Both edits changed or removed {hypothesis['id']}. Compare it with the saved changes."
                self.add_error(get_hypothesis_field_name(number, "id"), message)

    def list_sections(self) -> dict[str, list[forms.BoundField]]:
        groups = {
            "what": ("signature", "cohorts", "comparator", "team"),
            "outcome": ("title", "endpoints", "further_endpoints", "horizons", "include"),
            "value": ("covariates", "subgroups", "thresholds", "test_harm", "recalibrate"),
            "missing": ("imputation.datasets", "imputation.inputs"),
            "settings": ("strata", "linear", "prevalence", "target_mix", "precision", *_DEFAULTS, "deadline"),
            "required": ("disclosures.funding", "disclosures.conflicts", "disclosures.prior_outcome_access"),
        }
        grouped_names = {name for names in groups.values() for name in names}
        optional_names = tuple(
            name for name in self.fields if name.startswith("disclosures.") and name not in grouped_names
        )
        return {key: self._get_visible_fields(names) for key, names in (groups | {"further": optional_names}).items()}

    def list_hypothesis_rows(self) -> list[list[forms.BoundField]]:
        return [
            self._get_visible_fields(get_hypothesis_field_name(number, suffix) for suffix in HYPOTHESIS_FIELDS)
            for number in range(1, self.hypothesis_count + 1)
        ]

    def _get_visible_fields(self, names: Iterable[str]) -> list[forms.BoundField]:
        fields = (self[name] for name in names if name in self.fields)
        return [field for field in fields if field.errors or not _has_no_choice(field.field)]

    def _add_reference_fields(self, signatures: Choices, cohorts: Choices) -> None:
        self._add_select_field("signature", signatures, blank_label="Choose one")
        truncation_hint = " To use a cohort that is not listed, start from its page."
        help_text = "Results are reported per cohort and pooled."
        self._add_checkbox_field("cohorts", cohorts, help_text + truncation_hint * (len(cohorts) >= MAX_RECENT_CHOICES))
        self._add_select_field("comparator", signatures, "Optional: a published model to compare with.", "None")

    def _add_analysis_fields(self) -> None:
        endpoints = _list_common_choices(spec.endpoints for spec in self.specs)
        covariates = _list_common_choices(spec.covariates for spec in self.specs)
        categories = [(name, label) for name, label in covariates if self.specs[0].covariates[name] == "category"]
        sites = [("site", "site")] if any(spec.provenance.site for spec in self.specs) else []
        self._add_text_field("title")
        self._add_select_field("endpoints", endpoints, blank_label="Choose one" if len(endpoints) > 1 else "")
        self._add_checkbox_field("further_endpoints", endpoints if len(endpoints) > 1 else [])
        self._add_text_field("horizons", "For a time-to-event endpoint, with the main one first: 5 years, 10 years")
        self._add_textarea_field("include", "Optional. An inclusion criterion on the covariates, such as age < 70")
        self._add_checkbox_field("covariates", covariates, "The signature's added value is tested over these.")
        self._add_checkbox_field("subgroups", categories, "Results are also estimated within each level.")
        self._add_text_field("thresholds", "Optional. Predicted risks at which a clinical decision changes: 0.1, 0.2")
        self._add_text_field("test_harm", "Optional. The cost of one test, in true positives: 0.02 is 1 in 50 tests.")
        self._add_select_field(
            "recalibrate", [("True", "Yes")], "Refits the intercept and slope, which gives a new signature.", "No"
        )
        self._add_text_field(
            "imputation.datasets", "Optional. To impute missing established factors, enter a number such as 20."
        )
        self._add_textarea_field(
            "imputation.inputs", "Optional. Inputs of the signature or comparator to impute, one per line."
        )
        self._add_checkbox_field("strata", list(dict.fromkeys(sites + categories)), "Models are stratified by these.")
        numeric_covariates = [choice for choice in covariates if choice not in categories]
        self._add_checkbox_field("linear", numeric_covariates, "Modelled as linear terms instead of splines.")

    def _add_hypothesis_fields(self, number: int, metrics: Any, groups: Iterable[str]) -> None:
        field_names = {suffix: get_hypothesis_field_name(number, suffix) for suffix in HYPOTHESIS_FIELDS}
        self.initial.setdefault(field_names["id"], f"H{number}")
        self._add_text_field(field_names["id"])
        self._add_select_field(field_names["role"], [("primary", "Primary"), ("secondary", "Secondary")])
        self._add_select_field(field_names["metric"], metrics, blank_label="Choose one")
        self._add_select_field(
            field_names["where.group"], [(group, group) for group in groups], blank_label="All patients"
        )
        self._add_text_field(field_names["where"], "Optional. For example, against: comparator")
        self._add_select_field(field_names["criterion"], _CRITERION_CHOICES)
        self._add_text_field(field_names["bound"], "For “between”, two numbers: 0.8, 1.25")
        self._add_text_field(field_names["assume"], "Optional. Used to calculate power.")

    def _add_settings_fields(self) -> None:
        self._add_text_field("prevalence", "For a case-control design: the event's probability in the population.")
        self._add_text_field("target_mix", "Proportions in the target population, as in grade: {1: 0.4, 2: 0.6}")
        self._add_textarea_field(
            "precision", "Interval widths for the sample size, one per line, as in metric: oe_ratio, width: 0.2"
        )
        self._add_text_field("censor_at", "The administrative censoring time: horizon, never, or a duration")
        methods = get_args(Plan.model_fields["multiplicity"].annotation)
        self._add_select_field("multiplicity", [(method, method.capitalize()) for method in methods])
        self._add_text_field("alpha", "The two-sided significance level.")
        self._add_text_field("resamples")
        self._add_text_field("seed", "The seed of the random number generator.")
        self._add_text_field("deadline", "How long to wait for a cohort that is held at its site. Default: 30 days.")

    def _add_disclosure_fields(self) -> None:
        blank_choices = {"prior_outcome_access": "Choose one", "assayed_before_plan": "Not stated"}
        for key in Disclosures.model_fields:
            if key in blank_choices:
                self._add_select_field(f"disclosures.{key}", _YES_NO_CHOICES, blank_label=blank_choices[key])
            else:
                self._add_textarea_field(f"disclosures.{key}")

    def _add_text_field(self, name: str, help_text: str = "") -> None:
        self.fields[name] = forms.CharField(label=_get_label(name), help_text=help_text, required=False)

    def _add_textarea_field(self, name: str, help_text: str = "") -> None:
        widget = forms.Textarea(attrs={"rows": 2})
        field = MultilineTextField(label=_get_label(name), help_text=help_text, required=False, widget=widget)
        self.fields[name] = field

    def _add_select_field(self, name: str, choices: Any, help_text: str = "", blank_label: str = "") -> None:
        field = forms.ChoiceField(label=_get_label(name), help_text=help_text, required=False)
        self._add_choice_field(name, field, [("", blank_label), *choices] if blank_label else choices)

    def _add_checkbox_field(self, name: str, choices: Choices, help_text: str = "") -> None:
        widget = forms.CheckboxSelectMultiple
        field = forms.MultipleChoiceField(label=_get_label(name), help_text=help_text, required=False, widget=widget)
        self._add_choice_field(name, field, choices)

    def _add_choice_field(self, name: str, field: forms.ChoiceField, choices: Any) -> None:
        """Add `field` to the form as `name`, offering `choices` and its current values.

        No value is then silently dropped from the plan.
        """
        field.choices = choices
        if name in self._parent_fields:
            self._remove_unavailable_values(name, field)
        field.choices = [
            *choices,
            *((value, value) for value in self._get_current_values(name) if not field.valid_value(value)),
        ]
        self.fields[name] = field

    def _remove_unavailable_values(self, name: str, field: forms.ChoiceField) -> None:
        """Remove the submitted values of the field `name` that are not among the choices of `field`.

        Values of the stored plan are kept while its cohorts or signature are unchanged. Its preflight reports them.
        """
        if not isinstance(self.data, QueryDict):
            return
        parent_name, values = self._parent_fields[name], self._get_current_values(name)
        is_parent_unchanged = set(self._get_current_values(parent_name)) == set(_as_list(self.initial.get(parent_name)))
        stored_values = _as_list(self.initial.get(name)) if is_parent_unchanged else []
        removed_values = [value for value in values if not field.valid_value(value) and value not in stored_values]
        if removed_values:
            self.data.setlist(name, [value for value in values if value not in removed_values])
            subject = "every selected cohort" if parent_name == "cohorts" else "the selected signature"
            message = f"{', '.join(map(repr, removed_values))} is not in {subject}, so it is no longer selected."
            self.removal_problems.append(Problem("bad-value", message, "Check this field.", key=name))

    def list_removal_notices(self) -> list[str]:
        return [f"{_get_label(problem.key)}: {problem.message}" for problem in self.removal_problems]

    def _get_current_values(self, name: str) -> list[str]:
        values = self.data.getlist(name) if isinstance(self.data, QueryDict) else self.initial.get(name, [])
        return [value for value in _as_list(values) if value and value.isprintable()]


def _as_list(values: str | list[str] | None) -> list[str]:
    return [values] if isinstance(values, str) else values or []


def _get_label(field_name: str) -> str:
    """Return the label of `field_name`, ignoring a prefix such as `hypotheses[1].` or `disclosures.`."""
    return FIELD_LABELS[field_name.split(".", maxsplit=1)[-1]]


def _has_no_choice(field: forms.Field) -> bool:
    return isinstance(field, forms.ChoiceField) and not any(value for value, _ in field.widget.choices)


def _list_common_choices(mappings: Iterable[Mapping[str, Any]]) -> Choices:
    first_mapping, *other_mappings = list(mappings) or [{}]
    return [(name, name) for name in first_mapping if all(name in other_mapping for other_mapping in other_mappings)]


def _update_hypothesis_rows(data: QueryDict, initial_values: Mapping[str, Any]) -> tuple[QueryDict, int]:
    """Apply the `update` action in `data`, which may add or remove a hypothesis.

    Return the new data and the hypothesis count. Fields that were not rendered take their values from `initial_values`.
    """
    update, data = data.get("update"), data.copy()
    submitted_numbers = list(takewhile(lambda number: get_hypothesis_field_name(number, "id") in data, count(1)))
    rows = [
        {suffix: data.get(get_hypothesis_field_name(number, suffix), "") for suffix in HYPOTHESIS_FIELDS}
        for number in submitted_numbers
        if update != f"remove {number}"
    ]
    if not submitted_numbers:
        # Only the first section was rendered, so the other fields take their defaults.
        data.update({key: initial_values[key] for key in _DEFAULTS if key not in data})
    if not rows or update == "add":
        new_id = generate_hypothesis_id(row["id"] for row in rows)
        rows.append({"id": new_id, "role": "secondary" if rows else "primary", "criterion": "above"})
    for number, row in enumerate(rows, start=1):
        for suffix in HYPOTHESIS_FIELDS:
            data[get_hypothesis_field_name(number, suffix)] = row.get(suffix, "")
    return data, len(rows)
