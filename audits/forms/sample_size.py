"""The form of the public sample size calculator, which stands for a plan, a signature and a planned cohort."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from django import forms

from evaluations.core.metrics import METRICS
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import parse_spec
from registry.core.specs.plan import Plan
from registry.core.specs.planned import MAX_PLANNED_PATIENTS
from registry.core.specs.signature import Signature

CRITERION_COUNT = 4
ENDPOINT_NAME = "the outcome"
_GROUP_METRICS = ("hazard_ratio", "odds_ratio", "sensitivity", "specificity", "ppv", "npv")
_METRIC_NAMES = (
    *("auc", "harrell_c", "uno_c", "oe_ratio", "calibration_slope", "odds_ratio_per_sd", "hazard_ratio_per_sd"),
    *_GROUP_METRICS,
    *("pearson_r", "spearman_r", "r_squared", "rmse", "mae", "ccc", "mean_error"),
    *("accuracy", "balanced_accuracy", "kappa"),
)
_ENDPOINT_CHOICES = {
    "binary": "Binary",
    "time-to-event": "Time to event",
    "continuous": "Continuous",
    "multi-class": "Multi-class",
}
_REQUIRED_FIELDS_BY_ENDPOINT = {
    "binary": ["event_rate"],
    "time-to-event": ["event_rate", "horizon", "follow_up"],
    "multi-class": ["class_proportions"],
}
MAX_CLASS_COUNT = 30
_DESIGN_CHOICES = {
    "cohort": "A whole cohort",
    "case-control": "Case-control",
    "case-cohort": "Case-cohort",
    "matched": "Matched sets",
}
_GOAL_CHOICES = {
    "width": "An interval this wide",
    "above": "To show that it is above",
    "below": "To show that it is below",
}
_EXAMPLE = {
    "event_rate": 0.22,
    "score_mean": -1.75,
    "score_sd": 1.47,
    "usable": 1,
    "power": 0.8,
    "alpha": 0.05,
    "metric_1": "oe_ratio",
    "target_1": 0.2,
    "metric_2": "calibration_slope",
    "target_2": 0.2,
    "metric_3": "auc",
    "goal_3": "above",
    "target_3": 0.75,
    "assume_3": 0.82,
}


class CalculatorSpecs(NamedTuple):
    plan: Plan
    signature: Signature
    cohort: CohortSpec


def _build_number_field(label: str, help_text: str = "", low: float = -1e6, high: float = 1e6) -> forms.FloatField:
    return forms.FloatField(label=label, help_text=help_text, min_value=low, max_value=high, required=False)


class SampleSizeForm(forms.Form):
    endpoint_type = forms.ChoiceField(label="Endpoint", choices=_ENDPOINT_CHOICES)
    event_rate = _build_number_field("Event rate", "In the population, by any horizon.", 0.0001, 0.9999)
    horizon = _build_number_field("Horizon in years", "Time to event only.", 0.01, 100)
    follow_up = _build_number_field("Median follow-up in years", "Time to event only.", 0.01, 100)
    outcome_sd = _build_number_field("SD of the outcome", "Continuous only.", 1e-6)
    class_proportions = forms.CharField(help_text="Multi-class only: 0.5, 0.3, 0.2", max_length=300, required=False)
    score_mean = _build_number_field("Mean of the score", "As log odds. If not binary, enter 0.")
    score_sd = _build_number_field("SD of the score", "On the scale of the linear predictor.", 1e-6)
    high_share = _build_number_field("Proportion in the high group", "For a metric of two groups.", 0.01, 0.99)
    design = forms.ChoiceField(choices=_DESIGN_CHOICES, required=False)
    controls_per_case = _build_number_field("Controls per case", "Not for a whole cohort.", 0.1, 100)
    usable = _build_number_field("Usable proportion", "Of specimens that give a score.", 0.01, 1)
    patients = forms.IntegerField(label="Planned patients", min_value=1, max_value=MAX_PLANNED_PATIENTS, required=False)
    power = _build_number_field("Power", low=0.5, high=0.999)
    alpha = _build_number_field("Alpha", "Two-sided, with Holm's method.", 0.0001, 0.5)

    def __init__(self, data: Any) -> None:
        super().__init__(data, initial=_EXAMPLE)
        metric_choices = [("", "None"), *((name, METRICS[name].title) for name in _METRIC_NAMES)]
        for number in range(1, CRITERION_COUNT + 1):
            self.fields |= {
                f"metric_{number}": forms.ChoiceField(label="Metric", choices=metric_choices, required=False),
                f"assume_{number}": _build_number_field("Assumed true value"),
                f"goal_{number}": forms.ChoiceField(label="Goal", choices=_GOAL_CHOICES, required=False),
                f"target_{number}": _build_number_field("Width or bound"),
            }

    def list_sections(self) -> Iterator[tuple[str, list[forms.BoundField]]]:
        names_by_legend = {
            "Outcome": ["endpoint_type", "event_rate", "horizon", "follow_up", "outcome_sd", "class_proportions"],
            "Signature": ["score_mean", "score_sd", "high_share"],
            "Study": ["design", "controls_per_case", "usable", "patients", "power", "alpha"],
        } | {
            f"Criterion {number}": [f"{prefix}_{number}" for prefix in ("metric", "assume", "goal", "target")]
            for number in range(1, CRITERION_COUNT + 1)
        }
        return ((legend, [self[name] for name in names]) for legend, names in names_by_legend.items())

    def clean_class_proportions(self) -> dict[str, float] | None:
        if not (text := self.cleaned_data["class_proportions"]):
            return None
        proportions = [forms.FloatField().clean(element) for element in text.split(",")]
        if not 3 <= len(proportions) <= MAX_CLASS_COUNT:
            raise forms.ValidationError(f"Enter 3 to {MAX_CLASS_COUNT} proportions, got {len(proportions)}.")
        return {f"class {number}": proportion for number, proportion in enumerate(proportions, start=1)}

    def clean(self) -> None:
        values = self.cleaned_data
        required_names = [*_REQUIRED_FIELDS_BY_ENDPOINT.get(values.get("endpoint_type", ""), [])]
        numbers = self._list_criterion_numbers()
        for number in numbers:
            is_hypothesis = values.get(f"goal_{number}") in ("above", "below")
            required_names += [f"target_{number}", *([f"assume_{number}"] if is_hypothesis else [])]
        for name in required_names:
            if name in values and values[name] is None:
                self.add_error(name, "This field is required.")
        if not numbers:
            self.add_error(None, "Choose the metric of at least one criterion.")

    def build_specs(self) -> CalculatorSpecs:
        """Return the specs that the form's values stand for. Raise InputError if they are invalid together."""
        values = self.cleaned_data
        horizon = f"{values['horizon'] or 1:g} years"
        endpoint, risk = {
            "binary": ({"column": "outcome", "positive": 1, "negative": 0}, {"kind": "logistic"}),
            "time-to-event": (
                {"time": "years", "unit": "years", "status": "outcome", "event": 1, "censored": 0},
                {"kind": "cox", "baseline_survival": {horizon: self._compute_baseline_survival()}},
            ),
            "continuous": ({"measurement": "outcome"}, None),
            "multi-class": (
                {"column": "outcome", "classes": {name: name for name in values["class_proportions"] or ()}},
                None,
            ),
        }[values["endpoint_type"]]
        signature = {"name": "Signature", "purpose": "prognostic", "population": "Patients", "risk": risk}
        signature["steps"] = [{"name": "score", "kind": "linear", "weights": {"marker": 1}}]
        if values["high_share"]:
            signature["groups"] = {"quantiles": [1 - values["high_share"]], "labels": ["low", "high"]}
        fields_by_design: dict[str, dict[str, Any]] = {
            "case-control": {"design": "case-control"},
            "case-cohort": {"sampling": {"subcohort": "subcohort", "cohort_size": MAX_PLANNED_PATIENTS}},
            "matched": {"sampling": {"matched_set": "set"}},
        }
        design = fields_by_design.get(values["design"], {})
        cohort = {"name": "Cohort", "design": "prospective-cohort", "endpoints": {ENDPOINT_NAME: endpoint}} | design
        plan: dict[str, Any] = {
            "title": "Sample size",
            "signature": "-",
            "cohorts": ["-"],
            "endpoints": [ENDPOINT_NAME],
        }
        disclosures = {"funding": "-", "conflicts": "-", "prior_outcome_access": False}
        # A plan needs a hypothesis. One without `assume` is not a criterion.
        plan |= {"hypotheses": [{"id": "-", "role": "primary", "metric": "auc", "above": 0.5}], "horizons": [horizon]}
        return CalculatorSpecs(
            parse_spec(Plan, plan | {"disclosures": disclosures} | self._build_plan_settings()),
            parse_spec(Signature, signature),
            parse_spec(CohortSpec, cohort | {"planned": self._build_planned_settings()}),
        )

    def format_settings(self) -> str:
        documents = {
            "cohort.yaml": {"planned": self._build_planned_settings()},
            "plan.yaml": self._build_plan_settings(),
        }
        return "".join(
            f"# {name}\n{yaml.safe_dump(document, sort_keys=False, default_flow_style=None)}"
            for name, document in documents.items()
        )

    def _compute_baseline_survival(self) -> float:
        """Return the baseline survival at which a patient with the mean score has the event rate."""
        log_relative_hazard = min(max(self.cleaned_data["score_mean"] or 0, -10), 10)
        survival = (1 - (self.cleaned_data["event_rate"] or 0.5)) ** math.exp(-log_relative_hazard)
        return min(max(survival, 1e-300), 1 - 1e-12)

    def _list_criterion_numbers(self) -> list[int]:
        return [number for number in range(1, CRITERION_COUNT + 1) if self.cleaned_data.get(f"metric_{number}")]

    def _build_planned_settings(self) -> dict[str, Any]:
        values = self.cleaned_data
        has_score = None not in (values["score_mean"], values["score_sd"])
        settings = {name: values[name] for name in ("patients", "usable", "power", "controls_per_case")} | {
            "event_rate": values["event_rate"] and {ENDPOINT_NAME: values["event_rate"]},
            "score": {"mean": values["score_mean"], "sd": values["score_sd"]} if has_score else None,
            "measurement": values["outcome_sd"] and {ENDPOINT_NAME: {"mean": 0, "sd": values["outcome_sd"]}},
            "proportions": values["class_proportions"] and {ENDPOINT_NAME: values["class_proportions"]},
            "follow_up": values["follow_up"] and {"median": f"{values['follow_up']:g} years"},
        }
        return {key: value for key, value in settings.items() if value is not None}

    def _build_plan_settings(self) -> dict[str, Any]:
        values, precision = self.cleaned_data, []
        hypotheses: list[dict[str, Any]] = []
        for number in self._list_criterion_numbers():
            metric, goal = values[f"metric_{number}"], values[f"goal_{number}"] or "width"
            criterion = {"metric": metric} | ({"where": {"group": "high"}} if metric in _GROUP_METRICS[:2] else {})
            criterion[goal] = values[f"target_{number}"]
            if values[f"assume_{number}"] is not None:
                criterion["assume"] = values[f"assume_{number}"]
            if goal == "width":
                precision.append(criterion)
            else:
                hypotheses.append({"id": f"H{len(hypotheses) + 1}", "role": "primary"} | criterion)
        settings = {"precision": precision, "hypotheses": hypotheses, "alpha": values["alpha"]}
        return {key: value for key, value in settings.items() if value}
