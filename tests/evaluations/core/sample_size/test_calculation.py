"""Tests of the sample size calculation. `benchmarks.sample_size` compares it with simulated studies."""

import csv
import math
from pathlib import Path

import pytest
from scipy import stats

from evaluations.core.sample_size.assumptions import Assumptions
from evaluations.core.sample_size.calculation import compute_sample_size
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import parse_spec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from tests.support import factories

R_ANSWERS = list(csv.DictReader((Path(__file__).parent / "pmvalsampsize_answers.csv").read_text().splitlines()))
BINARY_ENDPOINT = {"column": "y", "positive": 1, "negative": 0}
TIME_ENDPOINT = {"time": "time", "unit": "years", "status": "status", "event": 1, "censored": 0}
NO_CENSORING = {"follow_up": {"median": "9 years", "minimum": "9 years"}}
UNSIZED_HYPOTHESIS = {"id": "H0", "role": "primary", "metric": "auc", "above": 0.5}


def calculate_sample_size(*, endpoint=BINARY_ENDPOINT, planned=None, cohort=None, signature=None, **plan):
    planned = {"event_rate": {"relapse": 0.22}, "score": {"mean": -1.75, "sd": 1.47}} | (planned or {})
    cohort = {"name": "C", "design": "prospective-cohort", "endpoints": {"relapse": endpoint}} | (cohort or {})
    plan = {"signature": "-", "cohorts": "-", "horizons": "5 years", "hypotheses": UNSIZED_HYPOTHESIS} | plan
    cohort_spec = parse_spec(CohortSpec, cohort | {"planned": planned})
    return compute_sample_size(
        Assumptions(
            parse_spec(Plan, factories.PLAN | plan),
            parse_spec(Signature, factories.SIGNATURE | {"risk": {"kind": "logistic"}} | (signature or {})),
            cohort_spec,
            cohort_spec.planned,
        )
    )


def make_hypothesis(metric, id="H1", **fields):
    return {"id": id, "role": "primary", "metric": metric, **fields}


def count_patients(hypothesis, **options):
    [criterion] = calculate_sample_size(hypotheses=hypothesis, **options).criteria
    assert criterion.reason is None
    return criterion.patients


@pytest.mark.parametrize("row", R_ANSWERS, ids=lambda row: row["event_rate"])
def test_binary_precision_agrees_with_pmvalsampsize(row):
    sample_size = calculate_sample_size(
        planned={"event_rate": {"relapse": row["event_rate"]}, "score": {"mean": row["mean"], "sd": row["sd"]}},
        precision=[
            {"metric": "oe_ratio", "width": row["oe_width"]},
            {"metric": "calibration_slope", "width": row["slope_width"]},
            {"metric": "auc", "width": row["auc_width"], "assume": row["auc"]},
        ],
    )
    expected = [float(row[f"{name}_patients"]) for name in ("oe", "slope", "auc")]
    assert [criterion.patients for criterion in sample_size.criteria] == pytest.approx(expected, rel=0.02)
    assert sample_size.patients == max(criterion.patients for criterion in sample_size.criteria)


def test_unusable_specimens_increase_patients_but_not_events():
    complete, partial = (
        calculate_sample_size(planned={"usable": usable}, precision={"metric": "oe_ratio", "width": 0.2}).criteria[0]
        for usable in (1, 0.8)
    )
    assert (partial.patients, partial.events) == (math.ceil(complete.patients / 0.8), complete.events)


def test_small_hazard_ratio_needs_schoenfelds_number_of_events():
    hypothesis = make_hypothesis("logrank", significant=True, assume=1.3)
    planned = {"proportions": {"group": {"low": 0.5, "high": 0.5}}, "follow_up": {"median": "4 years"}}
    [criterion] = calculate_sample_size(endpoint=TIME_ENDPOINT, planned=planned, hypotheses=hypothesis).criteria
    assert criterion.events == pytest.approx(4 * (1.96 + 0.8416) ** 2 / math.log(1.3) ** 2, rel=0.03)


def test_uncensored_time_to_event_endpoint_needs_as_many_patients_as_binary_one():
    hypothesis = make_hypothesis("sensitivity", above=0.8, assume=0.9)
    assert count_patients(hypothesis, endpoint=TIME_ENDPOINT, planned=NO_CENSORING) == pytest.approx(
        count_patients(hypothesis), rel=0.01
    )


def test_power_of_sensitivity_matches_exact_enumeration():
    patient_count = count_patients(make_hypothesis("sensitivity", above=0.8, assume=0.9))
    power = sum(
        stats.binom.pmf(case_count, patient_count, 0.22)
        * stats.binom.sf(stats.binom.isf(0.025, case_count, 0.8), case_count, 0.9)
        for case_count in range(50, 170)
    )
    assert power == pytest.approx(0.8, abs=0.01)


def test_matched_pairs_need_twice_the_cases_of_a_full_cohort():
    hypothesis = make_hypothesis("odds_ratio_per_sd", significant=True, assume=1.2)
    options = {"cohort": {"sampling": {"matched_set": "pair"}}, "planned": {"controls_per_case": 1}}
    assert count_patients(hypothesis, **options) / 2 == pytest.approx(2 * 2.8016**2 / math.log(1.2) ** 2, rel=0.03)


