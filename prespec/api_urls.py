"""URL patterns under /api/v1/. Each needs a row in the permission matrix of tests/access."""

from django.urls import include, path
from drf_spectacular.views import SpectacularSwaggerSplitView
from rest_framework.routers import SimpleRouter

from audits.api.analysis_plans import AnalysisPlanViewSet
from audits.api.results import ConfidentialEvidenceViewSet, SignatureHistoryViewSet, StudyResultsViewSet
from audits.api.sites import SiteMessageViewSet, SiteViewSet
from evaluations.api.reproductions import ReproductionViewSet
from evaluations.api.runs import RunViewSet
from registry.api.approvals import ApprovalViewSet
from registry.api.cohorts import CohortListViewSet, CohortViewSet, PlannedCohortViewSet
from registry.api.ledger import LedgerViewSet
from registry.api.openapi_view import OpenApiView
from registry.api.routing import ID_PATTERN, build_route
from registry.api.signatures import SignatureViewSet
from registry.api.studies import StudyViewSet
from registry.api.teams import TeamViewSet
from registry.api.users import AccountViewSet, CurrentUserViewSet, TokenViewSet

_router = SimpleRouter()
_router.register("studies", StudyViewSet, "api-study")
_router.register("signatures", SignatureViewSet, "api-signature")
_router.register("cohorts", CohortViewSet, "api-cohort")
_router.register("approvals", ApprovalViewSet, "api-approval")
_router.register("teams", TeamViewSet, "api-team")
_router.register("tokens", TokenViewSet, "api-token")
_router.register("accounts", AccountViewSet, "api-account")

urlpatterns = [
    *_router.urls,
    build_route(f"studies/{ID_PATTERN}/preflight/", StudyResultsViewSet, "study-preflight", get="retrieve_preflight"),
    build_route(f"studies/{ID_PATTERN}/results/", StudyResultsViewSet, "study-results", get="retrieve_results"),
    build_route(rf"studies/{ID_PATTERN}/report\.pdf", StudyResultsViewSet, "study-pdf", get="download_pdf"),
    build_route(rf"studies/{ID_PATTERN}/report\.json", StudyResultsViewSet, "study-report", get="retrieve_report"),
    build_route(
        rf"studies/{ID_PATTERN}/estimates\.csv", StudyResultsViewSet, "study-estimates", get="download_estimates"
    ),
    build_route(f"studies/{ID_PATTERN}/confidential/", ConfidentialEvidenceViewSet, "study-confidential", get="list"),
    build_route(
        f"studies/{ID_PATTERN}/reproductions/", ReproductionViewSet, "study-reproductions", get="list", post="create"
    ),
    build_route(f"studies/{ID_PATTERN}/resume/", RunViewSet, "study-resume", post="resume"),
    build_route(f"signatures/{ID_PATTERN}/record/", SignatureHistoryViewSet, "signature-record", get="retrieve"),
    build_route("cohorts/", CohortListViewSet, "cohort-list", get="list", post="create"),
    build_route("planned-cohorts/", PlannedCohortViewSet, "cohort-plan", post="create"),
    build_route(rf"studies/{ID_PATTERN}/sap\.pdf", AnalysisPlanViewSet, "study-sap-pdf", get="download_pdf"),
    build_route(rf"studies/{ID_PATTERN}/sap\.docx", AnalysisPlanViewSet, "study-sap-docx", get="download_docx"),
    build_route("sites/", SiteViewSet, "site-list", post="create"),
    build_route(f"sites/{ID_PATTERN}/rotate-key/", SiteViewSet, "site-rotate-key", post="rotate_key"),
    build_route(f"sites/{ID_PATTERN}/revoke-key/", SiteViewSet, "site-revoke-key", post="revoke_key"),
    build_route(f"sites/{ID_PATTERN}/poll/", SiteMessageViewSet, "site-poll", post="poll_tasks"),
    build_route(f"sites/{ID_PATTERN}/answers/", SiteMessageViewSet, "site-answer", post="answer_task"),
    build_route("me/", CurrentUserViewSet, "me", get="retrieve", put="update"),
    build_route("ledger/entries/", LedgerViewSet, "ledger-entries", get="list_entries"),
    build_route("ledger/checkpoint", LedgerViewSet, "ledger-checkpoint", get="retrieve_checkpoint"),
    build_route("ledger/keys", LedgerViewSet, "ledger-keys", get="list_public_keys"),
    build_route("ledger/stamp", LedgerViewSet, "ledger-stamp", get="retrieve_timestamp"),
    build_route("ledger/inclusion/", LedgerViewSet, "ledger-inclusion", get="retrieve_inclusion_proof"),
    build_route("ledger/consistency/", LedgerViewSet, "ledger-consistency", get="retrieve_consistency_proof"),
    path("", include("audits.api.urls")),
    path("schema/", OpenApiView.as_view(), name="api-schema"),
    path(
        "docs/", SpectacularSwaggerSplitView.as_view(url_name="api-schema", template_name="api.html"), name="api-docs"
    ),
]
