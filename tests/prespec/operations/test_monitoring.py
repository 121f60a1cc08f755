import json
import logging
from datetime import timedelta
from unittest import mock

from django.test import Client
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from prespec.operations.logging_config import build_json_formatter
from registry import keys
from registry.ledger import rollback_detection
from registry.models import Job


def test_probes_bypass_tls_redirect_host_check_and_rate_limit(data_directory, settings):
    settings.SECURE_SSL_REDIRECT, settings.RATE_LIMITS = True, dict.fromkeys(settings.RATE_LIMITS, 0)
    probe = Client(headers={"Host": "web:8000"})
    assert probe.get("/healthz").json() == {"status": "ok"}
    assert probe.get("/readyz").json() == {"status": "degraded", "failed": ["vault"]}
    rollback_detection.persist_checkpoint()
    assert probe.get("/readyz").json() == {"status": "ok", "failed": []}
    keys.get_key_path(keys.NOTES_KEY_FILE_NAME).unlink()
    response = probe.get("/readyz")
    assert (response.status_code, response.json()) == (503, {"status": "unavailable", "failed": ["keys"]})
    assert probe.get("/healthz").status_code == 200


def test_metrics_report_depth_and_age_of_each_queue(db, client):
    now = timezone.now()
    jobs = [("run", "queued", 10), ("reproduce", "queued", 2), ("accept", "running", 1), ("run", "failed", 99)]
    for index, (kind, state, minutes) in enumerate(jobs):
        created_at = now - timedelta(minutes=minutes)
        Job.objects.create(
            kind=kind, subject=index, state=state, created_at=created_at, due_at=created_at + timedelta(minutes=1)
        )
    with mock.patch.object(timezone, "now", return_value=now):
        families = text_string_to_metric_families(client.get("/metrics").text)
    sample_values = {
        (sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples
    }
    assert {key: value for key, value in sample_values.items() if value and key[0] != "prespec_check_passing"} == {
        ("prespec_jobs", "long", "queued"): 2,
        ("prespec_jobs", "short", "running"): 1,
        ("prespec_oldest_job_age_seconds", "long", "queued"): 600,
        ("prespec_oldest_job_age_seconds", "short", "running"): 60,
        ("prespec_sweeper_delay_seconds",): 540,
        ("prespec_failed_jobs_total", "run"): 1,
    }
    assert (sample_values["prespec_jobs", "short", "queued"], sample_values["prespec_check_passing", "database"]) == (
        0,
        1,
    )


def test_log_line_is_json_with_route_name_and_no_url(db, caplog):
    caplog.set_level(logging.INFO)
    caplog.handler.setFormatter(build_json_formatter())
    client, url = Client(raise_request_exception=False), "/accounts/confirm-email/secret-é/?q=secret"
    with mock.patch("registry.accounts.rate_limits.consume_rate_limit", side_effect=RuntimeError("Two\nlines")):
        assert client.get(url).status_code == 500
    failure, request_log = map(json.loads, caplog.text.splitlines())
    assert "secret" not in caplog.text
    assert failure["message"] == "Internal Server Error: account_confirm_email"
    assert failure["traceback"].endswith("RuntimeError: Two\nlines")
    assert (request_log["method"], request_log["route"], request_log["status_code"]) == (
        "GET",
        "account_confirm_email",
        500,
    )


def test_log_line_has_only_allowed_fields_and_no_local_variables(caplog):
    caplog.handler.setFormatter(build_json_formatter())
    patient_row = "P-0001,relapsed"
    try:
        raise RuntimeError(len(patient_row))
    except RuntimeError:
        logging.getLogger("library").exception("Job %s failed.", 7, extra={"job": 7, "row": patient_row})
    log_entry = json.loads(caplog.text)
    assert list(log_entry) == ["time", "level", "logger", "process", "message", "job", "traceback"]
    assert (log_entry["level"], log_entry["logger"], log_entry["message"]) == ("ERROR", "library", "Job 7 failed.")
    assert patient_row not in caplog.text


def test_probes_return_404_through_proxy(db, client):
    proxy_headers = {"X-Forwarded-For": "203.0.113.7"}
    assert {client.get(path, headers=proxy_headers).status_code for path in ("/healthz", "/readyz", "/metrics")} == {
        404
    }
