"""Tests that a plan whose results could be subtracted from earlier releases is rejected before its lock."""

from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone

from registry.actions import cohorts, plans
from registry.core.studies.lifecycle import ConflictError
from tests.audits.overlap.scenarios import (
    SENSITIVITY_HYPOTHESIS,
    get_cut_moving,
    get_preflight_codes,
    get_preflight_problems,
    make_cohort,
    make_signature,
    simulate_samples,
)
from tests.support import factories

pytestmark = pytest.mark.django_db
OVERLAP_PROBLEM_CODES = ["overlaps-release"]


@pytest.fixture
def cohort(db):
    """Return a cohort with one reported study of all its patients."""
    cohort = make_cohort()
    factories.make_study(cohort=cohort, subgroups=["grade"])
    return cohort


def test_plan_that_drops_one_patient_cannot_be_locked(cohort):
    study = factories.make_study("draft", cohort=cohort, include="age > 0")
    assert [(problem.code, problem.key) for problem in study.plan.preflight.problems] == [
        ("overlaps-release", "include")
    ]
    with pytest.raises(ConflictError):
        plans.lock_plan(actor=study.team.members.get(), study=study, digest=study.plan.digest)


def test_sets_must_be_identical_or_differ_by_the_minimum(cohort):
    codes = {
        dropped_count: get_preflight_codes(cohort, include=f"row >= {dropped_count}") for dropped_count in (0, 4, 5, 30)
    }
    assert codes == {0: [], 4: OVERLAP_PROBLEM_CODES, 5: [], 30: []}


def test_difference_from_a_released_group_or_subgroup_is_rejected(cohort):
    grade = simulate_samples()["grade"][0]
    assert get_preflight_codes(cohort, include=f"grade == '{grade}'") == []
    assert get_preflight_codes(cohort, include=f"grade == '{grade}' and age > 0") == OVERLAP_PROBLEM_CODES
    assert get_preflight_codes(cohort, include=f"marker > {get_cut_moving(2)}") == OVERLAP_PROBLEM_CODES


def test_difference_from_a_released_site_is_rejected():
    samples = simulate_samples()
    cohort = make_cohort(samples.assign(site=np.where(samples["row"] < 60, "North", "South")))
    factories.make_study(cohort=cohort)
    assert get_preflight_codes(cohort, include="row < 60") == []
    assert get_preflight_codes(cohort, include="row < 61") == OVERLAP_PROBLEM_CODES


def test_missing_input_of_the_signature_is_a_difference(cohort):
    assert get_preflight_codes(cohort, signature=make_signature(other=1, age=0.01)) == OVERLAP_PROBLEM_CODES


def test_difference_from_a_sum_of_two_releases_is_rejected():
    cohort = make_cohort()
    factories.make_study(cohort=cohort, include="row < 50")
    factories.make_study(cohort=cohort, include="row > 50")
    assert get_preflight_codes(cohort) == OVERLAP_PROBLEM_CODES
    assert get_preflight_codes(cohort, include="row != 50") == []


def test_moved_cut_is_rejected_only_if_a_primary_hypothesis_needs_it(cohort):
    signature = make_signature(cut=get_cut_moving(1))
    (problem,) = get_preflight_problems(cohort, signature=signature, hypotheses=[SENSITIVITY_HYPOTHESIS])
    assert (problem.code, problem.key) == ("overlaps-release", "hypotheses, H1")
    hypotheses = [*factories.PLAN["hypotheses"], SENSITIVITY_HYPOTHESIS | {"id": "H2", "role": "secondary"}]
    preflight = factories.make_study("draft", cohort=cohort, signature=signature, hypotheses=hypotheses).plan.preflight
    assert any("H2 may be withheld" in note for note in preflight.document["notes"])


def test_patients_with_a_missing_outcome_are_no_difference():
    samples = simulate_samples()
    cohort = make_cohort(samples.assign(relapse=samples["relapse"].where(samples["row"] >= 3)))
    factories.make_study(cohort=cohort)
    assert get_preflight_codes(cohort, include="row >= 2") == []
    assert get_preflight_codes(cohort, include="row >= 6") == OVERLAP_PROBLEM_CODES


