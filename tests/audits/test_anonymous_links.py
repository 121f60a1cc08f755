"""Tests of an anonymous review link's content, before and after the authors approve its text."""

import json
import re

import pytest

from audits.core.anonymization.text_review import PENDING_APPROVAL_TEXT
from audits.core.bundle.archive import pack_archive, unpack_archive
from audits.models import SignOff
from prespec.operations.integrity.database_checks import find_document_errors
from registry import ledger
from registry.actions import plans
from registry.core.base.files import DiskFile
from registry.core.ledger.digests import compute_digest
from registry.models import Event, LedgerEntry
from tests.audits.review_factories import (
    CONCLUSION_DATA,
    EMBARGO_END,
    REVIEW_URL_SUFFIXES,
    Reviewer,
    extract_text,
    make_named_study,
    module_transaction,
    run_verify,
)
from tests.support import factories
from tests.support.clients import make_api_client, make_session_client

pytestmark = pytest.mark.django_db

IDENTIFIER_PATTERN = re.compile(
    "zq(author|surname|team|town|mentor|clinic|trial|nickname|north|south|technician|assistant|cohort|funder|firm|forge"
    "|charity|reviewer|lot)",
    re.IGNORECASE,
)
METHODS_TEXT = "Cox regression in young women, as in Young (PMID 31234567). Code: github.com/zqhandle/score."


@pytest.fixture(scope="module")
def study(django_db_setup, django_db_blocker):
    with module_transaction(django_db_blocker):
        yield make_named_study()


@pytest.fixture
def cox_study():
    """Return a reported study with team members named Cox and Young, and a step name that the detector misses."""
    team = factories.make_team(factories.make_user(name="Investigator Cox"))
    factories.add_team_member(team, factories.make_user(name="Investigator Young"))
    steps = [
        {"name": "zqnickname", "kind": "linear", "weights": {"marker": 1.25}},
        {"name": "young_score", "kind": "formula", "formula": "2 * zqnickname"},
    ]
    return factories.make_study(
        signature=factories.make_signature(team, name="The Young score", steps=steps),
        embargo_until=EMBARGO_END,
        title="A Cox model for young women",
        disclosures=factories.PLAN["disclosures"] | {"preprocessing": METHODS_TEXT, "models_tried": "About 200 models"},
    )


def get_text_review(study):
    return make_api_client(study.team.members.first()).get(f"/api/v1/studies/{study.pk}/anonymous-text/").json()


def get_passage(study, caption):
    return next(entry for entry in get_text_review(study)["passages"] if entry["caption"].startswith(caption))


def approve_text(study, **decisions):
    return make_api_client(study.team.members.first()).post(f"/api/v1/studies/{study.pk}/anonymous-text/", decisions)


def approve_suggestions(study):
    text_review = get_text_review(study)
    passages = {entry["id"]: entry["suggested"] for entry in text_review["passages"]}
    labels = {entry["label"]: entry["suggested"] for entry in text_review["labels"]}
    assert approve_text(study, passages=passages, labels=labels).status_code == 200


def crawl_link(reviewer, study):
    """Return the headers and text of every page, download and journal check that the link of `reviewer` reaches.

    The journal checks are on `study`.
    """
    responses = [reviewer.get(path) for path in REVIEW_URL_SUFFIXES]
    client, queue, visited_urls = make_session_client(reviewer.user), [f"/reviews/{reviewer.token}/"], set()
    while queue:
        visited_urls.add(path := queue.pop())
        responses.append(page := client.get(path))
        if "html" in page["Content-Type"]:
            links = set(re.findall(r'(?:href|action)="(/(?!static/)[^"#]*)', page.text))
            assert all(reviewer.token in link for link in links)
            # There is a comment form for each of about 150 topics, so one of each kind is visited.
            links = set({link.partition(".")[0] if "?" in link else link: link for link in sorted(links)}.values())
            queue += links - visited_urls - set(queue)
    assert len(visited_urls) > 1
    estimates = reviewer.get("results/").json()["estimates"]
    site = next(entry for entry in estimates if "site" in entry["where"] and entry["estimate"])
    claims = [{"metric": site["metric"], "where": site["where"], "estimate": str(site["estimate"])}]
    responses.append(
        make_api_client().post("/api/v1/checks/", {"study": study.pk, "link": reviewer.token, "claims": claims})
    )
    assert {response.status_code for response in responses} == {200}
    assert responses[-1].json()["claims"][0]["status"] == "match"
    return "\n".join(f"{dict(response.headers)}\n{extract_text(response.content)}" for response in responses)


