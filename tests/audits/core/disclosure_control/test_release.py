"""Tests of primary and complementary suppression of small patient sets."""

from dataclasses import replace

import numpy as np
import pytest

from audits.core.disclosure_control import allowlist, apply_disclosure_control, release_preflight
from audits.core.engine import assess, run_preflight_checks
from audits.core.results import Results
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.results import Estimate
from evaluations.core.simulation import Scenario, simulate
from registry.core.specs.estimate_key import EstimateFilter
from tests.audits.core.disclosure_control.releases import (
    compute_exact_and_released,
    compute_released,
    is_suppressed,
    list_suppressed_labels,
)
from tests.support.signature_factories import make_formula_step, make_signature
from tests.support.unbalanced_studies import AUC_HYPOTHESIS, make_unbalanced_inputs, simulate_patient_frame


@pytest.fixture(scope="module")
def flawed_patient_table():
    flaws = {"duplicate-samples": None, "shared-identifiers": None}
    return build_patient_table(
        simulate(Scenario(patients=200, features=150, development=60, resamples=100, flaws=flaws))
    )


@pytest.fixture(scope="module")
def flawed_results(flawed_patient_table):
    return assess(flawed_patient_table.inputs)


def test_public_cohort_is_released_exactly():
    inputs = make_unbalanced_inputs(simulate_patient_frame(60, site={"P": 57, "Q": 3}), thresholds=0.3)
    cohorts = tuple(replace(cohort, spec=cohort.spec.model_copy(update={"public": True})) for cohort in inputs.cohorts)
    inputs = replace(inputs, cohorts=cohorts)
    exact_results = assess(inputs)
    assert exact_results.find_estimate("risk", site="Q").n == 3
    assert apply_disclosure_control(exact_results, build_patient_table(inputs), min_cell_size=5) == exact_results


def test_specimen_ids_are_released_only_to_custodian(flawed_results, flawed_patient_table):
    ids = [name for pair in flawed_results.probes.duplicates.pairs for name in pair.specimens]
    ids += [name for overlap in flawed_results.probes.overlaps for name in overlap.identifiers]
    released_results, confidential_results = (
        apply_disclosure_control(flawed_results, flawed_patient_table, min_cell_size=5, custodian=custodian)
        for custodian in (False, True)
    )
    assert len(ids) >= 15
    assert not [name for name in ids if name in released_results.model_dump_json()]
    assert all(name in confidential_results.model_dump_json() for name in ids)
    assert confidential_results.estimates == released_results.estimates != []
    assert Results.model_validate_json(released_results.model_dump_json()) == released_results
    expected = [(finding.status, finding.severity) for finding in flawed_results.findings]
    assert [(finding.status, finding.severity) for finding in released_results.findings] == expected != []


def test_large_sets_keep_every_estimate():
    exact_results, released_results = compute_exact_and_released(
        simulate_patient_frame(400, site={"P": 200, "Q": 200}), thresholds=0.25, covariates="age"
    )
    signature_estimates = [
        estimate for estimate in exact_results.estimates if not (estimate.where.model or estimate.where.against)
    ]
    assert len(signature_estimates) > 50
    for expected in signature_estimates:
        estimate = released_results.find_estimate(*expected.key)
        assert estimate.is_consistent_with("estimate", expected.estimate)
        assert (estimate.n, estimate.events) == (expected.n, expected.events)


def test_small_site_causes_complementary_suppression_of_next_smallest():
    results = compute_released(simulate_patient_frame(300, site={"P": 150, "Q": 107, "R": 40, "S": 3}))
    assert list_suppressed_labels(results, "auc", "site") - {None} == {"R"}
    assert is_suppressed(results.find_estimate("risk", pooled="site"))
    [levels] = [variable.levels for variable in results.probes.batches[0].variables]
    assert [(level.patients, level.events is None) for level in levels] == [(150, False), (107, False), (43, True)]


def test_rare_label_is_omitted_unless_a_hypothesis_names_it():
    table = simulate_patient_frame(
        100, site={"P": 60, "Q": 39, "RARE-SITE": 1}, grade={"1": 60, "2": 38, "RARE-GRADE": 2}
    )
    results = compute_released(table, subgroups="grade")
    assert "RARE" not in results.model_dump_json()
    assert "left out of the results" in results.notes[-1]
    results_with_hypothesis = compute_released(table, hypotheses=[AUC_HYPOTHESIS | {"where": {"site": "RARE-SITE"}}])
    assert [
        is_suppressed(estimate) for estimate in results_with_hypothesis.estimates if estimate.where.site == "RARE-SITE"
    ] == [True]


