"""The interfaces of an endpoint type's numerical components, one for each subsystem that uses them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence

    import numpy as np

    from evaluations.core.analyses.absolute_risk import ObservedRisk
    from evaluations.core.confirmation.patient_sets import PatientSet
    from evaluations.core.confirmation.regression import Fit
    from evaluations.core.confirmation.trace import Trace
    from evaluations.core.data.analysis_sets import AnalysisSet
    from evaluations.core.data.patient_table import PatientTable
    from evaluations.core.diagnostics.schemas import FollowUp, ProxyTarget
    from evaluations.core.inference.estimate_tasks import EstimateResult, EstimateTask
    from evaluations.core.power.synthetic_cohort import SyntheticCohort
    from evaluations.core.results import Curve, Estimate
    from evaluations.core.simulation.scenario import Scenario
    from evaluations.core.stats.concordance import Pairs
    from evaluations.core.stats.likelihoods import Likelihood
    from evaluations.core.stats.regression import Regression
    from evaluations.core.training import likelihood as training_likelihood
    from evaluations.core.training.dataset import Dataset
    from evaluations.core.training.model import TrainedModel
    from evaluations.core.training.training_set import TrainingSet
    from registry.core.base.array_types import BoolArray, FloatArray, IntArray
    from registry.core.cohorts.cohort import Outcome
    from registry.core.cohorts.totals import EndpointTotals
    from registry.core.scoring import Prediction
    from registry.core.specs.duration import Duration
    from registry.core.specs.endpoints import EndpointSpec
    from registry.core.specs.estimate_key import EstimateKey
    from registry.core.specs.plan import Plan
    from registry.core.specs.planned import FollowUp as PlannedFollowUp
    from registry.core.specs.recipe import TestKind
    from registry.core.specs.signature import Signature


Analysis = Callable[["AnalysisSet"], Iterator["EstimateTask"]]
Computation = Callable[["PatientSet", "Trace"], float]


class ProxySearch(NamedTuple):
    """An aspect of the outcome with which the signature's inputs are compared."""

    against: ProxyTarget
    rows: BoolArray
    """The mask of patients for whom this aspect is known. `outcome` and `target` cover only these."""
    outcome: Outcome
    target: FloatArray
    """The values with which inputs are rank-correlated to shortlist them."""


class OutcomeOperations(ABC):
    """Operations on an `Outcome`, for the cohort's totals and the diagnostics."""

    @abstractmethod
    def count_totals(self, spec: EndpointSpec, outcome: Outcome) -> EndpointTotals:
        """Return the totals, apart from follow-up, of `outcome`, which `spec` declares. No status is missing."""

    def list_contrasts(self, outcome: Outcome) -> list[Outcome]:
        """Return the ordered outcomes into which the diagnostics divide `outcome`. Classes give several."""
        return [outcome]

    def build_contrast_scores(self, patient_table: PatientTable) -> FloatArray | None:
        """Return the signature's score for each contrast of the main endpoint, or None if there is only one.

        The result is indexed (row of `patient_table`, contrast).
        """
        return None

    def list_screened_outcomes(self, outcome: Outcome) -> list[Outcome]:
        """Return outcomes with events, of which a column is a copy if it is a copy of `outcome`."""
        return [outcome]

    @abstractmethod
    def get_responses(self, outcome: Outcome) -> FloatArray:
        """Return a number for each patient of the contrast `outcome` that a higher score predicts to be higher."""

    @abstractmethod
    def add_follow_up_totals(self, counts: EndpointTotals, outcome: Outcome) -> EndpointTotals:
        """Return `counts` with the follow-up statistics of `outcome`, which has no missing status."""

    @abstractmethod
    def count_follow_up(self, outcome: Outcome, plan: Plan) -> list[FollowUp]:
        """Return the numbers of patients in `outcome` who are at risk and censored at each horizon of `plan`."""

    @abstractmethod
    def censor_follow_up(self, outcome: Outcome, years: float) -> Outcome:
        """Return `outcome` without the events that occur after `years`."""

    @abstractmethod
    def build_comparable_pairs(self, outcome: Outcome) -> Pairs:
        """Return the comparable pairs in `outcome` for the discrimination metric.

        A competing event counts as censoring.
        """

    @abstractmethod
    def compute_exposure_adjustment(self, outcome: Outcome) -> FloatArray:
        """Return the part of each patient's event count that follow-up time explains.

        `outcome` must have no missing status.
        """

    @abstractmethod
    def iter_time_proxy_searches(self, outcome: Outcome, plan: Plan) -> Iterator[ProxySearch]:
        """Yield the aspects of `outcome`, other than its final status, that a leaked input could copy.

        `plan` gives the horizon.
        """


