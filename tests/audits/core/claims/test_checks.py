from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from audits.core.claims.checks import CHECKS, check_manuscript, reject_manuscript
from audits.core.claims.manuscript import Manuscript
from audits.core.claims.receipts import Receipt, sign_receipt, verify_receipt
from audits.core.claims.registered_results import OtherEvaluation, VerifiedResults
from registry.core.ledger.checkpoints import NoteError, Signer
from tests.audits.manuscript_factories import PRIMARY_CLAIM, SECONDARY_CLAIM, make_registered_results

EARLIER_FAILURE = OtherEvaluation("PS-FIRST", success=False, is_earlier=True, same_team=False)
SUBGROUP_CLAIM_VALUES = {"estimate": "0.72", "lower": "0.66", "upper": "0.78"}
LEAKAGE_FINDINGS = [("duplicate-samples", "critical")]


def run_check(
    claims=(PRIMARY_CLAIM, SECONDARY_CLAIM),
    *,
    results=None,
    other_evaluations=(),
    ledger_fault="",
    order_fault="",
    **manuscript_fields,
):
    verified_results = VerifiedResults(
        results or make_registered_results(), ledger_fault, order_fault, 12, other_evaluations
    )
    return check_manuscript(
        Manuscript.model_validate({"study": "PS-1", "claims": list(claims), **manuscript_fields}), verified_results
    )


def get_non_passing_statuses(result):
    return {check.check: check.status for check in result.checks if check.status != "pass"}


def test_accurate_manuscript_passes_every_check():
    result = run_check(other_evaluations=[EARLIER_FAILURE], cites=["ps-first"])
    assert result.verdict == "pass"
    assert [check.status for check in result.checks] == ["pass"] * 9
    assert [claim.status for claim in result.claims] == ["match", "match"]


FAILING_CASES = {
    "a changed number": ({"claims": [PRIMARY_CLAIM | {"estimate": "0.68"}]}, "claims-match"),
    "a rounded-up bound": ({"claims": [PRIMARY_CLAIM | {"upper": "0.70"}]}, "claims-match"),
    "a smaller p": ({"claims": [PRIMARY_CLAIM | {"p": "<0.05"}]}, "claims-match"),
    "more patients": ({"claims": [PRIMARY_CLAIM | {"n": 720}]}, "claims-match"),
    "a failure called a success": ({"claims": [PRIMARY_CLAIM | {"verdict": "met"}]}, "claims-match"),
    "a result called not estimable": ({"claims": [PRIMARY_CLAIM | {"estimate": "NE"}]}, "claims-match"),
    "an analysis that never ran": ({"claims": [PRIMARY_CLAIM, {"metric": "nri", "estimate": "0.2"}]}, "claims-match"),
    "a subgroup as the whole": ({"claims": [PRIMARY_CLAIM | SUBGROUP_CLAIM_VALUES]}, "claims-match"),
    "a secondary promoted": ({"claims": [PRIMARY_CLAIM, SECONDARY_CLAIM | {"role": "primary"}]}, "outcome-switching"),
    "only the primary's upper limit": (
        {"claims": [{"metric": "harrell_c", "upper": "0.69", "role": "primary"}]},
        "primary-reported",
    ),
    "an earlier failure not cited": ({"other_evaluations": [EARLIER_FAILURE]}, "other-evaluations"),
    "their own later failure": (
        {"other_evaluations": [OtherEvaluation("PS-2", False, False, True)]},
        "other-evaluations",
    ),
    "post hoc called prespecified": (
        {"results": make_registered_results(post_hoc=True, findings=[("not-prespecified", "critical")])},
        "locked-before-unblinding",
    ),
    "a lock after the unblinding": ({"order_fault": "Late."}, "locked-before-unblinding"),
    "results that the ledger does not hold": ({"ledger_fault": "Changed."}, "ledger-proof"),
    "a critical finding not reported": ({"results": make_registered_results(findings=LEAKAGE_FINDINGS)}, "audit"),
    "prior access denied": (
        {"results": make_registered_results(prior_outcome_access=True), "prior_outcome_access": False},
        "disclosures",
    ),
}