def test_few_missing_subgroup_values_cause_complementary_suppression():
    results = compute_released(
        simulate_patient_frame(200, grade={"1": 100, "2": 60, "3": 38, None: 2}), subgroups="grade"
    )
    assert list_suppressed_labels(results, "oe_ratio", "subgroup") == {"grade=3"}
    assert results.find_estimate("subgroup_interaction", subgroup="grade").events is None


def test_complementary_subgroup_keeps_estimates_without_event_counts():
    exact_results, released_results = compute_exact_and_released(
        simulate_patient_frame(302, grade={"1": 180, "2": 120, None: 2}), subgroups="grade", is_time_to_event=True
    )
    retained_estimates = {
        estimate.metric: estimate
        for estimate in released_results.estimates
        if estimate.where.subgroup == "grade=2" and not is_suppressed(estimate)
    }
    assert retained_estimates.keys() == {"auc", "harrell_c", "uno_c", "calibration_slope", "hazard_ratio_per_sd"}
    assert {(estimate.n, estimate.events) for estimate in retained_estimates.values()} == {(None, None)}
    assert retained_estimates["harrell_c"].estimate == round(
        exact_results.find_estimate("harrell_c", subgroup="grade=2").estimate, 2
    )
    exact_results, interaction = (
        results.find_estimate("subgroup_interaction", subgroup="grade") for results in (exact_results, released_results)
    )
    assert interaction.is_consistent_with("p", exact_results.p)
    assert interaction.events is None


@pytest.mark.parametrize(
    "columns", [{"grade": {"1": 198, None: 2}}, {"grade": {"1": 78, "2": 120, None: 2}, "x": [0.2, 0.8] * 100}]
)
def test_complementary_subgroup_is_fully_suppressed_if_nearly_whole_cohort_or_score_is_discrete(columns):
    results = compute_released(simulate_patient_frame(200, **columns), subgroups="grade")
    assert {is_suppressed(estimate) for estimate in results.estimates if estimate.where.subgroup == "grade=1"} == {True}


def test_hypothesis_subgroup_is_last_choice_for_complementary_suppression():
    hypothesis = AUC_HYPOTHESIS | {"metric": "sensitivity", "where": {"subgroup": "grade=2"}}
    results = compute_released(
        simulate_patient_frame(200, grade={"1": 139, "2": 60, None: 1}), subgroups="grade", hypotheses=[hypothesis]
    )
    assert list_suppressed_labels(results, "sensitivity", "subgroup") == {"grade=1"}


def test_target_mix_estimate_is_suppressed_if_a_subgroup_is_small():
    results = compute_released(
        simulate_patient_frame(100, grade={"1": 99, "2": 1}), target_mix={"grade": {"1": 0, "2": 1}}
    )
    assert is_suppressed(results.find_estimate("risk", mix="target"))


def test_small_group_suppresses_group_comparisons_and_keeps_verdict():
    hypothesis = {"id": "H2", "role": "primary", "metric": "risk", "where": {"group": "g1"}, "below": 0.9}
    exact_results, results = compute_exact_and_released(
        simulate_patient_frame(200), cuts=[0.015], is_time_to_event=True, hypotheses=[AUC_HYPOTHESIS, hypothesis]
    )
    assert list_suppressed_labels(results, "survival", "group") == {"g0", "g1"}
    assert all(is_suppressed(results.find_estimate(metric)) for metric in ("sensitivity", "logrank"))
    assert results.find_estimate("harrell_c").estimate
    assert any(curve.where.group for curve in exact_results.curves)
    assert not any(curve.where.group for curve in results.curves)
    first_verdict, second_verdict = results.hypotheses
    assert (second_verdict.verdict, second_verdict.p, second_verdict.adjusted_p, first_verdict.adjusted_p) == (
        "met",
        None,
        None,
        None,
    )
    assert "withheld" in second_verdict.explanation
    assert not any(map(str.isdigit, second_verdict.explanation))


