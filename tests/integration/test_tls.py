"""Tests of TLS: the proxy in docker/nginx.conf, and a remote Redis."""

import ssl
import subprocess
from copy import copy

import httpx
import pytest

from tests.integration.deployment import COMPOSE_PATH
from tests.integration.servers import Server, find_executable
from tests.support.factories import make_cohort_files
from tests.support.live_registry import TIMEOUT_SECONDS, find_free_port, run_prespec, wait_until

pytestmark = pytest.mark.services


@pytest.fixture
def certificate(tmp_path):
    subject = ["-subj", "/CN=tests", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", tmp_path / "key.pem", "-out", tmp_path / "certificate.pem"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", *subject, *files]
    subprocess.run(request, capture_output=True, check=True)
    return tmp_path / "certificate.pem"


def build_nginx_server(directory, port, upstream):
    """Return an nginx server for docker/nginx.conf, with its runtime files in `directory`.

    It listens on the loopback `port`, and proxies to the port `upstream`.
    """
    site = COMPOSE_PATH.with_name("nginx.conf").read_text().replace("/etc/ssl/prespec", str(directory))
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8000", f":{upstream}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temp_path_directives = "".join(f"{kind}_temp_path {directory / kind};" for kind in kinds)
    config_path = directory / "nginx.conf"
    config_path.write_text(
        f"daemon off; pid {directory}/nginx.pid; events {{}} http {{ access_log off; {temp_path_directives}\n{site} }}"
    )
    return Server([find_executable("nginx"), "-e", "stderr", "-c", config_path], directory / "nginx.log", port)


def test_nginx_proxies_site_without_buffering_deposits(production, certificate, tmp_path):
    port, site = find_free_port(), copy(production)
    url, ssl_context = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=certificate)
    site.port, site.environment = (
        find_free_port(),
        production.environment | {"PRESPEC_URL": url, "WEB_CONCURRENCY": "1"},
    )
    site.start("web")
    site.processes.append(build_nginx_server(tmp_path, port, site.port).start())
    (tmp_path / "client_body").rmdir()  # Makes any request fail that nginx buffers to disk.
    with httpx.Client(base_url=url, verify=ssl_context, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
        wait_until(lambda: client.get("/").status_code != 502)
        assert [client.get(path).status_code for path in ("/", "/metrics")] == [200, 404]
        assert "Secure" in client.get("/accounts/login/").headers["Set-Cookie"]
        multipart_files = [("files", pair) for pair in (make_cohort_files() | {"notes.txt": bytes(2**23)}).items()]
        custodian = {"Authorization": site.users.custodian.headers["Authorization"]}
        assert client.post("/api/v1/cohorts/", files=multipart_files, headers=custodian).status_code == 201


def test_broker_connection_requires_valid_certificate(production, certificate, tmp_path):
    port = find_free_port()
    tls = ["--tls-cert-file", certificate, "--tls-key-file", tmp_path / "key.pem", "--tls-auth-clients", "no"]
    command = [find_executable("redis-server"), "--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port), *tls]
    production.processes.append(Server([*command, "--save", ""], tmp_path / "redis.log", port).start())
    redis_url = f"rediss://127.0.0.1:{port}/0"
    untrusted_environment = production.environment | {"REDIS_URL": redis_url}
    assert "certificate verify failed" in run_prespec(untrusted_environment, "manage", "ready", status=1)
    run_prespec(production.environment | {"REDIS_URL": f"{redis_url}?ssl_ca_certs={certificate}"}, "manage", "ready")