class EndpointEstimation(ABC):
    """The estimates and curves of an evaluation."""

    @abstractmethod
    def list_analyses(self) -> Sequence[Analysis]:
        """Return the functions that declare the estimates of a full analysis set, in the order of the results."""

    @abstractmethod
    def declare_subset_estimates(self, analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
        """Yield the estimates of `analysis_set`, which is one site, cohort or subgroup."""

    @abstractmethod
    def iter_curve_builders(self, analysis_set: AnalysisSet) -> Iterator[Callable[[], Curve]]:
        """Yield a function for each of this type's own curves of `analysis_set`. It may raise NotEstimableError."""

    @abstractmethod
    def build_score_test(self, analysis_set: AnalysisSet) -> Callable[[FloatArray], FloatArray]:
        """Return a function from predictor rows to their z values against the outcome of `analysis_set`."""

    @abstractmethod
    def load_computations(self) -> Mapping[str, Computation]:
        """Import and return the second computation of each metric, for double programming."""


class SetReview(NamedTuple):
    """One model's estimates on one set of patients, whose release is to be decided."""

    patient_table: PatientTable
    endpoint: str
    model: str | None
    mask: BoolArray
    estimates: Sequence[Estimate]
    """The exact estimates that have a value, the most important first."""
    hypothesis_keys: Collection[EstimateKey]
    min_cell_size: int
    get_rounding_interval: Callable[[Estimate], tuple[float, float]]
    """Returns the range of the values that would be released as an estimate's value is."""
    has_determined_tails: Callable[[PatientTable], bool]
    """Returns whether the AUC and the slope of a binary study would determine the outcomes at its extreme scores."""


class EndpointSummaries(ABC):
    """What the results of an endpoint without events would disclose to a reader who knows every score.

    A `mask` is over `patient_table`, and `model` is None for the signature, or "comparator".
    """

    @abstractmethod
    def list_prediction_sets(
        self, patient_table: PatientTable, endpoint: str, model: str | None, mask: BoolArray, min_cell_size: int
    ) -> list[BoolArray]:
        """Return the sets, of at least `min_cell_size` patients, into which the estimates of `model` divide `mask`.

        It reads no outcome of `endpoint`.
        """

    @abstractmethod
    def list_curve_sets(self, patient_table: PatientTable, mask: BoolArray) -> list[BoolArray]:
        """Return the set of each point of the releasable curves of the patients in `mask`. It reads no outcome."""

    @abstractmethod
    def is_disclosive(
        self, patient_table: PatientTable, endpoint: str, model: str | None, mask: BoolArray, *, uses_score: bool = True
    ) -> bool:
        """Return whether even one estimate of `model` on `mask` could determine a patient's outcome for `endpoint`.

        With `uses_score=False`, the estimate is a mean or a variance.
        """

    @abstractmethod
    def select_releasable(self, review: SetReview) -> set[EstimateKey]:
        """Return the keys of the estimates in `review` that may be released together. Its set is not disclosive."""


class EndpointAnalysis(ABC):
    """The estimators and regression models of an evaluation."""

    @property
    @abstractmethod
    def auc_method(self) -> str:
        """The name of the AUC's estimator."""

    @abstractmethod
    def compute_follow_up_years(self, outcome: Outcome, plan: Plan) -> FloatArray:
        """Return each patient's follow-up time in `outcome`, in years, or 0 where there is none.

        Analysis sets are sorted by it. Times within rounding error of a horizon or the `censor_at` of `plan` are set
        equal to it.
        """

    @abstractmethod
    def require_both_classes(self, analysis_set: AnalysisSet) -> None:
        """Raise NotEstimableError unless `analysis_set` has both a case and a control."""

    @abstractmethod
    def require_events(self, analysis_set: AnalysisSet) -> None:
        """Raise NotEstimableError if the outcomes of `analysis_set` cannot support a regression."""

    @abstractmethod
    def compute_outcome_weights(self, analysis_set: AnalysisSet, weights: FloatArray) -> FloatArray:
        """Return each row of `weights` redistributed to the patients whose status at the horizon is known.

        `weights` is indexed (resample, patient of `analysis_set`).
        """

    @abstractmethod
    def estimate_probability(
        self, analysis_set: AnalysisSet, observed: ObservedRisk, *, is_event_probability: bool
    ) -> EstimateResult:
        """Return the risk `observed` in `analysis_set`, with its standard confidence interval.

        If `is_event_probability` is false, return its complement.
        """

    @abstractmethod
    def count_effective_trials(self, analysis_set: AnalysisSet, observed: ObservedRisk) -> tuple[float, float]:
        """Return the binomial sample size that is equivalent to the risk `observed` in `analysis_set`.

        Also return the weight of one further event.
        """

    @abstractmethod
    def apply_link(self, risk: FloatArray) -> FloatArray:
        """Return `risk`, which is strictly between 0 and 1, on the scale of the linear predictor."""

    @abstractmethod
    def build_risk_likelihood(self, analysis_set: AnalysisSet, stratum: IntArray, weights: FloatArray) -> Likelihood:
        """Return the likelihood, with `weights`, of the risk at the horizon in `analysis_set`.

        Only a Cox likelihood uses `stratum`.
        """

    @abstractmethod
    def describe_calibration_model(self, analysis_set: AnalysisSet) -> str:
        """Return the name of the regression that gives the calibration slope on `analysis_set`."""

    @abstractmethod
    def fit_effect_model(
        self, analysis_set: AnalysisSet, columns: Sequence[FloatArray], stratum: IntArray, weights: FloatArray
    ) -> tuple[Regression, str]:
        """Return the regression on `columns`, which are the last of its design, and the name of its method.

        The model is fitted to `analysis_set` with `weights`, and allows for `stratum`.
        """

    @abstractmethod
    def build_null_model(
        self, analysis_set: AnalysisSet, stratum: IntArray, weights: FloatArray
    ) -> tuple[Likelihood, FloatArray]:
        """Return the effect model's likelihood on `analysis_set` with `weights`, and its null linear predictor.

        The null model has only the strata in `stratum`.
        """

    @abstractmethod
    def iter_curve_builders(self, analysis_set: AnalysisSet) -> Iterator[Callable[[], Curve]]:
        """Yield a function for each curve of `analysis_set` that is specific to this endpoint type.

        It may raise NotEstimableError.
        """


class EndpointConfirmation(ABC):
    """The same estimators from lifelines or scikit-learn. It shares no code with `EndpointAnalysis`."""

    @abstractmethod
    def compute_observed_risk(self, patients: PatientSet, trace: Trace) -> float:
        """Return the weighted probability of the event in `patients`, by the horizon if there is one."""

    @abstractmethod
    def compute_outcome_weights(self, patients: PatientSet, trace: Trace) -> FloatArray:
        """Return the sampling weights of `patients` times the inverse probability that the status at the horizon is
        observed.
        """

    @abstractmethod
    def fit_calibration_model(self, patients: PatientSet, risk: FloatArray, trace: Trace) -> Fit:
        """Return the regression on `patients` whose last coefficient is the calibration slope of `risk`."""

    @abstractmethod
    def fit_outcome_model(
        self, patients: PatientSet, columns: Sequence[FloatArray], strata: IntArray, weight: FloatArray, trace: Trace
    ) -> Fit:
        """Return the regression of the outcome of `patients` on `columns`, with `weight`, that allows for `strata`."""

    @abstractmethod
    def build_strata_columns(self, strata: IntArray) -> list[FloatArray]:
        """Return the columns that `strata` adds to the linear predictor of `fit_outcome_model`."""

    @abstractmethod
    def compute_fitted_risk(self, fit: Fit, trace: Trace) -> FloatArray | None:
        """Return the risks that `fit` predicts, or None if no library has the same definition."""


class EndpointTraining(ABC):
    """The likelihood, classes and performance measures with which `develop` trains a signature."""

    supported_kinds: frozenset[str] = frozenset()
    """The `kind` of each learner and selection step that can predict this type. A recipe with another is rejected."""

    @property
    @abstractmethod
    def test_kinds(self) -> tuple[TestKind, ...]:
        """The univariate tests that apply. The first is the default."""

    @abstractmethod
    def build_likelihood(self, outcome: Outcome) -> training_likelihood.Likelihood: ...

    @abstractmethod
    def get_required_classes(self, outcome: Outcome) -> dict[str, BoolArray]:
        """Return the class masks of `outcome` that a training set needs, keyed by a phrase that follows "patients"."""

    def get_fold_strata(self, outcome: Outcome) -> IntArray:
        """Return the code of each patient of `outcome` by which folds are stratified."""
        return outcome.status

    @abstractmethod
    def assign_classes(self, outcome: Outcome, horizon: Duration | None) -> IntArray:
        """Return EVENT, NO_EVENT or MISSING for each patient of `outcome` at `horizon`."""

    @abstractmethod
    def get_reporting_horizon(self, outcome: Outcome, horizon: Duration | None) -> Duration | None:
        """Return the time at which `outcome` is dichotomized, given the recipe's `horizon`. None if it is not."""

    @abstractmethod
    def compute_class_weights(self, outcome: Outcome, classes: IntArray, horizon: Duration | None) -> FloatArray:
        """Return weights with which the patients who have a class in `classes` represent all patients.

        `classes` is the result of `assign_classes` for `outcome` and `horizon`.
        """

    @abstractmethod
    def build_pair_sets(self, outcome: Outcome) -> list[Pairs]:
        """Return the comparable pairs in `outcome` for the discrimination metric, over all follow-up."""

    @abstractmethod
    def compute_threshold(self, training_set: TrainingSet, scores: FloatArray) -> float:
        """Return the threshold between low and high `scores` of `training_set`, for a learner that defines none."""

    @abstractmethod
    def build_risk_section(
        self, outcome: Outcome, scores: FloatArray, horizon: Duration | None
    ) -> dict[str, Any] | None:
        """Return the `risk` section of a signature whose linear predictor is `scores`, or None if none is valid.

        The section is estimated from `outcome`, at `horizon` if this type has one.
        """


class EventlessLearning(ABC):
    """The tests, fits and performance measures of an `EndpointTraining` whose outcome is no event.

    `margins` are a model's predictions for `rows` of `dataset`, with one row for each model if they are a matrix.
    """

    @abstractmethod
    def build_response_columns(self, outcome: Outcome) -> FloatArray:
        """Return the terms, indexed (patient, term), on which a univariate test regresses a feature, for `outcome`."""

    @abstractmethod
    def fit_models(self, learner: Any, training_set: TrainingSet) -> list[TrainedModel]:
        """Return the fit to `training_set` at each tuning value of `learner`, whose kind is in `supported_kinds`."""

    @abstractmethod
    def compute_discrimination(self, dataset: Dataset, rows: IntArray, margins: FloatArray) -> FloatArray: ...

    @abstractmethod
    def compute_tuning_scores(self, dataset: Dataset, rows: IntArray, margins: FloatArray) -> FloatArray: ...

    @abstractmethod
    def compute_further_metrics(self, dataset: Dataset, rows: IntArray, margins: FloatArray) -> dict[str, float]: ...

    @abstractmethod
    def build_output_keys(
        self, spec: EndpointSpec, steps: Sequence[Mapping[str, Any]], outcome: Outcome
    ) -> dict[str, Any]:
        """Return the keys that make a signature with `steps`, trained on `outcome`, predict the endpoint `spec`."""


class SimulatedSpecs(NamedTuple):
    """The parts of a simulated study's specs that depend on the endpoint's type."""

    endpoint: dict[str, Any]
    risk: dict[str, Any]
    score_offset: float
    horizons: list[str]
    endpoint_name: str = "relapse"
    score_scale: float = 1
    """The score is `score_offset` plus this multiple of the linear predictor."""
    further_steps: tuple[dict[str, Any], ...] = ()
    signature: Mapping[str, Any] = {}
    """The signature's further keys."""
    hypothesis: Mapping[str, float] = {"above": 0.5, "assume": 0.74}
    """The bound and the true value of the discrimination metric."""
    unsupported_flaws: tuple[str, ...] = ()


class EndpointSimulation(ABC):
    """Random outcomes, for simulated studies, dummy data, dry runs and power calculations."""

    @property
    @abstractmethod
    def specs(self) -> SimulatedSpecs: ...

    @abstractmethod
    def build_outcome(self, spec: EndpointSpec, status: IntArray, years: FloatArray) -> Outcome:
        """Return the outcome for `spec` of patients with the final `status` after `years` of follow-up.

        An endpoint without events gets arbitrary values.
        """

    def get_leaked_values(self, outcome: Outcome) -> FloatArray:
        """Return the value of `outcome`, mostly from 0 to 1, that a simulated proxy or confounded batch follows."""
        return outcome.status.astype(float)

    def draw_predicted_outcome(
        self, spec: EndpointSpec, signature: Signature, prediction: Prediction, rng: np.random.Generator
    ) -> Outcome:
        """Draw dummy outcomes for an eventless `spec` that partly agree with the `prediction` of `signature`."""
        raise TypeError("This endpoint has events. Use `draw_dummy_outcome`.")

    def build_assumed_table(self, cohort: SyntheticCohort, assumed_value: float) -> PatientTable:
        """Return the patients of `cohort`, whose endpoint has no events, such that its target has `assumed_value`.

        Raise NotEstimableError if that value does not determine a distribution.
        """
        raise TypeError("This endpoint has events. Use `draw_outcome_from_totals`.")

    @abstractmethod
    def draw_scenario_outcome(
        self, scenario: Scenario, marker_effect: FloatArray, other_effects: FloatArray, rng: np.random.Generator
    ) -> Outcome:
        """Draw outcomes for `scenario` that are calibrated to this class's `specs`.

        `marker_effect` and `other_effects` hold each patient's effects, on the scale of the linear predictor.
        """

    @abstractmethod
    def draw_dummy_outcome(
        self,
        spec: EndpointSpec,
        plan: Plan,
        relative_event_time: FloatArray,
        rng: np.random.Generator,
        follow_up: PlannedFollowUp | None = None,
        competing_hazard: float | None = None,
    ) -> Outcome:
        """Draw outcomes that `spec` can encode. `relative_event_time` is in multiples of the main horizon of `plan`.

        `follow_up` and `competing_hazard`, which is per main horizon, replace the defaults of a type that has times.
        """

    @abstractmethod
    def draw_outcome_from_totals(
        self, totals: EndpointTotals, relative_risk: FloatArray, uniform_draws: FloatArray
    ) -> Outcome:
        """Draw outcomes that match `totals`, from three rows of `uniform_draws`.

        `relative_risk` multiplies each patient's hazard or odds. Raise NotEstimableError if the totals cannot define a
        distribution.
        """