def test_categorical_score_with_small_group_releases_only_overall_risk():
    call = {"kind": "call", "column": "grade", "levels": ["1", "2"]}
    exact_results, results = compute_exact_and_released(simulate_patient_frame(100, grade={"1": 98, "2": 2}), step=call)
    assert {estimate.metric for estimate in results.estimates if not is_suppressed(estimate)} == {"risk"}
    assert exact_results.curves
    assert results.curves == []


def test_small_group_is_suppressed_with_its_neighbour():
    results = compute_released(simulate_patient_frame(200), cuts=[0.1, 0.985], thresholds=[0.1, 0.985])
    assert list_suppressed_labels(results, "risk", "group") == {"g1", "g2"}
    assert list_suppressed_labels(results, "net_benefit", "threshold") == {0.985}


def test_hypothesis_threshold_takes_priority_over_nearby_threshold():
    hypothesis = AUC_HYPOTHESIS | {"metric": "sensitivity", "where": {"threshold": 0.31}}
    assert list_suppressed_labels(
        compute_released(simulate_patient_frame(200), thresholds=[0.3, 0.31], hypotheses=[hypothesis]),
        "ppv",
        "threshold",
    ) == {0.3}


def test_reclassification_table_with_small_cell_is_suppressed():
    exact_results, released_results = compute_exact_and_released(
        simulate_patient_frame(100), thresholds=[0.2, 0.5, 0.6], covariates="age"
    )
    assert "table" in exact_results.find_estimate("nri", against="established").details
    assert "table" not in released_results.find_estimate("nri", against="established").details


def test_survival_curves_are_truncated_below_minimum_at_risk():
    exact_results, released_results = compute_exact_and_released(
        simulate_patient_frame(60), is_time_to_event=True, censor_at="9 years"
    )
    curves = [curve for curve in released_results.curves if curve.kind == "survival"]
    assert [curve.y[-1] for curve in curves] == [None, None]
    for exact_curve, released_curve in zip(
        (curve for curve in exact_results.curves if curve.kind == "survival"), curves, strict=True
    ):
        expected = [
            y_value if count >= 5 else None for y_value, count in zip(exact_curve.y, exact_curve.counts, strict=True)
        ]
        assert released_curve.y == [y_value and round(y_value, released_curve.decimals["y"]) for y_value in expected]
        assert released_curve.counts == [count if count >= 5 else None for count in exact_curve.counts]


def test_study_below_minimum_releases_only_verdicts():
    exact_results, results = compute_exact_and_released(simulate_patient_frame(4, event=[True, False, True, False]))
    assert set(map(is_suppressed, results.estimates)) == {True}
    assert [verdict.verdict for verdict in results.hypotheses] == [exact_results.hypotheses[0].verdict]
    assert exact_results.curves
    assert exact_results.probes.batches
    assert (results.flow.events, results.curves, results.probes.batches, results.probes.proxies) == (None, [], [], [])


def test_one_unscored_patient_suppresses_no_event_count():
    table = simulate_patient_frame(100)
    table.loc[0, "x"] = np.nan
    exact_results, released_results = compute_exact_and_released(table)
    assert released_results.flow.events == table.event[1:].sum()
    assert (
        [estimate.events for estimate in released_results.estimates]
        == [estimate.events for estimate in exact_results.estimates]
        != []
    )


def test_complete_case_model_does_not_disclose_its_event_count():
    table = simulate_patient_frame(200)
    table.loc[0, "age"] = np.nan
    exact_results, released_results = compute_exact_and_released(table, covariates="age", thresholds=0.3)
    events = table.event[1:].sum()

    def find_exact_denominators(results):
        """Return two flags for whether an apparent estimate in `results` is an unrounded fraction.

        The first is for the event count as the denominator, and the second for twice the number of case-control pairs.
        """
        apparent_values = [estimate.details.get("apparent", 0) for estimate in results.estimates if estimate.n == 199]
        counts = np.outer(
            [value for value in apparent_values if 0.01 < value < 0.99], [events, 2 * events * (199 - events)]
        )
        return np.isclose(counts, counts.round(), rtol=0, atol=1e-6).any(axis=0).tolist()

    assert (find_exact_denominators(exact_results), find_exact_denominators(released_results)) == (
        [True, True],
        [False, False],
    )
    assert {estimate.events for estimate in released_results.estimates if estimate.n == 199} == {None}
    assert {is_suppressed(estimate) for estimate in released_results.estimates if estimate.where.against} == {False}


