"""Browser test of the whole study workflow, from account creation to the published report."""

import re
import time

import pytest
from allauth.mfa.totp.internal.auth import format_hotp_value, hotp_value
from django.core import mail

from registry.views import auto_refresh
from tests.support import factories
from tests.support.browser import PHONE_VIEWPORT

pytestmark = pytest.mark.browser

SIGNATURE_YAML = """name: Simulated relapse marker
purpose: prognostic
population: Simulated patients
steps:
  - {name: score, kind: linear, weights: weights.csv}
groups: {cuts: [0], labels: [low, high]}
"""


def test_study_workflow_completes_in_browser(browser_factory, monkeypatch):
    # An automatic reload could discard a click.
    monkeypatch.setattr(auto_refresh, "REFRESH_INTERVAL_SECONDS", 600)
    custodian, investigator, anonymous_session = browser_factory(), browser_factory(), browser_factory()
    sign_up(custodian, "Custodian")
    vet_custodian(browser_factory(factories.make_operator()))
    set_up_second_factor(custodian)
    deposit_cohort(custodian)

    sign_up(investigator, "Investigator")
    register_signature(investigator)
    write_plan(investigator)
    lock_and_amend(investigator)
    investigator.click("Request unblinding")
    investigator.click("Request unblinding")
    assert "Next: the custodian." in investigator.text

    approve_unblinding(custodian)
    investigator.page.reload()
    assert "the evaluation is running" in investigator.text
    investigator.click("Stop reloading")
    investigator.assert_no_page_errors()
    monkeypatch.setattr(auto_refresh, "REFRESH_INTERVAL_SECONDS", 1)
    investigator.open_url(investigator.page.url.removesuffix("?still"))
    factories.run_pending_jobs()
    investigator.page.get_by_text("Criteria met").wait_for()
    browse_anonymously(anonymous_session)


def sign_up(session, role):
    session.open_url("/accounts/signup/")
    session.get_field("Name").fill(role)
    session.get_field("Email").fill(f"{role.lower()}@example.org")
    session.get_field("Password").fill(factories.PASSWORD)
    if role == "Custodian":
        session.assert_no_page_errors()
    session.click("Sign Up")
    factories.run_pending_jobs()
    session.open_url(extract_link(mail.outbox[-1]))
    session.click("Confirm")
    assert "Your studies" in session.text


def extract_link(message):
    return re.search(r"http://\S+", message.body)[0]


def vet_custodian(operator):
    operator.open_url("/workspace/")
    operator.click("Vet custodians")
    operator.assert_no_page_errors()
    operator.click("Vet Custodian")
    assert "Custodian is now a custodian." in operator.text