def test_endpoints_are_compared_if_they_read_the_same_column():
    relapse = factories.COHORT["endpoints"]["relapse"]
    samples = simulate_samples().assign(response=simulate_samples(seed=2)["relapse"])
    endpoints = {"relapse": relapse, "recurrence": relapse, "response": relapse | {"column": "response"}}
    cohort = make_cohort(samples, endpoints=endpoints)
    factories.make_study(cohort=cohort)
    assert get_preflight_codes(cohort, include="age > 0", endpoints=["recurrence"]) == OVERLAP_PROBLEM_CODES
    assert get_preflight_codes(cohort, include="age > 0", endpoints=["response"]) == []


def test_release_on_several_cohorts_counts_for_each():
    first_cohort, second_cohort = make_cohort(), make_cohort(simulate_samples(seed=2), name="Second")
    factories.make_study(cohort=first_cohort, cohorts=[first_cohort.pk, second_cohort.pk])
    assert get_preflight_codes(second_cohort) == []
    assert get_preflight_codes(second_cohort, include="age > 0") == OVERLAP_PROBLEM_CODES
    assert (
        get_preflight_codes(first_cohort, cohorts=[second_cohort.pk, first_cohort.pk], include="age > 0")
        == OVERLAP_PROBLEM_CODES
    )


def test_release_on_a_development_cohort_counts():
    development_cohort = make_cohort()
    factories.make_study(signature=factories.make_signature(development={"cohort": development_cohort.pk}))
    assert get_preflight_codes(development_cohort, include="age > 0") == OVERLAP_PROBLEM_CODES


@pytest.mark.parametrize("is_destroyed", [False, True])
def test_duplicate_deposit_is_compared_patient_by_patient(cohort, is_destroyed):
    def redeposit(samples):
        shuffled_samples = samples.sample(frac=1, random_state=1).assign(id=range(len(samples)))
        return make_cohort(
            shuffled_samples, name="Other patients", endpoints={"event": factories.COHORT["endpoints"]["relapse"]}
        )

    identical_cohort, reduced_cohort = redeposit(simulate_samples()), redeposit(simulate_samples()[1:])
    if is_destroyed:
        cohorts.destroy_data(actor=cohort.depositor, cohort=cohort)
    assert get_preflight_codes(identical_cohort, endpoints=["event"]) == []
    assert get_preflight_codes(identical_cohort, endpoints=["event"], include="age > 0") == OVERLAP_PROBLEM_CODES
    assert get_preflight_codes(reduced_cohort, endpoints=["event"]) == OVERLAP_PROBLEM_CODES


def test_duplicate_deposit_with_one_patient_replaced_is_rejected(cohort):
    samples = simulate_samples()
    samples.loc[7] = simulate_samples(seed=2).loc[7]
    assert get_preflight_codes(make_cohort(samples)) == OVERLAP_PROBLEM_CODES


def test_public_cohort_needs_no_protection():
    cohort = make_cohort(public=True)
    factories.make_study(cohort=cohort)
    assert get_preflight_codes(cohort, include="age > 0") == []
    assert get_preflight_codes(cohort, include="row < 3") == []


def test_public_patients_do_not_hide_a_sequestered_one(cohort):
    public_cohort = make_cohort(simulate_samples(seed=2), name="Public", public=True)
    assert (
        get_preflight_codes(cohort, cohorts=[cohort.pk, public_cohort.pk], include="age > 0") == OVERLAP_PROBLEM_CODES
    )


def test_unreleased_studies_do_not_count():
    cohort = make_cohort()
    for state in ("locked", "withdrawn", "failed"):
        factories.make_study(state, cohort=cohort)
    assert get_preflight_codes(cohort, include="age > 0") == []


def test_message_is_the_same_whether_or_not_the_release_is_embargoed(cohort):
    other_cohort = make_cohort(simulate_samples(seed=2))
    factories.make_study(cohort=other_cohort, embargo_until=timezone.localdate() + timedelta(9), include="row > 2")
    problems = get_preflight_problems(other_cohort, include="age > 0")
    assert problems
    assert problems == get_preflight_problems(cohort, include="age > 0")


def test_plan_below_the_minimum_is_rejected():
    cohort = make_cohort()
    assert get_preflight_codes(cohort, include="row < 4") == ["too-few-patients"]
    assert get_preflight_codes(cohort, include="row < 5") == []


def test_public_patients_do_not_count_towards_the_minimum():
    cohort, public_cohort = (
        make_cohort(),
        make_cohort(simulate_samples(seed=2).assign(row=-1), name="Public", public=True),
    )
    assert get_preflight_codes(cohort, cohorts=[cohort.pk, public_cohort.pk], include="row < 1") == ["too-few-patients"]
