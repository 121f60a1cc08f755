"""The estimators of the metrics of a binary or time-to-event endpoint, under the planned assumptions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import special

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.endpoints import get_endpoint_type
from evaluations.core.sample_size.approximations import (
    SMALLER_EFFECT_FRACTION,
    Approximation,
    JackknifeApproximation,
    NormalApproximation,
    ProportionApproximation,
)
from evaluations.core.sample_size.assumptions import POINT_COUNT, Assumptions, generate_uniform_sequence
from evaluations.core.sample_size.matched_sets import approximate_conditional_ratio
from evaluations.core.sample_size.population import OutcomeSampling, Population, Statistic
from evaluations.core.stats.intervals import IDENTITY_SCALE, LOG_SCALE, LOGIT_SCALE, Scale
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.specs.estimate_key import EstimateKey

MAX_EFFECT_SIZE = 12.0
ARM_DIMENSION, COVARIATE_DIMENSION = 3, 4


class Fit(NamedTuple):
    coefficients: FloatArray
    influence: FloatArray
    """Indexed by row and coefficient."""
    population: Population
    """The population that `influence` refers to."""


class EventSizing(ABC):
    """The approximation of the estimate `key`. An endpoint type supplies the outcome model and the regression."""

    def __init__(self, assumptions: Assumptions, key: EstimateKey, assumed_value: float | None) -> None:
        self.assumptions, self.metric, self.where, self.assumed_value = assumptions, *key, assumed_value
        self.endpoint_name = key.where.endpoint or assumptions.plan.endpoints[0]
        self.endpoint = assumptions.cohort.endpoints[self.endpoint_name]
        self.endpoint_type = get_endpoint_type(self.endpoint)
        self.horizon = self.endpoint_type.get_horizon(assumptions.plan, key.where)

    @abstractmethod
    def build_population(self, effect: FloatArray, event_rate: float) -> Population:
        """Return the population in which each point's log odds or log hazard is `effect` plus a constant."""

    @abstractmethod
    def apply_link(self, risk: FloatArray) -> FloatArray: ...

    @abstractmethod
    def fit_regression(self, population: Population, design: FloatArray) -> Fit:
        """Fit the type's regression model to `population`. `design` has a row for each point, and no intercept."""

    @abstractmethod
    def get_risk_scale(self, *, is_event_probability: bool) -> Scale | None:
        """Return the scale of a risk's reported interval, or None for Wilson's interval."""

    def fit_calibration_model(self, population: Population, design: FloatArray) -> Fit:
        return self.fit_regression(population, design)

    def approximate_estimate(self) -> Approximation:
        """Return the estimator's approximation. Raise NotEstimableError if the assumptions do not determine it."""
        ratio_metric = self.endpoint_type.ratio_metric
        methods: dict[str, Callable[[], Approximation]] = {
            **dict.fromkeys(("auc", "harrell_c", "uno_c"), self.approximate_discrimination),
            **dict.fromkeys(("risk", "survival"), self._approximate_risk),
            **dict.fromkeys(("sensitivity", "specificity", "ppv", "npv", "accuracy"), self._approximate_classification),
            **dict.fromkeys(("brier", "net_benefit"), self._approximate_mean_loss),
            **dict.fromkeys((ratio_metric, f"adjusted_{ratio_metric}", "logrank"), self._approximate_group_ratio),
            **dict.fromkeys(
                (f"{ratio_metric}_per_sd", f"adjusted_{ratio_metric}_per_sd", "likelihood_ratio"),
                self._approximate_ratio_per_sd,
            ),
            **dict.fromkeys(("interaction", "interaction_per_sd"), self._approximate_interaction),
            f"treatment_{ratio_metric}": self._approximate_treatment_ratio,
            "risk_difference": self._approximate_risk_difference,
            "oe_ratio": self._approximate_oe_ratio,
            "calibration_slope": self.approximate_calibration_slope,
            "calibration_intercept": self._approximate_calibration_intercept,
        }
        if self.metric not in methods or self.metric in self.endpoint_type.inapplicable_metrics:
            raise NotEstimableError(f"There is no sample size method for `{self.metric}` with this type of endpoint.")
        if self.endpoint.entry_column:
            raise NotEstimableError("There is no sample size method for delayed entry.")
        if (design := self.assumptions.cohort.sampling) and design.matched_set:
            if self.metric not in (ratio_metric, f"{ratio_metric}_per_sd"):
                raise NotEstimableError(f"With matched sets, there is no sample size method for `{self.metric}`.")
            return self._approximate_matched_ratio(has_weights=design.has_weights)
        return methods[self.metric]()

    @cached_property
    def event_rate(self) -> float:
        rate = self.assumptions.require_value(
            self.assumptions.planned.event_rate.get(self.endpoint_name),
            f"event_rate.{self.endpoint_name}",
            f"the event rate of {self.endpoint_name}",
        )
        period = f" by {self.assumptions.plan.horizons[0]}" if self.horizon else ""
        self.assumptions.record_statement(f"The probability of {self.endpoint_name}{period} is {rate:g}.")
        return rate

    @cached_property
    def sampling(self) -> OutcomeSampling | None:
        assumptions, design = self.assumptions, self.assumptions.cohort.sampling
        if design is None and assumptions.cohort.design != "case-control":
            return None
        if self.endpoint_name != assumptions.plan.endpoints[0]:
            raise NotEstimableError("There is no sample size method for a further endpoint of a sampled cohort.")
        ratio = assumptions.require_value(
            assumptions.planned.controls_per_case, "controls_per_case", "the number of assayed controls per case"
        )
        assumptions.record_statement(f"For each case, {ratio:g} controls are sampled at random. Only they are counted.")
        return OutcomeSampling(ratio, has_fixed_prevalence=design is None)

    @cached_property
    def _score(self) -> FloatArray:
        return self.assumptions.get_score_points(self.horizon).score

    @cached_property
    def _standard_score(self) -> FloatArray:
        return (self._score - self._score.mean()) / self._score.std()

    @cached_property
    def _predicted_risk(self) -> FloatArray:
        self.assumptions.require_score_distribution()
        risk = self.assumptions.get_score_points(self.horizon).risk
        if risk is None:
            raise NotEstimableError("The signature's score does not determine a predicted risk for this endpoint.")
        return risk.clip(1e-8, 1 - 1e-8)

    @cached_property
    def linear_predictor(self) -> FloatArray:
        return self.apply_link(self._predicted_risk)

    @cached_property
    def _group(self) -> IntArray:
        group = self.assumptions.require_value(
            self.assumptions.get_score_points(self.horizon).group, "proportions.group", "the proportion in each group"
        )
        if len(np.unique(group)) < len(self.assumptions.signature.group_labels):
            raise NotEstimableError("With the planned score distribution, one of the signature's groups is empty.")
        return group

    @cached_property
    def _group_index(self) -> int:
        """Return the index of the group that the estimate names, or of the top group."""
        labels = [label.casefold() for label in self.assumptions.signature.group_labels]
        if not labels or (self.where.group or labels[-1]).casefold() not in labels:
            raise NotEstimableError(f"The signature has no group '{self.where.group or ''}'.")
        return labels.index((self.where.group or labels[-1]).casefold())

    @cached_property
    def _arm(self) -> FloatArray:
        treated = self.assumptions.planned.treated
        self.assumptions.record_statement(f"The proportion of patients in the treated arm is {treated:g}.")
        return (generate_uniform_sequence(ARM_DIMENSION) < treated).astype(float)

    def _select_group(self) -> BoolArray:
        return self._group == self._group_index if self.where.group else np.ones(POINT_COUNT, dtype=bool)

    def _classify_points(self) -> BoolArray:
        if self.where.threshold is not None:
            is_positive = self._predicted_risk >= self.where.threshold
            if is_positive.all() or not is_positive.any():
                raise NotEstimableError(
                    "With the planned score distribution, all risks are on one side of `threshold`."
                )
            return is_positive
        has_groups = self.assumptions.get_score_points(self.horizon).group is not None
        if self.metric in ("sensitivity", "specificity") and self.assumed_value is not None and not has_groups:
            return self._standard_score > 0  # The denominator does not depend on the cut point.
        return self._group > 0

    def _solve_effect_size(
        self, direction: FloatArray, compute_statistic: Callable[[Population], Statistic], scale: Scale
    ) -> float:
        """Return the multiple of `direction` at which the statistic is nearest the assumed value, by secant steps."""
        assert self.assumed_value is not None
        target = scale.forward(self.assumed_value)

        def compute_error(effect_size: float) -> float:
            value = compute_statistic(self.build_population(effect_size * direction, self.event_rate)).value
            return float(np.clip(scale.forward(value) - target, -50, 50))

        iterates = [(effect_size, compute_error(effect_size)) for effect_size in (0.4, 1.0)]
        tolerance = 1e-3 * abs(iterates[0][1] - iterates[1][1])
        for _ in range(10):
            (previous_size, previous_error), (last_size, last_error) = iterates[-2:]
            if abs(last_error) <= tolerance or last_error == previous_error:
                break
            step = np.clip(last_error * (last_size - previous_size) / (last_error - previous_error), -2, 2)
            effect_size = float(np.clip(last_size - step, -MAX_EFFECT_SIZE, MAX_EFFECT_SIZE))
            iterates.append((effect_size, compute_error(effect_size)))
        return min(iterates, key=lambda iterate: abs(iterate[1]))[0]

    def _build_effect(self, compute_statistic: Callable[[Population], Statistic], scale: Scale) -> FloatArray:
        """Return the effect that gives the assumed value or, if there is none, that of a calibration slope of 1."""
        has_risk = self.assumptions.get_score_points(self.horizon).risk is not None
        if self.assumed_value is None:
            if not has_risk:
                raise NotEstimableError("The calculation needs an assumed true value, `assume`.")
            return self.linear_predictor
        direction = self.linear_predictor / self.linear_predictor.std() if has_risk else self._standard_score
        return self._solve_effect_size(direction, compute_statistic, scale) * direction

    def _count_events(self, population: Population) -> float:
        return float(population.sample_mass @ population.case)

    def _approximate_normal(
        self,
        effect: FloatArray,
        compute_statistic: Callable[[Population], Statistic],
        scale: Scale,
        *,
        is_discrete: bool = False,
    ) -> NormalApproximation:
        """Return the approximation, under `effect`, of a statistic that is decided by empirical likelihood."""
        population = self.build_population(effect, self.event_rate)
        value, influence = compute_statistic(population)
        distribution = population.sample_influence(influence, is_discrete=is_discrete)
        sd = math.sqrt(distribution.variance) * scale.derivative(value)
        if self.assumed_value is not None and abs(scale.forward(value) - scale.forward(self.assumed_value)) > sd / 100:
            raise NotEstimableError(
                f"The planned assumptions cannot give {self.assumed_value:g}. The nearest value is {value:.3g}."
            )
        weaker_population = self.build_population(SMALLER_EFFECT_FRACTION * effect, self.event_rate)
        weaker_value, weaker_influence = compute_statistic(weaker_population)
        weaker_sd = math.sqrt(weaker_population.sample_influence(weaker_influence).variance)
        change = scale.forward(value) - scale.forward(weaker_value)
        log_sd_change = math.log(sd / weaker_sd / scale.derivative(weaker_value))
        return NormalApproximation(
            value=value if self.assumed_value is None else self.assumed_value,
            event_proportion=self._count_events(population),
            sd=sd,
            scale=scale,
            log_sd_slope=log_sd_change / change if abs(change) > sd / 100 else 0.0,
            influence=distribution,
        )

    def approximate_discrimination(self) -> NormalApproximation:
        def compute_statistic(population: Population) -> Statistic:
            if self.metric == "auc":
                return population.compute_auc(self._score)
            return population.compute_concordance(self._score, is_censoring_weighted=self.metric == "uno_c")

        effect = self._build_effect(compute_statistic, LOGIT_SCALE)
        approximation = self._approximate_normal(effect, compute_statistic, LOGIT_SCALE)
        if self.metric != "auc" or self.sampling:
            return approximation
        # The decision interval allows for a case below every control, which costs power when the AUC is high.
        population = self.build_population(effect, self.event_rate)
        case_proportion, auc = (
            float(population.mass @ (population.censoring_weight * population.case)),
            approximation.value,
        )
        unobserved_values = np.array([[-auc, 1 - auc]]) / min(case_proportion, 1 - case_proportion)
        assert approximation.influence
        influence = replace(approximation.influence, compute_unobserved_values=lambda _: unobserved_values)
        return replace(approximation, influence=influence)

    def _approximate_mean_loss(self) -> Approximation:
        is_brier = self.metric == "brier"
        if not is_brier and self.where.threshold is None:
            raise NotEstimableError("Net benefit needs a `threshold` in `where`.")

        def compute_statistic(population: Population) -> Statistic:
            if is_brier:
                return population.compute_mean((self._predicted_risk[population.point] - population.case) ** 2)
            return population.compute_net_benefit(self._classify_points()[population.point], self.where.threshold or 0)

        scale = LOGIT_SCALE if is_brier else IDENTITY_SCALE
        effect = self._build_effect(compute_statistic, scale)
        return self._approximate_normal(effect, compute_statistic, scale, is_discrete=not is_brier)

    def _approximate_risk_difference(self) -> Approximation:
        in_group = self._select_group()

        def compute_statistic(population: Population) -> Statistic:
            control, treated = (
                population.compute_risk((in_group & (self._arm == arm))[population.point]) for arm in (0, 1)
            )
            return Statistic(treated.value - control.value, treated.influence - control.influence)

        self._require_assumed_value()
        direction = in_group * (self._arm - self._arm.mean())
        effect = self._solve_effect_size(direction, compute_statistic, IDENTITY_SCALE) * direction
        return self._approximate_normal(effect, compute_statistic, IDENTITY_SCALE, is_discrete=True)

    def _approximate_proportion(
        self, population: Population, statistic: Statistic, denominator: BoolArray, is_success: BoolArray
    ) -> ProportionApproximation:
        """Return the approximation of `statistic`: the proportion of `is_success` in the rows of `denominator`."""
        variance = population.sample_influence(statistic.influence).variance
        if not variance > 1e-12:
            raise NotEstimableError(f"`{self.metric}` has no sampling variance under this design, and so no interval.")
        weights, is_event = population.censoring_weight, denominator & population.case
        event_mass = population.mass[is_event]
        deviations = weights[is_event] - event_mass @ weights[is_event] / max(event_mass.sum(), 1e-300)
        deviations *= (is_success[is_event] - statistic.value) / weights.max()
        return ProportionApproximation(
            value=statistic.value if self.assumed_value is None else self.assumed_value,
            event_proportion=self._count_events(population),
            trials=statistic.value * (1 - statistic.value) / variance,
            count_variance=float(event_mass @ deviations**2),
        )

    def _approximate_observed_risk(self, population: Population, subset: BoolArray) -> ProportionApproximation:
        risk = population.compute_risk(subset)
        approximation = self._approximate_proportion(population, risk, subset, population.case)
        extra_event = approximation.trials * population.censoring_weight.max() / float(population.mass @ subset)
        return replace(approximation, value=risk.value, extra_success=1.0 if self.sampling else max(extra_event, 1.0))

    def _approximate_risk(self) -> Approximation:
        is_risk, in_group = self.metric == "risk", self._select_group()

        def compute_statistic(population: Population) -> Statistic:
            risk = population.compute_risk(in_group[population.point])
            return risk if is_risk else Statistic(1 - risk.value, -risk.influence)

        effect = self._build_effect(compute_statistic, LOGIT_SCALE) if self.where.group else np.zeros(POINT_COUNT)
        population = self.build_population(effect, self.event_rate)
        risk = self._approximate_observed_risk(population, in_group[population.point])
        value = self.assumed_value or (risk.value if is_risk else 1 - risk.value)
        scale = LOGIT_SCALE if self.sampling else self.get_risk_scale(is_event_probability=is_risk)
        approximation = replace(risk, value=value, scale=scale)
        return approximation if is_risk else replace(approximation, extra_success=1, extra_failure=risk.extra_success)

    def _approximate_classification(self) -> Approximation:
        is_positive_point = self._classify_points()

        def select_rows(population: Population) -> tuple[BoolArray, BoolArray]:
            case, is_positive = population.case, is_positive_point[population.point]
            denominators = {"sensitivity": case, "specificity": ~case, "ppv": is_positive, "npv": ~is_positive}
            return is_positive == case, denominators.get(self.metric, np.ones_like(case))

        effect = self._build_effect(lambda population: population.compute_mean(*select_rows(population)), LOGIT_SCALE)
        population = self.build_population(effect, self.event_rate)
        is_correct, denominator = select_rows(population)
        statistic = population.compute_mean(is_correct, denominator)
        approximation = self._approximate_proportion(population, statistic, denominator, is_correct)
        if self.sampling and self.metric in ("ppv", "npv"):
            return replace(approximation, scale=LOGIT_SCALE)
        # Both intervals treat the weights as known, and the reported one uses Kish's effective sample size.
        mass, weights = population.sample_mass, population.censoring_weight * denominator
        weights = weights * population.mass / mass / (population.mass @ weights)
        known_weight_variance = float(mass @ (weights * (is_correct - statistic.value)) ** 2)
        return replace(
            approximation,
            reported_trials=1 / float(mass @ weights**2),
            decision_trials=statistic.value * (1 - statistic.value) / known_weight_variance,
        )

    def _approximate_oe_ratio(self) -> Approximation:
        ratio, has_risk = self.assumed_value or 1.0, self.assumptions.get_score_points(self.horizon).risk is not None
        population = self.build_population(
            self.linear_predictor if has_risk else np.zeros(POINT_COUNT), self.event_rate
        )
        all_rows = np.ones(len(population.mass), dtype=bool)
        observed = population.compute_risk(all_rows)
        difference = observed.influence
        if has_risk or self.sampling:
            expected = self._predicted_risk[population.point]
            difference = difference - observed.value * expected / (population.mass @ expected)
        difference_variance = population.sample_influence(difference).variance
        if self.sampling:
            log_sd = math.sqrt(difference_variance) / observed.value
            return NormalApproximation(
                value=ratio,
                event_proportion=self._count_events(population),
                sd=log_sd,
                scale=LOG_SCALE,
                second_interval=NormalApproximation(value=ratio, sd=ratio * log_sd, log_sd_slope=1 / ratio),
            )
        return replace(
            self._approximate_observed_risk(population, all_rows),
            value=ratio,
            scale=LOG_SCALE,
            divisor=observed.value / ratio,
            variance_ratio=population.sample_influence(observed.influence).variance / difference_variance,
        )

    def _approximate_calibration_intercept(self) -> Approximation:
        intercept = self.assumed_value or 0.0
        risk = special.expit(self.linear_predictor + intercept)
        population = self.build_population(self.linear_predictor, float(risk.mean()))
        information = float(np.mean(risk * (1 - risk)))
        influence = (population.case - risk[population.point]) / information
        return NormalApproximation(
            value=intercept,
            event_proportion=self._count_events(population),
            sd=math.sqrt(population.sample_influence(influence).variance),
        )

    def approximate_calibration_slope(self) -> Approximation:
        slope = 1.0 if self.assumed_value is None else self.assumed_value
        design = (self.linear_predictor - self.linear_predictor.mean())[:, None]

        def compute_statistic(population: Population) -> Statistic:
            fit = self.fit_calibration_model(population, design)
            return Statistic(float(fit.coefficients[0]), fit.influence[:, 0])

        effect_size = slope
        if self.endpoint.has_competing_events:
            self.assumed_value = slope
            effect_size = self._solve_effect_size(design[:, 0], compute_statistic, IDENTITY_SCALE)
        return self._approximate_coefficient(
            slope, effect_size * design[:, 0], partial(self.fit_calibration_model, design=design), IDENTITY_SCALE
        )

    def _require_assumed_value(self) -> float:
        if self.assumed_value is None:
            raise NotEstimableError("The calculation needs an assumed true value, `assume`.")
        return self.assumed_value

    def _approximate_coefficient(
        self,
        value: float,
        effect: FloatArray,
        fit_model: Callable[[Population], Fit],
        scale: Scale,
        *,
        joint_count: int = 1,
        is_discrete: bool = False,
    ) -> Approximation:
        """Return the approximation of the first coefficient of `fit_model`, which is `value` under `effect`.

        The first `joint_count` coefficients must also be significant together.
        """
        population = self.build_population(effect, self.event_rate)
        fit = fit_model(population)
        if fit.population.sampling:
            if joint_count > 1:
                raise NotEstimableError("There is no sample size method for a weighted test of more than two groups.")
            return JackknifeApproximation(
                value=value,
                event_proportion=self._count_events(population),
                influence=population.sample_influence(fit.influence[:, 0]),
                scale=scale,
                reports_extended_limit=fit.population.sampling.has_fixed_prevalence,
            )
        weaker_fit = fit_model(self.build_population(SMALLER_EFFECT_FRACTION * effect, self.event_rate))
        covariance, weaker_covariance = (_compute_covariance(model, joint_count) for model in (fit, weaker_fit))
        sd, change = math.sqrt(covariance[0, 0]), float(fit.coefficients[0] - weaker_fit.coefficients[0])
        tested_coefficients = fit.coefficients[:joint_count]
        noncentrality = float(tested_coefficients @ np.linalg.solve(weaker_covariance, tested_coefficients))
        return NormalApproximation(
            value=value,
            event_proportion=self._count_events(population),
            sd=sd,
            scale=scale,
            log_sd_slope=math.log(sd / math.sqrt(weaker_covariance[0, 0])) / change if abs(change) > sd / 200 else 0.0,
            has_likelihood_root=True,
            is_discrete=is_discrete,
            joint_test=(joint_count, noncentrality) if joint_count > 1 else None,
        )

    def _approximate_ratio(
        self, direction: FloatArray, columns: list[FloatArray], *, joint_count: int = 1
    ) -> Approximation:
        """Return the approximation of the ratio for the first of `columns`, when the effect is along `direction`."""
        ratio = self._require_assumed_value()
        if self.metric.startswith("adjusted_") or self.metric == "likelihood_ratio":
            columns = [*columns, self._build_covariate(columns[0])]
        return self._approximate_coefficient(
            ratio,
            math.log(ratio) * direction,
            partial(self.fit_regression, design=np.column_stack(columns).astype(float)),
            LOG_SCALE,
            joint_count=joint_count,
            is_discrete=len(np.unique(columns[0])) <= 10,
        )

    def _build_covariate(self, column: FloatArray) -> FloatArray:
        """Return a covariate that explains the planned share of the variance of `column`, and has no effect."""
        r_squared = self.assumptions.require_value(
            self.assumptions.planned.covariate_r_squared,
            "covariate_r_squared",
            "the proportion of the score's variance that the established factors explain",
        )
        self.assumptions.record_statement(f"The established factors explain {r_squared:g} of the score's variance.")
        noise = special.ndtri(generate_uniform_sequence(COVARIATE_DIMENSION))
        return math.sqrt(r_squared) * (column - column.mean()) / column.std() + math.sqrt(1 - r_squared) * noise

    def _list_group_indicators(self, first_group: int) -> list[FloatArray]:
        """Return the indicator of each group except the reference, starting with `first_group`."""
        if first_group == 0:
            raise NotEstimableError("The lowest group is the reference, and has no ratio.")
        groups = dict.fromkeys([first_group, *range(1, self._group.max() + 1)])
        return [(self._group == group).astype(float) for group in groups]

    def _approximate_ratio_per_sd(self) -> Approximation:
        score = self._standard_score
        if self.sampling and self.sampling.has_fixed_prevalence and self.endpoint_type.is_invariant_to_outcome_sampling:
            # The unit is the SD of the assayed patients, which the sampling widens.
            for _ in range(4):
                population = self.build_population(math.log(self._require_assumed_value()) * score, self.event_rate)
                score = score / math.sqrt(np.cov(score[population.point], aweights=population.sample_mass, ddof=0))
        return self._approximate_ratio(score, [score])

    def _approximate_matched_ratio(self, *, has_weights: bool) -> Approximation:
        assert self.sampling
        is_per_sd = self.metric.endswith("_per_sd")
        if not is_per_sd and self._group.max() > 1:
            raise NotEstimableError("With matched sets, there is no sample size method for more than two groups.")
        self.assumptions.record_statement("The matching variables are unrelated to the score, and the event is rare.")
        return approximate_conditional_ratio(
            self._standard_score if is_per_sd else self._list_group_indicators(self._group_index)[0],
            self._require_assumed_value(),
            self.sampling.controls_per_case,
            is_per_sample_sd=is_per_sd and not has_weights,
        )

    def _approximate_group_ratio(self) -> Approximation:
        columns = self._list_group_indicators(self._group_index)
        if len(columns) > 1:
            self.assumptions.record_statement("The log ratio increases by the same amount from each group to the next.")
        joint_count = len(columns) if self.metric == "logrank" else 1
        return self._approximate_ratio(self._group / self._group_index, columns, joint_count=joint_count)

    def _approximate_treatment_ratio(self) -> Approximation:
        in_group = self._select_group()
        arm = in_group * (self._arm - self._arm.mean())
        if self.where.group:
            self.assumptions.record_statement("In a treatment comparison, all groups have the same average risk.")
        return self._approximate_ratio(arm, [arm, in_group.astype(float)] if self.where.group else [arm])

    def _approximate_interaction(self) -> Approximation:
        arm = self._arm - self._arm.mean()
        self.assumptions.record_statement("In an interaction, the score and the treatment have no average effect.")
        if self.metric == "interaction_per_sd":
            score = self._standard_score
            return self._approximate_ratio(score * arm, [score * arm, score, arm])
        indicators, trend = self._list_group_indicators(self._group.max()), self._group / self._group.max()
        columns = [*(indicator * arm for indicator in indicators), *indicators, arm]
        return self._approximate_ratio((trend - trend.mean()) * arm, columns, joint_count=len(indicators))


def _compute_covariance(fit: Fit, coefficient_count: int) -> FloatArray:
    distributions = [fit.population.sample_influence(fit.influence[:, index]) for index in range(coefficient_count)]
    values = np.array([distribution.values for distribution in distributions])
    return (values * distributions[0].masses) @ values.T


def solve_estimating_equation(
    compute_terms: Callable[[FloatArray], tuple[FloatArray, FloatArray]], mass: FloatArray, start: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Solve an estimating equation from `start`, and return the coefficients and each row's influence on them.

    `compute_terms` returns each row's score, and the information matrix. `mass` weights the rows.
    """
    coefficients = start
    for _ in range(40):
        scores, information = compute_terms(coefficients)
        influence = np.linalg.solve(information, scores.T).T
        step = mass @ influence
        if (decrement := float(step @ information @ step)) < 1e-10:
            return coefficients, np.asarray(influence, dtype=np.float64)
        coefficients = coefficients + step / max(1.0, 2 * math.sqrt(decrement))
    raise NotEstimableError("The regression model does not converge under these assumptions.")