def test_comparator_without_a_few_patients_gives_no_event_count():
    table = simulate_patient_frame(200)
    table.loc[0, "age"] = np.nan
    comparator = make_signature(make_formula_step("age / 100"), risk={"kind": "probability"})
    inputs = replace(make_unbalanced_inputs(table, thresholds=0.55), comparator=comparator)
    exact_results = assess(inputs)
    results = apply_disclosure_control(exact_results, build_patient_table(inputs), min_cell_size=5)
    assert is_suppressed(results.find_estimate("oe_ratio", model="comparator"))
    assert is_suppressed(results.find_estimate("sensitivity", model="comparator", threshold=0.55))
    auc = results.find_estimate("auc", model="comparator")
    assert (auc.n, auc.events, auc.decimals["estimate"]) == (199, None, 2)
    assert any(curve.where.model for curve in exact_results.curves)
    assert not any(curve.where.model for curve in results.curves)


@pytest.mark.parametrize(("where", "suppressed_axis"), [({}, "subgroup"), ({"subgroup": "grade=2"}, "site")])
def test_hypothesis_set_takes_priority_over_set_that_differs_by_one_patient(where, suppressed_axis):
    table = simulate_patient_frame(200, site={"P": 120, "Q": 80})
    table["grade"] = np.where(table.site == "P", "1", "2")
    table.loc[table.site.eq("P").idxmax(), "grade"] = "2"
    results = compute_released(table, subgroups="grade", hypotheses=[AUC_HYPOTHESIS | {"where": where}])
    assert [axis for axis in ("site", "subgroup") if list_suppressed_labels(results, "oe_ratio", axis) - {None}] == [
        suppressed_axis
    ]


def test_roc_curve_is_invariant_to_outcome_order_among_highest_scores():
    table = simulate_patient_frame(100).sort_values("x", ascending=False)

    def compute_roc_curves(control_index):
        changed_table = table.assign(event=[*(np.arange(5) != control_index), *table.event.iloc[5:]])
        return [
            next(curve for curve in results.curves if curve.kind == "roc")
            for results in compute_exact_and_released(changed_table)
        ]

    (exact_curve, released_curve), (other_exact, other_released) = compute_roc_curves(0), compute_roc_curves(3)
    assert exact_curve != other_exact
    assert released_curve == other_released
    assert np.trapezoid(released_curve.y, released_curve.x) == pytest.approx(
        np.trapezoid(exact_curve.y, exact_curve.x), abs=0.04
    )


def test_roc_curve_reaches_sensitivity_1_when_lowest_score_is_a_case():
    table = simulate_patient_frame(60, seed=1)
    table.loc[table.x.idxmin(), ["event", "years"]] = True, 1.0
    last_values = [
        curve.y[-1]
        for results in compute_exact_and_released(table, is_time_to_event=True)
        for curve in results.curves
        if curve.kind == "roc"
    ]
    assert last_values == [1, 1]


def test_study_with_few_events_releases_event_count_and_no_score_curves():
    exact_results, results = compute_exact_and_released(simulate_patient_frame(100, event=np.arange(100) < 3))
    assert {"roc", "scores"} <= {curve.kind for curve in exact_results.curves}
    assert (results.flow.events, results.find_estimate("risk").estimate) == (3, 0.03)
    assert not {"roc", "scores"} & {curve.kind for curve in results.curves}


def test_finding_that_quotes_suppressed_set_keeps_only_its_status():
    inputs = make_unbalanced_inputs(simulate_patient_frame(200, site={"P": 150, "Q": 47, "R": 3}))
    exact_results = assess(inputs)
    original_finding = next(finding for finding in exact_results.findings if finding.rule == "site-heterogeneity")
    findings = [
        original_finding.model_copy(
            update={"summary": "0.12", "evidence": {"concordance": 0.12}, "quotes": [EstimateFilter(site=site)]}
        )
        for site in "PQ"
    ]
    retained_finding, redacted_finding = apply_disclosure_control(
        exact_results.model_copy(update={"findings": findings}), build_patient_table(inputs), min_cell_size=5
    ).findings
    assert retained_finding == findings[0]
    assert "0.12" not in redacted_finding.model_dump_json()
    assert redacted_finding.status == original_finding.status


