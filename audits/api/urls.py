"""API URL patterns for exports, journal checks and reviews."""

from django.urls import path

from audits.api.anonymous_text import AnonymousTextResource
from audits.api.checks import DocumentCheckView, ManuscriptCheckView
from audits.api.exports import ExportViewSet
from audits.api.review_links import ReviewLinkViewSet
from audits.api.reviews import ReviewViewSet
from registry.api.base import BaseViewSet
from registry.api.routing import ID_PATTERN, build_route

_STUDY_PATTERN = f"studies/{ID_PATTERN}"
_TEAM_REVIEW_PATTERN = f"{_STUDY_PATTERN}/reviews/(?P<review>{BaseViewSet.lookup_value_regex})"
_LINK_PATTERN = "reviews/(?P<token>[-_0-9A-Za-z]{1,64})"
_COMMENT_PATTERN = "comments/(?P<comment>[0-9]{1,18})"


urlpatterns = [
    path("checks/", ManuscriptCheckView.as_view(), name="api-checks"),
    path("checks/manuscript/", DocumentCheckView.as_view(), name="api-check-manuscript"),
    build_route(rf"{_STUDY_PATTERN}/bundle\.zip", ExportViewSet, "bundle", get="download_bundle"),
    build_route(rf"{_STUDY_PATTERN}/claims\.csv", ExportViewSet, "claims", get="download_claims"),
    build_route(
        rf"{_STUDY_PATTERN}/recalibrated\.yaml", ExportViewSet, "recalibrated", get="download_recalibrated_signature"
    ),
    build_route(rf"{_STUDY_PATTERN}/manuscript-files\.zip", ExportViewSet, "author-files", get="download_author_files"),
    build_route(f"{_STUDY_PATTERN}/citation/", ExportViewSet, "citation", get="retrieve_citation"),
    build_route(rf"{_STUDY_PATTERN}/badge\.svg", ExportViewSet, "badge", get="render_badge_image"),
    build_route(f"{_STUDY_PATTERN}/reviews/", ReviewLinkViewSet, "review-links", get="list", post="create"),
    build_route(
        f"{_STUDY_PATTERN}/anonymous-text/", AnonymousTextResource, "anonymous-text", get="retrieve", post="approve"
    ),
    build_route(f"{_TEAM_REVIEW_PATTERN}/revoke/", ReviewLinkViewSet, "review-revoke", post="revoke"),
    build_route(
        f"{_TEAM_REVIEW_PATTERN}/{_COMMENT_PATTERN}/answer/", ReviewLinkViewSet, "review-answer", post="answer"
    ),
    build_route(f"{_LINK_PATTERN}/", ReviewViewSet, "review", get="retrieve"),
    build_route(f"{_LINK_PATTERN}/results/", ReviewViewSet, "review-results", get="retrieve_results"),
    build_route(rf"{_LINK_PATTERN}/report\.pdf", ReviewViewSet, "review-report", get="download_report"),
    build_route(rf"{_LINK_PATTERN}/bundle\.zip", ReviewViewSet, "review-bundle", get="download_bundle"),
    build_route(
        rf"{_LINK_PATTERN}/referee-report\.pdf", ReviewViewSet, "review-referee-report", get="download_referee_report"
    ),
    build_route(f"{_LINK_PATTERN}/comments/", ReviewViewSet, "review-comment", post="create_comment"),
    build_route(
        f"{_LINK_PATTERN}/{_COMMENT_PATTERN}/decide/", ReviewViewSet, "review-decide", post="decide_on_comment"
    ),
    build_route(f"{_LINK_PATTERN}/judgements/", ReviewViewSet, "review-judge", post="rate_checklist_items"),
    build_route(f"{_LINK_PATTERN}/reproduce/", ReviewViewSet, "review-reproduce", post="reproduce"),
    build_route(f"{_LINK_PATTERN}/sign-off/", ReviewViewSet, "review-sign-off", post="sign_off"),
]