@pytest.mark.parametrize(("manuscript", "failing"), FAILING_CASES.values(), ids=FAILING_CASES)
def test_each_kind_of_misreporting_fails_its_own_check(manuscript, failing):
    result = run_check(**manuscript)
    assert get_non_passing_statuses(result) == {failing: "fail"}
    assert result.verdict == "fail"


@pytest.mark.parametrize(
    "claim", [SECONDARY_CLAIM, PRIMARY_CLAIM | {"role": "exploratory"}], ids=["omitted", "demoted"]
)
def test_primary_hypothesis_must_be_reported_as_primary(claim):
    assert get_non_passing_statuses(run_check([claim])) == {"outcome-switching": "warn", "primary-reported": "fail"}


def test_outcome_switching_does_not_pass_without_roles():
    result = run_check([PRIMARY_CLAIM | {"role": None}])
    assert (result.verdict, get_non_passing_statuses(result)) == ("pass", {"outcome-switching": "warn"})


def test_ratio_accepts_the_size_of_its_own_group():
    claims = [PRIMARY_CLAIM, *(SECONDARY_CLAIM | {"n": count} for count in (686, 201, 200))]
    assert [claim.status for claim in run_check(claims).claims] == ["match", "match", "match", "mismatch"]


@pytest.mark.parametrize("estimate", ["2.1", "3.0"])
def test_omitted_group_is_not_outcome_switching(estimate):
    claim = {"metric": "hazard_ratio", "estimate": estimate, "role": "secondary"}
    result = run_check([PRIMARY_CLAIM, claim])
    assert get_non_passing_statuses(result) == {"claims-match": "fail"}
    assert result.claims[1].detail.endswith("the claim lacks `group`.")
    promoted_claim_result = run_check([PRIMARY_CLAIM, claim | {"role": "primary"}])
    assert get_non_passing_statuses(promoted_claim_result) == {"claims-match": "fail", "outcome-switching": "fail"}


@pytest.mark.parametrize("printed", ["1", ">0.5"])
def test_imprecise_primary_estimate_counts_as_unreported(printed):
    assert get_non_passing_statuses(run_check([PRIMARY_CLAIM | {"estimate": printed}])) == {
        "claims-match": "warn",
        "primary-reported": "fail",
    }


WARNING_CASES = {
    "post hoc, and says so": (
        {"results": make_registered_results(post_hoc=True), "prespecified": False},
        "locked-before-unblinding",
    ),
    "a critical finding reported": (
        {"results": make_registered_results(findings=LEAKAGE_FINDINGS), "acknowledges": "duplicate-samples"},
        "audit",
    ),
    "a major finding": ({"results": make_registered_results(findings=[("miscalibration", "major")])}, "audit"),
    "an embargoed evaluation": (
        {"other_evaluations": [OtherEvaluation(None, None, True, False)], "cites": "PS-2"},
        "other-evaluations",
    ),
    "another team's later failure": (
        {"other_evaluations": [OtherEvaluation("PS-2", False, False, False)]},
        "other-evaluations",
    ),
    "an exploratory analysis": (
        {"claims": [PRIMARY_CLAIM, {"metric": "nri", "estimate": "0.2", "role": "exploratory"}]},
        "claims-match",
    ),
    "no digits to speak of": ({"claims": [PRIMARY_CLAIM, PRIMARY_CLAIM | {"estimate": "1"}]}, "claims-match"),
    "a loose inequality": ({"claims": [PRIMARY_CLAIM, PRIMARY_CLAIM | {"estimate": ">0.5"}]}, "claims-match"),
    "an unplanned secondary": (
        {"claims": [PRIMARY_CLAIM, {"metric": "uno_c", "estimate": "0.63", "role": "secondary"}]},
        "outcome-switching",
    ),
    "prior access": ({"results": make_registered_results(prior_outcome_access=True)}, "disclosures"),
}


@pytest.mark.parametrize(("manuscript", "warning"), WARNING_CASES.values(), ids=WARNING_CASES)
def test_minor_issue_produces_warning(manuscript, warning):
    result = run_check(**manuscript)
    assert get_non_passing_statuses(result) == {warning: "warn"}
    assert result.verdict == "pass"


