"""The boundary between the registry and patient rows: a typed request goes in, and a typed response comes out.

`requests` defines the request and response types, and `dispatch` maps each request type to its handler. The `sandbox_*`
modules are the child process of `audits.sandbox_runner.SandboxRunner`.
"""

from typing import Protocol

from audits.core.runner.requests import Request, ResponseT


class Runner(Protocol):
    """Executes requests in a process that can read the cohorts, so that the caller never does."""

    def execute(self, request: Request[ResponseT]) -> ResponseT:
        """Return the response to `request`. Raise InputError if its specs or the cohorts' files are invalid."""
