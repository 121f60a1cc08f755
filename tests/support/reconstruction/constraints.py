"""Translate results into linear constraints on the vector of outcomes.

The constraints are tighter than the results: wherever any number depends on the event count of a set, that count is
exact, however coarsely the number was rounded. Sums of scores and of ranks get the intersection of the ranges that the
estimate, both limits, the standard error and the p allow.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from evaluations.core.data.subset_masks import build_subset_mask
from evaluations.core.data.subsets import ALL_PATIENTS, SubsetKey
from evaluations.core.diagnostics.batches import get_batch_levels
from evaluations.core.precision import get_rounding_interval, infer_decimals
from evaluations.core.stats.goodness_of_fit import assign_quantile_groups
from evaluations.core.stats.splines import compute_spline_knots, compute_spline_term
from registry.core.cohorts.cohort import EVENT, NO_EVENT
from registry.core.scoring.step_execution import get_input_values

TOLERANCE = 1e-7
Z_95 = stats.norm.isf(0.025)
CONFUSION_TABLE_METRICS = ("sensitivity", "specificity", "ppv", "npv", "accuracy", "net_benefit", "odds_ratio")


@dataclass(frozen=True)
class Constraint:
    """A linear constraint on the outcome vector: `lower <= weights @ outcomes <= upper`."""

    metric: str
    subset: SubsetKey
    weights: np.ndarray
    lower: float
    upper: float


def get_range(record, field):
    lower_bound, upper_bound = get_rounding_interval(getattr(record, field), record.decimals.get(field))
    return np.array([lower_bound - TOLERANCE, upper_bound + TOLERANCE])


def is_in_range(candidate_values, record, field):
    lower, upper = get_range(record, field)
    return (candidate_values >= lower) & (candidate_values <= upper)


class ConstraintSystem:
    """The constraints of `results` on the analysed patients of `patient_table`, which has one cohort."""

    def __init__(self, results, patient_table):
        self.patient_table, self.results, self.rows = patient_table, results, patient_table.analysed
        outcome = patient_table.outcomes["relapse"]
        self.is_time_to_event = outcome.years is not None
        horizon = results.plan.horizons[0] if self.is_time_to_event else None
        is_before_horizon = outcome.years <= horizon.years if self.is_time_to_event else True
        self.outcomes = ((outcome.status == EVENT) & is_before_horizon)[self.rows].astype(float)
        # Censoring weights depend on follow-up times, which the reader does not know.
        self.is_censored = self.is_time_to_event and bool(
            np.any((outcome.status == NO_EVENT) & is_before_horizon & self.rows)
        )
        self.score, self.risk = (
            patient_table.signature.score[self.rows],
            patient_table.signature.risks[horizon][self.rows],
        )
        self.rank_from_top = stats.rankdata(-self.score, "ordinal")
        self.constraints = []
        self.reported_sets = []
        """The sets that have an event count or a proportion in `results`."""
        for estimate in results.estimates:
            self.add_estimate(estimate)
        for curve in results.curves:
            self.add_curve(curve)
        self.add_diagnostics()

    def get_mask(self, subset):
        return build_subset_mask(self.patient_table, subset)[self.rows]

    def add_count(self, mask, subset=ALL_PATIENTS, *, is_reported=False):
        count = self.outcomes @ mask
        self.constraints.append(Constraint("events", subset, mask.astype(float), count, count))
        self.reported_sets += [mask] * is_reported

    def add_sum(self, metric, subset, mask, patient_values, limits):
        weights = np.zeros(len(mask))
        weights[mask] = patient_values
        self.constraints.append(Constraint(metric, subset, weights, min(limits), max(limits)))

    def add_estimate(self, estimate):
        where, subset, mask = estimate.where, estimate.subset, self.get_mask(estimate.subset)
        if where.model or where.against or where.pooled or estimate.n not in (None, mask.sum()):
            return
        if estimate.events is not None or (estimate.metric in ("risk", "oe_ratio") and estimate.estimate is not None):
            self.add_count(mask, subset, is_reported=True)
        if estimate.estimate is None:
            return
        if estimate.metric in CONFUSION_TABLE_METRICS:
            group = self.patient_table.signature.group[self.rows]
            code = self.results.signature.group_labels.index(where.group) if where.group else 1
            is_positive = group == code if where.threshold is None else self.risk >= where.threshold
            for side in (mask & is_positive, mask & ~is_positive if where.group is None else mask & (group == 0)):
                self.add_count(side, subset, is_reported=True)
        if self.is_censored or not 0 < self.outcomes @ mask < mask.sum():
            return
        # The sums below are linear only at a fixed event count, so the reader is given that too.
        if estimate.metric == "auc":
            self.add_count(mask, subset)
            self.add_auc(estimate, mask)
        elif estimate.metric in ("calibration_slope", "odds_ratio_per_sd") and "Wald" in estimate.method:
            self.add_slope(estimate, mask)
        elif estimate.metric in ("brier", "scaled_brier", "discrimination_slope"):
            self.add_risk_sum(estimate, mask)

    def add_rank_sum(self, metric, subset, mask, patient_values, auc_range):
        events = self.outcomes @ mask
        limits = np.asarray(auc_range) * events * (mask.sum() - events) + events * (events + 1) / 2
        self.add_sum(metric, subset, mask, stats.rankdata(patient_values[mask]), limits)

    def add_auc(self, estimate, mask):
        ranges = [get_range(estimate, "estimate")]
        if "logit scale" in estimate.method:
            lower, upper = (
                special.logit(get_range(estimate, name).clip(1e-12, 1 - 1e-12)) for name in ("lower", "upper")
            )
            margin = Z_95 * get_range(estimate, "se")
            ranges += map(special.expit, [(lower + upper) / 2, lower + margin, upper - margin[::-1]])
        auc_range = np.max(ranges, axis=0)[0], np.min(ranges, axis=0)[1]
        self.add_rank_sum("auc", estimate.subset, mask, self.score, auc_range)

    def add_slope(self, estimate, mask):
        """Add the constraint from the logistic slope `estimate` on the patients in `mask`.

        The slope, its limits and its p-value are all functions of the event count and the cases' sum of scores.
        """
        if self.is_time_to_event:
            return
        is_ratio = estimate.metric == "odds_ratio_per_sd"
        predictor = (
            (self.score - self.score.mean()) / self.score.std(ddof=1) if is_ratio else special.logit(self.risk)
        )[mask]
        from_slope, to_slope = (np.exp, np.log) if is_ratio else (np.positive, np.positive)
        slopes = np.linspace(*to_slope(get_range(estimate, "estimate")), 401)
        events = self.outcomes @ mask
        min_intercepts, max_intercepts = np.full(len(slopes), -100.0), np.full(len(slopes), 100.0)
        for _ in range(50):
            intercepts = (min_intercepts + max_intercepts) / 2
            fitted_risks = special.expit(intercepts[:, None] + slopes[:, None] * predictor)
            is_too_high = fitted_risks.sum(axis=1) > events
            min_intercepts, max_intercepts = (
                np.where(is_too_high, min_intercepts, intercepts),
                np.where(is_too_high, intercepts, max_intercepts),
            )
        variance = fitted_risks * (1 - fitted_risks)
        se = (variance @ predictor**2 - (variance @ predictor) ** 2 / variance.sum(axis=1)) ** -0.5
        implied_values = {
            "lower": from_slope(slopes - Z_95 * se),
            "upper": from_slope(slopes + Z_95 * se),
            "se": se,
            "p": 2 * stats.norm.sf(np.abs(slopes) / se),
        }
        is_possible = np.ones(len(slopes), dtype=bool)
        for field in estimate.decimals.keys() & implied_values.keys():
            is_possible &= is_in_range(implied_values[field], estimate, field)
        indices = np.flatnonzero(is_possible) if is_possible.any() else np.arange(len(slopes))
        endpoint_indices = np.clip([indices[0] - 1, indices[-1] + 1], 0, len(slopes) - 1)
        self.add_count(mask, estimate.subset)
        self.add_sum(estimate.metric, estimate.subset, mask, predictor, (fitted_risks @ predictor)[endpoint_indices])

    def add_risk_sum(self, estimate, mask):
        risk, events, size = self.risk[mask], self.outcomes @ mask, mask.sum()
        estimate_range = get_range(estimate, "estimate")
        if estimate.metric == "discrimination_slope":
            limits = (estimate_range + risk.sum() / (size - events)) / (1 / events + 1 / (size - events))
        else:
            brier = (
                estimate_range
                if estimate.metric == "brier"
                else (1 - estimate_range) * events / size * (1 - events / size)
            )
            limits = (risk @ risk + events - size * brier) / 2
        self.add_sum(estimate.metric, estimate.subset, mask, risk, limits)

    def add_curve(self, curve):
        if curve.kind in ("decision", "roc") and curve.counts:
            for count in curve.counts:
                self.add_count(self.rank_from_top <= count)
        elif curve.kind == "roc" and not self.is_censored:
            cases = self.outcomes.sum()
            for curve_x, curve_y in zip(curve.x, curve.y, strict=True):
                self.add_count(
                    self.rank_from_top <= round(curve_y * cases) + np.ceil(curve_x * (curve.n - cases) - 1e-9)
                )
        elif curve.kind == "scores":
            self.add_histogram(curve)
        elif curve.kind == "calibration-groups":
            for mean, count in zip(curve.x, curve.counts, strict=True):
                self.add_count(self.find_calibration_group(mean, count))
        elif curve.kind == "calibration" and not self.is_time_to_event:
            self.add_spline_sum(curve)

    def add_histogram(self, curve):
        """Add the constraints from the histogram `curve`. Adjacent bins with no count and equal heights are merged."""
        bins = np.abs(self.score[:, None] - curve.x).argmin(axis=1)
        for index in range(1, len(curve.x)):
            if curve.counts[index - 1 : index + 1] != [None, None] or curve.y[index - 1] != curve.y[index]:
                self.add_count(bins >= index)

    def find_calibration_group(self, mean, count):
        group_count = min(max(len(self.risk) // 40, 2), 10)
        groups = assign_quantile_groups(self.risk, group_count)
        masks = [groups == code for code in np.unique(groups) if np.sum(groups == code) == count]
        return min(masks, key=lambda mask: abs(self.risk[mask].mean() - mean))

    def add_spline_sum(self, curve):
        """Add the cases' sum of the spline term, which the score equation of the smoothed `curve` determines."""
        linear_predictor = special.logit(self.risk)
        knots = compute_spline_knots(linear_predictor)

        def build_design(predictor):
            return np.column_stack([np.ones(len(predictor)), predictor, compute_spline_term(predictor, knots)])

        design, grid_design = build_design(linear_predictor), build_design(special.logit(curve.x))
        half_step = 10.0 ** -curve.decimals.get("y", 4) / 2 + TOLERANCE
        limits = special.logit(np.clip(np.add.outer([-half_step, half_step], curve.y), 1e-12, 1 - 1e-12))
        start = np.linalg.lstsq(grid_design, special.logit(np.clip(curve.y, 1e-3, 1 - 1e-3)))[0]
        conditions = [
            optimize.LinearConstraint(grid_design, *limits),
            optimize.NonlinearConstraint(
                lambda trial_coefficients: special.expit(design @ trial_coefficients).sum(), *[self.outcomes.sum()] * 2
            ),
        ]
        term = design[:, 2]
        fits = [
            optimize.minimize(
                lambda trial_coefficients, objective_sign=sign: (
                    objective_sign * term @ special.expit(design @ trial_coefficients)
                ),
                start,
                constraints=conditions,
            )
            for sign in (1, -1)
        ]
        if all(fit.success for fit in fits):
            all_patients = np.ones(len(term), dtype=bool)
            self.add_sum("calibration", ALL_PATIENTS, all_patients, term, [fits[0].fun - 1e-3, -fits[1].fun + 1e-3])

    def add_diagnostics(self):
        [cohort], [specimens] = self.patient_table.inputs.cohorts, self.patient_table.specimens
        rows = specimens.first[self.rows]
        for variable in (variable for batches in self.results.probes.batches for variable in batches.variables):
            levels = get_batch_levels(variable.role, cohort.provenance[variable.role].iloc[rows])
            for level in (level for level in variable.levels if level.events is not None):
                self.add_count(np.asarray(levels == level.label), is_reported=True)
        inputs, all_patients = (
            get_input_values(self.results.signature, cohort).iloc[rows],
            np.ones(len(rows), dtype=bool),
        )
        for proxy in self.results.probes.proxies if not self.is_time_to_event else ():
            patient_values = inputs[proxy.input].to_numpy()
            # The results omit the direction, so the reader is given it.
            direction = np.sign(np.corrcoef(stats.rankdata(patient_values), self.outcomes)[0, 1]) or 1
            lower_bound, upper_bound = get_rounding_interval(
                proxy.concordance, max(infer_decimals(proxy.concordance), 2)
            )
            auc_range = lower_bound - TOLERANCE, upper_bound + TOLERANCE
            self.add_rank_sum("proxy", ALL_PATIENTS, all_patients, direction * patient_values, auc_range)

    def find_homogeneous_patients(self):
        """Return the patients in a reported set whose members all have the same outcome."""
        homogeneous_masks = [mask for mask in self.reported_sets if mask.any() and np.ptp(self.outcomes[mask]) == 0]
        return np.any([np.zeros(len(self.outcomes), dtype=bool), *homogeneous_masks], axis=0)
