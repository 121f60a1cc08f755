"""Test support for a registry that runs in separate processes, accessed through its API and CLI."""

import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import httpx

from tests.support.server_process import PRESPEC_EXECUTABLE

PASSPHRASE = "a passphrase for the tests"
TIMEOUT_SECONDS = 180
_CREATE_ACCOUNTS_SCRIPT = """
from tests.support import clients, factories
print(clients.make_api_token(factories.make_user()), clients.make_api_token(factories.make_custodian()))
"""
_REPRODUCIBLE_FIELDS = ("flow", "estimates", "hypotheses", "success", "curves", "probes", "power")
_OUTCOMES_FROM_DRAFT = [("locked", ["plan-locked"]), ("withdrawn", ["plan-locked", "study-withdrawn"])]
_OUTCOMES_FROM_REQUESTED = [
    ("withdrawn", ["study-withdrawn"]),
    ("withdrawn", ["plan-amended", "study-withdrawn"]),
    ("reported", ["unblinding-approved", "study-unblinded", "evaluation-reported"]),
]


def wait_until(condition, seconds=TIMEOUT_SECONDS):
    """Poll `condition` until it returns a truthy value, and return that value.

    Connection errors are ignored. `seconds` is the timeout.
    """
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, ConnectionError):
            if value := condition():
                return value
        time.sleep(0.15)
    raise TimeoutError(f"{condition} was still false at the timeout.")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def build_environment(data_directory, **variables):
    """Return the environment for `data_directory`, without variables that could select a real service.

    `variables` are added to it.
    """
    return {
        "PATH": f"{PRESPEC_EXECUTABLE.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(PRESPEC_EXECUTABLE.parents[2]),
        "PRESPEC_HOME": str(data_directory),
        "PRESPEC_BACKUP_PASSPHRASE": PASSPHRASE,
        **{f"PRESPEC_{scope}_PER_MINUTE": "1000000" for scope in ("REQUESTS", "CHECKS", "MANUSCRIPTS", "PREFLIGHTS")},
        **{name: value for name, value in os.environ.items() if name.startswith(("OPENBLAS_", "NUMBA_"))},
    } | variables