def find_public_references(text, study):
    """Return the values in `text` that also appear in the public ledger, the stub of `study` or its cohort's page."""
    cohort = study.plan.uses.get().cohort
    entries = list(LedgerEntry.objects.all())
    references = [
        *(study.pk, study.earlier_failure.pk, study.signature.pk, study.team_id, cohort.pk, cohort.depositor.name),
        *(cohort.digest, study.signature.digest, study.evaluation.digest),
        *(EMBARGO_END.isoformat(), f"{EMBARGO_END.day} {EMBARGO_END:%B %Y}", "2024-03-01", "1 Mar 2024", "884213"),
        *(f"{entry.time:%H:%M:%S.%f}" for entry in entries),
        *(value for entry in entries for opening in entry.openings.values() for value in opening.values()),
        *(value for entry in entries for value in json.loads(bytes(entry.leaf))["digests"].values()),
    ]
    # The times of the reviewer's own requests are on the day of the lock, because the test is.
    text = re.sub(r"(written_at|checked_at|Expires)\W+[\w ,:.+-]+", "", text)
    patterns = rf'entry \d+|"(?:entry|index)": ?\d+|at size \d+|{study.locked_at:%Y-%m-%d|%-d %b %Y}'
    return [reference for reference in references if reference in text] + re.findall(patterns, text)


def test_anonymous_link_has_no_name_id_digest_or_date(study):
    named_reviewer, anonymous_reviewer = Reviewer(study), Reviewer(study, anonymous=True)
    for reviewer in (named_reviewer, anonymous_reviewer):
        comment = reviewer.add_comment()
        reviewer.answer_comment(
            comment, f"Zqauthor ran Zqtrial at Zqsouth for {study.pk}; write to zqauthor@example.org."
        )
    named_text = crawl_link(named_reviewer, study)
    assert len({name.lower() for name in IDENTIFIER_PATTERN.findall(named_text)}) == 18
    assert {study.pk, study.plan.digest, "884213"} <= set(find_public_references(named_text, study))

    unapproved_text = crawl_link(anonymous_reviewer, study)
    approve_suggestions(study)
    anonymous_reviewer.decide_comment(comment)
    anonymous_reviewer.rate_all_items()
    assert anonymous_reviewer.sign_review().status_code == 200
    signed_text = crawl_link(anonymous_reviewer, study)
    for text in (unapproved_text, signed_text):
        assert IDENTIFIER_PATTERN.findall(text) == []
        assert find_public_references(text, study) == []
    assert "asked to adjust for age" in signed_text
    assert "asked to adjust for age" not in unapproved_text


def test_anonymous_link_has_the_same_estimates_verdicts_and_findings(study):
    def get_conclusions(reviewer):
        results = reviewer.get("results/").json()
        return (
            [(entry["metric"], entry["estimate"], entry["lower"], entry["method"]) for entry in results["estimates"]],
            [(entry["id"], entry["above"], entry["verdict"], entry["explanation"]) for entry in results["hypotheses"]],
            [(entry["title"], entry["status"], entry["severity"], entry["why"]) for entry in results["findings"]],
        )

    text_review = get_text_review(study)
    passages = {entry["id"]: "[redacted]" for entry in text_review["passages"]}
    labels = {entry["label"]: True for entry in text_review["labels"]}
    assert approve_text(study, passages=passages, labels=labels).status_code == 200
    assert get_conclusions(Reviewer(study, anonymous=True)) == get_conclusions(Reviewer(study))


def test_reviewers_actions_add_no_ledger_entry_about_the_study(study):
    reviewer, size = Reviewer(study, anonymous=True), LedgerEntry.objects.count()
    reviewer.post("reproduce/")
    factories.run_pending_jobs()
    reviewer.rate_all_items()
    assert reviewer.sign_review().json()["review"]["reproductions"] == ["same"]

    entries = LedgerEntry.objects.filter(index__gte=size)
    assert set(entries.values_list("subject", flat=True)) == {reviewer.review.pk, ledger.REGISTRY_SUBJECT}
    [link] = reviewer.authors.get(f"/api/v1/studies/{study.pk}/reviews/").json()["results"]
    assert (
        compute_digest(link["signed_review"]) == link["signed"]["digest"] == entries.last().openings["review"]["digest"]
    )
    assert "A review was signed" in make_session_client(study.team.members.get()).get(study.get_absolute_url()).text
    assert list(find_document_errors()) == []


