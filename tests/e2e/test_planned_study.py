"""Browser test of a study that is sized and locked before its data exist, from an empty registry to its bundle."""

import json
import re

import pytest
from click.testing import CliRunner
from pypdf import PdfReader

from prespec.cli import main
from registry import keys
from registry.views import auto_refresh
from tests.e2e.test_study_workflow import build_file_payload
from tests.support import factories
from tests.support.planned_cohorts import PLANNED_COHORT

pytestmark = pytest.mark.browser

TRIAL = {"name": "Simulated trial", "design": "randomised-trial"}


def test_bundle_proves_that_lock_preceded_deposit(browser_factory, monkeypatch, tmp_path):
    # An automatic reload could discard a click.
    monkeypatch.setattr(auto_refresh, "REFRESH_INTERVAL_SECONDS", 600)
    custodian, investigator = browser_factory(factories.make_custodian()), browser_factory(factories.make_user())
    patient_count = calculate_sample_size(browser_factory())
    register_planned_cohort(custodian, patient_count)
    lock_plan(investigator, patient_count)

    sap_url = investigator.page.get_by_role("link", name="SAP (PDF)").get_attribute("href")
    (tmp_path / "sap.pdf").write_bytes(investigator.page.request.get(sap_url).body())
    assert "1, locked" in PdfReader(tmp_path / "sap.pdf").pages[0].extract_text()

    deposit_data(custodian, patient_count)
    investigator.page.reload()
    investigator.click("Request unblinding")
    investigator.click("Request unblinding")
    custodian.page.reload()
    custodian.click("Read the request and decide")
    custodian.click("Approve the unblinding")
    reload_after_jobs(investigator)
    assert "verified to be before the data were deposited" in investigator.text
    assert "B. A trial's archived specimens" in investigator.text

    with investigator.page.expect_download() as download:
        investigator.click("Bundle with proofs")
    result = CliRunner().invoke(main, ["verify", str(download.value.path()), "--key", str(keys.load_public_keys()[0])])
    assert result.exit_code == 0
    assert "was locked before the data of the planned cohort" in " ".join(result.output.split())


def reload_after_jobs(session):
    factories.run_pending_jobs()
    session.page.reload()


def calculate_sample_size(visitor):
    visitor.open_url("/")
    visitor.click("Sample size")
    visitor.get_field("Event rate").fill("0.5")
    visitor.get_field("Width or bound").first.fill("0.3")
    for index in (1, 2):
        visitor.get_field("Metric").nth(index).select_option("")
    visitor.click("Calculate")
    visitor.assert_no_page_errors()
    return int(re.search(r"The study needs (\d+) patients", visitor.text)[1])


def register_planned_cohort(custodian, patient_count):
    custodian.open_url("/workspace/")
    custodian.click("Register a planned cohort")
    custodian.assert_no_page_errors()
    planned = PLANNED_COHORT["planned"] | {"patients": patient_count}
    custodian.get_field("cohort.yaml").fill(json.dumps(PLANNED_COHORT | TRIAL | {"planned": planned}))
    custodian.click("Register the cohort")
    assert f"Planned patients {patient_count}" in custodian.text
    custodian.assert_no_page_errors()


def lock_plan(investigator, patient_count):
    investigator.open_url("/signatures/new/")
    signature = factories.SIGNATURE | {"risk": {"kind": "logistic"}}
    investigator.get_field("Or write signature.yaml here").fill(json.dumps(signature))
    investigator.click("Lock the signature")
    investigator.click("Plan a study of this signature")
    investigator.page.get_by_label("Simulated trial").check()
    investigator.click("Continue")
    investigator.get_field("Title").fill("Validation of a simulated marker")
    investigator.get_field("Metric").select_option("auc")
    investigator.get_field("Bound").fill("0.65")
    investigator.get_field("Assumed true value").fill("0.8")
    investigator.page.locator("details", has=investigator.get_field("Precision targets")).locator("summary").click()
    investigator.get_field("Precision targets").fill("metric: oe_ratio, width: 0.3")
    investigator.get_field("Funding").fill("None")
    investigator.get_field("Competing interests").fill("None")
    investigator.get_field("Has anyone on the team seen the cohorts' outcomes?").select_option("false")
    investigator.click("Save and run the preflight")
    reload_after_jobs(investigator)
    assert f"The study needs {patient_count} patients." in investigator.text
    investigator.click("Lock the plan")
    investigator.click("Lock the plan")
    assert "Next: the custodian." in investigator.text
    assert "Request unblinding" not in investigator.text
    investigator.assert_no_page_errors()


def deposit_data(custodian, patient_count):
    def upload_files(**spec):
        files = factories.make_cohort_files(factories.simulate_samples(seed=1, patients=patient_count), **spec)
        custodian.get_field("Files").set_input_files([build_file_payload(name, data) for name, data in files.items()])
        custodian.click("Encrypt and upload")
        reload_after_jobs(custodian)

    custodian.click("Deposit the data")
    custodian.assert_no_page_errors()
    upload_files()
    assert "The planned cohort has 'randomised-trial', and the deposit has 'prospective-cohort'." in custodian.text
    custodian.click("Deposit the data")
    upload_files(**TRIAL)
    custodian.click("Check the totals")
    custodian.get_field("These totals agree with my records, and cohort.yaml may be public").check()
    custodian.click("Confirm the deposit")
    factories.run_pending_jobs()
