"""Request tests of the review pages, including submissions from a stale page and double submissions."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from audits.models import Judgement, Review, SignOff, SignOffDraft
from evaluations.actions.reproductions import finish_reproduction
from registry.models import LedgerEntry
from tests.audits.review_factories import CONCLUSION_DATA, Reviewer, extract_text, module_transaction
from tests.support import factories
from tests.support.clients import make_session_client
from tests.support.html_forms import find_form, get_page_text, open_form

pytestmark = pytest.mark.django_db

DECISION_DATA = {"disposition": "dismissed", "reason": "A typed reason."}
SAVE_DRAFT_DATA = {"save_draft": ""}


@pytest.fixture(scope="module")
def study(django_db_setup, django_db_blocker):
    with module_transaction(django_db_blocker):
        yield factories.make_study()


@pytest.fixture
def reviewer(study):
    reviewer = Reviewer(study)
    reviewer.page_url = f"/reviews/{reviewer.token}/"
    reviewer.client = make_session_client(reviewer.user)
    return reviewer


@pytest.fixture
def author_client(study):
    return make_session_client(study.team.members.get())


def open_review_form(reviewer, path):
    return open_form(reviewer.client, reviewer.page_url + path)


def list_item_keys(form):
    return [name.removeprefix("rating.") for name in form.data if name.startswith("rating.")]


def get_ratings(reviewer):
    return dict(reviewer.review.judgements.values_list("item", "rating"))


def finish_as_different(study):
    finish_reproduction(reproduction=study.reproductions.last(), differing_sections=["estimates"], software={"a": "1"})


def test_review_precedes_report_and_each_topic_has_a_comment_control(reviewer):
    page = reviewer.client.get(reviewer.page_url)
    assert page.text.index('id="review"') < page.text.index('id="history"') < page.text.index('id="report-summary"')
    topics = page.context["overview"].topics.keys() - {"study"}
    assert set(re.findall(r'comment/\?topic=([^"]+)', page.text)) == topics
    assert set(re.findall(r'href="#([^"]+)', page.text)) <= set(re.findall(r' id="([^"]+)', page.text))
    assert 'aria-label="This page"' in page.text


def test_comment_is_sent_once_and_kept_if_review_was_signed(reviewer):
    page = reviewer.client.get(f"{reviewer.page_url}comment/?topic=finding.shared-source")
    assert "<select" not in page.text
    form = find_form(page)
    for _ in range(2):
        assert form.submit({"text": "A concern."}, follow=False).url == f"{reviewer.page_url}#finding.shared-source"
    comment = reviewer.review.comments.get()
    assert f'href="#comment-{comment.pk}">1 sent' in reviewer.client.get(reviewer.page_url).text

    reviewer.decide_comment(comment.pk)
    reviewer.rate_all_items()
    reviewer.sign_review()
    page = form.submit({"text": "A late concern."})
    assert (page.status_code, find_form(page).data["text"], find_form(page).buttons) == (409, "A late concern.", [])
    assert "?topic=" not in reviewer.client.get(reviewer.page_url).text


def test_comment_on_unknown_topic_keeps_text_and_offers_topics(reviewer):
    page = open_review_form(reviewer, "comment/").submit({"topic": "hypothesis.Label1", "text": "A concern."})
    assert (page.status_code, find_form(page).data["text"], "<select" in page.text) == (400, "A concern.", True)


def test_decision_requires_displayed_answer_and_is_idempotent(reviewer):
    comment = reviewer.add_comment()
    form = open_review_form(reviewer, f"comments/{comment}/decide/")
    reviewer.answer_comment(comment, "A new answer.")
    page = form.submit(DECISION_DATA)
    assert (page.status_code, "A new answer." in page.text) == (409, True)
    assert not reviewer.review.comments.get().disposition
    form = find_form(page)
    assert [form.submit(follow=False).status_code for _ in range(2)] == [302, 302]
    assert form.submit({"disposition": "confirmed"}).status_code == 409
    assert reviewer.review.comments.values("disposition", "reason").get() == DECISION_DATA


def test_not_rated_deletes_rating(reviewer):
    reviewer.rate_all_items()
    form = open_review_form(reviewer, "judge/")
    first_item, second_item, *other_items = list_item_keys(form)
    assert form.submit({f"rating.{first_item}": "", f"note.{first_item}": "A note."}).status_code == 400
    assert form.submit({f"rating.{first_item}": ""}, follow=False).status_code == 302
    rating = {"item": second_item, "rating": ""}
    assert reviewer.post("judgements/", {"judgements": [rating | {"note": "A note."}]}).status_code == 400
    assert reviewer.post("judgements/", {"judgements": [rating]}).status_code == 200
    assert get_ratings(reviewer) == dict.fromkeys(other_items, "adequate")


def test_stale_ratings_are_merged_and_conflicts_are_reported(reviewer):
    form = open_review_form(reviewer, "judge/")
    first_item, second_item, third_item, *other_items = list_item_keys(form)
    for item in (first_item, first_item, second_item):
        values = {f"rating.{item}": "inadequate", f"note.{item}": "Two\r\nlines"}
        assert form.submit(values, follow=False).status_code == 302
    saved_ratings = {first_item: "inadequate", second_item: "inadequate"}
    assert get_ratings(reviewer) == saved_ratings

    page = form.submit({f"rating.{first_item}": "unclear", f"rating.{third_item}": "unclear", "rest": "adequate"})
    assert (page.status_code, get_ratings(reviewer)) == (409, saved_ratings)
    assert "It is now saved as inadequate" in page.text
    assert [find_form(page).submit(follow=False).status_code for _ in range(2)] == [302, 302]
    expected_ratings = {first_item: "unclear", second_item: "inadequate", third_item: "unclear"}
    assert get_ratings(reviewer) == expected_ratings | dict.fromkeys(other_items, "adequate")


def test_authors_see_ratings_before_and_after_sign_off(study, reviewer, author_client):
    item = reviewer.rate_all_items().json()["items"][0]
    rating = {"item": item["item"], "rating": "inadequate", "note": "No <flow> diagram."}
    reviewer.post("judgements/", {"judgements": [rating]})
    assert rating in reviewer.authors.get(f"/api/v1/studies/{study.pk}/reviews/").json()["results"][0]["judgements"]
    pages = [author_client.get(reviewer.review.get_absolute_url())]
    assert reviewer.sign_review().status_code == 200
    pages += [author_client.get(reviewer.review.get_absolute_url()), reviewer.client.get(reviewer.page_url)]
    for page in pages:
        assert f"Inadequate (1) {item['title']}Reviewer's note: No <flow> diagram." in get_page_text(page)


def test_reproduction_is_requested_once(study, reviewer):
    form = open_review_form(reviewer, "reproduce/")
    assert [form.submit(follow=False).status_code for _ in range(2)] == [302, 302]
    finish_as_different(study)
    page = form.submit()
    assert (page.status_code, "Results so far: different" in get_page_text(page)) == (409, True)
    assert study.reproductions.count() == 1


def test_sign_off_waits_for_reproduction_and_signs_result_once(study, reviewer):
    reviewer.rate_all_items()
    reviewer.post("reproduce/")
    assert "running reproduction" in reviewer.sign_review().json()["detail"]
    page = open_review_form(reviewer, "sign-off/").submit(CONCLUSION_DATA)
    assert (page.status_code, "running reproduction" in page.text) == (409, True)

    finish_as_different(study)
    page = find_form(page).submit()
    assert (page.status_code, "Results so far: different" in get_page_text(page)) == (409, True)
    assert not SignOff.objects.exists()
    assert [find_form(page).submit(follow=False).status_code for _ in range(2)] == [302, 302]
    record = SignOff.objects.get().record
    assert (record.reproductions, record.conclusion.summary) == (["different"], CONCLUSION_DATA["summary"])
    assert (LedgerEntry.objects.filter(event="review-signed").count(), SignOffDraft.objects.count()) == (1, 0)


def test_sign_off_is_rejected_if_ratings_changed(reviewer):
    reviewer.rate_all_items()
    form = open_review_form(reviewer, "sign-off/")
    Judgement.objects.update(rating="unclear")
    page = form.submit(CONCLUSION_DATA)
    assert (page.status_code, "the ratings changed" in page.text, SignOff.objects.count()) == (409, True, 0)


def test_reproduction_after_sign_off_is_shown_beside_signed_review(study, reviewer, author_client):
    reviewer.rate_all_items()
    signed_record = reviewer.sign_review().json()["review"]
    reviewer.post("reproduce/")
    finish_as_different(study)
    assert reviewer.get().json()["review"] == signed_record
    for response in (
        reviewer.get("referee-report.pdf"),
        reviewer.client.get(reviewer.page_url),
        author_client.get(reviewer.review.get_absolute_url()),
    ):
        assert "Their results are now: different." in " ".join(extract_text(response.content).split())


def test_summary_is_kept_after_rejected_sign_off_for_its_account_only(reviewer, author_client):
    assert open_review_form(reviewer, "sign-off/").submit(CONCLUSION_DATA).status_code == 409
    url = f"{reviewer.page_url}sign-off/"
    form = open_form(make_session_client(reviewer.user), url)
    assert (form.data["summary"], form.data["recommendation"]) == (CONCLUSION_DATA["summary"], ["qualified"])
    assert open_form(author_client, url).data["summary"] == ""


def test_stale_draft_does_not_replace_newer_draft(reviewer):
    form = open_review_form(reviewer, "sign-off/")
    assert [form.submit(SAVE_DRAFT_DATA | {"summary": "First tab."}, follow=False).status_code for _ in range(2)] == [
        302
    ] * 2
    page = form.submit(SAVE_DRAFT_DATA | {"summary": "Second tab."})
    assert (page.status_code, "First tab." in page.text) == (409, True)
    assert SignOffDraft.objects.get().document["summary"] == "First tab."
    assert find_form(page).submit(SAVE_DRAFT_DATA, follow=False).status_code == 302
    assert SignOffDraft.objects.get().document["summary"] == "Second tab."


def test_summary_is_kept_if_session_has_ended(reviewer):
    form = open_review_form(reviewer, "sign-off/")
    reviewer.client.logout()
    form.submit(CONCLUSION_DATA | {"draft_owner": str(reviewer.user.pk)}, follow=False)
    assert not SignOffDraft.objects.exists()
    assert form.submit(CONCLUSION_DATA, follow=False).url.startswith("/accounts/login/")
    assert open_form(make_session_client(reviewer.user), form.action).data["summary"] == CONCLUSION_DATA["summary"]


@pytest.mark.parametrize(("column", "message"), [("expires_at", "has expired"), ("revoked_at", "was revoked")])
def test_ended_link_says_so_and_reveals_nothing(study, reviewer, column, message):
    form = open_review_form(reviewer, "comment/")
    Review.objects.update(**{column: timezone.now() - timedelta(seconds=1)})
    pages = [make_session_client().get(reviewer.page_url + path) for path in ("", "judge/", "sign-off/")]
    for response in (*pages, reviewer.get(), reviewer.get("report.pdf"), form.submit({"text": "Unsent <text>"})):
        assert (response.status_code, message in response.text) == (404, True)
        hidden_texts = (study.pk, study.title, study.team.name, reviewer.review.pk, f"{timezone.now():%Y}")
        assert not [text for text in hidden_texts if text in response.text]
    assert "Unsent &lt;text&gt;" in response.text
    assert "has ended" not in reviewer.client.get("/reviews/unknown/").text


def test_answer_is_sent_once_and_rejected_on_revoked_link(reviewer, author_client):
    url = reviewer.review.get_absolute_url()
    comments = [reviewer.add_comment(text=text) for text in ("First?", "Second?")]
    first_form, second_form = (open_form(author_client, url, f"{url}comments/{pk}/answer/") for pk in comments)
    assert "can now read your answer" in first_form.submit({"text": "Yes."}).text
    assert "already submitted" in first_form.submit({"text": "Yes."}).text
    assert first_form.submit({"text": "No."}).status_code == 409

    reviewer.authors.post(f"{reviewer.authors_url}revoke/")
    page = second_form.submit({"text": "A late answer."})
    assert (page.status_code, find_form(page).data["text"]) == (409, "A late answer.")
    assert "the reviewer cannot read an answer" in page.text
    assert reviewer.answer_comment(comments[1], "A late answer.").status_code == 409
    assert [comment.answer for comment in reviewer.review.comments.all()] == ["Yes.", ""]
    assert "Send the answer" not in author_client.get(url).text


def test_revocation_needs_confirmation_of_current_state(reviewer, author_client):
    url = reviewer.review.get_absolute_url()
    assert f'href="{url}revoke/"' in author_client.get(url).text
    form = open_form(author_client, f"{url}revoke/")
    reviewer.rate_all_items()
    reviewer.sign_review()
    page = form.submit()
    assert (page.status_code, "download the referee report" in page.text) == (409, True)
    assert Review.objects.get().is_open
    assert "The link no longer works" in find_form(page).submit().text
    assert "already submitted" in find_form(page).submit().text
    assert not Review.objects.get().is_open
