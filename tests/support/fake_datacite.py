"""A loopback stand-in for DataCite's REST API. It validates each record against DataCite's metadata schema 4.5."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

from datacite import schema45

REPOSITORY, PASSWORD, PREFIX = "TEST.REPOSITORY", "test password", "10.5072"


@contextmanager
def run_fake_datacite():
    """Yield the server's `url`, its `records` by DOI, its `request_count`, and `is_down`, which a test may set."""
    state = SimpleNamespace(records={}, request_count=0, is_down=False)
    expected_authorization = "Basic " + base64.b64encode(f"{REPOSITORY}:{PASSWORD}".encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            state.request_count += 1
            self.send_response(self.store_record(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.end_headers()

        def store_record(self, body):
            doi, attributes = self.path.removeprefix("/dois/"), body["data"]["attributes"]
            if state.is_down:
                return 503
            if self.headers["Authorization"] != expected_authorization or not doi.startswith(f"{PREFIX}/"):
                return 401
            if self.headers["Content-Type"] != "application/vnd.api+json":
                return 415
            if body["data"]["type"] != "dois" or attributes["doi"] != doi or not schema45.validate(attributes):
                return 422
            state.records[doi] = attributes
            return 201

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield state
        finally:
            server.shutdown()
