"""Browser test of an operator resuming a failed run."""

import pytest

from tests.support import factories


@pytest.mark.browser
def test_operator_resumes_failed_run_from_workspace(browser_factory):
    study = factories.make_study("failed")
    operator = browser_factory(factories.make_operator())
    operator.open_url(study.get_absolute_url())
    assert "An operator can resume it." in operator.text
    operator.open_url("/workspace/")
    operator.assert_no_page_errors()
    operator.click(f"Resume it for {study.pk}")
    operator.assert_no_page_errors()
    operator.click("Resume the evaluation")
    assert "The operator resumed the evaluation" in operator.text
    assert factories.advance_study(study, "reported").success
