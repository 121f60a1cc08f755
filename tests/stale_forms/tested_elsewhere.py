"""Forms whose stale-page and double-submission tests are not rows of `form_cases.py`."""

_GUIDED_DEPOSIT_TESTS = "tests/registry/views/test_guided_deposit.py"

TEST_IDS_BY_URL_NAME = {
    "cohort-columns": f"{_GUIDED_DEPOSIT_TESTS}::test_stale_pages_do_not_change_remapped_draft",
    "cohort-values": f"{_GUIDED_DEPOSIT_TESTS}::test_stale_pages_do_not_change_remapped_draft",
    "review-answer": "tests/audits/test_review_forms.py::test_answer_is_sent_once_and_rejected_on_revoked_link",
    "review-comment": "tests/audits/test_review_forms.py::test_comment_is_sent_once_and_kept_if_review_was_signed",
    "review-decide": "tests/audits/test_review_forms.py::test_decision_requires_displayed_answer_and_is_idempotent",
    "review-judge": "tests/audits/test_review_forms.py::test_stale_ratings_are_merged_and_conflicts_are_reported",
    "review-reproduce": "tests/audits/test_review_forms.py::test_reproduction_is_requested_once",
    "review-revoke": "tests/audits/test_review_forms.py::test_revocation_needs_confirmation_of_current_state",
    "review-sign-off": "tests/audits/test_review_forms.py::test_sign_off_waits_for_reproduction_and_signs_result_once",
}
"""By URL name, the test as `tests/path.py::test_name`."""
