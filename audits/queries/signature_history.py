"""A signature's validation history, including failed studies, and its resulting level of evidence."""

from dataclasses import dataclass

from django.db.models import Q, QuerySet

from audits.core.report.evidence_level import CATEGORY_DESCRIPTIONS, EvidenceLevel, compute_evidence_level
from audits.queries import published_results
from registry import permissions
from registry.core.studies.conclusions import Conclusion
from registry.core.studies.lifecycle import StudyState
from registry.models import Signature, Study
from registry.permissions import RequestUser
from registry.queries import related_studies, search


@dataclass(frozen=True)
class BestEvidence:
    """The best-designed study and its level of evidence. The level applies to its verdict, which may be negative."""

    study: Study
    level: EvidenceLevel

    @property
    def design(self) -> str:
        return CATEGORY_DESCRIPTIONS[self.level.category]


@dataclass(frozen=True)
class SignatureHistory:
    studies: QuerySet[Study]
    embargoed: int
    """The number of unreadable studies. They are not named, since an embargo hides which signature a study tests."""
    evidence: BestEvidence | None


def build_signature_history(user: RequestUser, signature: Signature) -> SignatureHistory:
    all_studies = related_studies.get_studies_of_signature(signature.pk)
    readable_studies = all_studies.filter(permissions.build_readable_filter(user))
    reported_studies = readable_studies.filter(
        state=StudyState.REPORTED, signature__function_digest=signature.function_digest
    )
    candidates = reported_studies.filter(audit__simulated=False).alias(
        is_undecided=Q(conclusion=Conclusion.NOT_ESTIMABLE)
    )
    best_study = candidates.order_by("is_undecided", "audit__critical", "audit__category", "unblinded_at").first()
    evidence = None
    if best_study:
        registration = published_results.build_registration(
            best_study, visible_studies=permissions.get_readable_studies(user)
        )
        evidence = BestEvidence(
            best_study, compute_evidence_level(published_results.load_results(best_study), registration)
        )
    return SignatureHistory(
        search.annotate_readability(readable_studies, user), all_studies.count() - readable_studies.count(), evidence
    )
