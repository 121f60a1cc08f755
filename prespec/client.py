"""HTTP client for the registry API. It raises InputError for an error response and retries connection failures."""

import os
import uuid
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import httpx
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    retry_if_result,
    stop_after_attempt,
    wait_exponential,
)

from registry.core.base.errors import InputError, Problem

MAX_ATTEMPTS = 5
MAX_RETRY_AFTER_SECONDS = 60
MAX_POLL_INTERVAL_SECONDS = 5.0
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_RETRYABLE_STATUSES = (
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)


class Client(httpx.Client):
    def __init__(self, server: str, *, needs_token: bool = False, sends_token: bool = True) -> None:
        self.server, token = server.rstrip("/"), os.environ.get("PRESPEC_TOKEN", "").strip() if sends_token else ""
        url = _parse_server_url(self.server)
        if (needs_token and not token) or not (token.isascii() and token.isprintable()):
            hint = f"Create a token at {self.server}/account/, and set PRESPEC_TOKEN to it."
            raise InputError(Problem("no-token", "The API token is missing or malformed.", hint))
        if token and url.scheme != "https" and url.host not in _LOOPBACK_HOSTS:
            message = "An http URL would send the API token and files unencrypted."
            raise InputError(Problem("not-https", message, "Use the server's https URL.", self.server))
        super().__init__(
            base_url=f"{self.server}/api/v1/",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx.Timeout(600, connect=10),
        )

    def get_json(self, path: str) -> Any:
        return self._request_with_retries("GET", path)

    def get_text(self, path: str) -> str:
        return self._request_with_retries("GET", path, is_text=True)

    def post_json(self, path: str, **content: Any) -> Any:
        """Send a POST request to `path`, and return the JSON response.

        `content` is httpx's `json` argument, or its `data` and `files`. Retries are safe: every attempt has the same
        idempotency key, and endpoints that ignore it are idempotent.
        """
        return self._request_with_retries("POST", path, headers={"Idempotency-Key": uuid.uuid4().hex}, **content)

    def poll_until(self, path: str, *, until: Callable[[Any], bool]) -> Any:
        retry_policy = Retrying(
            retry=retry_if_result(lambda body: not until(body)),
            wait=wait_exponential(multiplier=0.1, exp_base=1.3, max=MAX_POLL_INTERVAL_SECONDS),
        )
        return retry_policy(self.get_json, path)

    def _request_with_retries(self, method: str, path: str, *, is_text: bool = False, **options: Any) -> Any:
        # Not a retrying httpx transport, which would disable HTTPS_PROXY and miss errors in the response body.
        retry_policy = Retrying(
            retry=retry_if_exception_type(httpx.TransportError)
            | retry_if_result(lambda response: response.status_code in _RETRYABLE_STATUSES),
            wait=_compute_retry_delay,
            stop=stop_after_attempt(MAX_ATTEMPTS),
            retry_error_callback=_get_last_response,
        )
        try:
            response = retry_policy(self.request, method, path, **options)
            return response.text if is_text and response.is_success else self._parse_response(response)
        except httpx.TransportError as error:
            message, hint = f"The server cannot be reached ({error}).", "Check --server, or PRESPEC_SERVER."
            raise InputError(Problem("no-server", message, hint, self.server)) from error

    def _parse_response(self, response: httpx.Response) -> Any:
        if response.headers.get("Content-Type") != "application/json":
            message = f"The server returned {response.status_code} {response.reason_phrase} without a JSON body."
            raise InputError(Problem("bad-answer", message, "Check the server URL, or retry later.", str(response.url)))
        body = response.json()
        if response.is_success:
            return body
        default_problem = Problem("refused", body.get("detail", response.reason_phrase), file=str(response.url))
        raise InputError(*parse_problems(body) or [default_problem])


def parse_problems(body: dict[str, Any]) -> list[Problem]:
    return [Problem(**problem) for problem in body.get("problems", ())]


def _get_last_response(state: RetryCallState) -> httpx.Response:
    """Return the response to the last attempt in the retry `state`, or raise that attempt's exception."""
    assert state.outcome
    return state.outcome.result()


def _compute_retry_delay(state: RetryCallState) -> float:
    """Return the seconds in the `Retry-After` header of the last response in the retry `state`.

    If there is no such header, return an exponential backoff.
    """
    assert state.outcome
    retry_after = "" if state.outcome.failed else state.outcome.result().headers.get("Retry-After", "")
    if retry_after.isdecimal():
        return min(int(retry_after), MAX_RETRY_AFTER_SECONDS)
    return wait_exponential(multiplier=0.2)(state)


def _parse_server_url(server: str) -> httpx.URL:
    problem = Problem(
        "bad-server",
        "The server is not a valid http or https URL.",
        "Write it as https://registry.example.org.",
        server,
    )
    try:
        url = httpx.URL(server)
    except httpx.InvalidURL:
        raise InputError(problem) from None
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(problem)
    return url
