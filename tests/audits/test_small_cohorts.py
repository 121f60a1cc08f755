"""Tests that a deposit publishes no statistic of fewer patients than its minimum cell size."""

from unittest import mock

import numpy as np
import pytest

from evaluations.core.data import deposit_summary
from evaluations.core.data.cohort_totals import count_totals
from registry.actions import cohorts
from tests.support import factories

pytestmark = pytest.mark.django_db

DEATH_ENDPOINT = {"time": "years", "unit": "years", "status": "status", "event": ["dead"], "censored": ["alive"]}
ENDPOINTS = factories.COHORT["endpoints"] | {"death": DEATH_ENDPOINT}
FOLLOW_UP_YEARS = 7.3


def simulate_survival(patient_count, *, observed_count=None, censored_count=None):
    samples, index = factories.simulate_samples(patients=patient_count), np.arange(patient_count)
    is_censored = index % 2 == 0 if censored_count is None else index < censored_count
    samples = samples.assign(
        years=np.where(is_censored, FOLLOW_UP_YEARS, 1 + index / 50), status=np.where(is_censored, "alive", "dead")
    )
    samples.loc[index >= (observed_count or patient_count), ["years", "status"]] = None
    return samples


def deposit_cohort(samples, minimum=5, **spec):
    cohort = factories.deposit_files(
        factories.make_custodian(), factories.make_cohort_files(samples, endpoints=ENDPOINTS, **spec), minimum=minimum
    )
    factories.run_pending_jobs()
    cohort.refresh_from_db()
    return cohort


def get_public_totals(client, cohort):
    return client.get(f"/api/v1/cohorts/{cohort.pk}/").json()["totals"]["endpoints"]


def assert_follow_up_is_hidden(client, cohort):
    for url in (cohort.get_absolute_url(), "/cohorts/", f"/api/v1/cohorts/{cohort.pk}/", "/api/v1/cohorts/"):
        response = client.get(url)
        assert cohort.pk in response.text
        assert f"{FOLLOW_UP_YEARS} years" not in response.text
        assert f":{FOLLOW_UP_YEARS}" not in response.text.replace(" ", "")


@pytest.mark.parametrize(("patient_count", "minimum"), [(1, 5), (4, 5), (19, 20)])
def test_deposit_below_its_minimum_is_rejected(client, patient_count, minimum):
    cohort = deposit_cohort(simulate_survival(patient_count), minimum)
    assert (cohort.state, cohort.totals_document) == ("rejected", None)
    assert [problem.code for problem in cohort.problems] == ["cohort-below-minimum"]
    assert client.get(f"/api/v1/cohorts/{cohort.pk}/").status_code == 404


def test_replicates_do_not_count_as_patients():
    samples = simulate_survival(1).loc[[0] * 6].assign(id=list("abcdef"), patient="P1")
    assert [problem.code for problem in deposit_cohort(samples, patient="patient").problems] == ["cohort-below-minimum"]


@pytest.mark.parametrize(("patient_count", "minimum", "is_public"), [(5, 5, False), (3, 3, False), (2, 5, True)])
def test_deposit_at_its_minimum_or_public_is_accepted(patient_count, minimum, is_public):
    assert deposit_cohort(simulate_survival(patient_count), minimum, public=is_public).state == "accepted"


def test_endpoint_known_for_one_patient_is_withheld_and_other_endpoints_are_usable(client):
    cohort = deposit_cohort(simulate_survival(80, observed_count=1))
    assert_follow_up_is_hidden(client, cohort)
    assert get_public_totals(client, cohort)["death"]["events"] is None
    assert "Withheld" in client.get(cohort.get_absolute_url()).text
    assert cohort.exact_totals.endpoints["death"].median_follow_up == FOLLOW_UP_YEARS
    assert factories.make_study(cohort=cohort).success


@pytest.mark.parametrize(("patient_count", "censored_count"), [(80, 1), (12, 8)])
def test_follow_up_quantiles_of_few_patients_are_withheld(client, patient_count, censored_count):
    assert_follow_up_is_hidden(client, deposit_cohort(simulate_survival(patient_count, censored_count=censored_count)))


def test_person_years_of_two_deposits_do_not_differ_by_the_follow_up_of_one_patient(client):
    samples = simulate_survival(22)
    full_totals, reduced_totals = (
        get_public_totals(client, deposit_cohort(table))["death"] for table in (samples, samples[1:])
    )
    assert abs(full_totals["person_years"] - reduced_totals["person_years"] - FOLLOW_UP_YEARS) > 5
    assert full_totals["person_years"] == pytest.approx(samples["years"].sum(), rel=2 / 22)


def test_raising_the_minimum_applies_to_the_blind_summary(client):
    cohort = deposit_cohort(simulate_survival(60))
    assert get_public_totals(client, cohort)["death"]["median_follow_up"] == FOLLOW_UP_YEARS
    assert "North" in client.get(cohort.get_absolute_url()).text
    cohorts.set_minimum(actor=cohort.depositor, cohort=cohort, minimum=61)
    assert_follow_up_is_hidden(client, cohort)
    assert get_public_totals(client, cohort)["relapse"]["events"] is None
    assert "North" not in client.get(cohort.get_absolute_url()).text
    assert client.get(f"/api/v1/cohorts/{cohort.pk}/").json()["provenance"] == []


def test_stored_totals_of_a_single_patient_are_not_shown(client):
    """Test a one-patient cohort as version 1 stored it, with that patient's follow-up in the public totals."""
    with mock.patch.object(deposit_summary, "compute_public_totals", lambda cohort, minimum: count_totals(cohort)):
        cohort = deposit_cohort(simulate_survival(1), minimum=1)
    cohorts.set_minimum(actor=cohort.depositor, cohort=cohort, minimum=5)
    assert cohort.totals_document["endpoints"]["death"]["median_follow_up"] == FOLLOW_UP_YEARS
    assert_follow_up_is_hidden(client, cohort)
