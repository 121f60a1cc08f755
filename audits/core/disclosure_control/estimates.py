"""Suppress estimates, and the parts of verdicts that repeat them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import numpy as np
from pydantic import JsonValue

from audits.core.disclosure_control.allowlist import (
    ALLOWED_DETAIL_TABLES,
    ALLOWED_DETAILS,
    CELL_COUNT_METRICS,
    METRICS_BLIND_TO_ARMS,
    METRICS_WITHOUT_COUNTS,
)
from audits.core.disclosure_control.dependencies import (
    FITTED_MODELS,
    get_dependent_groups,
    get_parent,
    get_subset,
    list_models,
)
from audits.core.disclosure_control.endpoint_patients import Counts
from audits.core.disclosure_control.event_counts import EventCounts
from audits.core.disclosure_control.summary_sets import SummarySets
from audits.core.disclosure_control.tail_audit import SLOPE_METRICS
from audits.core.results import Results
from evaluations.core.analyses.paired_classification import uses_paired_cells
from evaluations.core.analyses.tradeoff import GAIN_METRIC, TRADEOFF_METRIC
from evaluations.core.data.subsets import ALL_PATIENTS, SubsetKey
from evaluations.core.metrics import METRICS
from evaluations.core.results import Estimate, Verdict
from registry.core.specs.estimate_key import EstimateFilter, EstimateKey

MIN_DISTINCT_SCORES = 10
"""A ratio on a score with fewer values can be solved for its table of counts."""
_CONCORDANCE_METRICS = ("auc", "harrell_c")
_PRECISE_RISK_SUMS = ("scaled_brier", "discrimination_slope")
_CALIBRATION_ERRORS = ("ici", "e50", "e90")
_DETAILS_WITH_COUNTS = ("apparent", "optimism", "continuity_corrected")

Decisions = Mapping[str | None, EventCounts]


def format_suppression_reason(min_cell_size: int) -> str:
    """Return the reason shown for a value that is suppressed at `min_cell_size`.

    The text is identical for every cause of suppression, so that it does not disclose the cause.
    """
    return f"Withheld: it rests on fewer than {min_cell_size} patients, or could help to reveal a patient's outcome."


def release_estimates(results: Results, decisions: Decisions) -> tuple[list[Estimate], set[EstimateKey]]:
    """Return the estimates of `results`, unrounded and in their original order, and the keys of the suppressed ones.

    `decisions` holds the event count decisions by endpoint, with None for the main endpoint.
    """
    # If several hypotheses have the same estimate, the primary role takes precedence.
    verdicts = sorted(results.hypotheses, key=lambda verdict: verdict.role == "primary")
    roles = {EstimateKey(verdict.metric, verdict.where): verdict.role for verdict in verdicts}
    suppressed_keys = set()
    for estimate in results.estimates:
        counts, role = decisions[estimate.where.endpoint], roles.get(estimate.key)
        if isinstance(counts, SummarySets):
            suppressed_keys |= {estimate.key} - counts.releasable_keys
        elif _reveals_counts(estimate, results, counts, role) or _reveals_ranks(estimate, results, counts, role):
            suppressed_keys.add(estimate.key)
    # A null trade-off would give the sign of a suppressed difference in net benefit.
    suppressed_keys |= {key._replace(metric=TRADEOFF_METRIC) for key in suppressed_keys if key.metric == GAIN_METRIC}
    suppressed_keys |= _find_solvable_pools(results, suppressed_keys, decisions) - roles.keys()
    reason = format_suppression_reason(decisions[None].patients.min_cell_size)
    return [
        Estimate(metric=estimate.metric, where=estimate.where, subset=estimate.subset, estimate=None, reason=reason)
        if estimate.key in suppressed_keys
        else _remove_suppressed_counts(estimate, decisions[estimate.where.endpoint])
        for estimate in results.estimates
    ], suppressed_keys


def _reveals_counts(estimate: Estimate, results: Results, counts: EventCounts, role: str | None) -> bool:
    """Return whether `estimate` describes too few patients, or gives an event count that `counts` suppresses.

    `role` is the role of the hypothesis on `estimate` in `results`, or None if there is none.
    """
    where, parent, patients = estimate.where, get_parent(estimate), counts.patients
    gives_count = estimate.metric not in METRICS_WITHOUT_COUNTS
    if counts.is_fully_suppressed or patients.is_below_minimum(estimate.n) or counts.has_few_matched_sets(estimate):
        return True
    if estimate.metric in ("risk", "survival", "risk_difference"):
        subset = get_subset(estimate)
        arms = ("control", "treated") if estimate.metric == "risk_difference" else (subset.arm,)
        if any(patients.has_event_in_small_early_risk_set(subset.replace_fields(arm=arm)) for arm in arms):
            return True
    if not counts.is_released(parent) and (gives_count or not _is_complementary_subgroup(parent, counts)):
        return True
    if where.threshold is not None and estimate.estimate is not None and not counts.is_threshold_released(estimate):
        return True
    # A fitted model's estimates are corrected for optimism, and a regression's are not proportions.
    is_proportion = "comparator" in list_models(where) or (where.pooled and role != "primary")
    if gives_count and is_proportion and not counts.admit_complete_cases(estimate):
        return True
    if where.subgroup and parent.subgroup is None:
        # Between two subgroups, an interaction is the ratio of their effects.
        levels = counts.list_parents("subgroup", where.subgroup)
        if len(levels) == 2 and any(patients.is_below_minimum(patients.get_size(level)) for level in levels):
            return True
    if _depends_on_suppressed_cell(estimate, results, counts):
        return True
    return uses_paired_cells(estimate.key) and not counts.admit_paired_cells(estimate)


def _depends_on_suppressed_cell(estimate: Estimate, results: Results, counts: EventCounts) -> bool:
    parent, groups = get_parent(estimate), get_dependent_groups(estimate, results.signature)
    other_parents = [] if estimate.metric in METRICS_BLIND_TO_ARMS else counts.list_parents("arm")
    for covariate in results.plan.target_mix if estimate.where.mix else ():
        other_parents += counts.list_parents("subgroup", covariate)
    if not all(map(counts.is_released, other_parents)):
        return True
    if (
        groups
        and not other_parents
        and estimate.metric in METRICS_WITHOUT_COUNTS
        and not results.signature.steps[-1].labels
    ):
        sizes = [counts.patients.get_size(parent.replace_fields(group=group)) for group in groups]
        is_omnibus_test = METRICS[estimate.metric].scale == "test"
        is_large = [size >= counts.patients.min_cell_size for size in sizes]
        return any(map(counts.patients.is_below_minimum, sizes)) and not (is_omnibus_test and sum(is_large) >= 2)
    cells = (subset.replace_fields(group=group) for subset in (parent, *other_parents) for group in groups)
    return not all(map(counts.is_released, cells))


def _is_complementary_subgroup(parent: SubsetKey, counts: EventCounts) -> bool:
    """Return whether the suppressed subset `parent` is a subgroup whose estimates without event counts may be released.

    One statistic on two nearly identical sets would show the outcomes of the patients by whom they differ. Return False
    if `parent` differs from another parent of `counts` by fewer patients than the minimum cell size.
    """
    patients = counts.patients
    if parent not in counts.list_parents("subgroup", parent.subgroup.covariate if parent.subgroup else None):
        return False
    mask = patients.get_mask(parent)
    differences = (int(np.count_nonzero(mask != patients.get_mask(parent_key))) for parent_key in counts.parents)
    distinct_count = len(np.unique(patients.patient_table.signature.score[mask]))
    return distinct_count >= MIN_DISTINCT_SCORES and not any(map(patients.is_below_minimum, differences))


def _reveals_ranks(estimate: Estimate, results: Results, counts: EventCounts, role: str | None) -> bool:
    """Return whether `estimate` weights each outcome by the patient's score, in a set where that discloses outcomes.

    `counts` holds the decisions for its endpoint. `role` is the role of the hypothesis on `estimate` in `results`, or
    None if there is none.
    """
    where = estimate.where
    is_fitted = any(model in FITTED_MODELS for model in list_models(where))
    if estimate.estimate is None or (estimate.metric in CELL_COUNT_METRICS and not is_fitted):
        return False
    if role == "primary" and get_subset(estimate) == ALL_PATIENTS:
        return False
    parent = get_parent(estimate)
    detail = "concordance" if estimate.metric in _CONCORDANCE_METRICS else "regression"
    if role is None and parent != ALL_PATIENTS and (parent, detail) not in counts.allowance.details:
        return True
    if role is None and estimate.metric in _PRECISE_RISK_SUMS and "risk sum" not in counts.allowance.extras:
        return True
    if role is None and estimate.metric in SLOPE_METRICS and where.model in counts.models_without_slopes:
        return True
    if where.model == "recalibrated" or METRICS[estimate.metric].family == "recalibration":
        # A reader can compute this model's risks, so its statistics are further sums over the cases' scores.
        is_over_budget = estimate.metric in _CALIBRATION_ERRORS and "risk sum" not in counts.allowance.extras
        if is_over_budget or None in counts.models_without_slopes:
            return True
    outcome_counts, at_horizon = Counts(estimate.n or 0, estimate.events or 0), METRICS[estimate.metric].at_horizon
    if role is None and counts.patients.has_too_few_outcomes(outcome_counts, at_horizon=at_horizon):
        return True
    return is_nearly_separated(results, where, parent)


def is_nearly_separated(results: Results, where: EstimateFilter, parent: SubsetKey = ALL_PATIENTS) -> bool:
    """Return whether the AUC in `results` of a locked model in `where` shows nearly complete separation.

    It does if there are fewer discordant (or concordant) pairs than patients in the subset `parent`. An event at the
    lowest score would add nearly that many pairs, so such an AUC determines the outcomes at both ends.
    """
    subgroup = where.subgroup if parent.subgroup else None
    location = EstimateFilter(subgroup=subgroup, site=parent.site, cohort=parent.cohort, arm=parent.arm)
    for model in {None, "comparator"} & {None, *list_models(where)}:
        auc = results.find_estimate("auc", location, endpoint=where.endpoint, horizon=where.horizon, model=model)
        if auc is None or auc.estimate is None or not auc.n or not auc.events:
            continue
        if min(auc.estimate, 1 - auc.estimate) * auc.events * (auc.n - auc.events) < auc.n:
            return True
    return False


def _find_solvable_pools(results: Results, suppressed_keys: set[EstimateKey], decisions: Decisions) -> set[EstimateKey]:
    """Return the keys of the pooled estimates in `results` from which a suppressed estimate could be recovered.

    A pooled mean, SE, τ² and Q are equations in the estimates of the sites or cohorts, so they can determine a small
    set's estimate in `suppressed_keys`. `decisions` holds the event count decisions by endpoint.
    """
    unknown_terms: dict[EstimateKey, list[Estimate]] = defaultdict(list)
    for estimate in results.estimates:
        is_term = estimate.estimate is not None or (
            METRICS[estimate.metric].pools_exhausted_subsets and estimate.events
        )
        for axis in ("site", "cohort"):
            if estimate.key in suppressed_keys and is_term and getattr(estimate.subset, axis) is not None:
                pool = EstimateKey(estimate.metric, estimate.where.replace_fields(**{axis: None, "pooled": axis}))
                unknown_terms[pool].append(estimate)

    def is_sensitive(term: Estimate) -> bool:
        is_cell = term.where.threshold is not None or bool(get_dependent_groups(term, results.signature))
        return is_cell or decisions[None].patients.is_below_minimum(term.n)

    return {
        pool
        for pool, terms in unknown_terms.items()
        if results.find_estimate(*pool)
        and sum(term.estimate is not None for term in terms) <= 2
        and any(map(is_sensitive, terms))
    }


def _remove_suppressed_counts(estimate: Estimate, counts: EventCounts) -> Estimate:
    details = {key: value for key, value in estimate.details.items() if key in ALLOWED_DETAILS}
    if isinstance(counts, SummarySets) and (confusion := counts.release_confusion(estimate)):
        details["confusion"] = confusion
    models = list_models(estimate.where)
    if any(model in FITTED_MODELS for model in models):
        # The number of positives under a fitted model is itself a function of the outcomes.
        details.pop("positive", None)
    if "recalibrated" in models or estimate.metric == TRADEOFF_METRIC:
        # These would be further roundings of a released statistic, which together are more precise.
        details = {key: value for key, value in details.items() if key not in ("apparent", "optimism")}
    if not counts.admit_complete_cases(estimate):
        details = {key: value for key, value in details.items() if key not in _DETAILS_WITH_COUNTS}
        patient_count = estimate.n if counts.is_released(get_subset(estimate)) else None
        return estimate.model_copy(update={"details": details, "events": None, "n": patient_count})
    tables = {key: value for key, value in estimate.details.items() if key in ALLOWED_DETAIL_TABLES}
    has_small_cell = any(0 < cell < counts.patients.min_cell_size for cell in _iterate_cells(tables))
    if counts.are_thresholds_released(models) and not has_small_cell:
        details |= tables
    return estimate.model_copy(update={"details": details})


def _iterate_cells(table: JsonValue) -> Iterator[float]:
    if isinstance(table, list | dict):
        for row in table.values() if isinstance(table, dict) else table:
            yield from _iterate_cells(row)
    elif isinstance(table, int | float):
        yield table


def omit_rare_labels(estimates: list[Estimate], results: Results, decisions: Decisions) -> list[Estimate]:
    """Return `estimates` without those of sites and subgroups below the minimum cell size.

    Their labels could identify patients. A set must be below that size for every endpoint in `decisions`. The estimate
    of a hypothesis in `results` is retained, because the plan already contains its label.
    """
    hypothesis_keys = {EstimateKey(verdict.metric, verdict.where) for verdict in results.hypotheses}

    def is_rare(parent: SubsetKey) -> bool:
        is_small = (counts.patients.get_size(parent) < counts.patients.min_cell_size for counts in decisions.values())
        return (parent.site is not None or parent.subgroup is not None) and all(is_small)

    rare_parents = set(filter(is_rare, set(map(get_parent, estimates))))
    return [
        estimate
        for estimate in estimates
        if estimate.key in hypothesis_keys or get_parent(estimate) not in rare_parents
    ]


def release_verdicts(verdicts: list[Verdict], suppressed_keys: Collection[EstimateKey]) -> list[Verdict]:
    """Return `verdicts` without the numbers that repeat an estimate in `suppressed_keys`.

    An adjusted p-value can be a multiple of another hypothesis's p-value, so it is removed for the whole role.
    """
    suppressed_verdicts = [
        verdict for verdict in verdicts if EstimateKey(verdict.metric, verdict.where) in suppressed_keys
    ]
    roles = {verdict.role for verdict in suppressed_verdicts}
    explanation = "The verdict is that of the exact estimate, which is withheld to protect patients."
    redaction = {"p": None, "decision_lower": None, "decision_upper": None, "explanation": explanation}
    return [
        verdict.model_copy(
            update=({"adjusted_p": None} if verdict.role in roles else {})
            | (redaction if verdict in suppressed_verdicts else {})
        )
        for verdict in verdicts
    ]