def run_prespec(environment, *arguments, status=0):
    """Run the CLI with `arguments` in `environment`, assert that it exits with `status`, and return stdout + stderr."""
    result = subprocess.run(
        [PRESPEC_EXECUTABLE, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    assert (result.returncode, "Traceback" in result.stderr) == (status, False), result.stdout + result.stderr
    return result.stdout + result.stderr


def make_tokens(environment):
    """Create an investigator and a custodian in the registry of `environment`, and return their API tokens."""
    return run_prespec(environment, "manage", "shell", "--no-imports", "--command", _CREATE_ACCOUNTS_SCRIPT).split()[:2]


class ApiSession:
    """API clients for one investigator and one custodian."""

    def __init__(self, url, tokens):
        self.url, self.tokens = url, tokens
        self.investigator, self.custodian = (
            httpx.Client(
                base_url=f"{url.rstrip('/')}/api/v1/",
                headers={"Authorization": f"Bearer {token}"},
                timeout=TIMEOUT_SECONDS,
                limits=httpx.Limits(max_keepalive_connections=0),
                trust_env=False,
            )
            for token in tokens
        )

    def get_json(self, path):
        return _parse_response(self.investigator.get(path))

    def post_json(self, path, **body):
        return _parse_response(self.investigator.post(path, json=body))

    def deposit(self, files):
        multipart_files = [("files", pair) for pair in files.items()]
        return _parse_response(self.custodian.post("cohorts/", files=multipart_files))["id"]

    def deposit_truncated(self, files):
        """Upload `files`, disconnect before the last row, and return the HTTP status code."""
        request = self.custodian.build_request("POST", "cohorts/", files=[("files", pair) for pair in files.items()])
        headers, body = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items()), request.read()
        with socket.create_connection(("127.0.0.1", request.url.port), TIMEOUT_SECONDS) as connection:
            connection.sendall(f"POST {request.url.path} HTTP/1.1\r\n{headers}\r\n".encode())
            connection.sendall(body[: body.rindex(b"\nS") + 1])
            connection.shutdown(socket.SHUT_WR)
            return int(connection.recv(12).split()[1])

    def wait_for_deposit(self, cohort):
        def get_state():
            return _parse_response(self.custodian.get(f"cohorts/{cohort}/"))["state"]

        wait_until(lambda: get_state() != "uploaded")
        assert get_state() == "accepted"
        return cohort

    def draft_study(self, cohort, **plan):
        teams = self.get_json("teams/")["results"] or [self.post_json("teams/", name="Simulated team")]
        return self.post_json("studies/", team=teams[0]["id"], **_build_proposal(cohort, **plan))["id"]

    def wait_for_preflight(self, study):
        """Wait for the preflight of `study` to pass, and return its proposal's digest."""
        wait_until(lambda: self.get_json(f"studies/{study}/preflight/")["state"] != "pending")
        assert self.get_json(f"studies/{study}/preflight/")["state"] == "passed"
        return self.get_json(f"studies/{study}/")["proposal_digest"]

    def lock_and_request(self, study):
        self.post_json(f"studies/{study}/lock/", digest=self.wait_for_preflight(study))
        self.post_json(f"studies/{study}/request/")
        return study

    def approve(self, study):
        approval = self.get_json(f"studies/{study}/")["approvals"][-1]
        _parse_response(self.custodian.post(f"approvals/{approval['id']}/approve/"))
        return study

    def wait_for_results(self, study):
        """Wait for `study` to finish, and return the result fields that do not depend on earlier studies."""
        wait_until(lambda: self.get_json(f"studies/{study}/")["state"] not in ("requested", "running"))
        events = self.list_events(study)
        assert [event for event in events if event.startswith("evaluation-")] == ["evaluation-reported"], events
        results = self.get_json(f"studies/{study}/results/")
        return {key: results[key] for key in _REPRODUCIBLE_FIELDS}

    def evaluate_files(self, files):
        """Deposit `files`, run a study on them, and return its results."""
        return self.wait_for_results(
            self.approve(self.lock_and_request(self.draft_study(self.wait_for_deposit(self.deposit(files)))))
        )

    def list_events(self, subject):
        return [entry["event"] for entry in self.get_json(f"ledger/entries/?subject={subject}")["results"]]

    def reproduce(self, study):
        self.post_json(f"studies/{study}/reproductions/")
        return study

    def wait_for_reproductions(self, study):
        """Wait for all reproductions of `study` to finish, and return their results."""

        def list_results():
            return [
                reproduction["answer"] for reproduction in self.get_json(f"studies/{study}/reproductions/")["results"]
            ]

        wait_until(lambda: "pending" not in list_results())
        return list_results()

    def assert_transitions_are_atomic(self, cohort):
        """Send 20 concurrent transitions to a draft on `cohort`, and to a requested study with a pending amendment."""
        draft, requested_study = self.draft_study(cohort), self.lock_and_request(self.draft_study(cohort))
        self.post_json(f"studies/{requested_study}/propose/", **_build_proposal(cohort, title="An amended title"))
        for study, outcomes in ((draft, _OUTCOMES_FROM_DRAFT), (requested_study, _OUTCOMES_FROM_REQUESTED)):
            self.wait_for_preflight(study)
            initial_event_count = len(self.list_events(study))
            assert set(self._race_transitions(study)) <= {200, 404, 409}
            wait_until(lambda study=study: self.get_json(f"studies/{study}/")["state"] != "running")
            assert (
                self.get_json(f"studies/{study}/")["state"],
                self.list_events(study)[initial_event_count:],
            ) in outcomes

    def _race_transitions(self, study):
        snapshot, barrier = self.get_json(f"studies/{study}/"), Barrier(20)
        approval = snapshot["approvals"][-1]["id"] if snapshot["approvals"] else 0
        requests = [
            (self.investigator, f"studies/{study}/lock/", {"digest": snapshot["plan_digest"]}),
            (
                self.investigator,
                f"studies/{study}/amend/",
                {"digest": snapshot["proposal_digest"], "reason": "A typo."},
            ),
            (self.custodian, f"approvals/{approval}/approve/", None),
            (self.investigator, f"studies/{study}/withdraw/", {"reason": "The assay was discontinued."}),
        ]

        def send_request(request):
            client, path, body = request
            barrier.wait()
            return client.post(path, json=body).status_code

        with ThreadPoolExecutor(20) as clients:
            return list(clients.map(send_request, requests * 5))

    def close(self):
        self.investigator.close()
        self.custodian.close()


def _build_proposal(cohort, **plan):
    from tests.support.factories import (
        PLAN,
        SIGNATURE,  # Imported here because `factories` requires django.setup().
    )

    return {"plan": PLAN | {"signature": "signature.yaml", "cohorts": [cohort]} | plan, "signature": SIGNATURE}


def _parse_response(response):
    assert response.is_success, f"{response.request.url}: {response.status_code} {response.text[:500]}"
    return json.loads(response.content)
