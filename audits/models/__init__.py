"""Models for audit findings, reports and reviews."""

from audits.models.anonymous_text import AnonymousText
from audits.models.cohort_release import CohortRelease
from audits.models.finding import Audit, ConfidentialEvidence, Finding
from audits.models.report import Report
from audits.models.review import Comment, Judgement, Review, SignOff, SignOffDraft

__all__ = [
    "AnonymousText",
    "Audit",
    "CohortRelease",
    "Comment",
    "ConfidentialEvidence",
    "Finding",
    "Judgement",
    "Report",
    "Review",
    "SignOff",
    "SignOffDraft",
]
