"""URL patterns for the journal check, the review pages and the feed."""

from django.urls import path, re_path

from audits.views import anonymous_text, checks, feed, review_links, reviews, sign_off

_TEAM_REVIEW_PATTERN = "studies/(?P<id>[-0-9A-Za-z]{1,20})/reviews/(?P<review>[-0-9A-Za-z]{1,20})"
_LINK_PATTERN = "reviews/(?P<token>[-_0-9A-Za-z]{1,64})"
_COMMENT_PATTERN = "comments/(?P<comment>[0-9]{1,18})"

urlpatterns = [
    path("check/", checks.ManuscriptCheckFormView.as_view(), name="check"),
    path("feed.xml", feed.StudyFeed(), name="feed"),
    path("studies/<slug:id>/reviews/", review_links.ReviewLinksView.as_view(), name="review-links"),
    path("studies/<slug:id>/anonymous-text/", anonymous_text.AnonymousTextView.as_view(), name="anonymous-text"),
    re_path(f"^{_TEAM_REVIEW_PATTERN}/$", review_links.show_comments, name="review-comments"),
    re_path(f"^{_TEAM_REVIEW_PATTERN}/revoke/$", review_links.RevokeLinkView.as_view(), name="review-revoke"),
    re_path(
        f"^{_TEAM_REVIEW_PATTERN}/{_COMMENT_PATTERN}/answer/$",
        review_links.AnswerCommentView.as_view(),
        name="review-answer",
    ),
    re_path(f"^{_LINK_PATTERN}/$", reviews.show_review, name="review"),
    re_path(f"^{_LINK_PATTERN}/comment/$", reviews.AddCommentView.as_view(), name="review-comment"),
    re_path(f"^{_LINK_PATTERN}/{_COMMENT_PATTERN}/decide/$", reviews.DecideCommentView.as_view(), name="review-decide"),
    re_path(f"^{_LINK_PATTERN}/judge/$", reviews.RateItemsView.as_view(), name="review-judge"),
    re_path(f"^{_LINK_PATTERN}/reproduce/$", reviews.ReviewerReproduceView.as_view(), name="review-reproduce"),
    re_path(f"^{_LINK_PATTERN}/sign-off/$", sign_off.SignReviewView.as_view(), name="review-sign-off"),
]
