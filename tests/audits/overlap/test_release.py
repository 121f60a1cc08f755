"""Tests that a second study releases its safe results, and no count that isolates a patient."""

import json

import numpy as np
import pytest

from audits.queries.published_results import load_results
from tests.audits.overlap.scenarios import (
    SENSITIVITY_HYPOTHESIS,
    get_cut_moving,
    get_event_count,
    make_cohort,
    make_signature,
    simulate_samples,
)
from tests.support import factories

pytestmark = pytest.mark.django_db


def test_identical_study_releases_the_same_estimates_and_curves():
    cohort = make_cohort()
    first_results, second_results = (
        load_results(factories.make_study(cohort=cohort, subgroups=["grade"])) for _ in range(2)
    )
    assert (second_results.estimates, second_results.curves) == (first_results.estimates, first_results.curves)


def test_unrelated_signature_releases_its_primary_estimate_and_groups():
    cohort = make_cohort()
    factories.make_study(cohort=cohort, subgroups=["grade"])
    study = factories.make_study(cohort=cohort, signature=make_signature(other=1), hypotheses=[SENSITIVITY_HYPOTHESIS])
    assert load_results(study).find_estimate("sensitivity").estimate is not None
    assert get_event_count(study, group="high") is not None


def test_groups_of_a_cut_moved_by_one_patient_are_withheld():
    cohort = make_cohort()
    assert get_event_count(factories.make_study(cohort=cohort), group="high") is not None
    study = factories.make_study(cohort=cohort, signature=make_signature(cut=get_cut_moving(1)))
    results = load_results(study)
    assert results.find_estimate("auc").estimate is not None
    assert results.find_estimate("sensitivity").estimate is None
    assert [estimate for estimate in results.estimates if estimate.where.group and estimate.events is not None] == []


def test_site_that_differs_by_one_patient_is_withheld():
    samples = simulate_samples()
    cohort = make_cohort(samples.assign(site=np.array(["A", "B", "C"])[samples["row"] // 40]))
    assert get_event_count(factories.make_study(cohort=cohort), site="A") is not None
    study = factories.make_study(cohort=cohort, include="row >= 1 and row < 100")
    assert get_event_count(study) is not None
    assert get_event_count(study, site="A") is None
    (sites,) = load_results(study).probes.batches[0].variables
    assert [level for level in sites.levels if level.label == "A" and level.events is not None] == []


def test_complete_cases_that_differ_by_one_patient_from_a_release_lose_their_count():
    samples = simulate_samples()
    cohort = make_cohort(samples.assign(age=samples["age"].where(samples["row"] >= 20)))
    factories.make_study(cohort=cohort, include="row >= 21")
    results = load_results(factories.make_study(cohort=cohort, covariates=["age"]))
    assert results.flow.events is not None
    assert {estimate.events for estimate in results.estimates if estimate.n == 100} == {None}


def test_development_cohort_of_the_same_patients_does_not_give_their_total():
    cohort = make_cohort()
    signature = factories.make_signature(development={"cohort": make_cohort(name="Development").pk})
    results = load_results(factories.make_study(cohort=cohort, signature=signature, include="age > 0"))
    (development_batches,) = (batches for batches in results.probes.batches if batches.development)
    assert None in [level.events for level in development_batches.variables[0].levels]


def test_overlap_checks_store_no_specimen_id():
    cohort = make_cohort()
    first_study, second_study = (
        factories.make_study("locked", cohort=cohort, include=inclusion_formula)
        for inclusion_formula in ("row >= 0", "age > 0")
    )
    factories.advance_study(first_study, "reported")
    stored_json = json.dumps(list(second_study.plan.overlap_checks.values()), default=str)
    assert "overlaps-release" in stored_json
    assert [text for text in (first_study.pk, *simulate_samples()["id"]) if text in stored_json] == []


def test_group_with_one_sequestered_patient_among_public_ones_is_withheld():
    samples = simulate_samples()
    cohort = make_cohort(samples.assign(marker=np.where(samples["row"] == 0, 1, -samples["marker"].abs())))
    public_cohort = make_cohort(simulate_samples(seed=2), name="Public", public=True)
    study = factories.make_study(cohort=cohort, cohorts=[cohort.pk, public_cohort.pk])
    assert get_event_count(study) is not None
    assert get_event_count(study, group="high") is None
