"""Tests of the journal check of a file, through the API and the page."""

import base64
import hashlib
import html
import io
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from pypdf import PdfReader

from audits.queries.published_results import load_results
from tests.audits.review_factories import EMBARGO_END, make_link, module_transaction, run_verify
from tests.support import factories
from tests.support.clients import make_api_client, make_session_client

pytestmark = pytest.mark.django_db

UNCLEAR_TEXT = "\n\nDiscussion\n\nA sensitivity of 12.3% is unremarkable."


@pytest.fixture(scope="module")
def study(django_db_setup, django_db_blocker):
    with module_transaction(django_db_blocker):
        yield factories.make_study(embargo_until=EMBARGO_END)


@pytest.fixture
def text(study):
    return f"The study is registered as {study.pk}. The AUC was {load_results(study).find_estimate('auc').estimate}."


def post_file(text, **fields):
    file = SimpleUploadedFile("paper.txt", text.encode())
    return make_api_client().post("/api/v1/checks/manuscript/", {"file": file, **fields}, format="multipart")


def test_receipt_has_the_digest_and_the_decisions_but_not_the_text(study, text, tmp_path):
    text += UNCLEAR_TEXT
    response = post_file(text, link=make_link(study)[1], decisions=["2=other-source"], pdf=True).json()
    digest = hashlib.sha256(text.encode()).hexdigest()

    assert (response["study"], response["verdict"], response["file"]["sha256"]) == (study.pk, "pass", digest)
    assert "unremarkable" in response["claims"][1]["quote"]
    assert "unremarkable" not in response["receipt"]
    verification = run_verify(response["receipt"].encode(), tmp_path)
    assert verification.exit_code == 0
    assert digest in verification.output
    assert "The editor decided: Not a result of this study." in verification.output
    [page] = PdfReader(io.BytesIO(base64.b64decode(response["pdf"]))).pages
    assert "The manuscript passes" in page.extract_text()


def test_embargoed_results_need_a_link_and_an_anonymous_one_hides_the_id(study, text):
    rejection = post_file(text).json()
    assert (rejection["study"], rejection["verdict"], rejection["claims"]) == (study.pk, "fail", [])

    response = post_file(text.replace(study.pk, "[blinded]"), link=make_link(study, anonymous=True)[1])
    assert response.json()["claims"][0]["status"] == "match"
    assert study.pk not in response.content.decode()


def test_manuscript_without_a_study_id_is_rejected():
    response = post_file("The AUC was 0.7.")
    assert (response.status_code, response.json()["problems"][0]["code"]) == (400, "no-study")


def test_editor_resolves_a_statement_on_the_page(study, text):
    client = make_session_client()
    page = client.post("/check/", {"pasted": text + UNCLEAR_TEXT, "link": make_link(study)[1]}).content.decode()
    assert "the check is incomplete" in page
    assert "A sensitivity of <mark>12.3%</mark> is unremarkable." in page
    token = html.unescape(re.search(r'name="submission" value="([^"]+)"', page)[1])

    assert "the manuscript passes" in client.post("/check/", {"submission": token, "decision-2": "other-source"}).text
    assert "does not pass" in client.post("/check/", {"submission": token, "decision-2": "misreported"}).text
    for fields, message in [
        ({"submission": token, "decision-1": "other-source"}, "takes no decision"),
        ({"submission": f"x{token}"}, "out of date"),
    ]:
        response = client.post("/check/", fields)
        assert (response.status_code, message in response.text) == (400, True)