def set_up_second_factor(custodian):
    custodian.open_url("/cohorts/new/")
    assert "need two-factor authentication" in custodian.text
    custodian.get_field("Password").fill(factories.PASSWORD)
    custodian.click("Confirm")
    custodian.assert_no_page_errors()
    secret = custodian.get_field("Authenticator secret").input_value()
    custodian.get_field("Authenticator code").fill(format_hotp_value(hotp_value(secret, int(time.time()) // 30)))
    custodian.click("Activate")


def deposit_cohort(custodian):
    def upload_samples(samples):
        files = factories.make_cohort_files(samples, name="Simulated trial")
        custodian.get_field("Files").set_input_files([build_file_payload(name, data) for name, data in files.items()])
        custodian.click("Encrypt and upload")
        assert "Next: the worker." in custodian.text
        factories.run_pending_jobs()
        custodian.page.reload()

    samples = factories.simulate_samples(seed=1, patients=240)
    custodian.open_url("/cohorts/new/")
    custodian.assert_no_page_errors()
    upload_samples(samples.replace({"relapse": {"no": "none"}}))
    assert "rejected" in custodian.text
    assert "'none'" in custodian.text
    custodian.assert_no_page_errors()
    custodian.click("Deposit it again")
    upload_samples(samples)
    custodian.click("Check the totals")
    custodian.get_field("These totals agree with my records, and cohort.yaml may be public").check()
    custodian.click("Confirm the deposit")
    assert "Patients 240" in custodian.text


def build_file_payload(name, data):
    return {"name": name, "mimeType": "text/plain", "buffer": data}


def register_signature(investigator):
    investigator.click("Register a signature")
    investigator.get_field("Or write signature.yaml here").fill(SIGNATURE_YAML)
    investigator.click("Lock the signature")
    assert "weights.csv: The file is not in the upload" in investigator.text
    assert investigator.get_field("Or write signature.yaml here").input_value() == SIGNATURE_YAML
    investigator.assert_no_page_errors()
    investigator.get_field("Files").set_input_files(build_file_payload("weights.csv", b"feature,weight\nmarker,1.5\n"))
    investigator.click("Lock the signature")
    assert "No level of evidence yet." in investigator.text


def write_plan(investigator):
    investigator.click("Plan a study of this signature")
    investigator.page.get_by_label("Simulated trial").check()
    investigator.click("Continue")
    investigator.get_field("Title").fill("Validation of a simulated relapse marker")
    investigator.page.get_by_role("group", name="Established factors").get_by_label("age").check()
    investigator.get_field("Metric").select_option("auc")
    investigator.get_field("Bound").fill("seventy")
    investigator.get_field("Assumed true value").fill("0.8")
    investigator.click("Add a hypothesis")
    investigator.get_field("Metric").last.select_option("likelihood_ratio")
    investigator.get_field("Met when").last.select_option("significant")
    investigator.get_field("Assumed true value").last.fill("1.4")
    investigator.get_field("Funding").fill("None")
    investigator.get_field("Competing interests").fill("None")
    investigator.get_field("Has anyone on the team seen the cohorts' outcomes?").select_option("false")
    investigator.click("Save and run the preflight")
    assert "'seventy' is not a number" in investigator.text
    investigator.assert_no_page_errors()
    investigator.get_field("Bound").first.fill("0.7")
    investigator.click("Save and run the preflight")
    factories.run_pending_jobs()
    investigator.page.reload()
    assert "The preflight passed." in investigator.text
    assert re.search(r"H1 \d+% with 240 patients", investigator.text)
    investigator.assert_no_page_errors()
    investigator.save_screenshot("preflight")


def lock_and_amend(investigator):
    investigator.click("Lock the plan")
    investigator.assert_no_page_errors()
    investigator.click("Lock the plan")
    with investigator.page.expect_download() as receipt:
        investigator.click("Receipt for version 1")
    assert "plan-locked" in receipt.value.path().read_text()
    investigator.click("Amend the plan")
    investigator.page.get_by_role("group", name="Subgroups", exact=True).get_by_label("grade").check()
    investigator.click("Save and run the preflight")
    factories.run_pending_jobs()
    investigator.page.reload()
    investigator.click("Lock the amendment")
    assert investigator.page.locator(".diff ins").all_inner_texts() == ["+subgroups:\n", "+- grade\n"]
    investigator.get_field("Reason").fill("The trial's statistician asked for results by grade.")
    investigator.click("Lock the amendment")
    assert "Version 2" in investigator.text


def approve_unblinding(custodian):
    factories.run_pending_jobs()
    assert mail.outbox[-1].to == ["custodian@example.org"]
    custodian.open_url(extract_link(mail.outbox[-1]))
    custodian.assert_no_page_errors()
    custodian.click("Read the request and decide")
    custodian.assert_no_page_errors()
    custodian.save_screenshot("decision")
    custodian.click("Approve the unblinding")
    custodian.click("Simulated trial")
    assert custodian.page.get_by_role("region", name="Decryptions").inner_text().count("Preflight") == 2
    custodian.assert_no_page_errors()


def browse_anonymously(anonymous_session):
    anonymous_session.open_url("/")
    anonymous_session.assert_no_page_errors()
    anonymous_session.click("Search the studies")
    anonymous_session.page.get_by_role("searchbox").fill("relapse marker")
    anonymous_session.click("Search")
    anonymous_session.click("Validation of a simulated relapse marker")
    assert "The trial's statistician asked" in anonymous_session.text
    anonymous_session.assert_no_page_errors()
    anonymous_session.save_screenshot("study")
    anonymous_session.save_screenshot("study-on-a-phone", PHONE_VIEWPORT)
    pdf = anonymous_session.page.get_by_role("link", name="Report (PDF)").get_attribute("href")
    assert anonymous_session.page.request.get(pdf).body().startswith(b"%PDF")
    anonymous_session.click("Simulated relapse marker")
    assert "Criteria met Simulated" in anonymous_session.text
    assert "No level of evidence yet." in anonymous_session.text
    anonymous_session.assert_no_page_errors()
    anonymous_session.click("Ledger")
    assert "Evaluation reported" in anonymous_session.text
    anonymous_session.assert_no_page_errors()
    anonymous_session.click("API")
    anonymous_session.page.get_by_text("/api/v1/checks/").first.wait_for()
    assert not anonymous_session.console_errors
