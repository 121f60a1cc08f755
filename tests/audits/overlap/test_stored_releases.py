"""Tests that the overlap check and `list_exposures` include the results that Prespec 0.1.0 released."""

import json
from io import StringIO
from pathlib import Path
from unittest import mock

import pytest
from django.core.management import call_command

from audits import sandbox_runner
from audits.actions.results import publish_results
from registry.actions import cohorts, signatures
from registry.jobs import UnavailableError
from registry.models import Job, LedgerEntry
from tests.audits.overlap.scenarios import get_cut_moving, get_preflight_codes, make_cohort
from tests.registry.test_embedded_rows_registration import STEPS as NEAREST_NEIGHBOUR_STEPS
from tests.support import factories

pytestmark = pytest.mark.django_db


def publish_version_1_results(cohort, name, minimum=5):
    study = factories.make_study("running", cohort=cohort)
    Job.objects.filter(kind="run", subject=study.pk).update(state="done")
    document = json.loads((Path(__file__).parent / "version_1" / f"{name}.json").read_text())
    publish_results(study=study, document=document, confidential={}, min_cell_size=minimum)
    return study


def list_exposures():
    output = StringIO()
    with (
        mock.patch.object(sandbox_runner, "_iter_replies", factories.run_sandbox_in_process),
        mock.patch("prespec.cli._django_setup.require_prepared"),
    ):
        call_command("list_exposures", stdout=output)
    return [line.split("\t") for line in output.getvalue().splitlines()]


def test_version_1_release_blocks_a_plan_that_differs_by_one_patient():
    cohort = make_cohort()
    publish_version_1_results(cohort, "everyone")
    assert get_preflight_codes(cohort, include="age > 0") == ["overlaps-release"]
    assert get_preflight_codes(cohort) == []
    # Its ROC curve has a vertex every 5 to 9 patients, so this cut is either on one or too near one.
    codes = [get_preflight_codes(cohort, include=f"marker > {get_cut_moving(count)}") for count in (20, 21)]
    assert ["overlaps-release"] in codes


def test_command_lists_unrounded_and_overlapping_releases():
    cohort = make_cohort()
    first_study, second_study = (publish_version_1_results(cohort, name) for name in ("everyone", "with_age"))

    def assert_pair_is_listed(lines):
        (overlap,) = (line for line in lines if line[0] == "overlapping-releases")
        assert overlap[1] == second_study.pk
        assert first_study.pk in overlap[2]

    lines = list_exposures()
    assert {line[1] for line in lines if line[0] == "unrounded-results"} == {first_study.pk, second_study.pk}
    assert {line[0] for line in lines} == {"unrounded-results", "overlapping-releases"}
    assert_pair_is_listed(lines)
    assert not LedgerEntry.objects.filter(subject=cohort.pk, time__gt=cohort.accepted_at).exists()

    with mock.patch.object(
        sandbox_runner.SandboxRunner, "execute", side_effect=UnavailableError("The key is missing.")
    ):
        assert ["not-compared", cohort.pk] in [line[:2] for line in list_exposures()]
    cohorts.destroy_data(actor=cohort.depositor, cohort=cohort)
    assert_pair_is_listed(list_exposures())


def test_command_lists_a_cohort_below_its_minimum():
    cohort = factories.deposit_files(
        factories.make_custodian(), factories.make_cohort_files(factories.simulate_samples(patients=1)), minimum=1
    )
    factories.run_pending_jobs()
    cohorts.set_minimum(actor=cohort.depositor, cohort=cohort, minimum=5)
    assert [line[:2] for line in list_exposures()] == [["cohort-below-minimum", cohort.pk]]


@pytest.mark.parametrize(("minimum", "is_listed"), [(120, False), (121, True)])
def test_command_lists_a_study_below_its_minimum(minimum, is_listed):
    cohort = make_cohort()
    study = publish_version_1_results(cohort, "everyone", minimum)
    expected = ["study-below-minimum", study.pk, f"Verdicts on fewer than {minimum} patients of {cohort.pk}."]
    unrounded_line, *other_lines = list_exposures()
    assert unrounded_line[:2] == ["unrounded-results", study.pk]
    assert other_lines == ([expected] if is_listed else [])


def test_command_lists_a_signature_that_embeds_training_rows():
    with mock.patch.object(signatures, "check_no_embedded_rows"):
        signature = factories.make_signature(steps=NEAREST_NEIGHBOUR_STEPS)
    factories.make_signature()
    [(kind, subject, detail)] = list_exposures()
    assert (kind, subject) == ("embedded-training-rows", signature.pk)
    assert "step 'score' embeds training rows" in detail


def test_command_lists_nothing_for_public_cohorts_or_current_releases():
    public_cohort = make_cohort(public=True)
    for name in ("everyone", "with_age"):
        publish_version_1_results(public_cohort, name)
    sequestered_cohort = factories.make_cohort()
    factories.make_study(cohort=sequestered_cohort)
    factories.make_study(cohort=sequestered_cohort, include="age > 50")
    assert list_exposures() == [["No exposure was found."]]