def test_values_missing_from_allowlist_are_not_released(flawed_results, flawed_patient_table, monkeypatch):
    monkeypatch.setitem(allowlist.ALLOWED_FIELDS, "Results", allowlist.ALLOWED_FIELDS["Results"] - {"notes"})
    auc = flawed_results.find_estimate("auc")
    site = next(estimate.where.site for estimate in flawed_results.estimates if estimate.where.site)
    subset = flawed_results.find_estimate("auc", subgroup="receptor=negative").subset.replace_fields(site=site)
    estimates = [
        *(estimate for estimate in flawed_results.estimates if estimate is not auc),
        auc.model_copy(update={"details": {"rows": ["MARKER"]}}),
        Estimate(
            metric="auc",
            where=EstimateFilter(site=site, subgroup="receptor=negative"),
            estimate=0.5,
            n=50,
            method="MARKER",
            subset=subset,
        ),
    ]
    findings = [flawed_results.findings[0].model_copy(update={"rule": "new", "summary": "MARKER"})]
    extended_results = Results(
        **dict(flawed_results) | {"notes": ["MARKER"], "estimates": estimates, "findings": findings}
    )
    assert extended_results.model_dump_json().count("MARKER") == 4
    released_results = apply_disclosure_control(extended_results, flawed_patient_table, min_cell_size=5)
    assert released_results.find_estimate("auc").estimate is not None
    assert "MARKER" not in released_results.model_dump_json()


def run_released_preflight(table, **plan):
    inputs = make_unbalanced_inputs(table, **{"hypotheses": [AUC_HYPOTHESIS | {"assume": 0.7}]} | plan)
    preflight = run_preflight_checks(inputs, [count_totals(cohort) for cohort in inputs.cohorts])
    return release_preflight(preflight, build_patient_table(inputs), min_cell_size=5)


def test_preflight_without_exclusions_is_exact():
    result = run_released_preflight(simulate_patient_frame(103))
    assert (result.flow.analysed, result.power[0].patients, result.flow.events, result.notes) == (103, 103, None, [])


def test_missing_covariate_value_suppresses_no_hypothesis_estimate():
    table = simulate_patient_frame(100)
    table.loc[0, "age"] = np.nan
    added_value = {"role": "secondary", "where": {"against": "established"}, "above": 0}
    hypotheses = [
        AUC_HYPOTHESIS,
        added_value | {"id": "H2", "metric": "nri_continuous"},
        added_value | {"id": "H3", "metric": "idi"},
    ]
    results = compute_released(table, covariates="age", hypotheses=hypotheses)
    estimates = [results.find_estimate(verdict.metric, verdict.where) for verdict in results.hypotheses]
    assert [estimate.estimate is not None for estimate in estimates] == [True] * 3


@pytest.mark.parametrize(("missing_count", "note_count"), [(0, 0), (1, 2), (5, 2), (6, 1)])
def test_preflight_warns_of_missing_subgroup_values_without_a_count(missing_count, note_count):
    table = simulate_patient_frame(100, grade={"1": 50, "2": 50 - missing_count, None: missing_count})
    notes = run_released_preflight(table, subgroups="grade").notes
    assert [note.split(" patients lack a value of 'grade'")[0] for note in notes] == ["Some", "Up to 5"][:note_count]


def test_preflight_warns_of_missing_comparator_inputs():
    table = simulate_patient_frame(100)
    table.loc[0, "age"] = np.nan
    hypothesis = AUC_HYPOTHESIS | {"metric": "delta_auc", "where": {"against": "comparator"}, "above": 0}
    inputs = replace(
        make_unbalanced_inputs(table, hypotheses=[hypothesis]), comparator=make_signature(make_formula_step("age"))
    )
    [note] = run_preflight_checks(inputs, [count_totals(cohort) for cohort in inputs.cohorts]).notes
    assert "lack an input of the comparator" in note


def test_preflight_rounds_exclusion_counts_up_to_minimum():
    table = simulate_patient_frame(103, age=np.arange(103))
    results = [run_released_preflight(table, include=f"age >= {excluded_count}") for excluded_count in (1, 5, 100, 102)]
    assert [(result.flow.eligible, result.flow.analysed, result.power[0].patients) for result in results] == [
        *[(98, 98, 98)] * 2,
        *[(0, 0, 0)] * 2,
    ]
    assert results[0].findings
    assert (results[0].flow, results[0].findings) == (results[1].flow, results[1].findings)
