"""Tests of the preflight's dry run of disclosure control and the report on synthetic outcomes."""

import json
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner

from audits.core import dry_run
from audits.queries.published_results import get_report_pdf
from evaluations.core.data.synthetic_outcomes import attach_synthetic_outcomes
from evaluations.core.simulation import Scenario, simulate, write_study
from prespec.cli import main
from registry.core.cohorts.cohort import Outcome
from registry.core.studies.directory import load_study
from registry.core.studies.lifecycle import ConflictError
from tests.support import factories

CRASH_TARGETS = {
    "disclosure control": "audits.core.publication.apply_disclosure_control",
    "report": "audits.core.report.pdf.render_pdf",
}


def make_checked_draft(cohort, **plan):
    signature = factories.make_signature()
    team = signature.team
    study = factories.plans.draft_study(
        actor=team.members.get(), team=team, spec=factories.make_plan_spec(signature, cohort, **plan)
    )
    factories.run_pending_jobs(dry_run=True)
    study.refresh_from_db()
    return study


@pytest.fixture
def study_directory(tmp_path):
    write_study(simulate(Scenario(patients=120, features=20)), tmp_path)
    return tmp_path


@pytest.mark.django_db
@pytest.mark.parametrize("stage", CRASH_TARGETS)
def test_crash_fails_preflight_and_prevents_lock(stage, caplog):
    cohort = factories.make_cohort()
    with mock.patch(CRASH_TARGETS[stage], side_effect=KeyError("a private cell")):
        study = make_checked_draft(cohort)
    (problem,) = study.plan.preflight.problems
    assert (problem.code, f"in the {stage} stage" in problem.message) == ("dry-run-failed", True)
    assert f"{stage} stage crashed with KeyError" in caplog.text
    assert "a private cell" not in caplog.text + str(problem)
    with pytest.raises(ConflictError, match="failed"):
        factories.plans.lock_plan(actor=study.team.members.get(), study=study, digest=study.plan.digest)


@pytest.mark.parametrize("stage", CRASH_TARGETS)
def test_crash_fails_check_command(stage, study_directory):
    with mock.patch(CRASH_TARGETS[stage], side_effect=KeyError):
        result = CliRunner().invoke(main, ["check", str(study_directory)], catch_exceptions=False)
    assert (result.exit_code, f"in the {stage} stage" in " ".join(result.output.split())) == (2, True)


@pytest.mark.django_db
def test_subgroup_covariate_with_equals_sign_reaches_report():
    samples = factories.simulate_samples(seed=1, patients=600)
    samples["age>=50"] = np.where(samples["age"] >= 50, "yes", "no")
    cohort = factories.make_cohort(samples=samples, covariates=factories.COHORT["covariates"] | {"age>=50": "category"})
    study = factories.advance_study(make_checked_draft(cohort, subgroups=["age>=50"]), "reported")
    estimates = study.evaluation.document["estimates"]
    released_subgroups = {
        row["where"].get("subgroup") for row in estimates if row["metric"] == "auc" and row["estimate"]
    }
    assert {"age>=50=yes", "age>=50=no"} <= released_subgroups
    assert get_report_pdf(study).startswith(b"%PDF")


def test_dry_run_is_independent_of_real_outcomes(study_directory):
    inputs = load_study(study_directory)
    documents = []
    with mock.patch.object(dry_run, "_render_outputs", lambda results: documents.append(results.model_dump_json())):
        dry_run.perform_dry_run(inputs, min_cell_size=5)
        for cohort in (*inputs.cohorts, inputs.development):
            for name, outcome in cohort.outcomes.items():
                cohort.outcomes[name] = Outcome(np.zeros_like(outcome.status), outcome.years + 1)
        dry_run.perform_dry_run(inputs, min_cell_size=5)
    assert documents[0] == documents[1]
    assert any(row["metric"] == "auc" and row["lower"] for row in json.loads(documents[0])["estimates"])


def test_replicate_specimens_share_synthetic_outcome(study_directory):
    inputs = load_study(study_directory)
    inputs.cohorts[0].patients[1::2] = inputs.cohorts[0].patients[::2]
    for outcome in attach_synthetic_outcomes(inputs).cohorts[0].outcomes.values():
        assert np.array_equal(outcome.status[1::2], outcome.status[::2])
        assert np.array_equal(outcome.years[1::2], outcome.years[::2])