def test_journal_check_does_not_confirm_a_guessed_id(study):
    token = Reviewer(study, anonymous=True).token

    def check_manuscript(study_id, cited_ids):
        claims = [{"metric": "auc", "estimate": "0.1"}]
        response = make_api_client().post(
            "/api/v1/checks/", {"study": study_id, "link": token, "claims": claims, "cites": cited_ids}
        )
        return response.json()["study"], {entry["check"]: entry for entry in response.json()["checks"]}

    correct_id_result = check_manuscript(study.pk, [study.earlier_failure.pk])
    assert correct_id_result == check_manuscript("PS-00000-00000", ["PS-00000-00001"])
    statuses = [
        check_manuscript(study.pk, cited_ids)[1]["other-evaluations"]["status"] for cited_ids in ([], ["Study1"])
    ]
    assert statuses == ["fail", "pass"]


def test_reviewers_own_text_is_not_redacted(study):
    reviewer = Reviewer(study, anonymous=True)
    reviewer.add_comment(text="Is it Zqsurname?")
    assert reviewer.get().json()["review"]["comments"][0]["text"] == "Is it Zqsurname?"


def test_different_reproduction_is_explained(study):
    study.reproductions.create(
        answer="different", requested_at=study.ended_at, differing_sections=["curves"], software={"numpy": "0.1"}
    )
    reviewer = Reviewer(study, anonymous=True)
    for response in (make_session_client().get(f"/reviews/{reviewer.token}/"), reviewer.get("referee-report.pdf")):
        assert "These parts of the results differ: curves." in extract_text(response.content)


def test_anonymous_bundle_detects_a_changed_file(study, tmp_path):
    result = run_verify(Reviewer(study, anonymous=True).get("bundle.zip").content, tmp_path)
    assert "version 2 of the plan was locked, then approved, then run once" in result.output
    files = dict(unpack_archive(DiskFile(tmp_path / "file")))
    assert run_verify(pack_archive(files | {"results-anonymous.json": b"{}"}), tmp_path).exit_code == 1


def test_version_1_signed_review_opens_without_the_study_id(study):
    reviewer = Reviewer(study, anonymous=True)
    named_reviewer = Reviewer(study)
    comment = named_reviewer.add_comment("finding.not-prespecified")
    named_reviewer.answer_comment(comment, "The lists were checked. See PMID 31234567.")
    named_reviewer.decide_comment(comment)
    named_reviewer.rate_all_items()
    document = named_reviewer.get().json()["review"] | {
        "review": reviewer.review.pk,
        "anonymous": True,
        "conclusion": CONCLUSION_DATA | {"reviewer": ""},
    }
    entry = ledger.append_entry(Event.REVIEW_SIGNED, study.pk, {"review": compute_digest(document)})
    SignOff.objects.create(review=reviewer.review, document=document, entry=entry)

    text = crawl_link(reviewer, study)
    assert (IDENTIFIER_PATTERN.findall(text), find_public_references(text, study)) == ([], [])
    assert "The lists were checked. See [redacted]." in text
    assert "Not verified" in text
    assert list(find_document_errors()) == []


def test_unapproved_passages_and_labels_are_withheld(cox_study):
    reviewer = Reviewer(cox_study, anonymous=True)
    text = crawl_link(reviewer, cox_study)
    assert reviewer.get().json()["title"] == PENDING_APPROVAL_TEXT
    assert re.findall("zqnickname|zqhandle|31234567|[Yy]oung", text) == []
    links_page = make_session_client(cox_study.team.members.first()).get(f"/studies/{cox_study.pk}/reviews/")
    assert "Review the anonymous text" in links_page.text

    approve_suggestions(cox_study)
    overview = reviewer.get().json()
    assert overview["title"] == "A Cox model for young women"
    expected = "Cox regression in young women, as in [redacted] ([redacted]). Code: [redacted]."
    assert overview["versions"][0]["plan"]["disclosures"]["preprocessing"] == expected
    text = crawl_link(reviewer, cox_study)
    assert ("2 * zqnickname" in text, re.findall("young_score|Young", text)) == (True, [])
    approve_text(cox_study, labels={"zqnickname": True})
    assert "zqnickname" not in crawl_link(reviewer, cox_study)
    assert reviewer.get().json()["title"] == overview["title"]


