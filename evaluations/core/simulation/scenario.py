"""Simulation parameters, and the flaws that can be injected."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from evaluations.core.endpoints import ENDPOINT_TYPES, EndpointType
from registry.core.base.errors import InputError, Problem, ProblemCollector, suggest_closest_match

SIGNATURE_FEATURE_COUNT = 20
MAX_CELLS = 100_000_000
SAMPLING_METHODS = ("complete", "weighted", "case-cohort", "matched")
RARE_EVENT_OFFSET = -2.0
"""The log hazard or odds ratio that makes the event rare enough for a cohort to be sampled by outcome."""


class Flaw(NamedTuple):
    unit: str = ""
    """The meaning of the flaw's size. Empty for a flaw that is either present or absent."""
    default_size: float = 1
    max_size: float = 1
    required_field: str = ""
    """The name of the `Scenario` field that must be truthy."""


FLAWS: Mapping[str, Flaw] = {
    "shared-identifiers": Flaw("patients with a development patient's id", 5, 1e6, "development"),
    "duplicate-samples": Flaw("development specimens assayed again under new names", 5, 1e6, "development"),
    "shared-source": Flaw(),
    "trained-on-trial-arm": Flaw(required_field="trial"),
    "resubstitution": Flaw(),
    "selection-outside-cv": Flaw(),
    "outcome-proxy": Flaw("SDs by which one input separates the outcomes", 6, 20),
    "cohort-dependent-score": Flaw(),
    "prior-access": Flaw(),
    "no-control-arm": Flaw(required_field="trial"),
    "no-interaction": Flaw("share of the interaction that is lost", required_field="trial"),
    "no-clinical-comparator": Flaw(),
    "no-added-value": Flaw("share of the effect that runs through tumour size"),
    "random-signatures": Flaw("correlation of every other feature with the score", 0.7, 0.99),
    "batch-confounding": Flaw("share of specimens that were put in a reagent lot by their outcome", 0.8),
    "batch-effect": Flaw("SDs by which the second reagent lot moves the score", 1.5, 10),
    "missing-provenance": Flaw(),
    "assay-reproducibility": Flaw("assay noise, in SDs of the score", 1.5, 10),
    "input-shift": Flaw("SDs by which every feature is moved", 4, 100, "development"),
    "specimen-attrition": Flaw("log odds of a failed assay per SD of tumour size", 2, 10),
    "excluded-patients": Flaw("share of assays that fail, at random", 0.45, 0.9),
    "imputed-inputs": Flaw("share of patients who lack one of the signature's features", 0.45, 0.9),
    "underpowered": Flaw(),
    "short-follow-up": Flaw(
        "share of patients whose follow-up ends before the horizon", 0.95, required_field="has_censoring"
    ),
    "miscalibration": Flaw("log hazard or odds ratio of true against predicted risk", 1.2, 5),
    "non-proportional-hazards": Flaw("share of the effect that is lost after two years", 1.5, 3, "has_censoring"),
    "reversed-direction": Flaw(),
    "sampled-prevalence": Flaw(),
    "undeclared-sampling": Flaw(),
    "site-heterogeneity": Flaw("share of the effect that is lost at every second site", 1.5, 3),
    "absolute-risk-shift": Flaw("log hazard or odds ratio between alternate sites", 1.5, 5),
    "subgroup-heterogeneity": Flaw("share of the effect that is lost in one subgroup", 1.5, 3),
    "subgroup-proxy": Flaw("share of the effect that runs through the subgroup"),
    "case-mix": Flaw("log hazard or odds ratio of a subgroup that is 25% here and 75% of the target", 2.5, 5),
    "single-site": Flaw(),
}
"""Flaws by the slug of the rule that should detect them."""


