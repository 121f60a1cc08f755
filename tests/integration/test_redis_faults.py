"""Tests of rate limits, sign-in and /readyz on a real Redis server that rejects writes."""

import shutil
import signal
import socket
from contextlib import ExitStack, closing, contextmanager
from unittest import mock

import pytest
import redis
from celery import Celery
from django.core.cache import cache
from django.test import Client

from registry import cache as cache_module
from registry import jobs
from registry.ledger import rollback_detection
from registry.models import Job
from tests.integration.deployment import SERVICES
from tests.integration.servers import Process, Redis
from tests.support import factories
from tests.support.live_registry import build_environment, run_prespec, wait_until

pytestmark = [pytest.mark.services, pytest.mark.django_db]


@contextmanager
def exhaust_memory(server, client):
    client.config_set("maxmemory", 1)
    yield
    client.config_set("maxmemory", 0)


@contextmanager
def demote_to_replica(server, client):
    with socket.socket() as unreachable_primary:
        unreachable_primary.bind(("127.0.0.1", 0))
        client.replicaof(*unreachable_primary.getsockname())
        yield
        client.replicaof("NO", "ONE")


@contextmanager
def fail_snapshots(server, client):
    shutil.rmtree(client.config_get("dir")["dir"])
    client.config_set("save", "3600 1")
    client.bgsave()
    wait_until(lambda: client.info("persistence")["rdb_last_bgsave_status"] == "err")
    yield
    client.config_set("save", "")


@contextmanager
def stop_server(server, client):
    server.stop()
    yield
    server.start()


@contextmanager
def suspend_server(server, client):
    server.send_signal(signal.SIGSTOP)
    yield
    server.send_signal(signal.SIGCONT)


@pytest.fixture
def server(tmp_path, settings):
    (tmp_path / "redis").mkdir()
    server = Redis(tmp_path / "redis").start()
    original_caches = settings.CACHES
    location = f"redis://127.0.0.1:{server.port}"
    settings.CACHES = {"default": {"BACKEND": "registry.cache.SharedCache", "LOCATION": location}}
    settings.RATE_LIMITS = settings.RATE_LIMITS | {"checks": 3}
    yield server
    settings.CACHES = original_caches
    server.stop()


@pytest.fixture
def redis_client(server):
    with closing(redis.Redis("127.0.0.1", server.port)) as client:
        yield client


@pytest.fixture(params=[exhaust_memory, demote_to_replica, fail_snapshots, stop_server, suspend_server])
def fault(request, server, redis_client):
    return request.param(server, redis_client)


def post_checks(count, client_ip="127.0.0.1"):
    """Send `count` journal checks from `client_ip`, and return their status codes.

    The body is invalid, so a request within the rate limit gets 400.
    """
    client = Client(REMOTE_ADDR=client_ip)
    return [client.post("/api/v1/checks/", {}, content_type="application/json").status_code for _ in range(count)]


def sign_in(user, password=factories.PASSWORD):
    return Client().post("/accounts/login/", {"login": user.email, "password": password})


def test_api_rate_limit_holds_during_fault(fault):
    assert post_checks(2) == [400, 400]
    with fault:
        assert post_checks(4, "192.0.2.1") == [400, 400, 400, 429]
        assert post_checks(2) == [400, 429]


def test_correct_password_signs_in_during_fault(fault):
    user = factories.make_user()
    assert sign_in(user).status_code == 302
    with fault:
        assert [sign_in(user).status_code for _ in range(7)] == [302] * 7


def test_wrong_passwords_are_limited_during_fault(fault):
    user = factories.make_user()
    with fault:
        is_limited = ["Too many failed login attempts" in sign_in(user, "a wrong password").text for _ in range(6)]
    assert is_limited == [False] * 5 + [True]


def test_readyz_reports_fault_and_recovery(fault):
    rollback_detection.persist_checkpoint()
    assert "broker" not in Client().get("/readyz").json()["failed"]
    with fault:
        readiness = Client().get("/readyz").json()
        assert (readiness["status"], "broker" in readiness["failed"]) == ("degraded", True)
    assert "broker" not in Client().get("/readyz").json()["failed"]


def test_cache_returns_to_redis_after_fault(fault, redis_client, monkeypatch):
    with fault:
        assert cache.add("used-code", "y")
        assert not cache.add("used-code", "y")
    after_probe_interval = cache_module.time.monotonic() + cache_module.PROBE_INTERVAL_SECONDS
    monkeypatch.setattr(cache_module, "time", mock.Mock(monotonic=lambda: after_probe_interval))
    cache.set("shared", 1)
    assert redis_client.get(cache.make_key("shared")) == b"1"


def test_rate_limit_survives_eviction(redis_client):
    statuses = []
    for _ in range(4):
        statuses += post_checks(1)
        redis_client.flushall()
    assert statuses == [400, 400, 400, 429]


def test_rate_limit_counts_requests_of_other_processes(redis_client):
    assert post_checks(1) == [400]
    (key,) = redis_client.keys("*/checks/*")
    redis_client.incrby(key, 2)
    redis_client.pexpire(key, 30_400)
    response = Client().post("/api/v1/checks/", {}, content_type="application/json")
    assert response.status_code == 429
    assert redis_client.pttl(key) / 1000 <= int(response["Retry-After"]) <= 31


def test_job_is_dispatched_later_when_redis_is_full(
    server, redis_client, monkeypatch, django_capture_on_commit_callbacks
):
    with Celery(broker=f"redis://127.0.0.1:{server.port}", set_as_current=False) as app:
        monkeypatch.setattr(jobs, "current_app", app)
        with exhaust_memory(server, redis_client), django_capture_on_commit_callbacks(execute=True):
            jobs.enqueue_job(Job.Kind.RUN, "PS-1")
        assert redis_client.llen(jobs.LONG_QUEUE) == 0
        jobs.dispatch_due_jobs(include_not_due=True)
    assert redis_client.llen(jobs.LONG_QUEUE) == 1


@pytest.mark.parametrize("inject_fault", [exhaust_memory, demote_to_replica])
def test_worker_recovers_from_rejected_writes(server, redis_client, tmp_path, inject_fault):
    url = f"redis://127.0.0.1:{server.port}"
    environment = build_environment(
        tmp_path / "home", REDIS_URL=url, EMAIL_URL="dummymail://", PRESPEC_LOG_LEVEL="INFO"
    )
    run_prespec(environment, "manage", "prepare")
    worker = Process(SERVICES["short-worker"]["command"], tmp_path / "worker.log", env=environment)

    def wait_for_log(text):
        wait_until(lambda: text in worker.log.read_text() or worker.process.poll() is not None)
        assert worker.process.poll() is None, worker.log.read_text()

    with Celery(broker=url, set_as_current=False) as app, ExitStack() as cleanup:
        app.send_task("notify", args=[1], queue=jobs.SHORT_QUEUE)
        with inject_fault(server, redis_client):
            cleanup.callback(worker.start().stop)
            wait_for_log("Cannot connect to")
        task_id = app.send_task("notify", args=[2], queue=jobs.SHORT_QUEUE).id
        wait_for_log(f"[{task_id}] succeeded")