def test_edit_must_be_a_redaction(cox_study):
    passage_id = get_passage(cox_study, "Models tried")["id"]
    invalid_bodies = [
        {"passages": {passage_id: "About 2 models"}},
        {"passages": {passage_id: "About models"}},
        {"passages": {passage_id: ""}},
        {"passages": {"unknown": "[redacted]"}},
        {"labels": {"not": True}},
    ]
    assert [approve_text(cox_study, **decisions).status_code for decisions in invalid_bodies] == [400] * len(
        invalid_bodies
    )
    assert get_passage(cox_study, "Models tried")["shown"] is None
    assert approve_text(cox_study, passages={passage_id: "About [redacted] models"}).status_code == 200
    assert (
        "About [redacted] models"
        in make_session_client().get(f"/reviews/{Reviewer(cox_study, anonymous=True).token}/").text
    )


def test_answer_is_sent_verbatim_or_held_for_approval(cox_study):
    reviewer = Reviewer(cox_study, anonymous=True)
    neutral_answer, identifying_answer = (
        "We used Cox regression in young women.",
        f"Young did, for {cox_study.pk}. Young did.",
    )
    responses = [
        reviewer.answer_comment(reviewer.add_comment(text=text), text) for text in (neutral_answer, identifying_answer)
    ]
    assert [response.json()["shown_answer"] for response in responses] == [neutral_answer, PENDING_APPROVAL_TEXT]

    passage_id = get_text_review(cox_study)["passages"][-1]["id"]
    assert approve_text(cox_study, passages={passage_id: identifying_answer}).status_code == 400
    edited_answer = "[redacted] did, for [redacted]. Young did."
    approve_text(cox_study, passages={passage_id: edited_answer})
    assert [entry["answer"] for entry in reviewer.get().json()["review"]["comments"]] == [neutral_answer, edited_answer]


def test_amendment_needs_its_own_approval_and_a_public_title_is_suggested():
    study = factories.make_study("locked", title="A first wording")
    author, reviewer = study.team.members.get(), Reviewer(study, anonymous=True)
    assert get_passage(study, "Title")["suggested"] == "[redacted]"
    approve_text(study, passages={get_passage(study, "Title")["id"]: "A first wording"})
    hypothesis = {"id": "H2", "role": "secondary", "metric": "auc", "where": {"site": "North"}, "above": 0.5}
    changes = {"title": "A second wording", "hypotheses": [*factories.PLAN["hypotheses"], hypothesis]}
    spec = factories.make_plan_spec(study.signature, study.plan.uses.get().cohort, **changes)
    proposal = plans.propose_plan(actor=author, study=study, spec=spec)
    factories.run_pending_jobs()
    plans.amend_plan(actor=author, study=study, digest=proposal.digest, reason="Zqmentor asked.")

    first_version, second_version = reviewer.get().json()["versions"]
    assert (first_version["plan"]["title"], second_version["plan"]["title"], second_version["reason"]) == (
        "A first wording",
        PENDING_APPROVAL_TEXT,
        PENDING_APPROVAL_TEXT,
    )
    assert second_version["plan"]["hypotheses"][1]["where"] == {"site": "Site1"}


def test_preview_saves_nothing_and_an_error_keeps_the_edit(cox_study):
    client, path = make_session_client(cox_study.team.members.first()), f"/studies/{cox_study.pk}/anonymous-text/"
    field = f"passages.{get_passage(cox_study, 'Title')['id']}"
    assert (
        "<h1>A [redacted] for young women</h1>"
        in client.post(path, {field: "A [redacted] for young women", "preview": ""}).text
    )
    assert get_passage(cox_study, "Title")["shown"] is None
    rejected_response = client.post(path, {field: "A perfect model"})
    assert (rejected_response.status_code, "A perfect model</textarea>" in rejected_response.text) == (400, True)
