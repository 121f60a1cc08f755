"""Detection of signature inputs that individually predict the outcome well enough to suggest leakage."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from evaluations.core.data.patient_table import PatientTable
from evaluations.core.diagnostics.association import compute_design_concordance, rank_within_design
from evaluations.core.diagnostics.profile_normalization import (
    center_values,
    compute_informativeness,
    select_most_informative,
)
from evaluations.core.diagnostics.schemas import Proxy, ProxyForm, ProxyTarget
from evaluations.core.endpoints import get_outcome_type
from evaluations.core.stats.intervals import Wilson
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import EVENT, Outcome
from registry.core.scoring import get_input_values

ALPHA = 0.01
MAX_LEVELS = 10
SHORTLIST_SIZE = 3
MIN_NON_EVENTS = 60
"""With fewer non-events, a legitimate marker could be absent from all of them by chance."""
MIN_POSITIVE_EVENTS = 20
NEAR_PERFECT_CONCORDANCE = 0.95
MAX_REFERENCE_FEATURES = 2000


def find_proxies(patient_table: PatientTable) -> list[Proxy]:
    """Return the signature inputs in `patient_table` that are most concordant with the event at any time.

    For a time-to-event endpoint, also return those most concordant with the event by the primary horizon, and with the
    event time.
    """
    inputs = patient_table.inputs
    outcome = patient_table.outcomes.get(inputs.plan.endpoints[0])
    if outcome is None:
        return []
    is_analysed = patient_table.analysed
    tables = [
        get_input_values(inputs.signature, cohort).iloc[specimens.first]
        for cohort, specimens in zip(inputs.cohorts, patient_table.specimens, strict=True)
    ]
    analysed_outcome = outcome.select_rows(is_analysed)
    input_table, proxies = pd.concat(tables, ignore_index=True)[is_analysed], []
    for contrast in get_outcome_type(outcome).outcomes.list_contrasts(outcome):
        final_outcome = replace(outcome.keep_status(), status=contrast.status, value=contrast.value)
        table = _encode_categories(input_table, _get_responses(final_outcome.select_rows(is_analysed)))
        contrast_proxies = _find_outcome_proxies(table, final_outcome.select_rows(is_analysed))
        if inputs.signature.purpose == "diagnostic" and any(
            proxy.concordance >= NEAR_PERFECT_CONCORDANCE for proxy in contrast_proxies
        ):
            second_best_fields = {"rival": _find_second_best_concordance(patient_table, table, final_outcome)}
            contrast_proxies = [proxy.model_copy(update=second_best_fields) for proxy in contrast_proxies]
        proxies += contrast_proxies
    for search in get_outcome_type(outcome).outcomes.iter_time_proxy_searches(analysed_outcome, inputs.plan):
        proxies += _find_top_proxies(table[search.rows], search.outcome, search.against, search.target)
    return proxies


def _find_second_best_concordance(patient_table: PatientTable, inputs: pd.DataFrame, outcome: Outcome) -> float | None:
    """Return the concordance with `outcome` that the second-best measurement reaches.

    The second-highest concordance is computed separately for the signature inputs (the columns of `inputs`) and for the
    most variable features of each cohort in `patient_table`. Return the maximum of those values, or None if none of
    these tables has two columns with a concordance.
    """
    tables = [(inputs, outcome.select_rows(patient_table.analysed))]
    for index, (cohort, specimens) in enumerate(
        zip(patient_table.inputs.cohorts, patient_table.specimens, strict=True)
    ):
        is_in_cohort = patient_table.cohort == index
        if cohort.matrix and len(rows := specimens.first[patient_table.analysed[is_in_cohort]]):
            columns = select_most_informative(
                [compute_informativeness(cohort.matrix.values, rows)], MAX_REFERENCE_FEATURES
            )
            features = pd.DataFrame(cohort.matrix.values[np.ix_(rows, columns)]).rename(columns=str)
            tables.append((features, outcome.select_rows(is_in_cohort & patient_table.analysed)))
    concordances_by_table = [sorted(proxy.concordance for proxy in _find_outcome_proxies(*table)) for table in tables]
    return max((concordances[-2] for concordances in concordances_by_table if len(concordances) > 1), default=None)


def _encode_categories(table: pd.DataFrame, responses: FloatArray) -> pd.DataFrame:
    """Encode each categorical column of `table` as its levels' means of `responses`.

    Columns with more than MAX_LEVELS levels are dropped, because their encoding would fit any outcome.
    """
    categorical_columns = table.select_dtypes(exclude="number")
    event_rates = {
        name: pd.Series(responses, table.index).groupby(labels, observed=True).transform("mean")
        for name, labels in categorical_columns.items()
        if labels.nunique() <= MAX_LEVELS
    }
    return pd.concat([table.drop(columns=categorical_columns.columns), pd.DataFrame(event_rates, table.index)], axis=1)


def _find_outcome_proxies(table: pd.DataFrame, outcome: Outcome) -> list[Proxy]:
    return _find_top_proxies(table, outcome, "outcome", _get_responses(outcome))


def _get_responses(outcome: Outcome) -> FloatArray:
    return get_outcome_type(outcome).outcomes.get_responses(outcome)


def _find_top_proxies(
    table: pd.DataFrame, outcome: Outcome, proxy_target: ProxyTarget, target: FloatArray
) -> list[Proxy]:
    """Return the concordance with `outcome` of the columns of `table` most rank-correlated with `target`.

    `proxy_target` names the aspect of the outcome that `target` holds.
    """
    is_observed = np.isfinite(target)
    deviations, sds = center_values(table[is_observed].rank().to_numpy(float))
    correlations = np.abs(center_values(target[is_observed])[0] @ deviations) / np.where(sds[0] > 0, sds[0], np.inf)
    proxies = []
    for name in table.columns[np.argsort(-correlations, kind="stable")[:SHORTLIST_SIZE]]:
        has_value = table[name].notna().to_numpy()
        input_values, observed_outcome = table[name].to_numpy(float)[has_value], outcome.select_rows(has_value)
        pairs = get_outcome_type(outcome).outcomes.build_comparable_pairs(observed_outcome)
        if not (disjoint_pair_count := pairs.count_disjoint_pairs()):
            continue
        estimate = compute_design_concordance(
            observed_outcome, pairs, rank_within_design(observed_outcome, input_values)
        )
        if not math.isnan(estimate):
            estimate = max(estimate, 1 - estimate)
            lower_limit = Wilson(estimate, disjoint_pair_count).compute_limits(ALPHA / table.shape[1])[0]
            proxies.append(
                Proxy(
                    input=name,
                    against=proxy_target,
                    concordance=estimate,
                    lower=lower_limit,
                    form=_classify_form(input_values, observed_outcome, proxy_target),
                )
            )
    return proxies


def _classify_form(input_values: FloatArray, outcome: Outcome, proxy_target: ProxyTarget) -> ProxyForm:
    """Classify `input_values` as one-sided, two-valued or graded.

    Treatment for relapse is an example of one-sided: only patients who relapse receive it, but not all of them. It can
    be one-sided only if `proxy_target` is "outcome", the final status in `outcome`.
    """
    is_event = outcome.status == EVENT
    if proxy_target == "outcome" and np.sum(~is_event) >= MIN_NON_EVENTS:
        is_positive = input_values != np.median(input_values[~is_event])
        if is_positive[~is_event].mean() <= 0.01 and is_positive[is_event].sum() >= max(
            MIN_POSITIVE_EVENTS, is_event.sum() / 2
        ):
            return "one-sided"
    return "two-valued" if len(np.unique(input_values)) == 2 else "graded"
