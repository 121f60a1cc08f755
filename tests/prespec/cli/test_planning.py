"""Tests of the commands that work on a study whose data do not exist yet."""

import json

import pytest
from pypdf import PdfReader

from evaluations.core.data.cohort_totals import count_totals
from registry.core.studies.directory import load_study
from registry.models import Cohort, Study
from tests.prespec.cli.test_client import mock_time, mock_transport, run_cli  # noqa: F401
from tests.support import clients, factories
from tests.support.planned_cohorts import PLANNED_COHORT


def write_study(directory, *, cohort=None, signature=None, **plan):
    documents = {
        "cohort": PLANNED_COHORT | (cohort or {}),
        "signature": factories.SIGNATURE | (signature or {}),
        "plan": factories.PLAN | {"signature": "signature.yaml", "cohorts": "cohort.yaml"} | plan,
    }
    for name, document in documents.items():
        (directory / f"{name}.yaml").write_text(json.dumps(document))
    return directory


def write_data(directory, samples=None):
    directory.mkdir()
    for name, content in factories.make_cohort_files(samples).items():
        (directory / name).write_bytes(content)
    return directory


def test_sample_size_prints_json_and_draws_charts(tmp_path):
    write_study(tmp_path, precision={"metric": "oe_ratio", "width": 0.2})
    result = run_cli("sample-size", tmp_path, "--json", "--out", tmp_path / "size.pdf")
    document = json.loads(result.stdout)
    assert [criterion["metric"] for criterion in document["criteria"]] == ["oe_ratio", "auc"]
    assert (document["patients"], document["criteria"][0]["events"]) == (386, 193)
    assert "Interval width" in PdfReader(tmp_path / "size.pdf").pages[0].extract_text()


def test_score_distribution_comes_from_development_cohort(tmp_path):
    samples = factories.simulate_samples(seed=1, patients=2000)
    write_data(tmp_path / "development", samples)
    signature = {"risk": {"kind": "logistic"}, "development": {"cohort": "development/cohort.yaml"}}
    patient_counts = []
    for score in (None, {"mean": 1.5 * samples["marker"].mean(), "sd": 1.5 * samples["marker"].std()}):
        cohort = {"planned": PLANNED_COHORT["planned"] | {"score": score}}
        write_study(
            tmp_path, cohort=cohort, signature=signature, precision={"metric": "calibration_slope", "width": 0.3}
        )
        patient_counts.append(json.loads(run_cli("sample-size", tmp_path, "--json").stdout)["patients"])
    assert patient_counts[0] == pytest.approx(patient_counts[1], rel=0.03)


@pytest.mark.parametrize(
    ("command", "changes", "expected_text"),
    [
        ("sample-size", {"cohort": {"planned": {}}}, "planned.event_rate.relapse"),
        ("sample-size", {"cohort": {"planned": {"event_rate": {"death": 0.1}}}}, "not one of `endpoints`"),
        ("sample-size", {"cohort": {"planned": None, "samples": "a.csv", "id": "id"}}, "has no `planned`"),
        ("sample-size", {"cohort": {"planned": None}}, "samples: This field is required"),
        ("check", {"covariates": ["weight"]}, "weight"),
        ("rehearse", {}, "has no data yet"),
    ],
)
def test_bad_input_is_explained(tmp_path, command, changes, expected_text):
    result = run_cli(command, write_study(tmp_path, **changes))
    assert result.exit_code == 2
    assert expected_text in result.output


def test_dummy_data_have_planned_size_event_rate_and_follow_up(tmp_path):
    endpoints = PLANNED_COHORT["endpoints"] | {
        "death": {"time": "days", "unit": "days", "status": "dead", "event": 1, "censored": 0}
    }
    planned = {"patients": 8000, "usable": 0.5, "event_rate": {"relapse": 0.05, "death": 0.1}}
    planned["follow_up"] = {"median": "7 years", "minimum": "5 years"}
    write_study(tmp_path, cohort={"endpoints": endpoints, "planned": planned}, horizons="5 years")
    assert run_cli("simulate", tmp_path / "dummy", "--plan", tmp_path).exit_code == 0

    [cohort] = load_study(tmp_path / "dummy").cohorts
    totals, death = count_totals(cohort), cohort.outcomes["death"]
    assert totals.patients == 4000
    assert totals.endpoints["relapse"].events / 4000 == pytest.approx(0.05, abs=0.01)
    assert ((death.status == 1) & (death.years <= 5)).mean() == pytest.approx(0.1, abs=0.015)
    assert totals.endpoints["death"].median_follow_up == pytest.approx(7, abs=0.2)


@pytest.mark.parametrize(
    ("cohort", "metric"),
    [
        ({"sampling": {"subcohort": "in_subcohort", "cohort_size": 5000}}, "auc"),
        ({"sampling": {"matched_set": "set"}}, "odds_ratio_per_sd"),
        ({"endpoints": {"relapse": {"measurement": "burden"}}}, "pearson_r"),
        (
            {
                "endpoints": {
                    "relapse": {"time": "t", "entry": "e", "unit": "days", "status": "s", "event": 1, "censored": 0}
                }
            },
            "harrell_c",
        ),
    ],
)
def test_analysis_plan_is_written_for_each_design(tmp_path, cohort, metric):
    hypothesis = {"id": "H1", "role": "primary", "metric": metric, "above": 0.5}
    write_study(tmp_path, cohort=cohort, hypotheses=hypothesis, horizons=["5 years"] * (metric == "harrell_c"))
    result = run_cli("sap", tmp_path, "--out", tmp_path / "plan.pdf")
    assert result.exit_code == 0, result.output
    assert "shell table" in " ".join(page.extract_text() for page in PdfReader(tmp_path / "plan.pdf").pages)


def test_sap_is_written_without_data(tmp_path):
    assert run_cli("sap", write_study(tmp_path)).exit_code == 0
    assert "Draft: this plan is not locked" in PdfReader(tmp_path / "sap.pdf").pages[0].extract_text()
    assert (tmp_path / "sap.docx").read_bytes().startswith(b"PK")


@pytest.mark.usefixtures("mock_transport")
def test_plan_is_locked_and_cohort_fulfilled_from_command_line(tmp_path):
    custodian, investigator = map(clients.make_api_token, (factories.make_custodian(), factories.make_user()))
    cohort_id = run_cli("deposit", write_study(tmp_path), "--minimum", 6, token=custodian).stdout.strip()
    assert "Data expected by" in run_cli("status", cohort_id).output
    assert "The study needs" in run_cli("submit", tmp_path, "--cohort", cohort_id, "--lock", token=investigator).output

    data_directory = write_data(tmp_path / "data")
    (data_directory / "other.yaml").write_text(json.dumps(factories.COHORT | {"design": "convenience"}))
    rejection = run_cli("deposit", data_directory / "other.yaml", "--fulfils", cohort_id, token=custodian)
    assert (rejection.exit_code, "the deposit has 'convenience'" in rejection.output) == (2, True)
    assert run_cli("deposit", data_directory, "--fulfils", cohort_id, token=custodian).stdout.strip() == cohort_id
    assert (Cohort.objects.get().minimum, Study.objects.get().plan.preflight.state) == (6, "passed")
