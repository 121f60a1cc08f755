"""An RFC 3161 timestamp authority on the loopback interface, backed by OpenSSL."""

import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple

import pytest

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")

CONFIGURATION = """
[tsa]
default_tsa = test
[test]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
clock_precision_digits = 3
"""
NEW_CERTIFICATE_ARGUMENTS = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"


class Authority(NamedTuple):
    url: str
    roots_pem: bytes


@contextmanager
def run_timestamp_authority(directory, extra_config=""):
    def run_openssl(arguments):
        return subprocess.run(["openssl", *arguments.split()], cwd=directory, check=True, capture_output=True).stdout

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (directory / "query").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            reply = run_openssl("ts -reply -config tsa.cnf -queryfile query")
            self.send_response(200 if self.path == "/" else 404)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *arguments):
            pass

    directory.mkdir(exist_ok=True)
    (directory / "tsa.cnf").write_text(f"{CONFIGURATION}{extra_config}\n")
    (directory / "serial").write_text("01\n")
    run_openssl(f"{NEW_CERTIFICATE_ARGUMENTS} -subj /CN=root -keyout root.key -out root.pem")
    run_openssl(
        f"{NEW_CERTIFICATE_ARGUMENTS} -subj /CN=signer -keyout signer.key -out signer.pem -CA root.pem -CAkey root.key"
        " -addext extendedKeyUsage=critical,timeStamping -addext basicConstraints=CA:FALSE"
    )
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield Authority(f"http://127.0.0.1:{server.server_port}/", (directory / "root.pem").read_bytes())
        finally:
            server.shutdown()
