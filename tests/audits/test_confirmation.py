"""Tests of double programming in registered runs and rehearsals."""

import json
import subprocess
import sys
from io import BytesIO
from unittest import mock

import pytest
from click.testing import CliRunner
from pypdf import PdfReader

import prespec
from audits.models import Report
from audits.queries.published_results import get_report_pdf, load_results
from evaluations.actions.evaluations import resume_run
from evaluations.core.confirmation.schemas import NO_ESTIMATE_REASON
from evaluations.core.stats import concordance
from evaluations.models import Evaluation
from prespec.cli import main
from tests.support import factories
from tests.support.input_factories import make_hypothesis


def inject_concordance_bug():
    """Return a patch under which the kernel undercounts concordant pairs by 0.1%."""
    sweep_pairs = concordance._sweep_pairs

    def sweep_with_bug(*arguments):
        concordant_pairs, compared_pairs = sweep_pairs(*arguments)
        return 0.999 * concordant_pairs, compared_pairs

    return mock.patch.object(concordance, "_sweep_pairs", sweep_with_bug)


@pytest.fixture
def study_directory(tmp_path):
    for name, content in factories.make_cohort_files(factories.simulate_samples(seed=1)).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "signature.yaml").write_text(json.dumps(factories.SIGNATURE))
    plan = factories.PLAN | {"signature": "signature.yaml", "cohorts": "cohort.yaml"}
    (tmp_path / "plan.yaml").write_text(json.dumps(plan))
    return tmp_path


def test_run_in_child_process_reports_library_function_and_version(db, client):
    study = factories.make_study("running")
    factories.run_pending_jobs(in_process=False)
    study.refresh_from_db()
    [confirmation] = load_results(study).confirmations
    [function] = confirmation.functions
    assert (confirmation.status, function.library, function.function) == ("confirmed", "scikit-learn", "roc_auc_score")
    pdf_text = " ".join(page.extract_text() for page in PdfReader(BytesIO(get_report_pdf(study))).pages)
    for text in (pdf_text, client.get(study.get_absolute_url()).text):
        assert f"scikit-learn {function.version}, roc_auc_score" in text


def test_kernel_bug_holds_run_until_operator_resumes_it(db, caplog):
    study = factories.make_study("running")
    with inject_concordance_bug():
        factories.run_pending_jobs()
    study.refresh_from_db()
    assert (study.state, study.failure) == ("failed", "confirmation-failed")
    assert not Evaluation.objects.exists()
    assert not Report.objects.exists()
    messages = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert messages == [f"Confirmation failed for study {study.pk}, hypothesis 'H1', metric auc."]
    resume_run(actor=None, study=study)
    assert load_results(factories.advance_study(study, "reported")).confirmations[0].status == "confirmed"


def test_library_crash_does_not_hold_run_or_publish_its_message(db):
    with mock.patch("evaluations.core.confirmation.trace.Trace.call_library", side_effect=MemoryError("cell value")):
        study = factories.make_study()
    assert load_results(study).confirmations[0].status == "not-confirmed"
    assert "cell value" not in json.dumps(study.evaluation.document)


def test_withheld_estimate_has_same_record_as_missing_estimate(db):
    samples = factories.simulate_samples(seed=1)
    samples["grade"] = ["2"] * 3 + ["1"] * 77
    hypotheses = [
        *factories.PLAN["hypotheses"],
        make_hypothesis("risk", "H2", where={"subgroup": "grade=2"}, above=0.01),
    ]
    study = factories.make_study(
        cohort=factories.make_cohort(samples=samples), subgroups=["grade"], hypotheses=hypotheses
    )
    _, withheld_confirmation = load_results(study).confirmations
    assert (withheld_confirmation.status, withheld_confirmation.functions, withheld_confirmation.reason) == (
        "not-confirmed",
        [],
        NO_ESTIMATE_REASON,
    )


def test_rehearsal_imports_libraries_only_on_request(study_directory):
    code = (
        "import sys, prespec\n"
        "assert prespec.rehearse(sys.argv[1]).results.confirmations == []\n"
        "assert not {'lifelines', 'sklearn'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, study_directory], check=True)
    assert prespec.rehearse(study_directory, confirm=True).results.confirmations[0].status == "confirmed"


def test_rehearse_command_confirms_and_writes_nothing_on_disagreement(study_directory):
    output_directory = study_directory / "output"
    arguments = ["rehearse", str(study_directory), "--confirm", "--out", str(output_directory)]
    with inject_concordance_bug():
        result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, output_directory.exists()) == (1, False)
    assert "Confirmation failed for hypothesis H1 (auc)" in result.stderr
    assert "roc_auc_score" in CliRunner().invoke(main, arguments).stdout
