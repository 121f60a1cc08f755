"""Tests that unique marker values in a cohort never appear outside the vault."""

import html
import io
import logging
import re
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import pytest
from django.core import mail
from django.db import connection
from pypdf import PdfReader

from registry import jobs
from registry.models import Cohort, Job
from tests.support import factories
from tests.support.clients import make_api_client, make_session_client

MARKER_PATTERN = re.compile(rb"(?i)canary[\w-]*|7\.?731977")
LEAK_ROWS_SCRIPT = """
import logging, warnings

rows = str([deposit.files for deposit in deposits.values()])
sys.stdout.write(rows)
sys.stdout.flush()
sys.stderr.write(rows)
logging.getLogger().error(rows)
warnings.warn(rows, stacklevel=1)
raise ValueError(rows)
"""


def make_marked_samples():
    samples = factories.simulate_samples(seed=1)
    samples["id"] = [f"CANARY-ID-{row}" for row in range(len(samples))]
    samples["address"] = "CANARY-UNLISTED"
    samples.loc[3, ["marker", "other"]] = 7.731977
    samples["lot"] = "A common lot"
    samples.loc[4, ["lot", "site"]] = "CANARY-LOT", "CANARY-SITE"
    samples.loc[5, "grade"] = "CANARY-GRADE"
    return samples


def deposit_over_http(custodian, samples):
    files = []
    for name, data in factories.make_cohort_files(samples, provenance={"site": "site", "reagent_lot": "lot"}).items():
        files.append(io.BytesIO(data))
        files[-1].name = name
    response = make_api_client(custodian).post("/api/v1/cohorts/", {"files": files}, format="multipart")
    return Cohort.objects.get(pk=response.json()["id"])


def extract_response_text(response):
    content = response.getvalue()
    if content.startswith(b"%PDF"):
        return " ".join(page.extract_text() for page in PdfReader(io.BytesIO(content)).pages).encode()
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as bundle:
            return b" ".join(map(bundle.read, bundle.namelist()))
    return content


def crawl_pages(user, paths):
    """Return the content of every page that `user` can reach from `paths`, keyed by path."""
    client, content_by_path, pending_paths = make_session_client(user), {}, set(paths)
    while pending_paths:
        path = pending_paths.pop()
        content_by_path[path] = extract_response_text(client.get(path))
        links = re.findall(
            r'href="(/(?:api/v1/)?(?:studies|cohorts|signatures|ledger)[^"#?]*)',
            content_by_path[path].decode("latin-1"),
        )
        pending_paths |= set(map(html.unescape, links)) - set(content_by_path)
    return content_by_path


def dump_database():
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            cells = [bytes(cell) if isinstance(cell, memoryview) else cell for row in cursor.fetchall() for cell in row]
            yield table, repr(cells).encode()


@pytest.mark.django_db(transaction=True)
def test_no_marker_leaves_the_vault(settings, tmp_path, monkeypatch, caplog, capfd, faults):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(jobs, "current_app", broker := mock.Mock())
    monkeypatch.setitem(jobs.MAX_ATTEMPTS, Job.Kind.RUN, 1)
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "numba")
    custodian, team = factories.make_custodian(), factories.make_team()

    rejected_cohort = deposit_over_http(custodian, make_marked_samples().replace({"relapse": {"no": "CANARY-STATUS"}}))
    factories.run_pending_jobs()
    cohort, development_cohort = (
        deposit_over_http(custodian, samples) for samples in (make_marked_samples(), make_marked_samples().head(40))
    )
    factories.run_pending_jobs()
    failed_draft = factories.make_study("draft", team=team, cohort=cohort, include="grade == 'III'")
    crashed_study = factories.make_study("running", team=team, cohort=cohort)
    with faults.replace_handler(LEAK_ROWS_SCRIPT):
        factories.run_pending_jobs(in_process=False)
    signature = factories.make_signature(team, development={"cohort": development_cohort.pk})
    reported_study = factories.make_study("running", signature=signature, cohort=cohort)
    factories.run_pending_jobs(in_process=False)

    for instance in (rejected_cohort, crashed_study, reported_study):
        instance.refresh_from_db()
    assert failed_draft.plan.preflight.state == "failed"
    assert (rejected_cohort.state, crashed_study.state, reported_study.state) == ("rejected", "failed", "reported")
    assert "ValueError" in caplog.text
    instances = (rejected_cohort, cohort, development_cohort, failed_draft, crashed_study, reported_study, signature)
    paths = [prefix + instance.get_absolute_url() for instance in instances for prefix in ("", "/api/v1")]
    paths += [f"/api/v1/studies/{reported_study.pk}/{suffix}" for suffix in ("results/", "report.pdf", "bundle.zip")]
    paths += [f"/api/v1/cohorts/{rejected_cohort.pk}/custody/", "/studies/", "/cohorts/"]

    content_by_location = {
        **crawl_pages(team.members.get(), paths),
        **dict(dump_database()),
        **{
            path: path.read_bytes()
            for directory in (settings.HOME, tmp_path)
            for path in Path(directory).rglob("*")
            if path.is_file()
        },
        "logs": (caplog.text + "".join(capfd.readouterr())).encode(),
        "broker": repr(broker.mock_calls).encode(),
        "email": b" ".join(message.message().as_bytes() for message in mail.outbox),
    }
    assert {
        location: match[0]
        for location, content in content_by_location.items()
        if (match := MARKER_PATTERN.search(content))
    } == {}
    assert all(content_by_location[location] for location in ("logs", "email", "evaluations_evaluation"))
    assert broker.send_task.called

    # Positive control: the custodian's pages contain both kinds of confidential message.
    custodian_pages = crawl_pages(custodian, [rejected_cohort.get_absolute_url()])
    assert b"CANARY-STATUS" in custodian_pages[rejected_cohort.get_absolute_url()]
    assert b"CANARY-ID" in custodian_pages[reported_study.get_absolute_url()]
