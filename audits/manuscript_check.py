"""The journal check: access control, verification of a manuscript, and the signed result."""

from collections.abc import Mapping
from dataclasses import replace

from django.utils import timezone

from audits.core.claims.checks import check_manuscript, reject_manuscript
from audits.core.claims.manuscript import Manuscript
from audits.core.claims.receipts import DocumentReceipt, Receipt, SignedCheckResult, sign_receipt
from audits.core.claims.registered_results import RegisteredResults, VerifiedResults
from audits.core.manuscripts.check_results import SignedDocumentCheckResult
from audits.core.manuscripts.submission import Submission
from audits.models import Review
from audits.queries.review_context import ReviewContext, find_review
from audits.queries.verified_results import find_study, list_other_evaluations, verify_results
from registry import keys, permissions
from registry.core.base.errors import InputError, Problem
from registry.core.studies.lifecycle import StudyState
from registry.models import Study


def run_manuscript_check(user: permissions.RequestUser, manuscript: Manuscript) -> SignedCheckResult:
    manuscript, review = _resolve_link(manuscript)
    results = _load_results(user, manuscript, review)
    result = (
        reject_manuscript(manuscript, results) if isinstance(results, str) else check_manuscript(manuscript, results)
    )
    receipt = Receipt(checked_at=timezone.now(), manuscript=manuscript, answer=result)
    return SignedCheckResult(**dict(result), receipt=sign_receipt(receipt, keys.load_signer()))


def run_document_check(
    user: permissions.RequestUser, submission: Submission, decisions: Mapping[int, str], *, with_pdf: bool
) -> SignedDocumentCheckResult:
    """Check the file in `submission`, with the editor's `decisions` on its unresolved statements, by number."""
    # The matcher compiles many regular expressions, and reportlab is slow to import.
    from audits.core.manuscripts.document_check import check_document, reject_document
    from audits.core.manuscripts.summary_pdf import encode_summary_pdf

    manuscript, review = _resolve_link(submission.build_manuscript(_find_linked_study(submission)))
    results = _load_results(user, manuscript, review)
    result = (
        reject_document(manuscript, results)
        if isinstance(results, str)
        else check_document(manuscript, submission.extraction, results, decisions)
    )
    receipt = DocumentReceipt(
        checked_at=timezone.now(), file=submission.file, manuscript=manuscript, answer=result.remove_quotes()
    )
    return SignedDocumentCheckResult(
        **dict(result),
        file=submission.file,
        receipt=sign_receipt(receipt, keys.load_signer()),
        pdf=encode_summary_pdf(receipt) if with_pdf else None,
    )


def _find_linked_study(submission: Submission) -> str | None:
    review = find_review(submission.declarations.link) if submission.declarations.link else None
    return review.reference if review else None


def _resolve_link(manuscript: Manuscript) -> tuple[Manuscript, Review | None]:
    """Return `manuscript`, with the review's id in place of the study's if its link is anonymous, and that review."""
    review = find_review(manuscript.link) if manuscript.link else None
    if review and review.anonymous:
        # Comparing the given id with the link's would let a reviewer find the study by trying ids.
        manuscript = manuscript.model_copy(update={"study": review.reference})
    if manuscript.link and not (review and review.reference == manuscript.study.upper()):
        message = "The link belongs to another study, has expired, or was revoked."
        raise InputError(Problem("bad-link", message, "Ask the authors for a new link.", key="link"))
    return manuscript, review


def _load_results(
    user: permissions.RequestUser, manuscript: Manuscript, review: Review | None
) -> VerifiedResults | str:
    """Return the results of the study of `manuscript` as `user` or `review` may see them, or why there are none."""
    study = find_study(review.study_id if review else manuscript.study.upper())
    if study is None:
        return "No study with that id is registered."
    if study.is_embargoed and not review and not permissions.can_read_study(user, study):
        return f"The study is under embargo until {study.embargo_until}. Send the authors' review link as `link`."
    if study.state != StudyState.REPORTED:
        return f"The study is registered, but has no results: it is {study.state}."
    if not (verified_results := verify_results(study)):
        return "The study is reported, but the ledger has no entry for its results."
    other_evaluations = list_other_evaluations(study)
    if review:
        return _restrict_to_link(
            manuscript, replace(verified_results, other_evaluations=other_evaluations), ReviewContext(review)
        )
    public_evaluations = [
        other_evaluation.apply_embargo(readable_ids=(), citable_ids=()) for other_evaluation in other_evaluations
    ]
    return replace(verified_results, other_evaluations=public_evaluations)


def _restrict_to_link(
    manuscript: Manuscript, verified_results: VerifiedResults, context: ReviewContext
) -> VerifiedResults:
    """Return `verified_results` as a check of `manuscript` sees them through the review link in `context`.

    The check uses the embargoed studies and the pseudonyms that the link's page displays.
    """
    study_ids = [
        other_evaluation.study for other_evaluation in verified_results.other_evaluations if other_evaluation.study
    ]
    studies = permissions.filter_readable_by_team(Study.objects.filter(pk__in=study_ids), context.study.team)
    readable_ids = set(studies.values_list("pk", flat=True))
    cited_ids = {study.upper() for study in manuscript.cites}
    citable_ids = {study for study in study_ids if context.redact_for_link(study).upper() in cited_ids}
    other_evaluations = [
        other_evaluation.apply_embargo(readable_ids=readable_ids, citable_ids=citable_ids)
        for other_evaluation in verified_results.other_evaluations
    ]
    verified_results = replace(
        verified_results,
        other_evaluations=[
            replace(other_evaluation, study=context.redact_for_link(other_evaluation.study))
            for other_evaluation in other_evaluations
        ],
    )
    if context.review.anonymous:
        verified_results = replace(
            verified_results,
            results=RegisteredResults(context.results),
            # The detailed message has the index of a ledger entry.
            ledger_error=verified_results.ledger_error and "The results failed verification against the signed ledger.",
            anonymous=True,
        )
    return verified_results