def test_stricter_claims_need_more_patients():
    hypothesis = make_hypothesis("calibration_slope", above=0.8, assume=1)
    equivalence = make_hypothesis("calibration_slope", between=[0.8, 1.25], assume=1)
    one_sided_count = count_patients(hypothesis)
    assert count_patients(equivalence) > one_sided_count
    assert count_patients(hypothesis, planned={"power": 0.9}) > one_sided_count
    assert count_patients([hypothesis, UNSIZED_HYPOTHESIS], multiplicity="bonferroni") > one_sided_count
    assert count_patients([hypothesis, UNSIZED_HYPOTHESIS], multiplicity="co-primary") == one_sided_count


def test_high_auc_needs_enough_cases_to_exclude_one_that_scores_below_every_control():
    sample_size = calculate_sample_size(hypotheses=make_hypothesis("auc", above=0.95, assume=0.99))
    assert sample_size.criteria[0].events > -math.log(0.025) * 0.99 / (0.99 - 0.95)


def test_curves_cross_their_targets_at_the_sample_size():
    sample_size = calculate_sample_size(
        hypotheses=make_hypothesis("auc", above=0.75, assume=0.8), precision={"metric": "brier", "width": 0.03}
    )
    for criterion in sample_size.criteria:
        sign = 1 if criterion.kind == "power" else -1
        assert [sign * (value - criterion.target) >= 0 for value in criterion.curve] == [
            patient_count >= criterion.patients for patient_count in sample_size.curve_patients
        ]


@pytest.mark.parametrize(
    ("hypothesis", "options", "expected_reason"),
    [
        ({"metric": "auc", "above": 0.8, "assume": 0.7}, {}, "does not satisfy"),
        ({"metric": "auc", "above": 0.7, "assume": 80}, {}, "between 0 and 1"),
        ({"metric": "auc", "above": 0.7, "assume": 0.700001}, {}, "is not met by"),
        ({"metric": "acu", "above": 0.7, "assume": 0.8}, {}, "no metric"),
        ({"metric": "auc", "above": 0.7, "assume": 0.8, "where": {"site": "North"}}, {}, "with `site`"),
        ({"metric": "auc", "above": 0.7, "assume": 0.8}, {"endpoint": TIME_ENDPOINT}, "planned.follow_up"),
        ({"metric": "auc", "above": 0.7, "assume": 0.8}, {"planned": {"event_rate": {}}}, "planned.event_rate"),
        ({"metric": "auc", "above": 0.7, "assume": 0.8}, {"cohort": {"design": "case-control"}}, "controls_per_case"),
        ({"metric": "calibration_slope", "above": 0.7, "assume": 1}, {"planned": {"score": None}}, "planned.score"),
        ({"metric": "likelihood_ratio", "significant": True, "assume": 1.5}, {}, "covariate_r_squared"),
        ({"metric": "harrell_c", "above": 0.7, "assume": 0.8}, {}, "this type of endpoint"),
    ],
)
def test_undetermined_criterion_has_reason_and_no_number(hypothesis, options, expected_reason):
    sample_size = calculate_sample_size(hypotheses=make_hypothesis(**hypothesis), **options)
    assert (sample_size.patients, sample_size.criteria[0].patients) == (None, None)
    assert expected_reason in sample_size.criteria[0].reason


@pytest.mark.parametrize(
    ("target", "expected_count"),
    [
        # The width of Fisher's interval, of a t interval for a residual SD of 2, and of the interval of an SD.
        ({"metric": "pearson_r", "assume": 0, "width": 0.2}, 3 + (1.96 / math.atanh(0.1)) ** 2),
        ({"metric": "mean_error", "width": 0.4}, 3 + (1.96 * 2 / 0.2) ** 2),
        ({"metric": "rmse", "width": 0.2}, (1.96 * 2 / 0.1) ** 2 / 2),
    ],
)
def test_continuous_precision_matches_normal_theory(target, expected_count):
    planned = {"event_rate": {}, "score": {"mean": 0, "sd": 1.5}, "measurement": {"relapse": {"mean": 0, "sd": 2.5}}}
    sample_size = calculate_sample_size(endpoint={"measurement": "y"}, planned=planned, precision=target)
    assert sample_size.patients == pytest.approx(expected_count, rel=0.01)


def test_class_sensitivity_needs_as_many_patients_as_binary_one():
    endpoint = {"column": "y", "classes": {"A": "A", "B": "B", "C": "C"}}
    planned = {"event_rate": {}, "proportions": {"relapse": {"A": 0.22, "B": 0.28, "C": 0.5}}}
    hypothesis = make_hypothesis("sensitivity", above=0.8, assume=0.9)
    class_count = count_patients(hypothesis | {"where": {"class": "A"}}, endpoint=endpoint, planned=planned)
    assert class_count == pytest.approx(count_patients(hypothesis), abs=1)


def test_class_auc_needs_as_many_patients_as_binary_one():
    endpoint = {"column": "y", "classes": {"A": "A", "B": "B", "C": "C"}}
    planned = {"event_rate": {}, "proportions": {"relapse": {"A": 0.22, "B": 0.28, "C": 0.5}}}
    target = {"metric": "auc", "width": 0.1, "assume": 0.82}
    class_target = target | {"where": {"class": "A"}}
    sample_size = calculate_sample_size(endpoint=endpoint, planned=planned, precision=[class_target])
    assert sample_size.patients == calculate_sample_size(precision=[target]).patients
    assert sample_size.criteria[0].events is None
