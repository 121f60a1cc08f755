"""A fake ORCID server on loopback, with the responses that ORCID's tutorial documents for the `/authenticate` scope."""

import json
import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock
from urllib.parse import parse_qsl, urlencode, urlsplit

CLIENT_CREDENTIALS = {"client_id": "APP-TEST", "client_secret": "test"}
ORCID_ID = "0000-0000-0000-0001"
ORCID_RECORD = {
    "orcid-identifier": {"uri": f"https://orcid.org/{ORCID_ID}", "path": ORCID_ID, "host": "orcid.org"},
    "person": {
        "name": {"given-names": {"value": "Test"}, "family-name": {"value": "Investigator"}, "credit-name": None},
        "emails": {"email": []},  # Email addresses are private by default.
    },
}


class OrcidRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/oauth/authorize":
            query = dict(parse_qsl(url.query))
            code = secrets.token_hex(3)
            self.server.codes[code] = query["redirect_uri"]
            result = {"code": code} if self.server.grants_consent else {"error": "access_denied"}
            self.send_json(302, Location=f"{query['redirect_uri']}?{urlencode(result | {'state': query['state']})}")
        elif url.path == f"/v3.0/{ORCID_ID}/record":
            self.send_json(*self.server.record)
        else:
            self.send_json(404)

    def do_POST(self):
        form_data = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if not CLIENT_CREDENTIALS.items() <= form_data.items():
            self.send_json(401, {"error": "invalid_client"})
        elif self.server.codes.pop(form_data["code"], None) != form_data["redirect_uri"]:
            self.send_json(400, {"error": "invalid_grant"})
        else:
            token = {"access_token": "a", "token_type": "bearer", "refresh_token": "r", "expires_in": 631138518}
            self.send_json(200, token | {"scope": "/authenticate", "orcid": ORCID_ID, "name": "Test Investigator"})

    def send_json(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json;charset=UTF-8", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def run_fake_orcid():
    """Run the fake server, and patch allauth to use its URLs inside the block."""
    with HTTPServer(("127.0.0.1", 0), OrcidRequestHandler) as server:
        server.codes, server.grants_consent, server.record = {}, True, (200, ORCID_RECORD)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url_patch = mock.patch.multiple(
            "allauth.socialaccount.providers.orcid.views.OrcidOAuth2Adapter",
            authorize_url=f"{server.url}/oauth/authorize",
            access_token_url=f"{server.url}/oauth/token",
            profile_url=f"{server.url}/v3.0/%s/record",
        )
        try:
            with url_patch:
                yield server
        finally:
            server.shutdown()
