import json

import pytest
from click.testing import CliRunner

import prespec
from audits.queries.published_results import load_results
from prespec.cli import main
from tests.support import factories

REGISTRY_ONLY_FIELDS = {"registered", "history", "plan", "findings", "confirmations"}


@pytest.fixture
def samples():
    return factories.simulate_samples(seed=3, patients=120).assign(site=["North"] * 70 + ["South"] * 42 + ["East"] * 8)


@pytest.fixture
def study_directory(tmp_path, samples):
    plan = factories.PLAN | {"signature": "signature.yaml", "cohorts": ["cohort.yaml"]}
    specs = {"plan.yaml": plan, "signature.yaml": factories.SIGNATURE}
    files = factories.make_cohort_files(samples) | {name: json.dumps(spec).encode() for name, spec in specs.items()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.mark.django_db
def test_preview_equals_registered_results(study_directory, samples):
    cohort = factories.deposit_files(factories.make_custodian(), factories.make_cohort_files(samples), minimum=10)
    factories.run_pending_jobs()
    cohort.refresh_from_db()
    published_document = load_results(factories.make_study(cohort=cohort)).model_dump(mode="json")

    arguments = ["rehearse", str(study_directory), "--as-released", "--minimum", "10", "--out", str(study_directory)]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0

    preview = json.loads((study_directory / "results.json").read_text())
    for field in published_document.keys() - REGISTRY_ONLY_FIELDS:
        assert preview[field] == published_document[field], field
    differing_rules = {
        finding["rule"] for finding in preview["findings"] if finding not in published_document["findings"]
    }
    assert differing_rules <= {"not-prespecified", "repeated-looks", "prior-access"}
    assert "East" not in json.dumps(preview)


def test_rehearsal_is_exact_unless_released(study_directory):
    exact_results, rounded_results = (
        prespec.rehearse(study_directory, as_released=flag).results for flag in (False, True)
    )
    assert not any(estimate.decimals for estimate in exact_results.estimates)
    assert (
        rounded_results.find_estimate("auc").estimate
        == round(exact_results.find_estimate("auc").estimate, 2)
        != exact_results.find_estimate("auc").estimate
    )
    assert rounded_results.find_estimate("risk", site="East").n == 8


@pytest.mark.parametrize("options", [{"minimum": 10}, {"as_released": True, "minimum": 0}])
def test_rehearse_rejects_invalid_minimum(study_directory, options):
    with pytest.raises(prespec.InputError, match="`minimum`"):
        prespec.rehearse(study_directory, **options)
