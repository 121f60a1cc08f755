"""End-to-end tests of peer review, the journal check, and the reviewer's and journal's guides."""

import json

import docx
import pytest
from click.testing import CliRunner

from audits.models import SignOff
from audits.queries.published_results import load_results
from prespec.cli import main
from registry.actions.studies import lift_embargo
from registry.models import LedgerEntry
from tests.audits.review_factories import extract_text, make_link, make_named_study
from tests.support import doc_runner, factories
from tests.support.file_factories import write_workbook


def make_study_with_public_history():
    study = make_named_study(embargo_until=None)
    lift_embargo(actor=study.team.members.get(), study=study.earlier_failure)
    return study


@pytest.mark.browser
def test_review_workflow_completes_in_browser(browser_factory):
    study = make_named_study()
    author, reviewer = browser_factory(study.team.members.get()), browser_factory()
    author.open_url(study.get_absolute_url())
    author.click("Review links")
    author.get_field("Reviewer label").fill("Reviewer 1")
    author.get_field("Hide the authors").check()
    author.click("Create the link")
    author.assert_no_page_errors()
    link = author.page.locator("#link").inner_text()

    reviewer.open_url(link)
    assert "awaiting the authors' approval" in reviewer.text
    author.click("Review the anonymous text")
    author.assert_no_page_errors()
    assert author.get_field("Title").input_value() == "[redacted]'s validation of the [redacted] score"
    assert author.page.get_by_label("zqsurname_score").is_checked()
    author.get_field("Title").fill("[redacted] validation of the [redacted] score")
    with author.page.context.expect_page() as preview:
        author.click("Preview in a new tab")
    assert preview.value.locator("h1").inner_text() == "[redacted] validation of the [redacted] score"
    author.click("Approve the text")

    reviewer.open_url(link)
    reviewer.assert_no_page_errors()
    reviewer.save_screenshot("review")
    assert "Zq" not in reviewer.page.content()
    assert "+covariates:" in reviewer.text
    reviewer.page.locator('[id="finding.shared-source"]').get_by_role("link", name="Comment").click()
    reviewer.get_field("Your comment").fill("Are any patients in <both> cohorts?")
    reviewer.click("Send the comment")

    author.click("Reviewer 1")
    author.get_field("Your answer").fill("No: Zqsurname checked the lists.")
    author.assert_no_page_errors()
    author.click("Send the answer")
    assert author.get_field("Answer to Reviewer 1").input_value() == "No: [redacted] checked the lists."
    author.click("Approve the text")
    author.click("Reviewer 1")

    reviewer.click("Request a reproduction")
    reviewer.page.get_by_role("button", name="Request a reproduction").click()
    reviewer.page.get_by_text("The reproduction is requested").wait_for()
    factories.run_pending_jobs()
    reviewer.click("Sign in to sign off")
    reviewer.page.get_by_label("Email").fill(factories.make_user("reviewer").email)
    reviewer.page.get_by_label("Password").fill(factories.PASSWORD)
    reviewer.page.get_by_label("Password").press("Enter")
    reviewer.page.wait_for_url("**/sign-off/")
    reviewer.assert_no_page_errors()
    reviewer.page.get_by_label("Sound, with qualifications").check()
    reviewer.get_field("Summary for the editor").fill("One source is shared.")
    reviewer.click("Sign off")
    assert "First confirm or dismiss every comment" in reviewer.text
    assert reviewer.get_field("Summary for the editor").input_value() == "One source is shared."

    reviewer.click("Save the draft and go back")
    assert "checked the lists" in reviewer.text
    assert "Results so far: same" in reviewer.text
    reviewer.click("Confirm or dismiss")
    reviewer.page.get_by_label("Dismiss: the concern is resolved").check()
    reviewer.get_field("Your reason").fill("The authors checked.")
    reviewer.click("Save the decision")
    reviewer.click("Rate the items")
    reviewer.assert_no_page_errors()
    reviewer.page.get_by_label("Rating: REMARK").first.select_option("inadequate")
    reviewer.get_field("Rating for all unrated items").select_option("adequate")
    reviewer.click("Save the ratings")
    reviewer.click("Write the summary and sign off")
    assert reviewer.get_field("Summary for the editor").input_value() == "One source is shared."
    reviewer.click("Sign off")

    entry = LedgerEntry.objects.last()
    assert entry.event == "review-signed"
    assert [item["rating"] for item in SignOff.objects.get().document["items"][:2]] == ["inadequate", "adequate"]
    assert "This review is signed, and is in the ledger" in reviewer.text
    report_url = reviewer.page.get_by_role("link", name="Download the referee report").get_attribute("href")
    assert "Are any patients in <both> cohorts?" in extract_text(reviewer.page.request.get(report_url).body())

    author.page.reload()
    assert "One source is shared." in author.text
    assert "Inadequate (1)" in author.text
    author.click("Revoke the link")
    author.page.get_by_role("button", name="Revoke the link").click()
    author.page.get_by_text("The link no longer works").wait_for()
    assert reviewer.page.goto(link).status == 404
    assert "This review link was revoked" in reviewer.text

    editor = browser_factory(study.team.members.get())
    editor.open_url(f"/check/?study={study.pk}")
    editor.page.get_by_label("Or paste its text").fill("The primary measure, the AUC, was 0·99 (95% CI 0·97–1·00).")
    editor.click("Check")
    editor.assert_no_page_errors()
    editor.save_screenshot("check")
    assert "the manuscript does not pass" in editor.text
    with editor.page.expect_download() as download:
        editor.click("Download the signed receipt")
    assert download.value.path().read_text("utf-8").startswith("prespec receipt v1\n")


def test_guide_commands_and_workbook_check_succeed(site, tmp_path):
    study = make_study_with_public_history()
    variables = {
        "PRESPEC_SERVER": site,
        "STUDY": study.pk,
        "EARLIER": study.earlier_failure.pk,
        "TOKEN": make_link(study, anonymous=True)[1],
    }
    auc = load_results(study).find_estimate("auc").estimate
    manuscript = docx.Document()
    manuscript.add_paragraph(f"This study is registered as {study.pk}. The AUC was {auc}.")
    manuscript.add_paragraph(f"An earlier validation ({study.earlier_failure.pk}) failed.")
    manuscript.save(tmp_path / "manuscript.docx")
    manuscript_output, receipt, check_output, file_request, request = (
        doc_runner.run_shell_block(block, tmp_path, **variables)
        for block in doc_runner.extract_shell_blocks("journal.md")
    )
    assert manuscript_output.endswith(f"{study.pk}: pass\n")
    assert json.loads(file_request)["verdict"] == "pass"
    assert check_output.endswith(f"{study.pk}: pass\n")
    assert "Verified" in receipt
    assert json.loads(request)["claims"][0]["status"] == "mismatch"
    verify_output, comment = (
        doc_runner.run_shell_block(block, tmp_path, **variables)
        for block in doc_runner.extract_shell_blocks("reviewer.md")
    )
    assert "Verified" in verify_output
    assert json.loads(comment)["text"] in extract_text((tmp_path / "referee-report.pdf").read_bytes())

    (tmp_path / "claims.xlsx").write_bytes(write_workbook(Claims=[["metric", "estimate"], ["auc", 0.5]]))
    arguments = ["check-claims", str(tmp_path / "claims.xlsx"), "--server", site]
    assert CliRunner().invoke(main, arguments).exit_code == 2
    result = CliRunner().invoke(main, [*arguments, "--study", study.pk, "--link", variables["TOKEN"]])
    assert (result.exit_code, "is given as 0.50" in result.output) == (1, True)
