"""URL patterns of the web pages. Each needs a row in the permission matrix of tests/access."""

from allauth.urls import build_provider_urlpatterns
from django.urls import include, path

from audits.views.sample_size import show_sample_size
from audits.views.signatures import show_signature
from audits.views.studies import show_study
from evaluations.views.plan_form import PlanFormView
from evaluations.views.reproductions import ReproduceView
from evaluations.views.runs import ResumeRunView
from registry.views import (
    account_administration,
    approval_withdrawal,
    cohorts,
    deposit_drafts,
    lists,
    planned_cohorts,
    study_actions,
    submissions,
    teams,
    users,
)

handler404 = "registry.api.errors.handle_not_found"

urlpatterns = [
    path("", lists.show_home, name="home"),
    path("ledger/", lists.list_ledger_entries, name="ledger"),
    path("sample-size/", show_sample_size, name="sample-size"),
    path("studies/", lists.list_studies, name="studies"),
    path("studies/new/", PlanFormView.as_view(), name="study-new"),
    path("studies/upload/", submissions.UploadStudyView.as_view(), name="study-upload"),
    path("studies/<slug:id>/", show_study, name="study"),
    path("studies/<slug:id>/edit/", PlanFormView.as_view(), name="study-edit"),
    path("studies/<slug:id>/upload/", submissions.UploadStudyView.as_view(), name="study-reupload"),
    path("studies/<slug:id>/lock/", study_actions.LockView.as_view(), name="study-lock"),
    path("studies/<slug:id>/amend/", study_actions.AmendView.as_view(), name="study-amend"),
    path("studies/<slug:id>/discard/", study_actions.DiscardView.as_view(), name="study-discard"),
    path("studies/<slug:id>/request/", study_actions.RequestUnblindingView.as_view(), name="study-request"),
    path("studies/<slug:id>/withdraw/", study_actions.WithdrawView.as_view(), name="study-withdraw"),
    path("studies/<slug:id>/lift-embargo/", study_actions.LiftEmbargoView.as_view(), name="study-lift-embargo"),
    path(
        "studies/<slug:id>/add-publication/", study_actions.AddPublicationView.as_view(), name="study-add-publication"
    ),
    path("studies/<slug:id>/reproduce/", ReproduceView.as_view(), name="study-reproduce"),
    path("studies/<slug:id>/resume/", ResumeRunView.as_view(), name="study-resume"),
    path("approvals/<int:id>/approve/", study_actions.ApproveView.as_view(), name="approval-approve"),
    path("approvals/<int:id>/decline/", study_actions.DeclineView.as_view(), name="approval-decline"),
    path("approvals/<int:id>/withdraw/", approval_withdrawal.WithdrawApprovalView.as_view(), name="approval-withdraw"),
    path("signatures/", lists.list_signatures, name="signatures"),
    path("signatures/new/", submissions.RegisterSignatureView.as_view(), name="signature-new"),
    path("signatures/<slug:id>/", show_signature, name="signature"),
    path("cohorts/", lists.list_cohorts, name="cohorts"),
    path("cohorts/new/", cohorts.deposit_cohort_view, name="cohort-new"),
    path("cohorts/plan/", planned_cohorts.PlanCohortView.as_view(), name="cohort-plan"),
    path("cohorts/<slug:id>/", cohorts.show_cohort, name="cohort"),
    path("cohorts/<slug:id>/deposit/", cohorts.deposit_cohort_view, name="cohort-fulfil"),
    path("cohorts/<slug:id>/table/", deposit_drafts.ChooseSampleTableView.as_view(), name="cohort-table"),
    path("cohorts/<slug:id>/columns/", deposit_drafts.MapColumnsView.as_view(), name="cohort-columns"),
    path("cohorts/<slug:id>/values/", deposit_drafts.MapValuesView.as_view(), name="cohort-values"),
    path("cohorts/<slug:id>/confirm/", deposit_drafts.ConfirmDepositView.as_view(), name="cohort-confirm"),
    path("cohorts/<slug:id>/delete/", deposit_drafts.DeleteDepositView.as_view(), name="cohort-delete"),
    path("cohorts/<slug:id>/minimum/", cohorts.SetMinimumView.as_view(), name="cohort-minimum"),
    path("cohorts/<slug:id>/add-custodian/", cohorts.AddCustodianView.as_view(), name="cohort-add-custodian"),
    path("cohorts/<slug:id>/remove-custodian/", cohorts.RemoveCustodianView.as_view(), name="cohort-remove-custodian"),
    path("cohorts/<slug:id>/destroy/", cohorts.DestroyDataView.as_view(), name="cohort-destroy"),
    path("cohorts/<slug:id>/revoke-key/", cohorts.RevokeSiteKeyView.as_view(), name="cohort-revoke-key"),
    path("cohorts/<slug:id>/hand-over/", cohorts.HandOverView.as_view(), name="cohort-hand-over"),
    path("teams/new/", teams.CreateTeamView.as_view(), name="team-new"),
    path("teams/<slug:id>/", teams.TeamView.as_view(), name="team"),
    path("teams/<slug:id>/join/", teams.JoinTeamView.as_view(), name="team-join"),
    path("teams/<slug:id>/cancel-invitation/", teams.CancelInvitationView.as_view(), name="team-cancel-invitation"),
    path("teams/<slug:id>/remove-member/", teams.RemoveMemberView.as_view(), name="team-remove-member"),
    path("workspace/", users.show_workspace, name="workspace"),
    path("account/", users.AccountView.as_view(), name="account"),
    path("account/tokens/new/", users.CreateTokenView.as_view(), name="token-new"),
    path("account/tokens/<slug:id>/revoke/", users.RevokeTokenView.as_view(), name="token-revoke"),
    path("people/", account_administration.list_accounts, name="accounts"),
    path("people/<int:id>/vet/", account_administration.VetCustodianView.as_view(), name="person-vet"),
    path("people/<int:id>/unvet/", account_administration.UnvetCustodianView.as_view(), name="person-unvet"),
    path(
        "people/<int:id>/reset-second-factor/",
        account_administration.ResetSecondFactorView.as_view(),
        name="person-reset-second-factor",
    ),
    path("", include("audits.views.urls")),
    path("", include("prespec.operations.monitoring.views")),
    # Included separately, to omit allauth's redirects from its legacy URLs.
    path("accounts/", include("allauth.account.urls")),
    path("accounts/2fa/", include("allauth.mfa.urls")),
    path("accounts/3rdparty/", include("allauth.socialaccount.urls")),
    path("accounts/", include(build_provider_urlpatterns())),
    path("api/v1/", include("prespec.api_urls")),
]
