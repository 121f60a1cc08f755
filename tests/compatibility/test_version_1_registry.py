"""Tests that a simulated registry written by Prespec 0.1.0 opens, runs, reproduces and restores on both databases."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace
from zipfile import ZipFile

import httpx
import pytest

from tests.integration.servers import PostgreSQL, find_executable, run_servers
from tests.support.live_registry import ApiSession, build_environment, run_prespec, wait_until
from tests.support.server_process import run_server
from tests.support.version_1_archive import extract_version_1_registry

DATABASES = ["sqlite", pytest.param("postgresql", marks=pytest.mark.services)]


@pytest.fixture
def stored_registry(tmp_path):
    """Return the unpacked archive's `directory`, its manifest's keys, and the `environment` of its data directory."""
    extract_version_1_registry(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    environment = build_environment(tmp_path / "home", PRESPEC_BACKUP_PASSPHRASE=manifest["passphrase"])
    return SimpleNamespace(**manifest, directory=tmp_path, environment=environment)


@pytest.fixture(params=DATABASES)
def database_url(request, stored_registry):
    """Yield the URL of an empty PostgreSQL database, added to the registry's environment, or None for SQLite."""
    with ExitStack() as stack:
        if request.param == "postgresql":
            (server,) = stack.enter_context(run_servers(PostgreSQL))
            stored_registry.environment["DATABASE_URL"] = server.create_database()
        yield stored_registry.environment.get("DATABASE_URL")


@contextmanager
def serve_registry(stored_registry):
    tokens = stored_registry.tokens["investigator"], stored_registry.tokens["custodian"]
    with (
        run_server(stored_registry.environment["PRESPEC_HOME"], **stored_registry.environment) as service,
        closing(ApiSession(service.url, tokens)) as users,
        httpx.Client(base_url=service.url, trust_env=False, timeout=60) as anonymous_client,
    ):
        yield users, anonymous_client


def assert_states_are_unchanged(stored_registry, users):
    # The service finishes the running study's queued job as soon as it starts.
    users.wait_for_results(stored_registry.studies["running"])
    expected = {name: name for name in stored_registry.studies} | {"embargoed": "reported", "running": "reported"}
    assert {
        name: users.get_json(f"studies/{study}/")["state"] for name, study in stored_registry.studies.items()
    } == expected


def assert_results_are_unchanged(stored_registry, users):
    study = stored_registry.studies["reported"]
    with ZipFile(stored_registry.directory / "bundle.zip") as bundle:
        assert users.get_json(f"studies/{study}/results/") == json.loads(bundle.read("results.json"))
        assert users.investigator.get(f"studies/{study}/report.pdf").content == bundle.read("report.pdf")
    assert users.get_json(f"studies/{study}/receipts/1/") == json.loads(
        (stored_registry.directory / "lock-receipt.json").read_text()
    )


def assert_pages_open(stored_registry, client):
    studies, links = stored_registry.studies, stored_registry.review_links
    urls = ["/", "/studies/", "/signatures/", "/cohorts/", "/ledger/", "/feed.xml"]
    urls += [f"/studies/{study}/" for name, study in studies.items() if name != "draft"]
    urls += [f"/reviews/{token}/" for token in links.values()]
    urls += [f"/api/v1/reviews/{links['signed']}/{name}" for name in ("", "results/", "referee-report.pdf")]
    urls += [f"/api/v1/studies/{studies['reported']}/{name}" for name in ("estimates.csv", "report.json", "claims.csv")]
    assert {url: client.get(url).status_code for url in urls} == dict.fromkeys(urls, 200)
    assert "The plan was followed." in client.get(f"/reviews/{links['signed']}/").text
    assert client.get(f"/api/v1/studies/{studies['embargoed']}/results/").is_client_error

    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get("/accounts/login/").text)[1]
    credentials = {"login": stored_registry.investigator["email"], "password": stored_registry.investigator["password"]}
    client.post("/accounts/login/", data=credentials | {"csrfmiddlewaretoken": token})
    urls = ["/workspace/", *(f"/studies/{study}/" for study in studies.values()), f"/studies/{studies['draft']}/edit/"]
    assert {url: client.get(url).status_code for url in urls} == dict.fromkeys(urls, 200)


def assert_bundle_extends_old_ledger(stored_registry, users, study):
    checkpoint = stored_registry.directory / "checkpoint.txt"
    size = checkpoint.read_text().splitlines()[1]
    bundle = stored_registry.directory / "new-bundle.zip"
    bundle.write_bytes(users.investigator.get(f"studies/{study}/bundle.zip", params={"since": size}).content)
    run_prespec(
        stored_registry.environment, "verify", bundle, "--key", stored_registry.public_key, "--checkpoint", checkpoint
    )