def require_feasible(patient_count: int, feature_count: int) -> None:
    if patient_count * feature_count > MAX_CELLS:
        hint = f"Keep patients × features within {MAX_CELLS:,}."
        message = f"A study of {patient_count:,} patients and {feature_count:,} features is too large to simulate."
        raise InputError(Problem("simulation-size", message, hint))


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The parameters of a study that is valid except for `flaws`. Simulation is deterministic given these."""

    patients: int = 400
    """The number of patients in each validation cohort."""
    features: int = 500
    development: int = 150
    """The number of patients in the development cohort; 0 for none."""
    cohorts: int = 1
    sites: int = 4
    endpoint: str = "time-to-event"
    """The type of the endpoint: `time-to-event`, `binary`, `continuous` or `multi-class`."""
    trial: bool = False
    """Whether to simulate a randomized trial of a predictive signature rather than a prognostic cohort study."""
    sampling: str = "complete"
    """How the deposited patients are selected from each validation cohort: one of `SAMPLING_METHODS`."""
    delayed_entry: bool = False
    """Whether most patients come under observation only up to three years after the time origin."""
    effect: float = 1.0
    """The log hazard or odds ratio per SD of the score; in a trial, among the controls."""
    interaction: float = 0.8
    """The interaction in a trial: the reduction of `effect` in the treated arm."""
    missing: float = 0
    """The fraction of event-free patients who lack a feature, and their age. The plan then imputes both."""
    paired: bool = False
    """Whether the plan claims non-inferiority to a comparator of about equal accuracy."""
    replicates: int = 30
    """The number of patients assayed twice."""
    resamples: int = 2000
    seed: int = 1
    flaws: Mapping[str, float | None] = field(default_factory=dict)
    """Each flaw's size, or None for its default size."""

    def __post_init__(self) -> None:
        if self.endpoint not in ENDPOINT_TYPES:
            message = f"`endpoint` must be one of {', '.join(ENDPOINT_TYPES)}, got '{self.endpoint}'."
            raise InputError(Problem("simulation-endpoint", message, key="endpoint"))
        problems = ProblemCollector()
        if self.trial and not self.endpoint_type.has_events:
            problems.add(
                Problem("simulation-endpoint", "A trial needs a binary or time-to-event endpoint.", key="endpoint")
            )
        if (self.missing or self.paired) and not (
            self.endpoint_type.has_events and self.sampling == "complete" and not self.delayed_entry
        ):
            message = "Missing values and paired tests need a complete cohort with a binary or time-to-event endpoint."
            problems.add(Problem("simulation-design", message))
        if message := self._validate_design():
            problems.add(Problem("simulation-design", message))
        if self.features < SIGNATURE_FEATURE_COUNT or self.patients < 10:
            hint = f"Use at least 10 patients and {SIGNATURE_FEATURE_COUNT} features."
            message = f"A study of {self.patients:,} patients and {self.features:,} features is too small to simulate."
            problems.add(Problem("simulation-size", message, hint))
        with problems.collect_errors():
            require_feasible(self.patients * self.cohorts + self.development, self.features)
        for name in self.flaws:
            if message := self._validate_flaw(name):
                problems.add(Problem("simulation-flaw", message, key=name))
        problems.raise_if_any()

    @property
    def endpoint_type(self) -> EndpointType:
        return ENDPOINT_TYPES[self.endpoint]

    @property
    def endpoint_name(self) -> str:
        return self.endpoint_type.simulation.specs.endpoint_name

    @property
    def has_censoring(self) -> bool:
        return self.endpoint_type.has_censoring

    @property
    def sampling_method(self) -> str:
        """Return `sampling`, or "matched" if the flaw `undeclared-sampling` needs a sample and none is set."""
        return (
            "matched"
            if self.sampling == "complete" and self.flaws.get("undeclared-sampling", 0) != 0
            else self.sampling
        )

    @property
    def risk_offset(self) -> float:
        """Return the log hazard or odds ratio that is added to both the true and the predicted risks."""
        return 0 if self.sampling_method == "complete" else RARE_EVENT_OFFSET

    def _validate_design(self) -> str:
        if self.sampling not in SAMPLING_METHODS:
            return f"`sampling` must be one of {', '.join(SAMPLING_METHODS)}, got '{self.sampling}'."
        if self.sampling_method != "complete" and not self.endpoint_type.has_events:
            return f"Sampling by outcome needs a binary or time-to-event endpoint, got '{self.endpoint}'."
        if self.delayed_entry and not self.has_censoring:
            return f"Delayed entry needs a time-to-event endpoint, got '{self.endpoint}'."
        return ""

    def _validate_flaw(self, name: str) -> str:
        if name not in FLAWS:
            return (
                f"The flaw name is unknown. {suggest_closest_match(name, FLAWS) or 'Choose from: ' + ', '.join(FLAWS)}"
            )
        if name in self.endpoint_type.simulation.specs.unsupported_flaws:
            return f"This flaw cannot be simulated with a {self.endpoint} endpoint."
        flaw = FLAWS[name]
        if not 0 <= self.get_flaw_size(name) <= flaw.max_size:
            return f"The flaw's size must be from 0 to {flaw.max_size:g}."
        if flaw.required_field and not getattr(self, flaw.required_field):
            requirement_labels = {
                "development": "a development cohort",
                "trial": "a trial",
                "has_censoring": "a time-to-event endpoint",
            }
            return f"This flaw needs {requirement_labels[flaw.required_field]}."
        return ""

    def get_flaw_size(self, flaw: str) -> float:
        """Return the size of `flaw`, or 0 if it is not injected."""
        default_size = FLAWS[flaw].default_size
        size = self.flaws.get(flaw, 0)
        return default_size if size is None else size