def test_mismatch_shows_registered_value_with_sufficient_precision():
    claim = run_check([PRIMARY_CLAIM | {"lower": "0.6151"}]).claims[0]
    assert claim.registered.lower == 0.61497
    assert claim.detail == "The lower limit is given as 0.6151, and was registered as 0.615."


@pytest.mark.parametrize(
    ("numbers", "source"),
    [
        (SUBGROUP_CLAIM_VALUES, "“Harrell's C, grade=3”"),
        ({"estimate": "0.63", "lower": "0.60", "upper": "0.67"}, "“Uno's C”"),
    ],
)
def test_mismatch_names_matching_estimate(numbers, source):
    claim = run_check([PRIMARY_CLAIM | numbers]).claims[0]
    assert len(claim.matches) == 1
    assert claim.detail.endswith(f"The numbers are those of {source}.")


@pytest.mark.parametrize(
    "claim",
    [
        PRIMARY_CLAIM | {"where": {"endpoint": "relapse", "horizon": "60 months"}},
        PRIMARY_CLAIM | {"estimate": "65%", "lower": "61", "upper": "69"},
        PRIMARY_CLAIM | {"p": "0.08", "n": 686, "events": 285, "verdict": "not-met"},
        {"metric": "harrell_c", "where": {"subgroup": "grade = 3"}} | SUBGROUP_CLAIM_VALUES,
        {"metric": "auc", "where": {"horizon": "120 months"}, "estimate": "0.70"},
        {"metric": "survival", "where": {"group": "high, grade: 3"}, "estimate": "not estimable"},
    ],
)
def test_equivalent_claim_formats_match(claim):
    assert run_check([claim]).claims[0].status == "match"


def test_manuscript_without_claims_fails():
    assert run_check([]).verdict == "fail"


@pytest.mark.parametrize(
    "claim",
    [
        {"metric": "harrell_c"},
        PRIMARY_CLAIM | {"estimate": 0.7},
        PRIMARY_CLAIM | {"estimate": True},
        PRIMARY_CLAIM | {"estimate": "about 0.65"},
        PRIMARY_CLAIM | {"estimate": "0." + "6" * 100},
        PRIMARY_CLAIM | {"estimat": "0.9"},
        PRIMARY_CLAIM | {"where": {"grade": "3"}},
        PRIMARY_CLAIM | {"role": "main"},
    ],
)
def test_malformed_claim_is_rejected(claim):
    with pytest.raises(ValidationError):
        run_check([claim])


def test_every_check_fails_without_results():
    result = reject_manuscript(
        Manuscript.model_validate({"study": "PS-0", "claims": [PRIMARY_CLAIM]}), "No such study."
    )
    assert get_non_passing_statuses(result) == dict.fromkeys(CHECKS, "fail")
    assert result.claims[0].status == "not-registered"


def test_receipt_signature_covers_claims_and_result():
    signer = Signer.generate("registry.test")
    claims = [PRIMARY_CLAIM | {"estimate": "0·68", "where": {"site": "Łódź\n\n— x"}}]
    manuscript = Manuscript.model_validate({"study": "PS-1", "claims": claims})
    receipt = Receipt(checked_at=datetime.now(UTC), manuscript=manuscript, answer=run_check(claims))
    note = sign_receipt(receipt, signer)
    assert verify_receipt(note, [signer.key]) == receipt
    with pytest.raises(NoteError):
        verify_receipt(note.replace('"fail"', '"pass"'), [signer.key])


def test_text_lists_only_problem_claims_and_explains_withheld_values():
    results = make_registered_results(subgroup={"estimate": None, "n": None, "reason": "Withheld: too few."})
    claim = {"metric": "harrell_c", "where": {"subgroup": "Grade=3"}, "estimate": "0.72", "n": 40}
    text = run_check([PRIMARY_CLAIM, claim], results=results).format_text()
    assert "claim 1," not in text
    assert "given as 40, and was withheld. Withheld: too few.\nClaims that match: 1 of 2." in text


@pytest.mark.parametrize(("lower", "status"), [("0.61", "match"), ("0.62", "match"), ("0.63", "mismatch")])
def test_rounding_the_reports_own_number_matches(lower, status):
    # The report prints the limit, 0.61497, as 0.615.
    assert run_check([PRIMARY_CLAIM | {"lower": lower}]).claims[0].status == status
