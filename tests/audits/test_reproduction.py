"""Tests that a reproduction compares the stored results with a second run without disclosure control."""

from importlib.metadata import version
from unittest import mock

import pytest
from django.core.exceptions import PermissionDenied

from audits.core import engine, publication
from audits.core.runner import handlers
from evaluations.actions.reproductions import request_reproduction
from registry.actions import cohorts
from tests.support import clients, factories

pytestmark = pytest.mark.django_db


@pytest.fixture
def study():
    return factories.make_study()


def run_reproduction(study):
    reproduction = request_reproduction(actor=study.team.members.get(), study=study)
    factories.run_pending_jobs()
    reproduction.refresh_from_db()
    return reproduction


def patch_results(**updates):
    """Make the pipeline return results with `updates`, as a later release might."""

    def assess_with_updates(*arguments, **options):
        return engine.assess(*arguments, **options).model_copy(update=updates)

    return mock.patch.object(handlers, "assess", assess_with_updates)


def test_team_and_custodian_share_one_pending_reproduction(study):
    with pytest.raises(PermissionDenied):
        request_reproduction(actor=factories.make_user(), study=study)
    custodian = study.plan.uses.get().cohort.depositor
    assert request_reproduction(actor=study.team.members.get(), study=study) == request_reproduction(
        actor=custodian, study=study
    )


def test_stricter_disclosure_control_does_not_change_result(study):
    cohort = study.plan.uses.get().cohort
    cohorts.set_minimum(actor=cohort.depositor, cohort=cohort, minimum=50)
    release = publication.apply_disclosure_control

    def release_one_estimate_fewer(*arguments, **options):
        results = release(*arguments, **options)
        return results.model_copy(update={"estimates": results.estimates[1:]})

    with mock.patch.object(publication, "apply_disclosure_control", release_one_estimate_fewer):
        reproduction = run_reproduction(study)
    assert (reproduction.answer, reproduction.differing_sections, reproduction.explanation) == ("same", [], "")


def test_missing_findings_and_curves_are_different(study):
    with patch_results(findings=[], curves=[]):
        reproduction = run_reproduction(study)
    assert (reproduction.answer, reproduction.differing_sections) == ("different", ["curves", "findings"])
    assert reproduction.explanation.endswith("The reproduction ran on the same versions.")


def test_different_result_names_software_of_both_runs(study):
    with patch_results(estimates=[], software={"prespec": "99.0"}):
        run_reproduction(study)
    (row,) = clients.make_api_client().get(f"/api/v1/studies/{study.pk}/reproductions/").json()["results"]
    assert (row["answer"], row["differing_sections"]) == ("different", ["estimates"])
    page = clients.make_session_client().get(study.get_absolute_url()).text
    for text in (row["explanation"], page):
        assert f"prespec {version('prespec')}, numpy {version('numpy')}" in text
        assert "The reproduction ran on prespec 99.0." in text