def upgrade_registry(stored_registry, database_url):
    if database_url:
        command = [find_executable("psql"), "--quiet", "--set=ON_ERROR_STOP=1", "--file=postgresql.sql", database_url]
        subprocess.run(command, cwd=stored_registry.directory, check=True, capture_output=True)
    run_prespec(stored_registry.environment, "manage", "prepare")


def test_search_matches_stored_rows(stored_registry, database_url):
    upgrade_registry(stored_registry, database_url)
    studies = stored_registry.studies
    with serve_registry(stored_registry) as (_, anonymous_client):

        def search_ids(path, query):
            return {
                row["id"] for row in anonymous_client.get(f"/api/v1/{path}/", params={"q": query}).json()["results"]
            }

        public_studies = {study for name, study in studies.items() if name not in ("draft", "embargoed")}
        assert search_ids("studies", '"investigator 1"') == public_studies
        assert search_ids("studies", '"PROGNÓSTIC score" validation') >= {studies["reported"], studies["locked"]}
        assert len(search_ids("cohorts", "sim-dev")) == 3
        assert search_ids("cohorts", "endpoints") == set()


def test_upgraded_registry_serves_runs_and_reproduces_its_studies(stored_registry, database_url):
    upgrade_registry(stored_registry, database_url)
    run_prespec(stored_registry.environment, "doctor")
    studies = stored_registry.studies
    with serve_registry(stored_registry) as (users, anonymous_client):
        assert_states_are_unchanged(stored_registry, users)
        assert_results_are_unchanged(stored_registry, users)
        assert_pages_open(stored_registry, anonymous_client)

        old_check = json.loads((stored_registry.directory / "journal-check.json").read_text())
        new_check = users.post_json("checks/", **stored_registry.manuscript)
        assert new_check["verdict"] == old_check["verdict"]

        signature = users.post_json("signatures/", document=stored_registry.signature)
        assert signature["id"] == users.get_json(f"studies/{studies['draft']}/")["plan"]["signature"]

        users.post_json(f"studies/{studies['locked']}/request/")
        for approval in users.get_json(f"studies/{studies['locked']}/")["approvals"]:
            users.custodian.post(f"approvals/{approval['id']}/approve/").raise_for_status()
        assert users.wait_for_results(studies["locked"])["hypotheses"][0]["verdict"] == "met"
        assert users.wait_for_results(users.approve(studies["requested"]))["success"]
        assert users.wait_for_results(users.approve(users.lock_and_request(studies["draft"])))["success"]

        run_prespec(stored_registry.environment, "manage", "resume_run", studies["failed"])
        wait_until(lambda: users.get_json(f"studies/{studies['failed']}/")["state"] == "reported")
        assert not users.get_json(f"studies/{studies['failed']}/")["post_hoc"]

        assert users.wait_for_reproductions(users.reproduce(studies["reported"])) == ["same", "same"]
        assert users.wait_for_reproductions(users.reproduce(studies["embargoed"])) == ["same"]
        for name in ("reported", "locked", "failed"):
            assert_bundle_extends_old_ledger(stored_registry, users, studies[name])
    run_prespec(stored_registry.environment, "doctor", "--checkpoint", stored_registry.directory / "checkpoint.txt")


@pytest.mark.usefixtures("database_url")
def test_backup_restores_into_an_empty_registry(stored_registry):
    shutil.rmtree(stored_registry.directory / "home")
    checkpoint = ["--checkpoint", stored_registry.directory / "checkpoint.txt"]
    run_prespec(stored_registry.environment, "restore", stored_registry.directory / "backup", *checkpoint)
    run_prespec(stored_registry.environment, "doctor", *checkpoint)
    with serve_registry(stored_registry) as (users, _):
        assert_states_are_unchanged(stored_registry, users)
        assert_results_are_unchanged(stored_registry, users)
        assert users.wait_for_reproductions(users.reproduce(stored_registry.studies["reported"])) == ["same", "same"]


def test_bundle_and_receipts_verify_offline(stored_registry):
    key, directory = ["--key", stored_registry.public_key], stored_registry.directory
    receipt = directory / "journal-receipt.txt"
    receipt.write_text(json.loads((directory / "journal-check.json").read_text())["receipt"])
    assert "Verified" in run_prespec(stored_registry.environment, "verify", receipt, *key)
    bundle_arguments = [directory / "bundle.zip", "--checkpoint", directory / "lock-receipt.json"]
    assert "Verified" in run_prespec(stored_registry.environment, "verify", *bundle_arguments, *key)
